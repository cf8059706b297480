"""The loop itself. It is handed whatever collects, and knows nothing of LLMs."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple, Protocol

import numpy as np
import xarray as xr
from numpy.typing import NDArray

from doxasim.loop import choice
from doxasim.loop.budget import Cost, affordable
from doxasim.loop.cells import Cells
from doxasim.loop.question import Question

# Each round adds this share to the meetings so far.
_GROWTH = 0.6


class Source(Protocol):
    @property
    def price(self) -> Cost:
        """The most that one meeting costs."""

    def collect(self, wanted: NDArray) -> xr.Dataset:
        """All data so far, once each cell has so many meetings. It pays for none twice."""

    def spent(self) -> Cost: ...


class Round(NamedTuple):
    meetings: list[int]
    """In each cell, with those of earlier rounds."""
    spent: Cost
    mean: float
    low: float
    high: float
    variances: list[float]
    prices: list[float]
    added: Sequence[str] = ()
    """The cells that this round found, after those that it bought."""
    most: float | None = None
    """The meetings after which a cell has nothing more to tell."""


@dataclass(frozen=True)
class Loop:
    cells: Cells
    first: NDArray
    """The meetings of each cell in the first round."""
    question: Question
    source: Source
    budget: Cost
    tolerance: float
    seed: int

    def assess(self, wanted: NDArray, data: xr.Dataset) -> Round:
        rng = np.random.default_rng([self.seed, int(wanted.sum())])
        answer, variances, prices, most = self.cells.weigh(data, self.question, rng)
        meetings = np.pad(wanted, (0, len(variances) - len(wanted))).tolist()
        found = self.cells.names[len(wanted) :], None if np.isinf(most) else most
        return Round(meetings, self.source.spent(), *answer[:3], variances.tolist(), prices.tolist(), *found)

    def next(self, last: Round) -> NDArray | str:
        """Each cell's meetings after another round, or the name of the rule that stops the loop."""
        if (last.high - last.low) / 2 <= self.tolerance and self.tolerance:
            return "tolerance"
        most, limit = affordable(self.budget, self.source.spent(), self.source.price)
        # A round of a handful would cost more time to plan than it could repay.
        if most < max(1, sum(last.meetings) // 100):
            return limit
        held, variances = np.array(last.meetings), np.array(last.variances)
        size = int(min(most, max(self.first.size, round(_GROWTH * held.sum()))))
        if last.most is None:
            return held + choice.allocate(variances, held + self.cells.weight, np.array(last.prices), size)
        more = choice.likeliest_to_tell(variances * (held < last.most), size)
        return held + more if more.any() else "having asked every situation that it visits"

    def rounds(self, last: Round, planned: Callable[[NDArray], None] = lambda _: None) -> Iterator[Round]:
        """`planned` is told of each round before it is paid for."""
        while not isinstance(wanted := self.next(last), str):
            planned(wanted)
            last = self.assess(wanted, self.source.collect(wanted))
            yield last
