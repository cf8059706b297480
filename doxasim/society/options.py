"""The options that describe a society, and the scenario that they make on a scale."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, fields, replace
from typing import Any, Self

import numpy as np

from doxasim.errors import InputError, require_choice, require_count
from doxasim.netgen import Network, network_files, recipes
from doxasim.netgen.graph_tables import Hints
from doxasim.netgen.groups import TWO_GROUPS, Groups
from doxasim.netgen.named import Honoured
from doxasim.notices import Notice
from doxasim.protocols import Protocol
from doxasim.records.files import PathLike
from doxasim.scales.scale import Scale
from doxasim.society import start_opinions, traits
from doxasim.society.scenario import Mixed, Population, Scenario, Shares, groups_of

_OF_A_RECIPE = ("agents", "links", "minority", "homophily", "family", "rewiring", "group_shares")
_MOST_READ = 1000
_MOST_LISTED = 7


@dataclass(frozen=True)
class SocietyOptions:
    """`api.Society` documents these. Making one checks all that needs neither a file nor a scale."""

    network: Any = None
    groups: PathLike | None = None
    agents: int | None = None
    links: int | None = None
    minority: float | None = None
    homophily: float | None = None
    family: str | None = None
    rewiring: float | None = None
    group_shares: Mapping[str, float] | None = None
    reverse: bool | None = None
    start: Sequence[float] | None = None
    group_start: Mapping[str, Any] | None = None
    opinions: PathLike | Mapping[Any, Any] | None = None
    scale: str | None = None
    directed: bool | None = None
    weighted: bool | None = None
    traits: Any = None
    reads: int | None = None
    header: bool | None = None

    @classmethod
    def of(cls, options: Mapping[str, Any]) -> Self:
        for key in options:
            require_choice("option", key, [field.name for field in fields(cls)])
        return cls(**options)

    def __post_init__(self) -> None:
        if self.groups is not None and self.network is None:
            raise InputError("--groups goes with --network. For a generated society, give --group-share.")
        if (self.directed or self.weighted) and self.network is None:
            raise InputError("--directed and --weighted go with --network. A generated network is neither.")
        if self.header is not None and self.network is None:
            raise InputError("--header and --no-header go with --network.")
        if self.reads is not None:
            object.__setattr__(self, "reads", require_count("reads", self.reads, most=_MOST_READ))
        if sum([self.start is not None, self.opinions is not None, bool(self.group_start)]) > 1:
            raise InputError("Give only one of --start, --group-start and --opinions.")
        if self.network is not None:
            if clash := [key for key in _OF_A_RECIPE if getattr(self, key) not in (None, {})]:
                raise InputError(f"Give --network or --{clash[0].replace('_shares', '-share')}, but not both.")
        elif self.agents is not None:
            self._generated(self.agents)
        elif self.opinions is None:
            raise InputError("Say who debates: --network FILE, or --agents N with --homophily H for a network.")

    def scenario(self, scale: Scale, protocol: Protocol | None = None) -> tuple[Scenario, list[Notice]]:
        """The scenario of a forecast under this protocol, and the notices from reading its files.

        Without a protocol it is for real debates or discussions.
        """
        self._require_suits(protocol)
        if self.scale is not None and self.opinions is None:
            raise InputError("--scale goes with --opinions.")
        has_start = self.start is not None or self.opinions is not None or self.group_start or self.reverse
        if protocol and protocol.is_game and not has_start:
            scenario, notices = replace(self, start=[1] * scale.size).scenario(scale, protocol)
            return replace(scenario, blank=True), notices
        named = None if self.opinions is None else start_opinions.read(self.opinions, self.scale, scale)
        population: Population
        if self.network is not None:
            hints = Hints(self.header, () if named is None else named.index)
            population, notices = network_files.load(self.network, self.groups, self._honoured(protocol), hints)
        elif named is None:
            population, notices = self._generated(self.agents), []
        elif self.agents in (None, len(named)):
            population, notices = self._generated(len(named)), []
        else:
            raise InputError(f"There are {len(named):,} start opinions for {self.agents:,} agents.")

        opinions = names = None
        if named is not None:
            opinions, names = named.to_numpy(), named.index.to_numpy(object)
            if self.scale is None and not scale.words and scale.low < 1 and scale.low + int(opinions.min()) == 1:
                text = (
                    f"The start opinions begin at 1, and are read on this society's scale, {scale}. If they count "
                    f"from 1, subtract {1 - scale.low} from each."
                )
                notices.append(Notice("part-of-scale", text))
            if isinstance(population, Network):
                population, opinions, more = start_opinions.on_network(named, population)
                notices += more
        scenario = Scenario(
            population,
            bool(self.reverse),
            None if self.start is None else tuple(self.start),
            opinions,
            scale,
            names=names,
            group_shares=_by_group(self.group_start, groups_of(population), scale) if self.group_start else None,
            reads=self.reads,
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

    def _require_suits(self, protocol: Protocol | None) -> None:
        if (self.traits is not None or self.reads) and not (protocol and protocol.reads):
            raise InputError("--traits and --reads are for forecasts under the view protocol.")
        if (self.directed or self.weighted) and not (protocol and len(protocol.roles) == 2):
            raise InputError("--directed and --weighted are for forecasts in which agents read or meet in pairs.")

    def _honoured(self, protocol: Protocol | None) -> Honoured:
        """Under the view protocol, directions and weights count unless the user says otherwise."""
        if protocol and protocol.reads:
            return Honoured(self.directed, self.weighted is not False)
        return Honoured(bool(self.directed), bool(self.weighted))

    def _generated(self, agents: Any) -> Population:
        agents = require_count("agents", agents, least=2, most=10**18)
        if self.homophily is not None or self.family is not None:
            return recipes.recipe(
                agents, self.links, self.minority, self.homophily, self.family, self.rewiring, self.group_shares
            )
        if self.links is not None or self.rewiring is not None:
            raise InputError("--links needs --homophily or --family. Leave them all out for a fully mixed population.")
        # A fully mixed population has a minority by default only where the start needs one.
        needs_groups = self.start is None and self.opinions is None
        default = recipes.DEFAULT_MINORITY if needs_groups else 0.0
        return Mixed(agents, *recipes.groups(self.minority, self.group_shares, default))


def _by_group(given: Mapping[str, Any], groups: Groups, scale: Scale) -> tuple[Shares, ...]:
    """The start shares of each group, from one opinion or a list of shares under its label."""
    shares = {}
    for label, start in given.items():
        index = groups.index_of(label)
        if np.ndim(start) == 0:
            start = np.eye(scale.size)[scale.index_of(start, f"The start of the group {label}")].tolist()
        shares[index] = tuple(start)
    if missing := [label for index, label in enumerate(groups.labels) if index not in shares]:
        raise InputError(f"--group-start needs a start for every group, and lacks {', '.join(missing[:5])}.")
    return tuple(shares[index] for index in range(len(groups.labels)))


def _named_opinions(labels: Sequence[str], scale: Scale) -> list[int] | None:
    """Return the opinion that each label names, or None unless all do. A number names none, since it may just count."""
    index_of = {name.casefold(): index for index, name in enumerate(scale.names) if any(map(str.isalpha, name))}
    found = [index_of.get(label.casefold(), index_of.get(label.casefold().replace("_", " "))) for label in labels]
    return None if None in found else [index for index in found if index is not None]


def _listed(items: Sequence[str], separator: str) -> str:
    return separator.join(items[:_MOST_LISTED]) + (" and so on" if len(items) > _MOST_LISTED else "")
