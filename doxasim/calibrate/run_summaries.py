"""The summaries by which whole-run inference compares real runs with simulated ones."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from doxasim.records.debates import ListedStep
from doxasim.records.experiments import Run

# The standard deviation by which a real share may differ from any that the simulation can give.
# `benchmarks/mismatch.py` compares values.
MISMATCH = 0.02
# The same for logits and logarithms, as a multiple of that.
_OF_LOGS = 4
# With more runs than this, neighbouring ones are averaged.
_MOST_PARTS = 30
_LEAST_DEBATES, _LEAST_CHANGE = 5, 0.005


def have_moves(runs: Sequence[Run]) -> bool:
    """Say whether every run has counts of moves. If not, runs are summarised by their shares over time."""
    return all(run.tallies.moves is not None for run in runs)


def summarise_real(runs: Sequence[Run]) -> tuple[NDArray, NDArray]:
    """Return the real runs' summary statistics, and the standard deviation of model error allowed in each."""
    if have_moves(runs):
        return summarise(runs, [run.tallies.average for run in runs], [steps_by_pair(run) for run in runs])
    return summarise(runs, [run.tallies.shares for run in runs], ())


def summarise(runs: Sequence[Run], shares: Sequence[Any], steps: Sequence[Any]) -> tuple[NDArray, NDArray]:
    """Return summary statistics of real or simulated runs along the last axis, and each one's allowed error.

    With moves, each run has mean `shares` by (..., opinion) and `steps` by (..., discussant, opponent, step). Without,
    it has `shares` or counts by (..., sweep, opinion).
    """
    if have_moves(runs):
        counts = Counts.from_tallies(np.stack(shares, axis=-2), np.stack(steps, axis=-4))
        with_away = all(run.tallies.discussant_steps == "observed" for run in runs)
        # The differences of distribution functions add up to the score.
        plain, logs = _by_part(np.cumsum(counts.shares, axis=-1)[..., :-1]), summarise_debates(counts, with_away)
    else:
        plain, logs = (_by_part(np.stack(parts, axis=-2)) for parts in zip(*map(_of_course, shares), strict=True))
    mismatch = np.repeat([MISMATCH, _OF_LOGS * MISMATCH], [plain.shape[-1], logs.shape[-1]])
    return np.concatenate([plain, logs], axis=-1), mismatch


def _of_course(counts: NDArray) -> tuple[NDArray, NDArray]:
    """Summarise a trajectory: its cumulative shares early, midway and at the end, and its log mean change."""
    below = np.cumsum(counts, axis=-1)[..., :-1] / counts.sum(axis=-1, keepdims=True)
    sweeps = np.ceil((counts.shape[-2] - 1) * np.array([0.15, 0.5, 1])).astype(int)
    change = np.abs(np.diff(below, axis=-2)).mean(axis=(-2, -1))[..., None]
    return below[..., sweeps, :].reshape(*below.shape[:-2], -1), np.log(change + _LEAST_CHANGE)


def steps_by_pair(run: Run) -> NDArray:
    """Count a run's moves by (discussant, opponent, step). The label "accept" counts as a step toward."""
    moves, counts = run.tallies.moves, np.zeros((run.scale.size, run.scale.size, 3))
    if moves is not None:
        listed = moves["discussant_step"]
        step = np.select(
            [listed.isin([ListedStep.TOWARD, ListedStep.LABEL_ACCEPT]), listed == ListedStep.AWAY], [0, 1], 2
        )
        np.add.at(counts, (moves["discussant"], moves["opponent"], step), moves["count"])
    return counts


class Counts(NamedTuple):
    """Each run's time-averaged shares and its debates by pair of opinions. Fields may have more leading axes."""

    shares: NDArray
    """(run, opinion): the time-averaged population."""
    debates: NDArray
    """(run, pair), for the pairs of unequal opinions."""
    toward: NDArray
    away: NDArray

    @classmethod
    def from_tallies(cls, shares: NDArray, tallies: NDArray) -> "Counts":
        """Make the counts from debates by (..., run, discussant, opponent, step)."""
        by_pair = tallies[..., ~np.eye(shares.shape[-1], dtype=bool), :].astype(np.float32)
        toward, away, stayed = np.moveaxis(by_pair, -1, 0)
        return cls(shares, toward + away + stayed, toward, away)


def summarise_debates(counts: Counts, with_away: bool) -> NDArray:
    """Summarise each pair's debates and step rates over all runs, and each run's rates between extreme opinions."""
    size = counts.shares.shape[-1]
    ends = [size - 2, (size - 1) ** 2]
    # Without this, one run in which an agent is stuck would outweigh all the others.
    weights = 1 / np.sqrt(1 + counts.debates / _LEAST_DEBATES)
    weighed = (weights * counts.debates).sum(axis=-2)
    steps = (counts.toward, counts.away) if with_away else (counts.toward,)
    summaries = [
        np.log1p(counts.debates).mean(axis=-2),
        *(_logit((weights * step).sum(axis=-2), weighed) for step in steps),
        _by_part(_logit(counts.toward[..., ends], counts.debates[..., ends])),
        _by_part(np.log1p(counts.debates.sum(axis=-1, keepdims=True))),
        # It averages over all pairs, so it is held to a tighter mismatch.
        _OF_LOGS * np.log1p(excess_variance(counts)).mean(axis=-1, keepdims=True),
    ]
    return np.concatenate(summaries, axis=-1)


def excess_variance(counts: Counts) -> NDArray:
    """Return how much each pair's rate varies between runs, as a multiple of binomial noise."""
    debates, toward = (np.where(counts.debates >= _LEAST_DEBATES, x, 0) for x in (counts.debates, counts.toward))
    rate = (toward.sum(axis=-2, keepdims=True) + 0.5) / (debates.sum(axis=-2, keepdims=True) + 1)
    squares = (toward - debates * rate) ** 2 / (np.maximum(debates, 1) * rate * (1 - rate))
    return squares.sum(axis=-2) / np.maximum((debates > 0).sum(axis=-2) - 1, 1)


def _logit(steps: NDArray, debates: NDArray) -> NDArray:
    """Return the empirical log-odds of a step, with half a count added to each side."""
    return np.log((steps + 0.5) / (debates - steps + 0.5))


def _by_part(by_run: NDArray) -> NDArray:
    """Flatten (..., run, summary) to one axis, averaging neighbouring runs where there are many."""
    parts = np.array_split(by_run, min(by_run.shape[-2], _MOST_PARTS), axis=-2)
    return np.concatenate([part.mean(axis=-2) for part in parts], axis=-1)
