"""*Replay*, the baseline that forecasts a run by the real runs that are most like it."""

from collections.abc import Sequence
from dataclasses import replace
from itertools import compress

import numpy as np
from numpy.typing import ArrayLike, NDArray

from doxasim.records.experiments import Run

# Starts count as alike if they lie within this share of the scale's length of the nearest one.
_LIKE_START = 0.15
# Schedules of joiners count as alike within this share of the run's own joiners.
_LIKE_JOINERS = 0.25
_SUBJECT = ("topic", "statement")
_OF_COMMITMENT = ("committed_agents", "committed_opinion", "committed_on", "committed_share")
# These are matched by nearness, or say nothing about a run.
_NOT_BY_EQUALITY = ("homophily", "agents", "repeat", "seed")
# Any other condition narrows the runs only as long as this many are left.
_LEAST_KEPT = 3
# A run whose last words agree this far was stopped because they do, and would have stayed so.
_SETTLED = 0.8


def shares_in(run: Run, span: range) -> NDArray:
    """Return a run's shares by (sweep, point), for as much of the span as is known.

    Games are often stopped at a consensus, so their last shares then go on to the end of the span.
    """
    shares = run.tallies.shares
    if run.tallies.states == "said" and shares[-1].max() >= _SETTLED:
        return shares[np.minimum(span, len(shares) - 1)]
    return shares[span.start : span.stop]


def ensembles(run: Run, span: range, *pools: Sequence[Run]) -> tuple[NDArray, NDArray] | None:
    """Return two baseline ensembles of similar real runs, plain and matched, each by (member, sweep, point).

    The members come from the first pool that has another run of that length. The matched replay adds their changes to
    the run's own start, since the forecast is told that start too. A run without a time axis is replayed by averages.
    """
    averaged = run.tallies.states == "average"
    for pool in pools:
        others = [one for one in pool if one.pattern != run.pattern and not one.scripted and len(one.tallies.shares)]
        if run.is_sampled:
            others = [_at_times(one, run.times[: span.stop]) for one in others if one.times[-1] >= run.times[span[-1]]]
        if others := [one for one in others if averaged or len(shares_in(one, span)) == len(span)]:
            members = _most_alike(run, span, others)
            plain = np.array([[one.tallies.average] if averaged else shares_in(one, span) for one in members])
            moved = np.maximum(plain + (_start_shares([run], span) - _start_shares(members, span))[:, None], 0)
            return plain, moved / moved.sum(axis=-1, keepdims=True)
    return None


def _at_times(run: Run, times: NDArray) -> Run:
    """Return the run with its shares interpolated at these times."""
    shares = np.column_stack([np.interp(times, run.times, column) for column in run.tallies.shares.T])
    return replace(run, tallies=run.tallies._replace(shares=shares, times=times))


def _pressure(run: Run, times: NDArray) -> NDArray:
    """Return a run's joiners by (time, opinion), for each of its own agents."""
    return np.zeros(1) if run.joiners is None else run.joiners.at(times) / _number_of_agents(run)


def _most_alike(run: Run, span: range, others: list[Run]) -> list[Run]:
    """Narrow the other runs by their topic, start, joiners, network, remaining conditions and size, in that order."""
    stated = run.conditions
    for key in _SUBJECT:
        others = _nearest(others, [one.conditions.get(key) != stated.get(key) for one in others])
    apart = run.scale.distance(_start_shares(others, span), _start_shares([run], span)) / run.grid.per_step
    others = _nearest(others, apart, _LIKE_START * run.scale.length)
    if any(one.joiners for one in (run, *others)):
        times = run.times[span.start : span.stop]
        apart = np.array([np.abs(_pressure(one, times) - _pressure(run, times)).mean() for one in others])
        others = _nearest(others, apart, _LIKE_JOINERS * _pressure(run, times).mean() + 1e-9)
    for key in "minority", *_OF_COMMITMENT, "homophily", "reverse":
        others = _nearest(others, [_gap(key, one.conditions.get(key), stated.get(key)) for one in others])
    for key, value in stated.items():
        same = [one for one in others if one.conditions.get(key) == value]
        if len(same) >= _LEAST_KEPT and key not in _NOT_BY_EQUALITY:
            others = same
    return _nearest(others, [abs(np.log(_number_of_agents(one) / _number_of_agents(run))) for one in others])


def _nearest(runs: list[Run], gaps: ArrayLike, tolerance: float = 1e-9) -> list[Run]:
    """Keep the runs whose gap is within `tolerance` of the smallest one."""
    distances = np.asarray(gaps, float)
    return list(compress(runs, distances <= distances.min() + tolerance))


def _gap(key: str, one: object, other: object) -> float:
    """Measure how far two values of a condition are apart. Unequal values that are no numbers are furthest."""
    if not (isinstance(one, int | float) and isinstance(other, int | float)):
        return 0 if one == other else np.inf
    # At homophily 1 the groups are cut off from each other, which makes it no neighbour of any other value.
    return abs(one - other) + (key == "homophily" and (one == 1) != (other == 1))


def _start_shares(runs: Sequence[Run], span: range) -> NDArray:
    return np.array([shares_in(run, span)[0] for run in runs])


def _number_of_agents(run: Run) -> float:
    return run.conditions["agents"] if run.roster is None else len(run.roster.name)
