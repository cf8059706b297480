"""The compiled loops that make networks. Their callers import them late, since numba is slow to load."""

import numpy as np
from numpy.typing import NDArray

from doxasim import compiling
from doxasim.prefetching import prefetch

_AHEAD = 64
# The lists grow by chance meanwhile, so a slot that is fetched ahead may lie about so far off.
_SLACK = 8
_EDGES_AHEAD = 24
# So many edges fit in a cache.
_CACHED = 50_000


@compiling.jit(nogil=True)
def attach(
    group: NDArray, links: int, homophily: float, rng: np.random.Generator, targets: NDArray, ends: NDArray
) -> None:
    """Fill in the targets of each new agent's links, in order.

    `ends` lists an agent once for each of its edges, so a uniform pick from it is a pick by degree. The
    majority's list grows from the front and the minority's from the back. A target that the agent has already is
    drawn again, side and all, which is exactly drawing without replacement.

    A try takes a random number for its side, if it has a choice, and one for its slot. They are drawn ahead, so that
    the slot can be fetched meanwhile. Each link to come takes at least one, so none is drawn in vain.
    """
    agents, coming = len(group), np.empty(_AHEAD)
    used = drawn = 0
    filled, linked = np.zeros(2, dtype=np.int64), np.zeros(2, dtype=np.int64)
    targets[:links], sides = np.arange(links), group[:links].copy()
    for side in sides:
        linked[side] += 1

    for agent in range(links, agents):
        first, own = (agent - links) * links, group[agent]
        free_within, free_across = linked[own], linked[1 - own]
        link = 0 if agent > links else links
        while link < links:
            within = homophily * filled[own] * (free_within > 0)
            across = (1 - homophily) * filled[1 - own] * (free_across > 0)
            chooses = within + across > 0
            while drawn < used + min(_AHEAD, len(targets) - first - link + chooses):
                coming[drawn % _AHEAD] = rng.random()
                if first > _CACHED and (drawn - used) % 2:
                    share = coming[drawn % _AHEAD] * (1 + _AHEAD / 2 / first)
                    for off in -_SLACK, _SLACK:
                        prefetch(ends, int(share * filled[0]) + off)
                        prefetch(ends, len(ends) - 1 - int(share * filled[1]) + off)
                drawn += 1
            # Where the allowed group has no target left, the other one gives the rest.
            stays = coming[used % _AHEAD] * (within + across) < within if chooses else free_within > 0
            side = own ^ (not stays)
            slot = int(coming[(used + chooses) % _AHEAD] * filled[side])
            used += 1 + chooses
            target, taken = ends[np.uint64(slot + side * (len(ends) - 1 - 2 * slot))], False
            for earlier in range(link):
                taken |= targets[first + earlier] == target
            if not taken:
                targets[first + link], sides[link] = target, side
                free_within, free_across, link = free_within - stays, free_across - (not stays), link + 1
        for link in range(links):
            for end, side in (np.int32(agent), own), (targets[first + link], sides[link]):
                ends[np.uint64(filled[side] + side * (len(ends) - 1 - 2 * filled[side]))] = end
                filled[side] += 1
        linked[own] += 1


@compiling.jit(nogil=True)
def sort_ends(sources: NDArray, targets: NDArray, links: int, offsets: NDArray, neighbours: NDArray) -> None:
    """Fill `offsets` and `neighbours` with the adjacency lists of undirected edges, by a counting sort."""
    edges, agents = len(targets), len(offsets) - 2
    for edge in range(edges):
        prefetch(offsets, targets[min(edge + _EDGES_AHEAD, edges - 1)] + 2)
        offsets[(links + edge // links if links else sources[edge]) + 2] += 1
        offsets[targets[edge] + 2] += 1
    for agent in range(2, agents + 2):
        offsets[agent] += offsets[agent - 1]
    for edge in range(edges):
        prefetch(offsets, targets[min(edge + 2 * _EDGES_AHEAD, edges - 1)] + 1)
        prefetch(neighbours, offsets[targets[min(edge + _EDGES_AHEAD, edges - 1)] + 1])
        source, target = np.int64(links + edge // links if links else sources[edge]), np.int64(targets[edge])
        for own, other in (source, target), (target, source):
            neighbours[offsets[own + 1]] = other
            offsets[own + 1] += 1
