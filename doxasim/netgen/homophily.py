"""Preferential attachment with homophily (Karimi et al. 2018), in time linear in the edges."""

from dataclasses import dataclass

import numpy as np

from doxasim.errors import InputError, require_count, require_memory, require_share
from doxasim.netgen.groups import TWO_GROUPS, Groups
from doxasim.netgen.network import Network, adjacency_lists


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
        """The memory that generating one network takes at its peak."""
        return 12 * self.edges + 12 * self.agents

    def generate(self, rng: np.random.Generator) -> Network:
        from doxasim.netgen import loops

        group = np.zeros(self.agents, dtype=np.uint8)
        group[: round(self.minority * self.agents)] = 1
        rng.shuffle(group)
        # NumPy makes the arrays, since it asks the system for large pages.
        targets, ends = np.empty(self.edges, np.int32), np.empty(2 * self.edges, np.int32)
        loops.attach(group, self.links, float(self.homophily), rng, targets, ends)
        labels = self.groups.labels if self.groups else TWO_GROUPS
        return Network(*adjacency_lists(targets[:0], targets, self.agents, ends, self.links), group, None, labels)
