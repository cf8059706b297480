"""A *timing* says who calls the meetings of a sweep, and when their answers take effect."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

ORDERS = ("synchronous", "sequential")


@dataclass(frozen=True)
class InTurn:
    """Meetings take place one after another, and each starts from the opinions that the last one left."""

    each_calls_once: bool = True
    """Whether every agent calls one meeting of a sweep. Otherwise each caller is drawn anew from all agents."""
    takes_turns = True

    @property
    def orders(self) -> tuple[str, ...]:
        """The orders in which the engine may run a sweep. The first is the default."""
        return ORDERS[1:]

    def callers(self, agents: int, rng: np.random.Generator) -> NDArray:
        """Draw the callers of one sweep, in their order."""
        return rng.permutation(agents) if self.each_calls_once else rng.integers(agents, size=agents)


@dataclass(frozen=True)
class AtOnce:
    """Every agent calls one meeting, and all meetings start from the opinions at the start of the sweep.

    An agent may be a guest in many meetings at once, so only the caller keeps the opinion that it ends with.
    """

    orders: tuple[str, ...] = ORDERS[:1]
    each_calls_once = True
    takes_turns = False

    def callers(self, agents: int, rng: np.random.Generator) -> NDArray:
        return rng.permutation(agents)


Timing = InTurn | AtOnce
