"""A *cell* is one kind of meeting that the loop can buy. This is what the loop asks of a protocol's cells."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
import xarray as xr
from numpy.typing import NDArray

from doxasim.calibrate.fit import Fit
from doxasim.llm import plans
from doxasim.llm.agents import Setting
from doxasim.llm.answering.situations import Terms
from doxasim.llm.prompts import Topic
from doxasim.loop.question import Answer, Question
from doxasim.protocols import Protocol
from doxasim.scales.scale import Scale


class Meeting(NamedTuple):
    """How the LLM agents meet."""

    protocol: Protocol
    topic: Topic
    aware: bool
    rounds: int
    terms: Terms | None = None
    """Of a game or a view."""
    own_scale: Scale | None = None
    """The scale of debates or discussions, where it is not their protocol's default."""

    @property
    def scale(self) -> Scale:
        return self.terms.scale if self.terms else self.own_scale or self.protocol.default_scale


class Weighed(NamedTuple):
    """The answer so far, and by cell what is to be gained."""

    answer: Answer
    variances: NDArray
    """How much of the answer's variance each cell explains, up to a factor."""
    prices: NDArray
    """What a meeting is expected to cost, relative to the others."""
    most: float = np.inf
    """The meetings after which a cell has nothing more to tell."""


class Cells(ABC):
    names: list[str]
    """Weighing may add to them."""
    weight: NDArray | float = 0.0
    """The meetings that the starting fit is worth in each cell."""
    design: dict[str, Any]
    """What cannot change in the folder of the collected meetings."""
    conditions: dict[str, Any]
    """What all of those state."""

    def first(self, repeats: int) -> NDArray:
        """Each cell's meetings in the first round."""
        return np.full(len(self.names), repeats)

    def add(self, names: Sequence[str]) -> None:  # noqa: B027  (most protocols have a fixed list)
        """Take up the cells that an earlier run added."""

    @abstractmethod
    def of(self, data: xr.Dataset) -> NDArray:
        """The cell of each meeting."""

    @abstractmethod
    def plan(self, design: Sequence[tuple[int, int]], settings: Sequence[Setting]) -> plans.Plan:
        """The LLM meetings for each (repeat, cell)."""

    @abstractmethod
    def weigh(self, data: xr.Dataset, question: Question, rng: np.random.Generator) -> Weighed: ...

    @abstractmethod
    def fit(self, data: xr.Dataset, seed: int) -> Fit:
        """The fit that the loop ends with."""

    def audit(self, fit: Fit, runs: xr.Dataset) -> pd.DataFrame:
        """For each cell that the runs met: what the LLMs did, what the fit expects, and their gap as a normal score."""
        return pd.DataFrame()
