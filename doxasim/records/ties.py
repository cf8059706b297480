"""Who listens to whom, as a list of ties that can have a direction, a weight and an age."""

from collections.abc import Mapping, Sequence
from enum import IntEnum
from typing import Any, NamedTuple, Self

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from doxasim.records.answers import UNKNOWN

Table = Mapping[str, NDArray]
"""A run's ties by the columns `sweep`, `source`, `target`, `directed` and perhaps `weight`.

The sweep is `UNKNOWN` if the graph never changes.
"""


class Age(IntEnum):
    """A tie's age by sweep: `FIRST`, `SECOND`, `SETTLED` if there from the start, else `NEW`, `SETTLED`."""

    FIRST = 0
    SECOND = 1
    NEW = 2
    SETTLED = 3


NEXT_AGE = np.array([Age.SECOND, Age.SETTLED, Age.SETTLED, Age.SETTLED], np.uint8)


class Ties(NamedTuple):
    """The ties of a society at one time. Each field but the last has one entry for each tie, in NumPy or in JAX."""

    speaker: Any
    listener: Any
    weight: Any
    """0 marks a place that holds no tie."""
    age: Any
    both_ways: Any
    """Whether each listener also speaks to its speaker."""

    @classmethod
    def from_ends(cls, speaker: NDArray, listener: NDArray, both_ways: bool, weight: NDArray | None = None) -> Self:
        """Make the ties that a run starts with, from their ends."""
        weight = np.ones(len(speaker), np.float32) if weight is None else weight.astype(np.float32)
        speaker, listener = (np.asarray(end, np.int32) for end in (speaker, listener))
        return cls(speaker, listener, weight, np.zeros(len(speaker), np.uint8), np.bool_(both_ways))

    def take(self, chosen: NDArray) -> "Ties":
        """Return the chosen ties."""
        return Ties._make([*(field[chosen] for field in self[:-1]), self.both_ways])

    def joined(self, other: "Ties") -> "Ties":
        """Return these ties followed by the others."""
        return Ties._make([*map(np.concatenate, zip(self[:-1], other[:-1], strict=True)), self.both_ways])

    def by_listener(self) -> dict[int, tuple[NDArray, NDArray]]:
        """Return each listener's speakers, with the weights of their ties."""
        rows = pd.Series(self.listener).groupby(self.listener).indices
        return {listener: (self.speaker[own], self.weight[own]) for listener, own in rows.items()}

    def one_way(self) -> "Ties":
        """Replace each tie that goes both ways by one in each direction."""
        if not self.both_ways:
            return self
        back = self._replace(speaker=self.listener, listener=self.speaker)
        return self.joined(back)._replace(both_ways=np.False_)

    def codes(self) -> NDArray:
        """Return a number for each tie that identifies its speaker and listener, in that order."""
        return self.speaker.astype(np.int64) << 32 | self.listener


def as_table(ties: Ties, sweep: int = UNKNOWN) -> dict[str, NDArray]:
    """Write the ties of one sweep, or of a graph that never changes, as the columns that a run keeps."""
    size = len(ties.speaker)
    ends = {"source": np.asarray(ties.speaker), "target": np.asarray(ties.listener)}
    weights = {"weight": np.asarray(ties.weight)} if len(np.unique(ties.weight)) > 1 else {}
    return ends | {"directed": np.full(size, int(not ties.both_ways)), "sweep": np.full(size, sweep)} | weights


def joined(tables: Sequence[Table]) -> dict[str, NDArray]:
    """Put the tables of several sweeps end to end. Ties without a weight have the weight 1."""
    keys = dict.fromkeys(key for table in tables for key in table)
    return {key: np.concatenate([table.get(key, np.ones(len(table["sweep"]))) for table in tables]) for key in keys}


def by_sweep(tie: Table, sweeps: int) -> list[Ties]:
    """Return the ties of each sweep with their ages. A sweep without rows reuses the last listed, or the first."""
    listed: dict[int, Ties] = {}
    for sweep in np.unique(tie["sweep"]).tolist():
        rows = tie["sweep"] == sweep
        # Among stored runs, those without weights have NaN in their place.
        weight = np.nan_to_num(tie["weight"][rows], nan=1) if "weight" in tie else None
        listed[sweep] = Ties.from_ends(tie["source"][rows], tie["target"][rows], not tie["directed"].any(), weight)
    each = [listed[min(listed)]]
    for sweep in range(1, sweeps):
        before = each[-1]
        now = listed.get(sweep, before)
        age = np.full(len(now.age), Age.NEW, np.uint8)
        _, earlier, later = np.intersect1d(before.codes(), now.codes(), assume_unique=True, return_indices=True)
        age[later] = NEXT_AGE[before.age[earlier]]
        each.append(now._replace(age=age))
    return each


def are_by_sweep(tie: Table | None) -> bool:
    """Say whether a run lists its ties sweep by sweep, so that they may change."""
    return tie is not None and bool((tie["sweep"] != UNKNOWN).any())


def same_side(ties: Ties, sides: NDArray) -> float:
    """Return the share of the ties whose two ends are on one side. `sides` has each agent's side."""
    return float(np.mean(sides[ties.speaker] == sides[ties.listener]))


def heard_along(held: NDArray, along: Ties | None, size: int) -> NDArray:
    """Count by (agent, opinion) the neighbours that each agent hears. Without ties, it hears all others.

    Weights share out a listener's attention, and leave its number of neighbours as it is.
    """
    known = held != UNKNOWN
    if along is None:
        own = np.eye(size)[held] * known[:, None]
        return own.sum(axis=0) - own
    along = along.one_way()
    along = along.take(known[along.speaker])
    cells = along.listener * size + held[along.speaker]
    weighed = np.bincount(cells, along.weight, len(held) * size).reshape(-1, size)
    neighbours = np.bincount(along.listener, minlength=len(held))
    return weighed * (neighbours / np.maximum(weighed.sum(axis=1), 1e-30))[:, None]
