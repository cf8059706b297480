"""Whether a forecast stays within the situations that its fit has seen, and the scenarios that it was validated on.

Scenarios are compared as `Scenario.describe` gives them, with their `sweeps`.
"""

import json
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import xarray as xr
from numpy.typing import NDArray

from doxasim import protocols
from doxasim.calibrate.fit import Fit
from doxasim.notices import Notice
from doxasim.records import files
from doxasim.records.chance import FROZEN
from doxasim.scales.scale import Scale
from doxasim.society import placements
from doxasim.society.scenario import without_absent

Described = Mapping[str, Any]

_NO_VALIDATION = Notice(
    "no-validation", "No validation of this fit is at hand, so how far to trust the forecast is unknown."
)
_NO_SOCIETY_VALIDATION = Notice(
    "no-society-validation",
    "This forecast is an extrapolation: the law was fitted to single discussions, and no validation on "
    "`collect network --protocol dyad` runs is at hand.",
)
# With so many of its answers in situations that the data had, a society is no extrapolation for its size alone.
_WELL_COVERED = 0.95
CODES = (_NO_VALIDATION.code, _NO_SOCIETY_VALIDATION.code, "extrapolation")


def scenarios(validation: xr.Dataset) -> list[dict[str, Any]]:
    """Return the scenario of each held-out run. Single discussions have none."""
    return [json.loads(text) for text in validation["scenario"].values] if "scenario" in validation.data_vars else []


def validates(validation: xr.Dataset, fit_identity: str) -> bool:
    """Say whether a validation is of this fit. A cross-validation may name a released fit of the same recipe too."""
    return fit_identity in (validation.attrs["fit_identity"], validation.attrs.get("released_fit_identity"))


def unlikeness(one: Described, other: Described, scale: Scale) -> float:
    """Measure how far two scenarios differ. Opposite starts, another network or 10,000 times the size give 1."""
    starts = scale.distance(_start(one, scale), _start(other, scale)) / scale.length
    homophilies = abs(one.get("homophily", 0.5) - other.get("homophily", 0.5))
    sizes = abs(np.log10(one["agents"] / other["agents"])) / 4
    challenges = abs(_committed_share(one) - _committed_share(other)) + (_challenge(one)[0] != _challenge(other)[0])
    others = sum(one.get(key) != other.get(key) for key in ("network", "topic"))
    return float(starts + homophilies / 2 + sizes + challenges + others)


def of_situations(run: xr.Dataset, fits: Sequence[Fit], visits: Sequence[NDArray], aware: bool) -> dict[str, Any]:
    """Say what share of the visited situations the data of these fits had, and what changes with the society's size."""
    covered, visited = [fit.law.covered(fit) for fit in fits], np.vstack(visits) if visits else np.empty((0, 0))
    shares = [_among(visited, rows) for rows in covered if rows is not None and rows.shape[1] == visited.shape[1]]
    matters, cause = _size(run, fits[0], aware)
    share = float(np.mean(shares)) if len(shares) == len(fits) and len(visited) else None
    return {"covered": share, "size_matters": matters, "size": cause}


def _among(rows: NDArray, known: NDArray) -> float:
    """Return the share of the rows that are among the known ones."""
    marks = np.random.default_rng(0).integers(2**63, size=rows.shape[1])
    return np.isin(rows.astype(np.int64) @ marks, known.astype(np.int64) @ marks).mean()


def _size(run: xr.Dataset, fit: Fit, aware: bool) -> tuple[bool, str]:
    """Say whether a larger society puts its agents into other situations than a small one does, and why."""
    if run.attrs["chance"] == FROZEN and fit.protocol.memory.holds_opinion:
        return True, "under frozen chance a repeated meeting ends as it did before, and size changes how many repeat"
    if aware:
        return True, "agents are shown their neighbours, and hubs have more of them in a larger society"
    if fit.protocol.seats > 1:
        return (
            False,
            "an agent meets as few others at a time, and remembers as little, among a million as among a hundred",
        )
    scenario = files.get(run, "scenario")
    read = min(
        round(int(run["most_neighbours"].max()) * (1 + _pressure(scenario))), cap := scenario.get("reads", np.inf)
    )
    if read > (fitted := fit.tree.attrs.get("most_neighbours", 0)):
        return True, f"here an agent reads up to {read:,} neighbours, and no fitted one read more than {fitted:,}"
    if np.isfinite(cap):
        return False, f"an agent reads at most {cap:,} neighbours, however many it has"
    return False, f"here an agent reads at most {read:,} neighbours, and fitted ones read up to {fitted:,}"


def notices(run: xr.Dataset, scale: Scale, validated: Sequence[Described]) -> list[Notice]:
    """Say in which ways a forecast lies outside the scenarios that were validated."""
    if not validated:
        return [_NO_SOCIETY_VALIDATION if protocols.from_result(run).memory.lasts_rounds else _NO_VALIDATION]
    scenario, outside = without_absent(files.get(run, "scenario")), []
    validated = [without_absent(other) for other in validated]
    if "committed" in scenario:
        # A size or a start counts only as far as it was validated together with the intervention.
        challenged = [other for other in validated if _challenge(other) == _challenge(scenario)]
        validated = challenged or validated
        shares = [_committed_share(other) for other in challenged]
        if not challenged:
            opinion, placement = _challenge(scenario)
            outside.append(f"agents committed to {opinion} {placements.IN_WORDS[placement]} (validated: none)")
        elif not min(shares) <= _committed_share(scenario) <= max(shares):
            span = f"{min(shares):.1%} to {max(shares):.1%}"
            outside.append(f"{100 * _committed_share(scenario):.3g}% committed (validated: {span})")
    if "topic" in scenario and not any(other.get("topic") == scenario["topic"] for other in validated):
        outside.append(f"the topic {scenario['topic']} (validated: others)")
    if any(event.get("action") not in ("join", "leave") for event in files.get(run, "events", [])):
        outside.append("events (validated: none)")
    if _pressure(scenario) > (most := max(map(_pressure, validated))):
        outside.append(
            f"{_pressure(scenario):.2g} joiners for each agent (validated: {f'up to {most:.2g}' if most else 'none'})"
        )
    seen = files.get(run, "situations", {})
    any_size = not seen.get("size_matters", True) and (seen["covered"] or 0) >= _WELL_COVERED
    any_size &= "committed" not in scenario
    for key in ("agents", "links", "minority", "homophily")[any_size:]:
        known = [other[key] for other in validated if key in other]
        if key in scenario and known and not min(known) <= scenario[key] <= max(known):
            span = f"{min(known):,g} to {max(known):,g}" if min(known) < max(known) else f"{known[0]:,g}"
            outside.append(f"{key} {round(scenario[key], 4):,} (validated: {span})")
    sweeps, longest = run.sizes["sweep"] - 1, max(other["sweeps"] for other in validated)
    if sweeps > longest:
        outside.append(f"sweeps {sweeps:,} (validated: up to {longest:,})")
    networks = {other["network"] for other in validated}
    if scenario["network"] not in networks:
        outside.append(f"{_population(scenario['network'])} (validated: {', '.join(sorted(networks))})")
    if "feed" in scenario and not any(other.get("feed") == scenario["feed"] for other in validated):
        outside.append(f"{scenario['feed']} (validated: none such)")
    if "groups" in scenario and not any("groups" in other for other in validated):
        outside.append(f"{len(scenario['groups'])} groups (validated: at most 2)")
    starts = [_start(other, scale) for other in validated if other.get("blank") == scenario.get("blank")]
    if min((scale.distance(_start(scenario, scale), start) for start in starts), default=np.inf) > _near(scale):
        outside.append("a start state unlike any that was validated")
    return [Notice("extrapolation", f"This forecast is an extrapolation: {'; '.join(outside)}.")] if outside else []


def neighbour_notices(run: xr.Dataset, fit: Fit) -> list[Notice]:
    """Warn if agents read more neighbours than any fitted one did, since the law need not hold for so many."""
    if "most_neighbours" not in fit.tree.attrs or not np.any(run.get("share_beyond_fit", 0)):
        return []
    share, most = float(run["share_beyond_fit"].mean("draw").max()), fit.tree.attrs["most_neighbours"]
    read = min(int(run["most_neighbours"].max()), files.get(run, "scenario").get("reads", np.inf))
    text = (
        f"{100 * share:.3g}% of the agents read more neighbours than any that was fitted: up to {read:,}, against "
        f"{most:,}. Their answers are an extrapolation. --reads {max(most, 1)} caps what they read."
    )
    return [Notice("more-neighbours", text)]


def renewed(run: xr.Dataset, validations: Sequence[xr.Dataset]) -> list[Notice]:
    """Return a forecast's notices, with those on extrapolation recomputed to include these validations."""
    validated = files.get(run, "validated") + [one for validation in validations for one in scenarios(validation)]
    kept = [notice for notice in files.notices_of(run) if notice.code not in CODES]
    return kept + notices(run, files.scale_of(run), validated)


def _population(network: str) -> str:
    return "a fully mixed population" if network == "mixed" else f"the network {network}"


def _challenge(scenario: Described) -> tuple[str, str]:
    """Return the committed agents' opinion and placement, or two empty strings if nobody is committed."""
    committed = scenario.get("committed", {})
    return committed.get("opinion", ""), committed.get("placement", "")


def _committed_share(scenario: Described) -> float:
    return scenario.get("committed", {"agents": 0})["agents"] / scenario["agents"]


def _pressure(scenario: Described) -> float:
    return scenario.get("joiners", 0) / scenario["agents"]


def _near(scale: Scale) -> float:
    """Return the largest distance at which two starts count as similar: 0.5, clipped to 1/12 to 1/8 of the scale."""
    return float(np.clip(0.5, scale.length / 12, scale.length / 8))


def _start(scenario: Described, scale: Scale) -> np.ndarray:
    """Return the share of each opinion at a described scenario's start."""
    if "start_shares" in scenario:
        return np.array(scenario["start_shares"])
    shares = np.zeros(scale.size)
    shares[[0, -1]] = scenario["minority"], 1 - scenario["minority"]
    return shares[::-1] if scenario["reverse"] else shares
