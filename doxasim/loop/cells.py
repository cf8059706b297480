"""What is known of each cell, as a posterior that needs no sampler and so no compiling.

A *cell* is one kind of meeting that the loop can buy. A meeting gives a vector of probabilities: the LLM's own, or a
single 1 where only its choice is known. A cell's law is the mean of all such vectors, and a Dirichlet process gives
that mean's posterior whatever their distribution: the vectors weighted by Gamma(1) draws, plus a Dirichlet prior. For
choices alone this is the Dirichlet-multinomial.
"""

import typing
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
import xarray as xr
from numpy.typing import NDArray

from doxasim.calibrate.fit import Fit
from doxasim.llm import plans
from doxasim.llm.agents import Setting
from doxasim.llm.prompts import Topic
from doxasim.records.protocols import Protocol
from doxasim.surrogate.rules import Discussed, Tabulated

# In meetings: how much a cell borrows from others like it.
_BORROWED = 1.5


class Meeting(NamedTuple):
    """How the LLM agents meet."""

    protocol: Protocol
    topic: Topic
    aware: bool
    rounds: int


class Beliefs(NamedTuple):
    """Posterior draws of every cell."""

    rules: Tabulated | Discussed
    features: NDArray
    """(draw, cell, feature): what each draw holds true of each cell."""
    prices: NDArray
    """(cell,): what a meeting is expected to cost, relative to the others."""


class Cells(typing.Protocol):
    """The cells of one protocol."""

    names: list[str]
    opinions: NDArray
    """(2, cell): both agents' opinions, as indices on the scale."""
    weight: NDArray
    """(cell,): the meetings that the starting fit is worth."""
    conditions: dict[str, Any]
    """What all collected meetings state."""

    def of(self, data: xr.Dataset) -> NDArray:
        """The cell of each meeting."""

    def plan(self, design: Sequence[tuple[int, int]], setting: Setting) -> plans.Plan:
        """The LLM meetings for each (repeat, cell)."""

    def draw(self, data: xr.Dataset, draws: int, rng: np.random.Generator) -> Beliefs: ...

    def fit(self, data: xr.Dataset, seed: int) -> Fit:
        """The fit that the loop ends with."""

    def audit(self, fit: Fit, runs: xr.Dataset) -> pd.DataFrame:
        """For each cell that the runs met: what the LLMs did, what the fit expects, and their gap as a normal score."""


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
