"""The pairs of unequal opinions, which are the only ones in which the step rule moves anybody."""

from functools import cache
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from doxasim.protocols import steps
from doxasim.scales.scale import Scale


class Pairs(NamedTuple):
    """Each ordered pair of a discussant's and an opponent's unequal opinions on a scale."""

    scale: Scale
    discussant: NDArray
    opponent: NDArray
    number: NDArray
    """(discussant, opponent): the pair's place in this list, or -1 for equals."""

    @property
    def size(self) -> int:
        return len(self.discussant)

    @property
    def names(self) -> list[str]:
        labels = self.scale.labels
        return [f"{labels[own]},{labels[other]}" for own, other in zip(self.discussant, self.opponent, strict=True)]

    @property
    def upward(self) -> NDArray:
        """1 where the opponent stands higher, and -1 where lower. Choices have no direction, and get 0."""
        return np.sign(self.opponent - self.discussant) if self.scale.ordered else np.zeros(self.size, int)

    @property
    def can_step_away(self) -> NDArray:
        return steps.move(self.scale, self.discussant, self.opponent, -1) != self.discussant


@cache
def on_scale(scale: Scale) -> Pairs:
    """List the pairs on a scale."""
    discussant, opponent = np.nonzero(~np.eye(scale.size, dtype=bool))
    # JAX remembers how it converted an array, so one that serves in both precisions must be narrow already.
    number = np.full((scale.size, scale.size), -1, np.int32)
    number[discussant, opponent] = np.arange(len(discussant))
    return Pairs(scale, discussant, opponent, number)
