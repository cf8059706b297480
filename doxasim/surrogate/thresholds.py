"""Probabilities as whole numbers. The outcome of a cell is the number of its thresholds that a chance has passed."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from doxasim.surrogate.kernels import kernel
from doxasim.surrogate.luck import CHANCE_BITS

AT_ONCE = 8
"""A kernel compares so many thresholds in one instruction, and so may read this far past the last one."""


class Thresholds(NamedTuple):
    """The cumulative probabilities of all cells of several draws, in one flat array."""

    values: NDArray
    firsts: NDArray
    """Where each draw's begin."""

    @classmethod
    def empty(cls, draws: int, entries: int) -> "Thresholds":
        return cls(np.empty(draws * entries + AT_ONCE, np.uint32), np.arange(draws, dtype=np.uint32) * entries)

    def fill(self, weights: NDArray, first_draw: int = 0, start: int = 0) -> None:
        """Store weights by (draw, cell, outcome) as cumulative thresholds, from `first_draw` and entry `start`."""
        _cumulate(weights, self.firsts[first_draw:], start, self.values)


@kernel
def _cumulate(weights: NDArray, firsts: NDArray, start: int, values: NDArray) -> None:
    """Write the cumulative probabilities of each cell as whole numbers, without the last, which is always 1."""
    for draw in range(min(len(weights), len(firsts))):
        place = np.uint64(firsts[draw] + start)
        for cell in range(weights.shape[1]):
            total = below = 0.0
            for outcome in range(weights.shape[2]):
                total += weights[draw, cell, outcome]
            units = 2.0**CHANCE_BITS / total
            for outcome in range(weights.shape[2] - 1):
                below += weights[draw, cell, outcome]
                values[place] = np.uint32(below * units + 0.5)
                place += np.uint64(1)
