"""Other families of random networks, through networkx."""

from dataclasses import dataclass

import numpy as np

from doxasim.errors import InputError, require_choice, require_count, require_share
from doxasim.netgen.groups import Groups
from doxasim.netgen.network import Network

FAMILIES = ("erdos-renyi", "small-world", "block")
# networkx keeps a Python object for each edge.
_MOST_EDGES = 5_000_000


@dataclass(frozen=True)
class RandomGraph:
    """The recipe of a random network with about `links` edges for each agent, as a BA-homophily network has."""

    family: str
    agents: int
    links: int
    minority: float
    homophily: float = 0.5
    """In the block model, two agents link with weight `homophily` within a group and 1 - `homophily` across."""
    rewiring: float = 0.1
    """In the small world, this share of the ring's edges goes to a random agent instead."""
    groups: Groups | None = None
    """The groups, if they are other than a plain majority and minority."""

    def __post_init__(self) -> None:
        require_choice("network family", self.family, FAMILIES)
        object.__setattr__(self, "links", require_count("links", self.links))
        object.__setattr__(self, "agents", require_count("agents", self.agents, least=2 * self.links + 1))
        for name in ("minority", "homophily", "rewiring"):
            require_share(name, getattr(self, name))
        if self.agents * self.links > _MOST_EDGES:
            raise InputError(f"The {self.family} family has a limit of {_MOST_EDGES:,} edges. BA-homophily has none.")

    def generate(self, rng: np.random.Generator) -> Network:
        import networkx as nx

        groups = self.groups or Groups.from_minority(self.minority)
        group = groups.members(self.agents)
        seed = int(rng.integers(2**32))
        if self.family == "block":
            sizes = groups.sizes(self.agents)
            weights = np.where(np.eye(len(sizes)), self.homophily, 1 - self.homophily)
            pairs = (weights * (np.outer(sizes, sizes) - np.diag(sizes))).sum() / 2
            chances = np.minimum(weights * self.agents * self.links / max(pairs, 1), 1)
            graph = nx.stochastic_block_model(sizes.tolist(), chances.tolist(), seed=seed)
        elif self.family == "small-world":
            graph = nx.watts_strogatz_graph(self.agents, 2 * self.links, self.rewiring, seed)
            rng.shuffle(group)
        else:
            graph = nx.gnm_random_graph(self.agents, self.agents * self.links, seed)
        if not graph.number_of_edges():
            raise InputError(f"A {self.family} network with these settings has no edges.")
        sources, targets = np.array(graph.edges, dtype=np.int32).T.copy()
        return Network.from_edges(sources, targets, group, labels=groups.labels)
