"""The least committed share that flips a society, found for each draw on its own random numbers.

More committed agents need not help: some agents resist a word that they hear too often. So each draw is first run at
a few shares over the whole range, and then every change between flipping and not flipping is narrowed by bisection.
"""

import math
from bisect import insort
from dataclasses import replace
from itertools import pairwise
from typing import NamedTuple

import numpy as np
import xarray as xr
from numpy.typing import NDArray

from doxasim import progress
from doxasim.forecast import outcomes
from doxasim.forecast.bands import Band
from doxasim.forecast.simulation import Forecast, Job
from doxasim.forecast.tipping_points import MOST
from doxasim.notices import Notice
from doxasim.records import files
from doxasim.society.scenario import Scenario
from doxasim.surrogate import engine
from doxasim.surrogate.rules import Rule

# A threshold is found to within one agent, or this part of itself.
_PRECISION = 0.03
_SCANNED = 0, 0.02, 0.05, 0.1, 0.2, 0.3, 0.45, 0.6, 0.75, MOST
# Where no scanned share flips, the surroundings of the best one are searched to this part of it.
_NEAR_THE_BEST = 0.1
_USUAL_PASSES = len(_SCANNED) + 7


class _Trial(NamedTuple):
    """One run of a draw. `support` is the share of its free agents who end on the challenger's side."""

    committed: int
    flipped: bool
    support: float


def search(forecast: Forecast) -> xr.Dataset:
    """Search for the tipping point of a forecast's committed agents. The result also holds the median's forecast."""

    def search_job(job: Job) -> xr.Dataset:
        """Find the crossings and the threshold of each draw of one job."""
        found = crossings(*job, advance)
        return xr.Dataset({"threshold": ("draw", _least_shares(found)), "crossings": (("draw", "crossing"), found)})

    work = _USUAL_PASSES * forecast.request.draws * forecast.request.sweeps
    with progress.task("Searching for the tipping point", work) as advance:
        searched = forecast.in_turns(search_job)
    threshold = searched["threshold"].values
    endless = np.nan_to_num(threshold, nan=np.inf)
    median = float(np.quantile(endless, 0.5, method="inverted_cdf"))
    shown = replace(forecast, scenario=committing(forecast.scenario, min(median, MOST))).run()

    shares, flipping = _curve(searched["crossings"].values)
    found = xr.Dataset(
        {"threshold": ("draw", threshold), "flip_chance": ("share", flipping / len(threshold))}, {"share": shares}
    )
    result = found.merge(shown[["shares", "free_shares", "baseline_shares"]]).assign_attrs(shown.attrs, kind="tipping")
    low, high = Band.from_run(result).bounds(endless).tolist()
    bounds = {"low": low, "median": median, "high": high}
    result.attrs.update({name: bound if math.isfinite(bound) else math.nan for name, bound in bounds.items()})
    files.put_notices(result, _notices(result["flip_chance"].values) + files.notices_of(shown))
    return result


def thresholds(rule: Rule, scenario: Scenario, schedule: engine.Schedule, seed: int) -> NDArray:
    """Return each draw's tipping point as a committed share of all agents, or NaN if none up to `MOST` flips."""
    return _least_shares(crossings(rule, scenario, schedule, seed))


def crossings(
    rule: Rule, scenario: Scenario, schedule: engine.Schedule, seed: int, advance: progress.Advance = lambda _: None
) -> NDArray:
    """Return by draw the committed shares at which flipping begins, stops, begins again and so on, padded by NaN."""
    assert scenario.committed is not None
    scale, challenger = scenario.scale, scenario.committed.opinion
    scanned = sorted({int(share * scenario.agents) for share in _SCANNED})
    tried: list[list[_Trial]] = [[] for _ in range(rule.draws)]
    while set(wanted := [_next_trial(trials, scanned) for trials in tried]) != {None}:
        variants = {number: committing(scenario, (number or 0) / scenario.agents) for number in set(wanted)}
        by_draw = [variants[number] for number in wanted]
        kept = engine.run(rule, scenario, schedule, seed, advance, by_draw=by_draw.__getitem__)
        assert kept.free is not None
        ends = rule.grid.coarse(kept.free[:, -1].sum(axis=1))
        flipped = outcomes.flipped(scale, ends, challenger)
        support = ends @ (scale.sides == scale.sides[challenger]) / np.maximum(ends.sum(axis=1), 1)
        for trials, number, *result in zip(tried, wanted, flipped.tolist(), support.tolist(), strict=True):
            if number is not None:
                insort(trials, _Trial(number, *result))
    found = np.full((len(tried), len(_SCANNED)), np.nan)
    for row, trials in zip(found, tried, strict=True):
        pairs = pairwise([_Trial(-1, False, 0), *trials])
        changes = [upper.committed for lower, upper in pairs if lower.flipped != upper.flipped]
        row[: len(changes)] = np.divide(changes, scenario.agents)
    return found


def _next_trial(trials: list[_Trial], scanned: list[int]) -> int | None:
    """Choose how many agents to commit in a draw's next run, or return None once its crossings are known."""
    if len(trials) < len(scanned):
        return scanned[len(trials)]
    pairs, precision = [pair for pair in pairwise(trials) if pair[0].flipped != pair[1].flipped], _PRECISION
    best = max(range(len(trials)), key=lambda place: trials[place].support)
    if not trials[best].flipped and 0 < best < len(trials) - 1:
        # Support rises and falls again, so a narrow range of shares that flip may lie beside its peak.
        pairs, precision = list(pairwise(trials[best - 1 : best + 2])), _NEAR_THE_BEST
    gaps = [(lower.committed, upper.committed) for lower, upper in pairs]
    if not (wide := [(lower, upper) for lower, upper in gaps if upper - lower > max(1, precision * lower)]):
        return None
    lower, upper = max(wide, key=lambda gap: (gap[1] + 1) / (gap[0] + 1))
    return min(max(round(math.sqrt((lower + 1) * (upper + 1))) - 1, lower + 1), upper - 1)


def _curve(found: NDArray) -> tuple[NDArray, NDArray]:
    """From `crossings`, return the committed shares at which any draw changes, and how many draws flip at each."""
    shares = np.unique([0, *found[np.isfinite(found)], MOST])
    begun, ended = (np.searchsorted(np.sort(found[:, first::2], axis=None), shares, "right") for first in (0, 1))
    return shares, begun - ended


def _least_shares(found: NDArray) -> NDArray:
    """From `crossings`, give the k-th draw to flip the least share at which k draws flip together, or NaN.

    That is the draw's own threshold if no draw stops flipping. Otherwise it keeps a lucky flip, which one more
    committed agent would undo, from passing for a tipping point: a quantile of these is where the curve reaches it.
    """
    shares, flipping = _curve(found)
    reached = np.searchsorted(np.maximum.accumulate(flipping), np.arange(1, len(found) + 1))
    least = np.empty(len(found))
    least[np.argsort(found[:, 0], kind="stable")] = np.append(shares, np.nan)[reached]
    return least


def committing(scenario: Scenario, share: float) -> Scenario:
    """Return the scenario with this share of its agents committed."""
    assert scenario.committed is not None
    return replace(scenario, committed=replace(scenario.committed, share=share))


def _notices(chance: NDArray) -> list[Notice]:
    """Point out draws that never flip, and draws that flip with nobody committed."""
    notices = []
    if chance.max() < 1:
        text = f"Whatever share is committed, up to {MOST:.0%}, at least {1 - chance.max():.0%} of draws do not flip."
        notices.append(Notice("no-flip", text))
    if chance[0]:
        text = f"In {chance[0]:.0%} of draws most agents end on the challenger's side with nobody committed."
        notices.append(Notice("flips-unaided", text))
    return notices
