"""Cells that are pairs of opinions, with a posterior that needs no sampler and so no compiling.

A meeting gives a vector of probabilities: the LLM's own, or a single 1 where only its choice is known. A cell's law is
the mean of all such vectors, and a Dirichlet process gives that mean's posterior whatever their distribution: the
vectors weighted by Gamma(1) draws, plus a Dirichlet prior. For choices alone this is the Dirichlet-multinomial.
"""

from abc import abstractmethod
from typing import NamedTuple

import numpy as np
import xarray as xr
from numpy.typing import NDArray

from doxasim.calibrate.fit import Fit
from doxasim.llm import job
from doxasim.loop import choice
from doxasim.loop.cells import Cells, Meeting, Weighed
from doxasim.loop.question import Question
from doxasim.surrogate.rules import Discussed, Tabulated

# In meetings: how much a cell borrows from others like it.
_BORROWED = 1.5


class Beliefs(NamedTuple):
    """Posterior draws of every cell."""

    rules: Tabulated | Discussed
    features: NDArray
    """(draw, cell, feature): what each draw holds true of each cell."""
    prices: NDArray


class PairCells(Cells):
    opinions: NDArray
    """(2, cell): both agents' opinions, as indices on the scale."""

    def __init__(self, meeting: Meeting, start: Fit | None) -> None:
        self._meeting, self._start = meeting, start
        protocol, topic, aware, rounds = meeting[:4]
        self.design = {"collection": "loop", "topics": [topic], "protocol": protocol.name}
        self.design |= {"aware": aware, "rounds": rounds} | job.of_scale(meeting.scale, protocol)

    @abstractmethod
    def draw(self, data: xr.Dataset, draws: int, rng: np.random.Generator) -> Beliefs: ...

    def weigh(self, data: xr.Dataset, question: Question, rng: np.random.Generator) -> Weighed:
        beliefs = self.draw(data, question.draws, rng)
        answer = question.answer(beliefs.rules, rng)
        assert answer.meetings is not None
        variances = choice.variances(beliefs.features, answer.by_draw, answer.meetings[*self.opinions])
        return Weighed(answer, variances, beliefs.prices)


def posterior(
    cell: NDArray, told: NDArray, alike: NDArray, prior: NDArray, draws: int, rng: np.random.Generator
) -> NDArray:
    """(draw, cell, choice). Cells with one value of `alike` borrow from each other."""
    cells, choices = prior.shape
    totals, own = np.zeros((draws, cells, choices)), np.zeros((cells, choices))
    for index in np.unique(cell):
        vectors, times = np.unique(told[cell == index], axis=0, return_counts=True)
        totals[:, index] = rng.gamma(times, size=(draws, len(times))) @ vectors
        own[index] = times @ vectors
    # A cell with many meetings speaks for the others no louder than one with a few.
    votes = own / (own.sum(axis=1, keepdims=True) + _BORROWED)
    pooled = (alike[:, None] == alike) @ votes + 2 / choices
    totals += rng.gamma(prior + _BORROWED * pooled / pooled.sum(axis=1, keepdims=True), size=totals.shape)
    return totals / totals.sum(axis=-1, keepdims=True)


def matched_dirichlet(draws: NDArray) -> NDArray:
    """The Dirichlet with the mean and the total variance of these draws of probabilities."""
    mean = np.maximum(np.mean(draws, axis=0), 0)
    variance = np.var(draws, axis=0).sum(axis=-1, keepdims=True)
    return mean * np.clip((mean * (1 - mean)).sum(axis=-1, keepdims=True) / (variance + 1e-12) - 1, 0, 1e6)
