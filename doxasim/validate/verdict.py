"""The rule that turns held-out scores into a verdict, as `docs/validation.md` states it.

A *fault* is something that the held-out units show to be wrong. A *doubt* is something that they are too few to show
to be right. A forecast passes only without either. `benchmarks/verdict.py` measures how often the rule is right.
"""

import math
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
import xarray as xr

from doxasim.libraries import stats
from doxasim.validate import checks
from doxasim.validate.scores import FURTHER, REPLAYS

FAILS, ROUGH, DOUBT, PASSES = VERDICTS = ("fails", "rough", "too little data", "passes")
"""From the worst to the best."""
_OPENINGS = {FAILS: "Do not trust this forecast.", ROUGH: "Use this forecast with care."}
_LEAST_FOR_A_VERDICT = {"run": 3, "discussion": 20}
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
    """A mean over units, with its standard error and one-sided confidence bounds."""

    mean: float
    error: float
    low: float
    high: float
    units: int

    @classmethod
    def from_units(cls, by_unit: xr.DataArray) -> "Estimate":
        """Estimate the mean of one value for each unit, by Student's t. Units with NaN are left out."""
        known = by_unit.values[~np.isnan(by_unit.values)].astype(float)
        if len(known) < 2:
            return cls(float(known[0]) if len(known) else math.nan, math.nan, -math.inf, math.inf, len(known))
        mean, error = float(known.mean()), float(known.std(ddof=1) / math.sqrt(len(known)))
        margin = error * float(stats.t.ppf(_CONFIDENCE, len(known) - 1))
        return cls(mean, error, mean - margin, mean + margin, len(known))

    def too_few(self, unit: str, question: str, room: float) -> str:
        """Say that the units leave a question open, and how many like them would shrink the margin to `room`."""
        more = np.unique(np.geomspace(self.units + 1, 100 * self.units, 100).round())
        enough = more[self.error * np.sqrt(self.units / more) * stats.t.ppf(_CONFIDENCE, more - 1) < room]
        advice = f" About {float(f'{enough[0]:.2g}'):,.0f} would tell." if len(enough) else ""
        return f"{self.units:,} {unit}s are too few to tell whether {question}.{advice}"


Findings = Iterator[tuple[str, str]]
"""Each finding is the best verdict that it allows, and a sentence on it."""


def conclude(validation: xr.Dataset, unit: str) -> xr.Dataset:
    """Add the pooled figures and the verdict to scores along the dimension `unit`."""
    # The better replay is the one that the forecast is furthest behind, or least ahead of.
    gaps = [
        np.nan_to_num(Estimate.from_units(validation["crps"] - validation[name]).mean, nan=-np.inf) for name in REPLAYS
    ]
    validation = validation.assign(crps_replay=validation[REPLAYS[int(np.argmax(gaps))]])
    units, least, figures = validation.sizes[unit], _LEAST_FOR_A_VERDICT[unit], _figures(validation)
    found = [*_against_no_change(validation, unit), *_against_replay(validation, unit), *_on_bands(validation, unit)]
    found += _on_votes(validation)
    found += [(ROUGH, sentence) for sentence in checks.faults(validation, unit)]
    if units < _LEAST_UNITS:
        found.append((DOUBT, f"A pass needs {_LEAST_UNITS} {unit}s."))
    if "held_out_agents" in validation and (agents := int(validation["held_out_agents"].sum())) < _LEAST_AGENTS:
        found.append((DOUBT, f"The runs have {agents} agents in all, and a pass needs {_LEAST_AGENTS}."))

    verdict = min((grade for grade, _ in found), key=VERDICTS.index, default=PASSES)
    holds = f"its 90% band holds {figures['coverage_90']:.0%} of the time"
    if units < least:
        verdict, reason = DOUBT, f"A verdict needs {least} held-out {unit}s, and these data have {units}. On so few, "
        reason += f"the forecast has a {_errors(validation, 'crps_no_change')} for no change, and {holds}."
    elif verdict == PASSES:
        level = f"about as good as reusing real ones, or better ({_errors(validation, 'crps_replay')})"
        reason = f"On {units:,} {unit}s, the forecast is {level}, and {holds}."
    else:
        # Beside a fault, a doubt is not worth telling.
        told = [sentence for grade, sentence in found if grade != DOUBT or verdict == DOUBT]
        reason = " ".join([_OPENINGS.get(verdict, f"These {unit}s show no fault, but cannot rule one out."), *told])
    return validation.assign_attrs(figures, units=units, verdict=verdict, reason=reason)


def _figures(validation: xr.Dataset) -> dict[str, float]:
    """Average each score over the units, with standard errors for the CRPS and for its gap to replay."""
    names = ["crps_no_change", "crps_replay", *REPLAYS, "coverage_90", "share_coverage_90", "width_90"]
    names += [name + baseline for name in FURTHER if name in validation for baseline in ("", "_no_change")]
    names += [str(name) for name in validation if str(name).startswith("vote_brier")]
    figures, crps = {name: Estimate.from_units(validation[name]).mean for name in names}, validation["crps"]
    for name, by_unit in {"crps": crps, "crps_behind_replay": crps - validation["crps_replay"]}.items():
        figures[name], figures[f"{name}_se"], *_ = Estimate.from_units(by_unit)
    return figures


def _errors(validation: xr.Dataset, baseline: str) -> str:
    """Write the forecast's error and a baseline's, on the units that have both."""
    both = validation[baseline].notnull()
    return f"CRPS of {validation['crps'].where(both).mean():.3f}, against {validation[baseline].mean():.3f}"


def _against_no_change(validation: xr.Dataset, unit: str) -> Findings:
    """Yield a finding unless the forecast is clearly better than assuming that no opinion changes."""
    crps, no_change = validation["crps"], validation["crps_no_change"]
    shortfall = Estimate.from_units(crps - (1 - _LEAST_GAIN) * no_change)
    rival = f"assuming that no opinion changes ({_errors(validation, 'crps_no_change')})"
    if crps.mean() >= no_change.mean():
        yield FAILS, f"It is no better than {rival}."
    elif shortfall.mean >= 0:
        yield ROUGH, f"It is hardly better than {rival}."
    elif shortfall.high >= 0:
        yield DOUBT, shortfall.too_few(unit, f"this forecast is clearly better than {rival}", -shortfall.mean)


def _against_replay(validation: xr.Dataset, unit: str) -> Findings:
    """Yield a finding if the forecast is worse than reusing real units, or if the data cannot tell."""
    gap = Estimate.from_units(validation["crps"] - validation["crps_replay"])
    if math.isnan(gap.mean):
        yield DOUBT, f"There is no real {unit} of a like condition to compare the forecast with."
        return
    replay = Estimate.from_units(validation["crps_replay"]).mean
    gain = Estimate.from_units(validation["crps_no_change"] - validation["crps_replay"]).mean
    rival = f"reusing real {unit}s ({_errors(validation, 'crps_replay')})"
    level = max(_LEVEL * replay, _LEVEL_OF_GAIN * gain)
    if gap.low > _BEHIND * replay:
        yield ROUGH, f"It is worse than {rival}."
    elif gap.high > level:
        yield DOUBT, gap.too_few(unit, f"this forecast is as good as {rival}", level - gap.mean)


def _on_votes(validation: xr.Dataset) -> Findings:
    """Yield a finding for each baseline that surely forecasts the final votes of questions better."""
    for name, rival in {"first_vote": "letting the first vote stand", "replay": "reusing real runs"}.items():
        if "vote_brier" in validation:
            own, other = validation["vote_brier"], validation[f"vote_brier_{name}"]
            if Estimate.from_units(own - other).low > 0:
                yield (
                    ROUGH,
                    f"Its votes are worse than {rival} (Brier score {own.mean():.3f}, against {other.mean():.3f}).",
                )


def _on_bands(validation: xr.Dataset, unit: str) -> Findings:
    """Yield a finding wherever the 90% bands cover too few real values or are too wide, or may be so."""
    for name, band in {"coverage_90": "90% band", "share_coverage_90": "90% band of an opinion's share"}.items():
        coverage = Estimate.from_units(validation[name])
        if coverage.mean < _GOOD_COVERAGE and coverage.high < _NOMINAL_COVERAGE:
            grade = FAILS if coverage.mean < _FAILING_COVERAGE else ROUGH
            yield grade, f"Its {band} holds only {coverage.mean:.0%} of the time."
        elif coverage.low < _LEAST_COVERAGE and not math.isnan(coverage.mean):
            question = f"the {band} holds often enough (here, {coverage.mean:.0%} of the time)"
            yield DOUBT, coverage.too_few(unit, question, coverage.mean - _LEAST_COVERAGE)

    excess = Estimate.from_units(validation["draws_from_mean"] - _WIDEST * validation["real_from_mean"])
    too_wide = f"over {_WIDEST:g} times as wide as its errors need"
    if excess.low > 0:
        yield ROUGH, f"Its bands are {too_wide}."
    elif excess.mean > 0:
        yield DOUBT, f"The forecast's bands may be {too_wide}."
