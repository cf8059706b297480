"""Makes a forecast again under one other assumption at a time, and finds which of its conclusions hold."""

from collections.abc import Iterator, Mapping
from contextlib import suppress
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
import xarray as xr

from doxasim import progress
from doxasim.calibrate.fit import Fit
from doxasim.errors import InputError
from doxasim.forecast import by_condition, outcomes, remaking, run_files
from doxasim.forecast.bands import Band
from doxasim.forecast.options import WhatIf
from doxasim.forecast.simulation import Forecast
from doxasim.netgen.recipes import BA
from doxasim.records import conditions, files
from doxasim.records.chance import CHANCES

SIZE = "size"
# Less work than this takes no longer than starting the program.
_LEAST_MEETINGS = 100_000_000
_LEAST_DRAWS, _MOST_VALUES, _LEAST_AGENTS = 40, 3, 100
# A difference counts if it is this large, as a chance or a part of the scale, and so many standard errors.
_LEAST_CHANCE, _LEAST_SHIFT, _ERRORS = 0.15, 0.05, 2.5


class Variant(NamedTuple):
    assumption: str
    value: str
    changes: dict[str, Any]


def check(run: xr.Dataset, options: dict[str, Any], laws: Mapping[str, Fit], effort: float) -> xr.Dataset:
    """Run the variants of a forecast, on about `effort` times its meetings.

    Half of that goes to a ladder of sizes. The other assumptions share the rest, at the largest size that it allows.
    """
    main: Forecast = remaking.forecast(options)
    agents, draws, sweeps = main.scenario.agents, options["draws"], options["sweeps"]
    half = effort * max(agents * draws * sweeps, _LEAST_MEETINGS) / 2 / sweeps
    variants = [one for one in _variants(run, main, options, laws) if _applies(options | one.changes)]
    made, size, each = [(Variant(SIZE, f"{agents:,} agents", {}), run)], agents, max(draws, _LEAST_DRAWS)
    todo = []
    if main.scenario.goes_by_agent:
        each = int(np.clip(2 * half / agents / max(len(variants), 1), 19, each))
    else:
        ladder = [10**power for power in range(2, 9) if 10**power <= 0.9 * half / _LEAST_DRAWS]
        affordable = [x for x in (*ladder, agents) if x * each * len(variants) <= half]
        size = min(agents, max(affordable, default=_LEAST_AGENTS))
        for rung in sorted({*ladder, size} - {agents}):
            number = each if rung == size else int(np.clip(0.5 * half / rung, _LEAST_DRAWS, each))
            todo.append(Variant(SIZE, f"{rung:,} agents", {"agents": rung, "draws": number}))
    sized = {"draws": each} | ({} if size == agents else {"agents": size})
    todo += [one._replace(changes={**one.changes, **sized}) for one in variants]
    for variant in progress.each("Varying the assumptions", [one for one in todo if _applies(options | one.changes)]):
        with progress.hidden():
            made.append((variant, _simulated(options | variant.changes, "difference" in run, variant)))
    for finding in by_condition.findings(run):
        values = finding.table.index[: 2 * _MOST_VALUES]
        made += [(Variant(finding.key, x, {}), run.isel(draw=run[finding.key].values == x)) for x in values]
    return _judged(run, made, agents, size)


def _variants(
    run: xr.Dataset, main: Forecast, options: Mapping[str, Any], laws: Mapping[str, Fit]
) -> Iterator[Variant]:
    """List the other values of each assumption that the forecast makes."""
    yield from (Variant("law", name, {"fit": fit}) for name, fit in laws.items())
    if main.protocol.memory.holds_opinion:
        yield from (Variant("chance", x, {"chance": x}) for x in CHANCES if x != run.attrs["chance"])
    yield from (Variant("order", x, {"order": x}) for x in main.protocol.orders if x != main.schedule.order)
    if (family := files.get(run, "scenario")["network"]) not in ("mixed", "given"):
        # Only two families can keep a homophily.
        others = (BA, "block") if options.get("homophily", 0.5) != 0.5 else (BA, "erdos-renyi", "small-world")
        for other in (x for x in others if x != {"BA-homophily": BA}.get(family, family)):
            homophily = options.get("homophily") if other in (BA, "block") else None
            yield Variant("network", other, {"family": other, "homophily": homophily, "rewiring": None})
    for key, value in main.request.conditions.items():
        stated = main.fit.conditions.get(key, pd.Series()).unique().tolist()
        for other in [x for x in stated if x not in (conditions.show(value), conditions.UNSTATED)][:_MOST_VALUES]:
            given = main.request.conditions | {key: other}
            yield Variant(key, other, {"given": given, "topic": None, "framing": None})


def _applies(options: Mapping[str, Any]) -> bool:
    with suppress(InputError):
        return bool(remaking.forecast(options))
    return False


def _simulated(options: Mapping[str, Any], has_baseline: bool, variant: Variant) -> xr.Dataset:
    """Run a variant. Its baseline shares its assumption, so that their difference is still the user's what-if."""
    forecast = remaking.forecast(options)
    if not has_baseline:
        return forecast.simulated()
    plain = replace(forecast.plain, what_if=WhatIf(chance=variant.changes.get("chance")))
    return run_files.with_baseline(forecast.simulated(), plain.simulated(), forecast.fit.scale)


def _effect(variant: xr.Dataset, run: xr.Dataset) -> tuple[str, xr.DataArray]:
    """Name what the forecast's what-if changes most, and give that change in each draw of a variant."""
    if "opinion" not in run["difference"].dims:
        return "the mean opinion", variant["difference"][:, -1]
    gainer = int(run["difference"][:, -1].mean("draw").values.argmax())
    return f"the share of “{files.scale_of(run).names[gainer]}”", variant["difference"][:, -1, gainer]


def _conclusions(variant: xr.Dataset, run: xr.Dataset) -> dict[str, str]:
    """List what a reader would conclude from a variant. A what-if has an effect if its mean is clear of noise."""
    found = by_condition.conclusions(variant)
    if "difference" in run:
        what, changes = _effect(variant, run)
        is_clear = abs(changes.mean()) > _ERRORS * changes.std() / np.sqrt(changes.size)
        effect = ("raises" if changes.mean() > 0 else "lowers") if is_clear else "does not clearly change"
        found["what-if"] = f"on average the what-if {effect} {what}"
    return found


def _judged(run: xr.Dataset, made: list[tuple[Variant, xr.Dataset]], agents: int, size: int) -> xr.Dataset:
    """Tabulate the variants, each beside the one that differs from it only in its assumption."""
    scale, (measure, _) = files.scale_of(run), by_condition.main_measure(run)
    leading = int(run["shares"][:, -1].mean("draw").values.argmax())
    made.sort(key=lambda one: one[0].changes.get("agents", agents) if one[0].assumption == SIZE else np.inf)
    by_size = {x.changes.get("agents", agents): place for place, (x, _) in enumerate(made) if x.assumption == SIZE}
    claims, quantities, rows = _conclusions(run, run), [], []
    for variant, own in made:
        values = own["mean_opinion"][:, -1] if scale.ordered else own["shares"][:, -1, leading]
        found = {name: own["outcome"] == index for index, name in enumerate(outcomes.OUTCOMES)}
        found |= {"a flip": own["flipped"]} if "flipped" in own else {}
        found |= {"what-if": _effect(own, run)[1]} if "what-if" in claims else {}
        quantities.append(
            pd.DataFrame({name: x.values.astype(float) for name, x in (found | {"mean": values}).items()})
        )
        band = Band.from_run(own)
        low, high = band.bounds(values)
        at = variant.changes.get("agents", agents)
        rows.append(variant._asdict() | {"agents": at, "draws": band.distinct, "low": low, "high": high})
        rows[-1]["against"] = by_size[agents if variant.assumption == SIZE else at]
    table = pd.DataFrame(rows).drop(columns="changes")
    means, variances = (pd.DataFrame([getattr(x, name)() for x in quantities]) for name in ("mean", "var"))
    gaps, noise = means - means.iloc[table["against"]].to_numpy(), variances.div(table["draws"], axis=0)
    least = pd.Series(_LEAST_CHANCE, means.columns)
    least[least.index.intersection(["mean", "what-if"])] = _LEAST_SHIFT * (scale.length if scale.ordered else 1)
    differs = (gaps.abs() > least) & (gaps**2 > _ERRORS**2 * (noise + noise.iloc[table["against"]].to_numpy()))
    concluded = pd.DataFrame([_conclusions(own, run) for _, own in made])[list(claims)]
    changed = concluded != concluded.iloc[table["against"]].to_numpy()
    overturns = (changed & (concluded != pd.Series(claims))).mul(differs.any(axis=1), axis=0)
    chances = means.columns.difference(["mean", "what-if"], sort=False)
    result = xr.Dataset({name: ("variant", np.array(column.tolist())) for name, column in table.items()})
    result["mean"], result["moves_mean"] = ("variant", means["mean"]), ("variant", differs["mean"])
    result["chance"], result["moves_chance"] = ((("variant", "outcome"), x[chances]) for x in (means, differs))
    if "what-if" in means:
        result["effect"] = "variant", means["what-if"]
    result["overturns"] = ("variant", "conclusion"), overturns.to_numpy(bool)
    result = result.assign_coords(outcome=list(chances), conclusion=list(claims.values()))
    result.attrs.update(measure=measure, agents=agents, size=size)
    return files.stamp(result, "robustness", seed=run.attrs["seed"], scale=scale)
