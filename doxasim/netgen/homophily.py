"""Preferential attachment with homophily (Karimi et al. 2018), in time linear in the edges."""

from dataclasses import dataclass

import numba
import numpy as np
from numpy.typing import NDArray

from doxasim.errors import InputError, require_count, require_memory, require_share
from doxasim.netgen.groups import TWO_GROUPS, Groups
from doxasim.netgen.network import Network

_MOST_EDGE_ENDS = 2**31 - 1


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
        if 2 * self.edges > _MOST_EDGE_ENDS:
            raise InputError(
                f"{self.agents:,} agents with {self.links} links need about {self.bytes / 1e9:,.0f} GB of memory "
                f"and {2 * self.edges:,} edge ends; the limit is {_MOST_EDGE_ENDS:,}."
            )
        require_memory(f"A network of {self.agents:,} agents", self.bytes)

    @property
    def edges(self) -> int:
        return self.links * (self.agents - self.links)

    @property
    def bytes(self) -> int:
        """At the peak of generation."""
        return 16 * self.edges + 12 * self.agents

    def generate(self, rng: np.random.Generator) -> Network:
        group = np.zeros(self.agents, dtype=np.uint8)
        group[: round(self.minority * self.agents)] = 1
        rng.shuffle(group)
        targets = _attach(group, self.links, float(self.homophily), rng)
        sources = np.repeat(np.arange(self.links, self.agents, dtype=np.int32), self.links)
        return Network.from_edges(sources, targets, group, labels=self.groups.labels if self.groups else TWO_GROUPS)


@numba.njit(cache=True, nogil=True)
def _attach(group: NDArray, links: int, homophily: float, rng: np.random.Generator) -> NDArray:
    """The targets of each new agent's links, in order.

    `ends` lists an agent once for each of its edges, so a uniform pick from it is a pick by degree. The
    majority's list grows from the front and the minority's from the back. A target that the agent has already is
    drawn again, side and all, which is exactly drawing without replacement.
    """
    agents = len(group)
    targets = np.empty(links * (agents - links), dtype=np.int32)
    ends = np.empty(2 * len(targets), dtype=np.int32)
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
            # Where the allowed group has no target left, the other one gives the rest.
            stays = rng.random() * (within + across) < within if within + across > 0 else free_within > 0
            side = own ^ (not stays)
            slot = int(rng.random() * filled[side])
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
    return targets
