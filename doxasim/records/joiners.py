"""*Joiners*: committed agents who stand beside a society's own. They are heard, never answer, and come and go."""

from collections.abc import Sequence
from typing import NamedTuple, Self

import numpy as np
from numpy.typing import ArrayLike, NDArray

_ROUNDING = 1e-9


class Joiners(NamedTuple):
    """How many joiners hold each opinion, from each of some times on. Before the first time there are none."""

    sweep: NDArray
    """(change): rising times, which need not be whole."""
    agents: NDArray
    """(change, opinion)"""

    def at(self, times: ArrayLike) -> NDArray:
        """Return the joiners by (time, opinion) who are there from each of these times on."""
        return np.pad(self.agents, ((1, 0), (0, 0)))[np.searchsorted(self.sweep, np.add(times, _ROUNDING))]

    def since(self, time: float) -> "Joiners":
        """Return the schedule from this time on, which becomes its time 0."""
        times = np.append(time, self.sweep[self.sweep > time])
        return Joiners(times - time, self.at(times))

    @classmethod
    def summed(cls, parts: Sequence["Joiners"]) -> Self:
        """Return the schedule in which the joiners of all these stand together."""
        times = np.unique(np.concatenate([part.sweep for part in parts]))
        return cls(times, np.sum([part.at(times) for part in parts], axis=0))

    @property
    def most(self) -> int:
        """The greatest number that is there at one time."""
        return int(self.agents.sum(axis=1).max())
