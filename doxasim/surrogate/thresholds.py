"""Probabilities as whole numbers, from which every path picks the same outcome for the same luck.

A cell lists only the outcomes that can happen, in *quads* of four words: three cumulative probabilities, and then four
outcomes as the bytes of one word. So one load serves most cells. A cell with more outcomes is a tree of quads. Its
root comes last, and the bytes of each quad above the leaves are the numbers of the quads below. Where there are only
two outcomes, a cell is one word: the probability of the first.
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
    if weights.shape[-1] == 2:
        return np.rint(weights[..., :1] / weights.sum(axis=-1, keepdims=True, dtype=float) * _CERTAIN).astype(np.uint32)
    cells, leaves = np.ascontiguousarray(weights, np.float32).reshape(-1, weights.shape[-1]), 1
    while True:
        firsts, empty = _empty_tree(leaves)
        words = np.tile(empty, (len(cells), 1))
        if (needed := _pack(cells, firsts, words)) <= leaves:
            return words.reshape(*weights.shape[:-1], -1)
        leaves = needed


@inlined
def levels_in(width: int) -> int:
    """Return the height of the tree in a cell of so many words. Full trees have 1, 5, 21 and 85 quads."""
    return 1 + (width > 4) + (width > 4 * 5) + (width > 4 * 21)


def _empty_tree(leaves: int) -> tuple[NDArray, NDArray]:
    """Return the first quad of each level and the end of the last, and the words of a cell without outcomes."""
    firsts, below = [0, leaves], [np.zeros((leaves, 4), np.uint8)]
    while (quads := len(below[-1])) > 1:
        below.append(np.resize(np.arange(*firsts[-2:], dtype=np.uint8), (-(-quads // 4), 4)))
        firsts.append(firsts[-1] + len(below[-1]))
    words = np.column_stack([np.full((firsts[-1], 3), _CERTAIN), np.vstack(below).view("<u4")])
    return np.array(firsts), words.astype(np.uint32).ravel()


@kernel
def _pack(weights: NDArray, firsts: NDArray, words: NDArray) -> int:
    """Write each cell's outcomes into its empty tree as far as there is room, and return the most leaves needed."""
    most = 0
    for cell in range(len(weights)):
        total = below = 0.0
        for outcome in range(weights.shape[1]):
            total += weights[cell, outcome]
        units, listed, last = _CERTAIN / total, 0, 0
        for outcome in range(weights.shape[1]):
            below += weights[cell, outcome]
            threshold = int(below * units + 0.5)
            if threshold > last and listed < 4 * firsts[1]:
                words[cell, listed | 3] |= outcome << 8 * (listed & 3)
                # The threshold after a quad's last entry belongs to the level above.
                level, place = 0, listed
                while place & 3 == 3:
                    level, place = level + 1, place >> 2
                if level < len(firsts) - 1:
                    words[cell, 4 * firsts[level] + place] = threshold
            listed, last = listed + (threshold > last), threshold
        most = max(most, listed)
    return (most + 3) >> 2
