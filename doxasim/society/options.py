"""The options that describe a society, and the scenario that they make on a scale."""

from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, fields, replace
from typing import Any

import numpy as np

from doxasim.errors import InputError, require_count
from doxasim.netgen import Network, network_files
from doxasim.netgen.groups import TWO_GROUPS, Groups
from doxasim.netgen.recipes import DEFAULT_MINORITY, EVERYONE, NetworkOptions
from doxasim.notices import Notice
from doxasim.protocols import MUTUAL, Protocol
from doxasim.scales.scale import Scale
from doxasim.society import start_opinions, traits
from doxasim.society.scenario import Mixed, Population, Scenario, Shares, population_groups

_MOST_READ = 1000
_MOST_LISTED = 7


@dataclass(frozen=True)
class Society(NetworkOptions, Mapping[str, Any]):
    """Who meets whom, and what they believe at the start. It is a mapping of keywords for `simulate` and `collect_`.

    Give a `network` of your own, or `agents` with `homophily` or `family` for a generated network, or `agents` alone
    for a fully mixed population, in which anyone may meet anyone. A generated network is made anew for each run. Its
    keywords `links`, `minority`, `homophily`, `family`, `rewiring` and `group_shares` are those of `api.network`.

    On an ordered scale, a plain majority starts at the top by default, and the minority at the bottom. Groups that
    are named after opinions start at those. Other groups, and unordered choices, need a start: one of `start`,
    `group_start` and `opinions`, or `reverse`. The players of a game start without a past by default, and any start
    fills their memories with agreement on it.

    Args:
        network: Your own network, in place of a generated one. Its file may be an edge list, an adjacency matrix,
            GraphML, GML, GEXF, Pajek, Matrix Market or .nc. Python also takes a result of `api.network`, a DataFrame, a
            matrix, a list of edges, or a networkx graph, whose nodes may have the attribute "group".
        header: Whether the first line of an edge list is a header. It is needed only where that is unclear.
        groups: A table with the columns "node" and "group", or a mapping, which replaces the groups of `network`.
        directed: Whether an agent hears only the sources of the edges that lead to it in `network`. By default that
            holds for agents who read their neighbours, if the graph says that it is directed.
        weighted: Whether an agent heeds its neighbours by the weight of their edges in `network`. By default that
            holds only for agents who read their neighbours.
        agents: The number of agents, who all mix freely unless `homophily` or `family` is given. It may be left out if
            `opinions` lists them.
        reverse: Start the largest group at the bottom of the scale, the smallest at the top, and any others evenly
            between. If this is turned off, the largest starts at the top and the smallest at the bottom.
        start: The share of agents at each opinion, in the scale's order, whatever their group. On a slider, a few
            shares are spread over equal stretches, so 1,0,1 fills the lowest and the highest third.
        group_start: The start of every group, by its label: one opinion, or a list with the share at each opinion.
            Groups without labels of your own are called "majority" and "minority".
        opinions: Each agent's first opinion: a table with the columns "node" and "opinion", or a published
            agents_*.json file. Python also takes a mapping from names, or a list for the agents 0, 1, 2 and so on.
        scale: The scale that `opinions` is written on. Opinions are never renumbered, so a fit on another scale is
            refused. In a collection this is the agents' own scale: a range such as "1..5", or words from low to high.
        traits: A table of the agents' traits. Its rows go to the agents by the column "agent", or in order if there are
            as many, or else agents are drawn from its rows. By default they are drawn from the fitted agents.
        reads: The most neighbours that an agent reads, drawn anew in each sweep. By default, as many as in the fit.

    Example:
        >>> society = api.Society(
        ...     agents=1000,
        ...     family="block",
        ...     homophily=0.8,
        ...     group_shares={"left": 0.4, "centre": 0.25, "right": 0.35},
        ...     group_start={"left": 0, "centre": 3, "right": 6},
        ... )
        >>> run = api.simulate("llama3.1", **society)
    """

    network: Any = None
    groups: Any = None
    header: bool | None = None
    directed: bool | None = None
    weighted: bool | None = None
    agents: int | None = None
    reverse: bool | None = None
    start: Sequence[float] | None = None
    group_start: Mapping[str, float | str | Sequence[float]] | None = None
    opinions: Any = None
    scale: str | Sequence[str] | None = None
    traits: Any = None
    reads: int | None = None

    def __iter__(self) -> Iterator[str]:
        """Go through the keywords that were given."""
        return (name for name, value in vars(self).items() if value is not None)

    def __getitem__(self, name: str) -> Any:
        return {key: getattr(self, key) for key in self}[name]

    def __len__(self) -> int:
        return sum(1 for _ in self)

    def check(self) -> None:
        """Refuse options that are incomplete or contradict each other, as far as no file or scale is needed to tell."""
        if self.groups is not None and self.network is None:
            raise InputError("--groups goes with --network. For a generated society, give --group-share.")
        if (self.directed or self.weighted) and self.network is None:
            raise InputError("--directed and --weighted go with --network. A generated network is neither.")
        if self.header is not None and self.network is None:
            raise InputError("--header and --no-header go with --network.")
        if self.reads is not None:
            require_count("reads", self.reads, most=_MOST_READ)
        if sum([self.start is not None, self.opinions is not None, bool(self.group_start)]) > 1:
            raise InputError("Give only one of --start, --group-start and --opinions.")
        if self.network is not None:
            of_recipes = ["agents", *(field.name for field in fields(NetworkOptions))]
            if clash := [key for key in of_recipes if getattr(self, key) not in (None, {})]:
                raise InputError(f"Give --network or --{clash[0].replace('_shares', '-share')}, but not both.")
        elif self.agents is not None:
            self._generated(self.agents)
        elif self.opinions is None:
            raise InputError("Say who takes part: --agents N, or a network of your own with --network FILE.")

    def scenario(self, scale: Scale, protocol: Protocol = MUTUAL) -> tuple[Scenario, list[Notice]]:
        """Return the scenario that these options describe under a protocol, and the notices from reading its files."""
        self.check()
        if self.reads and protocol.seats > 1:
            raise InputError(
                f"--reads is for agents who read their neighbours. Under the {protocol.name} protocol they meet."
            )
        if (self.directed or self.weighted) and protocol.seats > 2:
            raise InputError("--directed and --weighted are for forecasts in which agents read or meet in pairs.")
        if self.scale is not None and self.opinions is None:
            raise InputError("--scale goes with --opinions.")
        has_start = self.start is not None or self.opinions is not None or self.group_start or self.reverse
        if not has_start and not protocol.memory.holds_opinion:
            scenario, notices = replace(self, start=[1] * scale.size).scenario(scale, protocol)
            return replace(scenario, blank=True), notices
        named = None if self.opinions is None else start_opinions.read(self.opinions, self.scale, scale)
        population, notices = self._population(protocol, () if named is None else named.index)
        begins_at_1 = named is not None and not scale.words and scale.low < 1 and scale.low + int(named.min()) == 1
        if begins_at_1 and self.scale is None:
            text = (
                f"The start opinions begin at 1, and are read on this society's scale, {scale}. If they count from 1, "
                f"subtract {1 - scale.low} from each."
            )
            notices.append(Notice("part-of-scale", text))
        if named is not None and isinstance(population, Network):
            population, named, more = start_opinions.on_network(named, population)
            notices += more
        by_group = _by_group(self.group_start, population_groups(population), scale) if self.group_start else None
        scenario = Scenario(
            population,
            bool(self.reverse),
            None if self.start is None else _spread(self.start, scale),
            None if named is None else named.to_numpy(),
            scale,
            names=None if named is None else named.index.to_numpy(object),
            group_shares=by_group,
            reads=None if self.reads is None else int(self.reads),
        )
        if self.traits is not None:
            scenario = replace(scenario, traits=traits.read(self.traits, scenario.agents, scenario.agent_names))
        if scenario.starts_in_camps:
            scenario, more = self._in_camps(scenario)
            notices += more
        return scenario, notices

    def _in_camps(self, scenario: Scenario) -> tuple[Scenario, list[Notice]]:
        """Start each group at one opinion, where the user gave no shares or opinions. No start is ever invented.

        A plain majority and minority start at the two ends of an ordered scale, as in the published debates. Groups
        that are named after opinions start at those. Any others start by their size only if `reverse` says which way.
        """
        scale, labels = scenario.scale, scenario.groups.labels
        if isinstance(scenario.population, Network) and not scenario.population.group.any():
            raise InputError(
                "The network has no minority, so all would start alike. Give --opinions, --start or --groups."
            )
        if labels == TWO_GROUPS and scale.ordered:
            return scenario, []
        camps = scenario.camps.tolist() if self.reverse is not None else _named_opinions(labels, scale)
        if camps is None:
            listed = _listed([f"{label}=OPINION" for label in labels], " --group-start ")
            cause = "The groups' labels do not say" if scale.ordered else "Among unordered choices, nothing says"
            raise InputError(
                f"{cause} where the agents start. Give --group-start {listed}, with opinions of the scale {scale}. Or "
                "give --start with a share for each opinion, or --opinions FILE, or --no-reverse to start the largest "
                "group at the last opinion and the smallest at the first."
            )
        if self.reverse is None:
            scenario = replace(scenario, group_shares=tuple(map(tuple, np.eye(scale.size)[camps].tolist())))
        starts = _listed([f"{label} at {scale.labels[camp]}" for label, camp in zip(labels, camps, strict=True)], ", ")
        text = f"The groups start as camps: {starts}. To choose otherwise, give --group-start GROUP=OPINION."
        return scenario, [Notice("default-start", text)]

    def _population(self, protocol: Protocol, names: Collection[str]) -> tuple[Population, list[Notice]]:
        """Read the user's network, or make a recipe. `names` has the agents that the start opinions list."""
        if self.network is None:
            if len(names) and self.agents not in (None, len(names)):
                raise InputError(f"There are {len(names):,} start opinions for {self.agents:,} agents.")
            return self._generated(len(names) or self.agents), []
        # By default, directions and weights count only for an agent who reads, and so is alone in its meeting.
        is_alone = protocol.seats == 1
        directed = self.directed if is_alone else bool(self.directed)
        weighted = is_alone if self.weighted is None else self.weighted
        return network_files.load(
            self.network, self.groups, header=self.header, nodes=names, directed=directed, weighted=weighted
        )

    def _generated(self, agents: Any) -> Population:
        """Return a network recipe if `homophily` or `family` is given, or else a fully mixed population."""
        agents = require_count("agents", agents, least=2, most=10**18)
        if self.homophily is not None or self.family not in (None, EVERYONE):
            return self.recipe(agents)
        if self.links is not None or self.rewiring is not None:
            raise InputError("--links needs --homophily or --family. Leave them all out for a fully mixed population.")
        # A fully mixed population has a minority by default only where the start needs one.
        needs_groups = self.start is None and self.opinions is None
        return Mixed(agents, *self.group_sizes(DEFAULT_MINORITY if needs_groups else 0.0))


def _by_group(given: Mapping[str, Any], groups: Groups, scale: Scale) -> tuple[Shares, ...]:
    """Return the start shares of each group, from one opinion or a list of shares under its label."""
    shares = {}
    for label, start in given.items():
        index = groups.index_of(label)
        if np.ndim(start) == 0:
            start = np.eye(scale.size)[scale.index_of(start, f"The start of the group {label}")].tolist()
        shares[index] = _spread(start, scale)
    if missing := [label for index, label in enumerate(groups.labels) if index not in shares]:
        raise InputError(f"--group-start needs a start for every group, and lacks {', '.join(missing[:5])}.")
    return tuple(shares[index] for index in range(len(groups.labels)))


def _spread(shares: Sequence[float], scale: Scale) -> Shares:
    """Return a share for each opinion. On a slider, fewer shares are each spread over an equal stretch."""
    if not (scale.is_slider and 0 < len(shares) < scale.size):
        return tuple(shares)
    stretch = np.arange(scale.size) * len(shares) // scale.size
    return tuple((np.array(shares) / np.bincount(stretch))[stretch].tolist())


def _named_opinions(labels: Sequence[str], scale: Scale) -> list[int] | None:
    """Return the index of the opinion that each label names, or None unless all do. Numeric labels never match."""
    index_of = {name.casefold(): index for index, name in enumerate(scale.names) if any(map(str.isalpha, name))}
    found = [index_of.get(label.casefold(), index_of.get(label.casefold().replace("_", " "))) for label in labels]
    return None if None in found else [index for index in found if index is not None]


def _listed(items: Sequence[str], separator: str) -> str:
    return separator.join(items[:_MOST_LISTED]) + (" and so on" if len(items) > _MOST_LISTED else "")
