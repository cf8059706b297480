"""Preferential attachment with homophily (Karimi et al. 2018), in time linear in the edges."""

from dataclasses import dataclass

import numba
import numpy as np
from numpy.typing import NDArray

from doxasim.errors import InputError, require_count, require_memory, require_share
from doxasim.netgen.groups import TWO_GROUPS, Groups
from doxasim.netgen.network import Network, lists_of_grown
from doxasim.prefetching import prefetch

_AHEAD = 64
# So many edges fit in a cache.
_CACHED = 50_000


@dataclass(frozen=True)
class Homophily:
    """The recipe of a BA-homophily network.

    It starts from `links` unlinked agents. Each later agent links to `links` distinct earlier ones, with
    weight `homophily` x degree within its group and (1 - `homophily`) x degree across.
    """

    agents: int
    links: int
    minority: float
    homophily: float
    groups: Groups | None = None
    """The two groups, if they have labels of their own."""

    def __post_init__(self) -> None:
        object.__setattr__(self, "links", require_count("links", self.links))
        object.__setattr__(self, "agents", require_count("agents", self.agents, least=2, most=10**18))
        for name in ("minority", "homophily"):
            require_share(name, getattr(self, name))
        if self.groups and len(self.groups.labels) > 2:
            raise InputError(f"BA-homophily has two groups. For {len(self.groups.labels)}, use --family block.")
        if self.agents <= self.links:
            raise InputError(f"There must be more agents than links: {self.agents} agents, {self.links} links.")
        require_memory(f"A network of {self.agents:,} agents", self.bytes)
        require_count("agents", self.agents)

    @property
    def edges(self) -> int:
        return self.links * (self.agents - self.links)

    @property
    def bytes(self) -> int:
        """At the peak of generation."""
        return 12 * self.edges + 12 * self.agents

    def generate(self, rng: np.random.Generator) -> Network:
        group = np.zeros(self.agents, dtype=np.uint8)
        group[: round(self.minority * self.agents)] = 1
        rng.shuffle(group)
        # NumPy makes the arrays, since it asks the system for large pages.
        targets, ends = np.empty(self.edges, np.int32), np.empty(2 * self.edges, np.int32)
        _attach(group, self.links, float(self.homophily), rng, targets, ends)
        labels = self.groups.labels if self.groups else TWO_GROUPS
        return Network(*lists_of_grown(targets, self.links, ends), group, None, labels)


@numba.njit(cache=True, nogil=True)
def _attach(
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
                    prefetch(ends, int(share * filled[0]))
                    prefetch(ends, len(ends) - 1 - int(share * filled[1]))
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
