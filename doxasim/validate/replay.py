"""*Replay*, the baseline that forecasts a run by the real runs that are most like it."""

from collections.abc import Sequence
from itertools import compress

import numpy as np
from numpy.typing import ArrayLike, NDArray

from doxasim.records.experiments import Run

# Starts count as alike if they lie within this share of the scale's length of the nearest one.
_LIKE_START = 0.15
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
        if others := [one for one in others if averaged or len(shares_in(one, span)) == len(span)]:
            members = _most_alike(run, span, others)
            plain = np.array([[one.tallies.average] if averaged else shares_in(one, span) for one in members])
            moved = np.maximum(plain + (_start_shares([run], span) - _start_shares(members, span))[:, None], 0)
            return plain, moved / moved.sum(axis=-1, keepdims=True)
    return None


def _most_alike(run: Run, span: range, others: list[Run]) -> list[Run]:
    """Narrow the other runs by their topic, start, network, remaining conditions and size, in that order."""
    stated = run.conditions
    for key in _SUBJECT:
        others = _nearest(others, [one.conditions.get(key) != stated.get(key) for one in others])
    apart = run.scale.distance(_start_shares(others, span), _start_shares([run], span)) / run.grid.per_step
    others = _nearest(others, apart, _LIKE_START * run.scale.length)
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
