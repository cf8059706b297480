"""The least committed share that flips a society, found for each draw by bisection on its own random numbers."""

import math
from dataclasses import replace

import numpy as np
import xarray as xr
from numpy.typing import NDArray

from doxasim import progress
from doxasim.calibrate.law import Draws
from doxasim.forecast import outcomes
from doxasim.forecast.simulation import Forecast
from doxasim.forecast.tipping_points import MOST, QUANTILES
from doxasim.notices import Notice
from doxasim.records import files
from doxasim.society.scenario import Scenario
from doxasim.surrogate import engine
from doxasim.surrogate.rules import Rule

# A threshold is found to within one agent, or this part of itself.
_PRECISION = 0.03


def of(forecast: Forecast) -> xr.Dataset:
    """`forecast` says what is committed to and where, at any share. The result also holds the median's forecast."""
    by_draw = forecast.in_turns(_by_draw)["threshold"]
    threshold = by_draw.values
    endless = np.nan_to_num(threshold, nan=np.inf)
    bounds = {name: float(np.quantile(endless, q, method="inverted_cdf")) for name, q in QUANTILES.items()}
    shown = replace(forecast, scenario=committing(forecast.scenario, min(bounds["median"], MOST))).run()

    shares = np.unique([0, *threshold[np.isfinite(threshold)], MOST])
    found = xr.Dataset(
        {"threshold": ("draw", threshold), "flip_chance": ("share", (endless <= shares[:, None]).mean(axis=1))},
        {"share": shares},
    )
    result = found.merge(shown[["shares", "free_shares", "baseline_shares"]]).assign_attrs(shown.attrs, kind="tipping")
    result.attrs.update({name: bound if math.isfinite(bound) else math.nan for name, bound in bounds.items()})
    files.put_notices(result, _notices(threshold) + files.notices_of(shown))
    return result


def _by_draw(forecast: Forecast) -> xr.Dataset:
    request, scenario = forecast.request, forecast.scenario
    rule = forecast.setting.rule(Draws(request.draws, request.seed), forecast.schedule.shared)
    most = int(MOST * scenario.agents)
    passes = math.ceil(math.log2(math.log(most + 3) / max(_PRECISION, 1 / (most + 3))))
    with progress.task("Searching for the tipping point", passes * request.draws * request.sweeps) as advance:
        return xr.Dataset({"threshold": ("draw", thresholds(rule, scenario, forecast.schedule, request.seed, advance))})


def thresholds(
    rule: Rule, scenario: Scenario, schedule: engine.Schedule, seed: int, advance: progress.Advance = lambda _: None
) -> NDArray:
    """By draw, as a share of all agents, or NaN if `MOST` does not flip it. Halving is of the logarithm."""
    assert scenario.committed is not None
    draws, most = engine.draws_of(rule), int(MOST * scenario.agents)
    # So many committed agents are known to fail, and so many to succeed. Both begin just outside what is tried.
    fails, flips = np.full(draws, -1), np.full(draws, most + 1)
    while (undecided := flips - fails > np.maximum(1, _PRECISION * fails * (flips <= most))).any():
        middle = np.clip(np.sqrt((fails + 2.0) * (flips + 2)).round().astype(int) - 2, fails + 1, flips - 1)
        # Only the most can show that nothing flips, so it is tried once the search comes near.
        middle = np.where((flips > most) & (fails > most / 2), most, middle).clip(0, most)
        variants = {number: committing(scenario, number / scenario.agents) for number in set(middle.tolist())}
        by_draw = [variants[number] for number in middle.tolist()]
        kept = engine.run(rule, scenario, schedule, seed, advance, by_draw=by_draw.__getitem__)
        assert kept.free is not None
        ends = rule.grid.coarse(kept.free[:, -1].sum(axis=1))
        flipped = outcomes.flipped(scenario.scale, ends, scenario.committed.opinion)
        flips, fails = np.where(undecided & flipped, middle, flips), np.where(undecided & ~flipped, middle, fails)
    return np.where(flips > most, np.nan, flips / scenario.agents)


def committing(scenario: Scenario, share: float) -> Scenario:
    assert scenario.committed is not None
    return replace(scenario, committed=replace(scenario.committed, share=share))


def _notices(threshold: NDArray) -> list[Notice]:
    notices = []
    if never := np.isnan(threshold).mean():
        text = f"In {never:.0%} of draws nothing flips, even with {MOST:.0%} of the agents committed."
        notices.append(Notice("no-flip", text))
    if unaided := (threshold == 0).mean():
        text = f"In {unaided:.0%} of draws most agents end on the challenger's side with nobody committed."
        notices.append(Notice("flips-unaided", text))
    return notices
