"""The rule that turns held-out scores into a verdict, as `docs/validation.md` states it.

A *fault* is something that the held-out units show to be wrong. A *doubt* is something that they are too few to show
to be right. A forecast passes only without either. `benchmarks/verdict.py` measures how often the rule is right.
"""

import math
from typing import NamedTuple

import numpy as np
import xarray as xr

from doxasim.errors import InputError
from doxasim.libraries import stats
from doxasim.validate import checks

VERDICTS = ("fails", "rough", "too little data", "passes")
"""From the worst to the best."""
REPLAYS = ("crps_plain_replay", "crps_matched_replay")
OF_VIEWS = ("agent_crps", "agent_crps_no_change", "same_side_crps", "same_side_crps_no_change")

_CONFIDENCE = 0.95
# For a pass. Three runs can show a fault, but too often miss that of a like model.
_LEAST_UNITS, _LEAST_AGENTS = 4, 100
# The forecast must remove at least this share of the error of forecasting no change.
_LEAST_GAIN = 0.1
# As shares of replay's error: a forecast is behind if it is surely this much worse, and level if surely less than that.
_BEHIND, _LEVEL = 0.1, 0.5
# Where replay is almost exact, a forecast is also level if it surely loses less than this share of replay's gain.
_LEVEL_OF_GAIN = 0.1
_NOMINAL_COVERAGE, _GOOD_COVERAGE, _FAILING_COVERAGE = 0.9, 0.8, 0.5
# A pass needs a coverage that is surely above this.
_LEAST_COVERAGE = 0.55
# How many times further than the real values the draws may lie from the forecast's mean.
_WIDEST = 2.0


class Estimate(NamedTuple):
    """A mean over units, with one-sided confidence bounds."""

    mean: float
    error: float
    low: float
    high: float

    @classmethod
    def of(cls, by_unit: xr.DataArray) -> "Estimate":
        known = by_unit.values[~np.isnan(by_unit.values)].astype(float)
        if len(known) < 2:
            return cls(float(known[0]) if len(known) else math.nan, math.nan, -math.inf, math.inf)
        mean, error = float(known.mean()), float(known.std(ddof=1) / math.sqrt(len(known)))
        margin = error * float(stats.t.ppf(_CONFIDENCE, len(known) - 1))
        return cls(mean, error, mean - margin, mean + margin)


class Findings(NamedTuple):
    failures: list[str]
    """The faults that make the forecast useless."""
    faults: list[str]
    doubts: list[str]


def conclude(validation: xr.Dataset, unit: str, least_units: int) -> xr.Dataset:
    """Add the pooled figures and the verdict to scores along the dimension `unit`."""
    units = validation.sizes[unit]
    if not units:
        raise InputError("There is nothing to score.")
    validation = validation.assign(crps_replay=_better_replay(validation))
    figures = _figures(validation) | {"units": units}
    found = Findings([], [], [])
    _against_no_change(validation, found)
    _against_replay(validation, unit, found)
    _of_bands(validation, found)
    found.faults.extend(checks.faults(validation))
    if units < _LEAST_UNITS:
        found.doubts.append(f"a pass needs {_LEAST_UNITS} {unit}s")
    if "held_out_agents" in validation and (agents := int(validation["held_out_agents"].sum())) < _LEAST_AGENTS:
        found.doubts.append(f"they have {agents} agents in all, and a pass needs {_LEAST_AGENTS}")

    if units < least_units:
        verdict, reason = (
            "too little data",
            f"A verdict needs {least_units} held-out {unit}s, and these data have {units}.",
        )
        reason += (
            f" On so few, the CRPS is {figures['crps']:.3f} against no change's {figures['crps_no_change']:.3f}, and "
            f"the 90% band holds {figures['coverage_90']:.0%} of the time."
        )
    elif found.failures:
        verdict, reason = "fails", f"Do not trust this forecast: {'; '.join(found.failures + found.faults)}."
    elif found.faults:
        verdict, reason = "rough", f"Use this forecast with care: {'; '.join(found.faults)}."
    elif found.doubts:
        verdict = "too little data"
        reason = f"These {units:,} {unit}s show no fault, but cannot rule one out: {'; '.join(found.doubts)}."
    else:
        verdict = "passes"
        reason = (
            f"On {units:,} {unit}s, the forecast is about as good as replaying real ones, or better (CRPS "
            f"{figures['crps']:.3f} against {figures['crps_replay']:.3f}), and its 90% band holds "
            f"{figures['coverage_90']:.0%} of the time."
        )
    return validation.assign_attrs(figures, verdict=verdict, reason=reason)


def without_pass(validation: xr.Dataset, cause: str) -> xr.Dataset:
    """For scores that can show a fault, but cannot rule one out."""
    if validation.attrs["verdict"] != "passes":
        return validation
    return validation.assign_attrs(verdict="too little data", reason=f"These runs show no fault, but {cause}.")


def _better_replay(validation: xr.Dataset) -> xr.DataArray:
    """The replay that the forecast is furthest behind, or least ahead of."""
    gaps = [np.nan_to_num(Estimate.of(validation["crps"] - validation[name]).mean, nan=-np.inf) for name in REPLAYS]
    return validation[REPLAYS[int(np.argmax(gaps))]]


def _figures(validation: xr.Dataset) -> dict[str, float]:
    means = ["crps_no_change", "crps_replay", *REPLAYS]
    means += ["coverage_90", "share_coverage_90", "width_90"]
    means += [name for name in OF_VIEWS if name in validation]
    figures = {name: Estimate.of(validation[name]).mean for name in means}
    with_errors = {
        "crps": validation["crps"],
        "crps_behind_replay": validation["crps"] - validation["crps_replay"],
    }
    for name, by_unit in with_errors.items():
        figures[name], figures[f"{name}_se"], _, _ = Estimate.of(by_unit)
    return figures


def _against_no_change(validation: xr.Dataset, found: Findings) -> None:
    crps, no_change = validation["crps"], validation["crps_no_change"]
    scores = f"CRPS {float(crps.mean()):.3f} against {float(no_change.mean()):.3f}"
    shortfall = Estimate.of(crps - (1 - _LEAST_GAIN) * no_change)
    if crps.mean() >= no_change.mean():
        found.failures.append(f"it is no better than forecasting no change ({scores})")
    elif shortfall.mean >= 0:
        found.faults.append(f"it hardly beats forecasting no change ({scores})")
    elif shortfall.high >= 0:
        found.doubts.append(
            f"it may hardly beat forecasting no change ({scores}, with a paired error of {shortfall.error:.3f})"
        )


def _against_replay(validation: xr.Dataset, unit: str, found: Findings) -> None:
    gap = Estimate.of(validation["crps"] - validation["crps_replay"])
    if math.isnan(gap.mean):
        found.doubts.append(f"no real {unit} of a like condition was there to compare it with")
        return
    replay = Estimate.of(validation["crps_replay"]).mean
    gain = Estimate.of(validation["crps_no_change"] - validation["crps_replay"]).mean
    sizes = f"its CRPS is {gap.mean:+.3f} ± {gap.error:.3f} from replay's {replay:.3f}"
    if gap.low > _BEHIND * replay:
        found.faults.append(f"it is behind replaying real {unit}s ({sizes})")
    elif gap.high > max(_LEVEL * replay, _LEVEL_OF_GAIN * gain):
        found.doubts.append(
            f"the error is too large to rule out that it is well behind replaying real {unit}s ({sizes})"
        )


def _of_bands(validation: xr.Dataset, found: Findings) -> None:
    for name, what in {"coverage_90": "its 90% band holds", "share_coverage_90": "its shares' 90% bands hold"}.items():
        coverage = Estimate.of(validation[name])
        text = f"{what} only {coverage.mean:.0%} of the time"
        if coverage.mean < _GOOD_COVERAGE and coverage.high < _NOMINAL_COVERAGE:
            (found.failures if coverage.mean < _FAILING_COVERAGE else found.faults).append(text)
        elif coverage.low < _LEAST_COVERAGE and not math.isnan(coverage.mean):
            found.doubts.append(f"{what} {coverage.mean:.0%} of the time here, but may hold far less often")

    draws, real = validation["draws_from_mean"], validation["real_from_mean"]
    excess = Estimate.of(draws - _WIDEST * real)
    if excess.mean > 0:
        text = f"its bands are over {_WIDEST:g} times as wide as its errors need"
        (found.faults if excess.low > 0 else found.doubts).append(text)
