"""The rules of the view protocol that run in lanes. The first axis of each array is the draw."""

from dataclasses import dataclass, field
from typing import ClassVar, NamedTuple

import jax
import numpy as np
from numpy.typing import NDArray

from doxasim.protocols import VIEW, Protocol
from doxasim.scales.grid import Grid

_STATIC = {"static": True}
COPIES, FOLLOWS_MOST, AVERAGES, AVERAGES_WITH_FIRST = range(4)


class Averaging(NamedTuple):
    """A classical law."""

    form: NDArray
    shares: NDArray
    """Its rate, noise, weight, confidence and anchor."""

    def first_memory(self, opinions: NDArray) -> NDArray | None:
        return opinions.copy() if self.form[0] == AVERAGES_WITH_FIRST else None


class Responding(NamedTuple):
    """A law whose logits are sums of these terms. An agent's state is the number of its *past*."""

    of_past: NDArray
    """(past, own opinion, option)"""
    of_share: NDArray
    """(own opinion, option, opinion heard): the slope on that opinion's share of the voices."""
    of_voice: NDArray
    """(option, opinion heard): if anyone holds it."""
    of_counts: NDArray
    """The slope on the logarithm of 1 + an option's voices, and the gain of staying if there is no voice at all."""
    habits: NDArray
    """(persona, habit): a constant for each option, and those for staying, for its share, and for any voice of it."""
    first: NDArray
    """By opinion, the past of an agent who starts with it."""
    later: NDArray
    """(past, own opinion, answer): the next past."""

    def first_memory(self, opinions: NDArray) -> NDArray:
        return self.first[0].astype(np.uint16)[opinions]


@jax.tree_util.register_dataclass
@dataclass(frozen=True)
class Listed:
    table: Averaging | Responding
    grid: Grid = field(metadata=_STATIC)
    frozen: bool = field(metadata=_STATIC)
    most_fitted: int = field(metadata=_STATIC)
    protocol: ClassVar[Protocol] = VIEW
    aware: ClassVar[bool] = False

    def first_memory(self, opinions: NDArray) -> NDArray | None:
        return self.table.first_memory(opinions)
