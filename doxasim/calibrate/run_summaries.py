"""What whole-run inference compares between real runs of debates and simulated ones."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from doxasim.records.debates import Seen
from doxasim.records.runs import DebateRun

# The standard deviation by which a real share may differ from any that the simulation can give.
# `benchmarks/mismatch.py` compares values.
MISMATCH = 0.02
# The same for logits and logarithms, as a multiple of that.
_OF_LOGS = 4
# With more runs than this, neighbouring ones are averaged.
_MOST_PARTS = 30
_LEAST_DEBATES = 5


class Counts(NamedTuple):
    """All that a run without a time axis says. Leading axes come before those that are named."""

    shares: NDArray
    """(run, opinion): the time-averaged population."""
    debates: NDArray
    """(run, pair), for the pairs of unequal opinions."""
    toward: NDArray
    away: NDArray

    @classmethod
    def of_runs(cls, runs: Sequence[DebateRun]) -> "Counts":
        """The label "accept" counts as a step toward."""
        size = runs[0].scale.size
        tallies = np.zeros((len(runs), size, size, 3))
        for tally, run in zip(tallies, runs, strict=True):
            listed = run.tally["discussant_step"]
            step = np.select([listed.isin([Seen.TOWARD, Seen.LABEL_ACCEPT]), listed == Seen.AWAY], [0, 1], 2)
            np.add.at(tally, (run.tally["discussant"], run.tally["opponent"], step), run.tally["count"])
        return cls.of_tallies(np.array([run.average_shares for run in runs]), tallies)

    @classmethod
    def of_tallies(cls, shares: NDArray, tallies: NDArray) -> "Counts":
        """From debates by (..., run, discussant, opponent, step)."""
        by_pair = tallies[..., ~np.eye(shares.shape[-1], dtype=bool), :].astype(np.float32)
        toward, away, stayed = np.moveaxis(by_pair, -1, 0)
        return cls(shares, toward + away + stayed, toward, away)


def summarise(counts: Counts, with_away: bool) -> tuple[NDArray, NDArray]:
    """The summaries along the last axis, and the mismatch of each."""
    shares, logs = of_populations(counts), of_debates(counts, with_away)
    mismatch = np.repeat([MISMATCH, _OF_LOGS * MISMATCH], [shares.shape[-1], logs.shape[-1]])
    return np.concatenate([shares, logs], axis=-1), mismatch


def of_populations(counts: Counts) -> NDArray:
    """Each run's distribution function, whose differences add up to the score."""
    return _by_part(np.cumsum(counts.shares, axis=-1)[..., :-1])


def of_debates(counts: Counts, with_away: bool) -> NDArray:
    """Every pair's visits and rates over all runs, and in each run those of the two ends, where camps start."""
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
    """By pair, the chi-square for each degree of freedom of its rate between runs. Binomial noise gives about 1."""
    debates, toward = (np.where(counts.debates >= _LEAST_DEBATES, x, 0) for x in (counts.debates, counts.toward))
    rate = (toward.sum(axis=-2, keepdims=True) + 0.5) / (debates.sum(axis=-2, keepdims=True) + 1)
    squares = (toward - debates * rate) ** 2 / (np.maximum(debates, 1) * rate * (1 - rate))
    return squares.sum(axis=-2) / np.maximum((debates > 0).sum(axis=-2) - 1, 1)


def _logit(steps: NDArray, debates: NDArray) -> NDArray:
    return np.log((steps + 0.5) / (debates - steps + 0.5))


def _by_part(by_run: NDArray) -> NDArray:
    """From (..., run, summary) to one axis."""
    parts = np.array_split(by_run, min(by_run.shape[-2], _MOST_PARTS), axis=-2)
    return np.concatenate([part.mean(axis=-2) for part in parts], axis=-1)
