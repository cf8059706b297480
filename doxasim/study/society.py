"""The scenario that a user's options describe."""

from collections.abc import Mapping, Sequence
from typing import Any, TypedDict, Unpack

from doxasim.errors import InputError, require_choice, require_count
from doxasim.netgen import Homophily, Network, RandomGraph
from doxasim.netgen.random_graphs import FAMILIES
from doxasim.records.files import PathLike
from doxasim.study import networks, start_opinions
from doxasim.surrogate.scenario import Mixed, Scenario

DEFAULT_LINKS = 3
DEFAULT_MINORITY = 0.3
BA = "ba-homophily"
_RECIPE = ("agents", "links", "minority", "homophily", "family", "rewiring")


class Society(TypedDict, total=False):
    """Who meets whom, and what they believe at the start.

    Give a `network` (a file, a stored network or a networkx graph), or `agents` with `homophily` or a `family` for
    a generated one, or `agents` alone for a fully mixed population. The majority starts at the top of the scale and
    the minority at the bottom, unless `reverse` swaps them, `start` gives each opinion's share, or `opinions` gives
    each agent's by name.
    """

    network: Any
    groups: PathLike | None
    agents: int | None
    links: int | None
    minority: float | None
    homophily: float | None
    family: str | None
    rewiring: float | None
    reverse: bool
    start: Sequence[float] | None
    opinions: PathLike | Mapping[Any, float] | None
    scale: str | None


def recipe(
    agents: int, links: int, minority: float, homophily: float | None, family: str | None, rewiring: float | None
) -> Homophily | RandomGraph:
    require_choice("network family", family := family or BA, (BA, *FAMILIES))
    if (homophily is not None and family not in (BA, "block")) or (rewiring is not None and family != "small-world"):
        raise InputError(f"--homophily belongs to {BA} and block, and --rewiring to small-world; this is {family}.")
    homophily = RandomGraph.homophily if homophily is None else homophily
    if family == BA:
        return Homophily(agents, links, minority, homophily)
    return RandomGraph(
        family, agents, links, minority, homophily, RandomGraph.rewiring if rewiring is None else rewiring
    )


def scenario(levels: int, **options: Unpack[Society]) -> tuple[Scenario, list[str]]:
    """With notices. `levels` is the number of opinions on the scale."""
    for key in options:
        require_choice("option", key, Society.__annotations__)
    given: dict[str, Any] = {key: value for key, value in options.items() if value is not None}
    for key, needed in {"groups": "network", "scale": "opinions"}.items():
        if key in given and needed not in given:
            raise InputError(f"--{key} goes with --{needed}.")
    if "start" in given and "opinions" in given:
        raise InputError("Give --start or --opinions, not both.")
    shares = tuple(given["start"]) if "start" in given else None
    named = start_opinions.read(given["opinions"], given.get("scale"), levels) if "opinions" in given else None
    if named is not None and "network" not in given and given.setdefault("agents", len(named)) != len(named):
        raise InputError(f"There are {len(named):,} start opinions for {given['agents']:,} agents.")

    population, notices = _population(given, camps=shares is None and named is None)
    opinions, names = (None, None) if named is None else (named.to_numpy(), named.index.to_numpy(object))
    if named is not None and isinstance(population, Network):
        population, opinions, more = start_opinions.on_network(named, population)
        notices += more
    return Scenario(population, bool(given.get("reverse")), shares, opinions, levels, names=names), notices


def _population(given: Mapping[str, Any], camps: bool) -> tuple[Mixed | Homophily | RandomGraph | Network, list[str]]:
    if "network" in given:
        if clash := [key for key in _RECIPE if key in given]:
            raise InputError(f"Give --network or --{clash[0]}, but not both.")
        network, notices = networks.load(given["network"], given.get("groups"))
        if camps and not network.group.any():
            raise InputError(
                "The network has no minority, so all would start alike. Give --opinions, --start or --groups."
            )
        return network, notices
    if "agents" not in given:
        raise InputError("Say who debates: --network FILE, or --agents N with --homophily H for a network.")
    agents = require_count("agents", given["agents"], least=2, most=10**18)
    if "homophily" in given or "family" in given:
        sizes = agents, given.get("links", DEFAULT_LINKS), given.get("minority", DEFAULT_MINORITY)
        return recipe(*sizes, given.get("homophily"), given.get("family"), given.get("rewiring")), []
    if "links" in given or "rewiring" in given:
        raise InputError("--links needs --homophily or --family. Leave them all out for a fully mixed population.")
    return Mixed(agents, given.get("minority", DEFAULT_MINORITY * camps)), []
