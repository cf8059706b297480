"""The rule that turns held-out scores into a verdict, as `docs/fidelity.md` states it."""

import math

import numpy as np
import xarray as xr

from doxasim.errors import InputError
from doxasim.validate import checks

VERDICTS = ("passes", "rough", "fails", "too little data")
_GOOD_COVERAGE = 0.8
_FAILING_COVERAGE = 0.5
_WORSE_THAN_REPLAY = 0.25


def conclude(validation: xr.Dataset, unit: str, least_units: int) -> xr.Dataset:
    """Add the pooled figures and the verdict to scores along the dimension `unit`."""
    if not validation.sizes[unit]:
        raise InputError("There is nothing to score.")
    score, no_change, replay, coverage, width = (
        _mean(validation[name].values) for name in ("score", "no_change", "replay", "coverage_90", "width_90")
    )
    behind = (validation["score"] - validation["replay"]).dropna(unit).values
    gap, error = _mean(behind), standard_error(behind)
    faults = []
    if score >= no_change:
        faults.append(f"it is no better than forecasting no change ({score:.3f} against {no_change:.3f})")
    if coverage < _GOOD_COVERAGE:
        faults.append(f"its 90% band holds only {coverage:.0%} of the time")
    if gap > min(error, _WORSE_THAN_REPLAY * replay):
        faults.append(f"replaying real {unit}s does better, by {gap:.3f} ± {error:.3f}")
    if not len(behind):
        faults.append(f"no real {unit} of a like condition was there to compare it with")

    if validation.sizes[unit] < least_units:
        verdict = "too little data"
        reason = f"A verdict needs {least_units} held-out {unit}s, and there are {validation.sizes[unit]}."
    elif faults:
        verdict = "fails" if score >= no_change or coverage < _FAILING_COVERAGE else "rough"
        lead = "Do not trust this forecast" if verdict == "fails" else "Use this forecast with care"
        reason = f"{lead}: {'; '.join(faults)}."
    else:
        verdict = "passes"
        reason = (
            f"The forecast is as near to held-out {unit}s as other real {unit}s are, "
            f"and its 90% band holds {coverage:.0%} of the time."
        )
    if verdict != "too little data" and (wrong := checks.faults(validation)):
        reason += f" It puts {', and '.join(wrong)}."
    return validation.assign_attrs(
        verdict=verdict,
        reason=reason,
        units=validation.sizes[unit],
        score=score,
        score_se=standard_error(validation["score"].values),
        no_change=no_change,
        replay=replay,
        behind_replay=gap,
        behind_replay_se=error,
        coverage_90=coverage,
        width_90=width,
    )


def standard_error(values: np.ndarray) -> float:
    return float(values.std(ddof=1) / math.sqrt(len(values))) if len(values) > 1 else math.nan


def _mean(values: np.ndarray) -> float:
    known = values[~np.isnan(values)]
    return float(known.mean()) if len(known) else math.nan
