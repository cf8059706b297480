"""From a user's options to the recipe of a network."""

from collections.abc import Mapping

from doxasim.errors import InputError, require_choice
from doxasim.netgen.groups import Groups
from doxasim.netgen.homophily import Homophily
from doxasim.netgen.random_graphs import FAMILIES, RandomGraph

DEFAULT_LINKS = 3
DEFAULT_MINORITY = 0.3
BA = "ba-homophily"


def recipe(
    agents: int,
    links: int | None,
    minority: float | None,
    homophily: float | None,
    family: str | None,
    rewiring: float | None,
    group_shares: Mapping[str, float] | None,
) -> Homophily | RandomGraph:
    """What is None takes its default."""
    family = family or BA
    require_choice("network family", family, (BA, *FAMILIES))
    if (homophily is not None and family not in (BA, "block")) or (rewiring is not None and family != "small-world"):
        raise InputError(f"--homophily belongs to {BA} and block, and --rewiring to small-world; this is {family}.")
    links = DEFAULT_LINKS if links is None else links
    homophily = RandomGraph.homophily if homophily is None else homophily
    rewiring = RandomGraph.rewiring if rewiring is None else rewiring
    minority, named = groups(minority, group_shares, DEFAULT_MINORITY)
    if family == BA:
        return Homophily(agents, links, minority, homophily, named)
    return RandomGraph(family, agents, links, minority, homophily, rewiring, named)


def groups(minority: float | None, shares: Mapping[str, float] | None, default: float) -> tuple[float, Groups | None]:
    """The smallest group's share, and the groups if the user has named any."""
    if not shares:
        return default if minority is None else minority, None
    if minority is not None:
        raise InputError("Give --minority or --group-share, but not both.")
    named = Groups.of_sizes(shares)
    return named.shares[-1], named
