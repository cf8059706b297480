"""Which cells to collect next: those that are expected to remove most of the forecast's variance for each call."""

import heapq
from collections.abc import Iterator
from itertools import count, islice
from operator import itemgetter

import numpy as np
from numpy.typing import NDArray

# Of each round, for the cells with the fewest meetings, so that a wrong early fit cannot hide one.
_EVEN_SHARE = 0.1
_PRIOR_MEETINGS = 2


def by_visits(features: NDArray, visits: NDArray) -> NDArray:
    """Estimate, up to a factor, how much of the answer's variance lies in each cell's features (draw, cell, feature).

    An error in a cell's chances moves the answer about in proportion to its visits.
    """
    return visits**2 * features.var(axis=0).sum(axis=-1)


def by_regression(features: NDArray, outcome: NDArray, visits: NDArray) -> NDArray:
    """Estimate how much of the outcome's variance over posterior draws each of a few cells explains.

    The outcome is regressed on each cell by itself. What a regression finds by chance is taken off, and
    dealt out again by how unsure and how visited each cell is, which decides wherever the regression cannot.
    """
    draws, centred = len(outcome), (features - features.mean(axis=0, dtype=float)).swapaxes(0, 1)
    squares, axes = np.linalg.eigh(centred.swapaxes(1, 2) @ centred)
    real = squares > 1e-8 * squares[:, -1:] + 1e-10
    along = np.einsum("cf,cfa->ca", (outcome - outcome.mean()) @ centred, axes)
    explained = (along**2 / np.where(real, squares, np.inf)).sum(axis=1) / draws
    by_chance = real.sum(axis=1) * outcome.var() / draws
    expected = (visits + 1e-4 * visits.max() + 1e-12) * squares.clip(0).sum(axis=1)
    return np.maximum(explained - by_chance, 0) + (by_chance.sum() + 1e-12) * expected / expected.sum()


def allocate(variance: NDArray, held: NDArray, prices: NDArray, meetings: int) -> NDArray:
    """Share out new meetings among the cells. A cell's variance falls in proportion to 1 / its meetings."""
    counts, weight = held + _PRIOR_MEETINGS, variance * (held + _PRIOR_MEETINGS) / prices
    even = round(_EVEN_SHARE * meetings)
    more = _greedy((variance > 0) * 1.0, counts, even)
    return more + _greedy(weight, counts + more, meetings - even)


def likeliest_to_tell(variance: NDArray, meetings: int) -> NDArray:
    """Give one meeting to each of the cells of highest variance, for cases where a repeat adds no information."""
    return (np.argsort(np.argsort(-variance, kind="stable")) < meetings) * (variance > 0) * 1


def _greedy(weight: NDArray, counts: NDArray, meetings: int) -> NDArray:
    """Give the meetings, one by one, to the cell in which `weight / count` then falls most."""

    def gains(cell: int) -> Iterator[tuple[float, int]]:
        return ((weight[cell] / held / (held + 1), cell) for held in count(counts[cell]))

    best = islice(heapq.merge(*map(gains, range(len(counts))), key=itemgetter(0), reverse=True), meetings)
    return np.bincount([cell for _, cell in best], minlength=len(counts))
