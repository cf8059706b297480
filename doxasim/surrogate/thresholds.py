"""Probabilities as whole numbers, from which every path picks the same outcome for the same luck.

A cell lists only the outcomes that can happen, in *quads* of four words: three cumulative probabilities, and then four
outcomes as the bytes of one word. So one load serves most cells. A cell with more outcomes has several quads, and
begins with the thresholds between them.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from doxasim.surrogate.kernels import inlined, kernel
from doxasim.surrogate.luck import CHANCE_BITS

_CERTAIN = 2**CHANCE_BITS


class Thresholds(NamedTuple):
    """The cells of several draws, in one flat array."""

    values: NDArray
    firsts: NDArray
    """Where each draw's begin."""

    @classmethod
    def joined(cls, tables: Sequence[NDArray]) -> "Thresholds":
        """Lay `packed` tables of the same draws end to end, so that all of a draw's cells lie together."""
        values = np.hstack([table.reshape(len(table), -1) for table in tables])
        return cls(values.ravel(), np.arange(len(values), dtype=np.uint32) * values.shape[1])


def packed(weights: NDArray) -> NDArray:
    """Turn weights by (draw, cell, outcome) into thresholds by (draw, cell, word)."""
    cells, quads = np.ascontiguousarray(weights, np.float32).reshape(-1, weights.shape[-1]), 1
    while (needed := _pack(cells, words := np.empty((len(cells), 5 * quads - 1), np.uint32))) > quads:
        quads = needed
    return words.reshape(*weights.shape[:-1], -1)


@inlined
def quads_in(width: int) -> int:
    """Return the number of quads in a cell of so many words."""
    return (width + 1) // 5


@kernel
def _pack(weights: NDArray, words: NDArray) -> int:
    """Write each cell's outcomes as far as there is room, and return the most quads that any cell needs."""
    quads, most = quads_in(words.shape[1]), 0
    for cell in range(len(weights)):
        total = below = 0.0
        for outcome in range(weights.shape[1]):
            total += weights[cell, outcome]
        for word in range(words.shape[1]):
            words[cell, word] = _CERTAIN
        for quad in range(quads):
            words[cell, quads + 4 * quad + 2] = 0
        units, listed, last = _CERTAIN / total, 0, 0
        for outcome in range(weights.shape[1]):
            below += weights[cell, outcome]
            threshold, quad, slot = np.int64(below * units + 0.5), listed >> 2, listed & 3
            if threshold > last and quad < quads:
                first = quads - 1 + 4 * quad
                words[cell, first + 3] |= outcome << 8 * slot
                if slot < 3 or quad < quads - 1:
                    words[cell, first + slot if slot < 3 else quad] = threshold
            listed, last = listed + (threshold > last), threshold
        most = max(most, listed)
    return (most + 3) >> 2
