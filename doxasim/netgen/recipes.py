"""The options of a generated network, and the recipe that they make for a number of agents."""

from collections.abc import Mapping
from dataclasses import dataclass

from doxasim.errors import InputError, require_choice
from doxasim.netgen.groups import Groups
from doxasim.netgen.homophily import Homophily
from doxasim.netgen.random_graphs import FAMILIES, RandomGraph

DEFAULT_LINKS = 3
DEFAULT_MINORITY = 0.3
BA = "ba-homophily"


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
            ring. "block" links pairs with one chance within groups and another across them.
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

    def recipe(self, agents: int) -> Homophily | RandomGraph:
        """Return the recipe from which networks of so many agents are generated."""
        family = self.family or BA
        require_choice("network family", family, (BA, *FAMILIES))
        needless_homophily = self.homophily is not None and family not in (BA, "block")
        if needless_homophily or (self.rewiring is not None and family != "small-world"):
            raise InputError(f"--homophily belongs to {BA} and block, and --rewiring to small-world; this is {family}.")
        links = DEFAULT_LINKS if self.links is None else self.links
        homophily = RandomGraph.homophily if self.homophily is None else self.homophily
        rewiring = RandomGraph.rewiring if self.rewiring is None else self.rewiring
        minority, named = self.group_sizes(DEFAULT_MINORITY)
        if family == BA:
            return Homophily(agents, links, minority, homophily, named)
        return RandomGraph(family, agents, links, minority, homophily, rewiring, named)

    def group_sizes(self, default_minority: float) -> tuple[float, Groups | None]:
        """Return the smallest group's share, and the groups if the user has named any."""
        if not self.group_shares:
            return default_minority if self.minority is None else self.minority, None
        if self.minority is not None:
            raise InputError("Give --minority or --group-share, but not both.")
        named = Groups.from_sizes(self.group_shares)
        return named.shares[-1], named


def recipe(agents: int, *options):  # type: ignore[no-untyped-def]
    """This goes once `api.forecasting.network` has gone."""
    names = "links", "minority", "homophily", "family", "rewiring", "group_shares"
    return NetworkOptions(**dict(zip(names, options, strict=True))).recipe(agents)
