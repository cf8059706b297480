"""Random networks: the options that users give, and the recipe from which each draw generates a network."""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np

from doxasim.errors import InputError, require_choice, require_count, require_memory, require_share
from doxasim.netgen import families
from doxasim.netgen.groups import Groups
from doxasim.netgen.network import Network, adjacency_lists

BA = "ba-homophily"
DEFAULT_MINORITY = 0.3
_FAMILIES = (BA, "erdos-renyi", "small-world", "block", "ring", "star")
EVERYONE = "complete"
"""The family in which all are linked, which needs no network."""
_BYTES_PER_EDGE_IN_BA, _BYTES_PER_EDGE_IN_OTHERS = 12, 72


@dataclass(frozen=True)
class RandomNetwork:
    """The recipe of a random network. `NetworkOptions` explains its fields."""

    agents: int
    links: int = 3
    minority: float = DEFAULT_MINORITY
    homophily: float = 0.5
    groups: Groups | None = None
    """The groups, if they are other than a plain majority and minority."""
    family: str = BA
    rewiring: float = 0.1

    def __post_init__(self) -> None:
        require_choice("network family", self.family, _FAMILIES)
        object.__setattr__(self, "links", require_count("links", self.links))
        agents = require_count(
            "agents", self.agents, least=2 if self.family in (BA, "star") else 2 * self.links + 1, most=10**18
        )
        for name in ("minority", "homophily", "rewiring"):
            require_share(name, getattr(self, name))
        if self.family == BA and self.groups and len(self.groups.labels) > 2:
            raise InputError(f"BA-homophily has two groups. For {len(self.groups.labels)}, use --family block.")
        if agents <= self.links:
            raise InputError(f"There must be more agents than links: {agents} agents, {self.links} links.")
        each = _BYTES_PER_EDGE_IN_BA if self.family == BA else _BYTES_PER_EDGE_IN_OTHERS
        require_memory(
            f"A network of {agents:,} agents and {agents * self.links:,} edges", each * agents * (self.links + 1)
        )
        object.__setattr__(self, "agents", require_count("agents", agents))

    def generate(self, rng: np.random.Generator) -> Network:
        """Draw one network."""
        groups = self.groups or Groups.from_minority(self.minority)
        return self._by_attachment(groups, rng) if self.family == BA else self._of_other_family(groups, rng)

    def _by_attachment(self, groups: Groups, rng: np.random.Generator) -> Network:
        """Grow a network by preferential attachment with homophily (Karimi et al. 2018), in linear time.

        It starts from `links` unlinked agents. Each later agent links to `links` distinct earlier ones, with
        weight `homophily` x degree within its group and (1 - `homophily`) x degree across.
        """
        from doxasim.netgen import loops

        group, edges = np.zeros(self.agents, dtype=np.uint8), self.links * (self.agents - self.links)
        group[: round(self.minority * self.agents)] = 1
        rng.shuffle(group)
        # NumPy makes the arrays, since it asks the system for large pages.
        targets, ends = np.empty(edges, np.int32), np.empty(2 * edges, np.int32)
        loops.attach(group, self.links, float(self.homophily), rng, targets, ends)
        offsets, neighbours = adjacency_lists(targets[:0], targets, self.agents, ends, self.links)
        return Network(offsets, neighbours, group, labels=groups.labels)

    def _of_other_family(self, groups: Groups, rng: np.random.Generator) -> Network:
        """Generate a network of another family, with about as many edges as preferential attachment would make."""
        group = groups.members(self.agents)
        if self.family == "block":
            sizes = groups.sizes(self.agents)
            weights = np.where(np.eye(len(sizes)), self.homophily, 1 - self.homophily)
            pairs = (weights * (np.outer(sizes, sizes) - np.diag(sizes))).sum() / 2
            chances = np.minimum(weights * self.agents * self.links / max(pairs, 1), 1)
            ends = families.blocks(sizes, chances, rng)
        elif self.family == "star":
            ends = np.array([np.zeros(self.agents - 1), np.arange(1, self.agents)])
        elif self.family in ("small-world", "ring"):
            ends = families.small_world(self.agents, self.links, self.rewiring * (self.family != "ring"), rng)
            rng.shuffle(group)
        else:
            ends = families.random_pairs(self.agents, self.agents * self.links, rng)
        if not ends.size:
            raise InputError(f"A {self.family} network with these settings has no edges.")
        sources, targets = ends.astype(np.int32)
        return Network.from_edges(sources, targets, group, labels=groups.labels)


@dataclass(frozen=True, kw_only=True)
class NetworkOptions:
    """How to generate a network.

    Args:
        links: The edges for each agent of a generated network, by default 3. An agent has about twice as many
            neighbours.
        minority: The smaller group's share of the agents, by default 0.3. A fully mixed population that is given
            `start` or `opinions` has no minority by default.
        homophily: How much agents prefer to link within their group: 0 links across groups, 0.5 has no preference, and
            1 links within them. It is for the families "ba-homophily" and "block", where it is 0.5 by default.
        family: The kind of network to generate. "ba-homophily", the default, grows a network with hubs, as each new
            agent links to those that have many links already. "erdos-renyi" links random pairs. "small-world" rewires a
            ring. "block" links pairs with one chance within groups and another across them. In a "ring" each agent has
            two neighbours, or two for each of `links`. In a "star" all are linked to one. In a society, "complete" is a
            fully mixed population.
        rewiring: The share of a small world's edges that go to a random agent, by default 0.1.
        group_shares: In place of `minority`, two or more groups under your own labels, each with its share or count of
            the agents, such as {"left": 0.4, "centre": 0.25, "right": 0.35}. "ba-homophily" takes only two.
    """

    links: int | None = None
    minority: float | None = None
    homophily: float | None = None
    family: str | None = None
    rewiring: float | None = None
    group_shares: Mapping[str, float] | None = None

    def recipe(self, agents: int) -> RandomNetwork:
        """Return the recipe from which networks of so many agents are generated."""
        minority, groups = self.group_sizes(DEFAULT_MINORITY)
        given = {name: getattr(self, name) for name in ("links", "homophily", "family", "rewiring")}
        given = {name: value for name, value in given.items() if value is not None}
        usual: dict = {"links": 1} if self.family in ("ring", "star") else {}
        recipe = RandomNetwork(agents, minority=minority, groups=groups, **usual | given)
        for name, suited in {"homophily": (BA, "block"), "rewiring": ("small-world",)}.items():
            if name in given and recipe.family not in suited:
                raise InputError(f"--{name} belongs to {' and '.join(suited)}, and this is {recipe.family}.")
        return recipe

    def group_sizes(self, default_minority: float) -> tuple[float, Groups | None]:
        """Return the smallest group's share, and the groups if the user has named any."""
        if not self.group_shares:
            return default_minority if self.minority is None else self.minority, None
        if self.minority is not None:
            raise InputError("Give --minority or --group-share, but not both.")
        named = Groups.from_sizes(self.group_shares)
        return named.shares[-1], named
