"""Networks in the form that the engine runs on: for each agent, the list of those that it listens to."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from doxasim import compiling
from doxasim.netgen import Network


class Links(NamedTuple):
    """Agent `i` listens to `neighbours[offsets[i]:offsets[i + 1]]`. A fully mixed population has empty arrays."""

    offsets: Any
    neighbours: Any
    weights: Any
    """Each neighbour's weight, with a mean of 1 for each listener. It is empty if all weigh alike."""


def from_networks(networks: Sequence[Network]) -> Links:
    """Return the links of several societies, along a first axis. Societies with one network have one entry."""
    if not networks:
        return Links(np.empty((1, 0), np.int32), np.empty((1, 0), np.int32), np.empty((1, 0), np.float32))
    distinct = networks[:1] if all(network is networks[0] for network in networks) else networks
    return Links(*map(stacked, zip(*map(_from_network, distinct), strict=True)))


def _from_network(network: Network) -> Links:
    if network.given is None:
        return Links(network.offsets, network.neighbours, np.empty(0, np.float32))
    ties = network.given.one_way()
    return Links(*_by_listener(ties.speaker, ties.listener, ties.weight, network.agents))


@compiling.jit(nogil=True)
def _by_listener(speaker: NDArray, listener: NDArray, weight: NDArray, agents: int) -> tuple[NDArray, NDArray, NDArray]:
    """Sort ties into the arrays of `Links`, by a stable counting sort.

    Places that hold no tie go after the last agent's list, so the arrays keep their length while ties change.
    """
    offsets, neighbours, is_weighted = np.zeros(agents + 3, np.int32), np.empty_like(speaker), False
    for tie in range(len(weight)):
        offsets[np.uint32((listener[tie] if weight[tie] else agents) + 2)] += 1
        is_weighted |= (weight[tie] != 0) & (weight[tie] != 1)
    for agent in range(agents + 2):
        offsets[agent + 1] += offsets[agent]
    weights = np.empty(len(weight) * is_weighted, np.float32)
    for tie in range(len(weight)):
        row = np.uint32((listener[tie] if weight[tie] else agents) + 1)
        place = np.uint32(offsets[row])
        neighbours[place], offsets[row] = speaker[tie], place + 1
        if is_weighted:
            weights[place] = weight[tie]
    for agent in range(agents * is_weighted):
        own = weights[offsets[agent] : offsets[agent + 1]]
        own *= len(own) / max(own.astype(np.float64).sum(), 1e-30)
    return offsets[: agents + 1], neighbours, weights


def stacked(rows: Sequence[NDArray]) -> NDArray:
    """Stack arrays as rows, padding the shorter ones with ones. A single array is not copied."""
    if len(rows) == 1:
        return rows[0][None]
    together = np.ones((len(rows), max(map(len, rows))), rows[0].dtype)
    for room, row in zip(together, rows, strict=True):
        room[: len(row)] = row
    return together


@compiling.jit(nogil=True)
def grouped(labels: NDArray, size: int) -> tuple[NDArray, NDArray]:
    """Return (offsets, order) of a stable counting sort. Label `i` has `order[offsets[i]:offsets[i + 1]]`."""
    offsets, order = np.zeros(size + 2, np.int32), np.empty(len(labels), np.int32)
    for label in labels:
        offsets[label + 2] += 1
    offsets[:] = np.cumsum(offsets)
    for item, label in enumerate(labels):
        order[offsets[label + 1]] = item
        offsets[label + 1] += 1
    return offsets[:-1], order
