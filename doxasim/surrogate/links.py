"""A network in the forms that the engine runs on: adjacency lists for meetings, and ties for the view protocol."""

import math
from dataclasses import replace

import numpy as np
from numpy.typing import NDArray

from doxasim.errors import require_memory
from doxasim.netgen import Network
from doxasim.records.ties import Ties
from doxasim.surrogate.rewiring import Rewiring
from doxasim.surrogate.sharding import Adjacency

# Weights that are no small whole numbers are rounded to this many parts of an agent's mean weight.
_PARTS = 32
# Up to this many ties, arrays are padded to a few sizes, so that like networks share their compiled code.
_MOST_PADDED = 2**16


def adjacency(network: Network) -> Adjacency:
    """Each agent's possible partners: those that it listens to, each as many times as its weight says."""
    offsets, neighbours = network.offsets, network.neighbours
    if network.given is not None:
        given = network.given.one_way()
        given = given.take(np.argsort(given.listener, kind="stable"))
        times = _times(given)
        require_memory("This weighted network", 8 * times.sum())
        neighbours = np.repeat(given.speaker, times)
        offsets = np.append(0, np.bincount(given.listener, times, network.agents).cumsum()).astype(np.int32)
    # An array without entries cannot be indexed, even by no agent.
    return Adjacency(offsets, neighbours if len(neighbours) else np.zeros(1, np.int32))


def _times(ties: Ties) -> NDArray:
    if (ties.weight % 1 == 0).all() and ties.weight.mean() <= _PARTS:
        return ties.weight.astype(int)
    mean = np.bincount(ties.listener, ties.weight)[ties.listener] / np.bincount(ties.listener)[ties.listener]
    return np.maximum(1, (_PARTS * ties.weight / mean).round()).astype(int)


def ties(network: Network, rewiring: Rewiring | None, room: float) -> Ties:
    """With `room` times as many places. Where speakers or listeners drop ties, each direction is one of its own."""
    own = network.ties().one_way() if rewiring and rewiring.keeper != "either" else network.ties()
    places = math.ceil(len(own.weight) * room) + 16 * (room > 1)
    return own.padded(places if places > _MOST_PADDED else 2 ** math.ceil(math.log2(max(places, 1))))


def network(ties: Ties, group: NDArray) -> Network:
    """Return the network that events act on. Its `given` ties keep their places, the empty ones too."""
    present = ties.take(ties.weight > 0)
    return replace(Network.from_edges(present.speaker, present.listener, group), given=ties)
