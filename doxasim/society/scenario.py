"""A scenario says who can meet whom and what they believe at the start. Each draw realises it as a society."""

from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass, field, replace
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from doxasim.errors import InputError, require_choice, require_count, require_memory, require_share
from doxasim.netgen import Network, RandomNetwork
from doxasim.netgen.groups import Groups
from doxasim.netgen.recipes import BA
from doxasim.records import files
from doxasim.records.answers import UNKNOWN
from doxasim.records.joiners import Joiners
from doxasim.scales.scale import DEBATE_SCALE, Scale
from doxasim.society import events, placements
from doxasim.society.events import COMMITTED, Event
from doxasim.society.feeds import Feed
from doxasim.society.traits import Traits

_BYTES_PER_MIXED_AGENT = 24
Shares = tuple[float, ...]


@dataclass(frozen=True)
class Mixed:
    """A population in which anyone may meet anyone, and which needs no edges."""

    agents: int
    minority: float = 0.0
    groups: Groups | None = None
    """The groups, if they are other than a plain majority and minority."""

    def __post_init__(self) -> None:
        agents = require_count("agents", self.agents, least=2, most=10**18)
        require_memory(f"A population of {agents:,} agents", agents * _BYTES_PER_MIXED_AGENT)
        object.__setattr__(self, "agents", require_count("agents", agents, least=2, most=2**30))
        require_share("minority", self.minority)


Population = Mixed | RandomNetwork | Network


@dataclass(frozen=True)
class Committed:
    """Agents that hold one opinion throughout. They still argue, and others answer them."""

    share: float
    opinion: int
    """Its index on the scale."""
    placement: str = "random"
    scores: Any = field(default=None, repr=False, compare=False)
    """Each agent's score, if those with the highest are committed."""

    def __post_init__(self) -> None:
        require_choice("placement", self.placement, placements.NAMED if self.scores is None else [placements.BY_SCORE])
        require_share("The committed share", self.share)


class Agents(NamedTuple):
    """One draw's society. Each array has one entry for each agent."""

    network: Network | None
    group: NDArray
    opinions: NDArray[np.uint8]
    kind: NDArray[np.uint8] | None = None
    """Which of several fits each agent follows, plus `COMMITTED` if it never moves."""


@dataclass(frozen=True)
class Scenario:
    """A population, its start opinions, and what is done to it.

    Without `shares`, `opinions` or `group_shares`, each group starts as a camp at one opinion. The camps lie evenly
    over the scale, from the largest group at the top to the smallest at the bottom, or the reverse.
    """

    population: Population
    reverse: bool = False
    shares: Shares | None = None
    """The share of each start opinion, dealt out at random."""
    opinions: NDArray | None = None
    """Each agent's start opinion."""
    scale: Scale = DEBATE_SCALE
    committed: Committed | None = None
    mix: Shares = ()
    """The share of agents that follow each of several fits, dealt out at random."""
    names: NDArray | None = None
    """The agents' names, where the population has none of its own."""
    group_shares: tuple[Shares, ...] | None = None
    """The share of each start opinion within each group."""
    blank: NDArray | bool = False
    """Which agents have no past, or whether all have none. Their start opinions only hold a place."""
    fixed: NDArray | None = None
    """The opinion that each agent of a real run was committed to, or `UNKNOWN`."""
    events: tuple[Event, ...] = ()
    """The events in order, with indices in place of labels, as `with_events` leaves them."""
    traits: Traits | None = None
    reads: int | None = None
    """The most neighbours that an agent reads in a sweep."""
    memory: Any = None
    """Each agent's state, where a real run is continued."""
    joiners: Joiners | None = None
    """The committed agents who stand beside the population. They have no ties, and mix evenly with all its agents."""

    def __post_init__(self) -> None:
        for shares in self.group_shares or ([] if self.shares is None else [self.shares]):
            if len(shares) != self.scale.size or not _are_shares(shares):
                raise InputError(
                    f"The start needs {self.scale.size} shares or counts, none negative, one for each opinion of the "
                    f"scale {self.scale}. It has {len(shares)}."
                )
        # The engine's kernels do not check their indices.
        assert self.opinions is None or self.opinions.max() < self.scale.size
        if self.reverse and not self.starts_in_camps:
            raise InputError("--reverse swaps the camps, so it cannot go with another start.")
        if self.mix and not (len(self.mix) < COMMITTED and _are_shares(self.mix)):
            raise InputError(f"A mix needs shares that are not negative, for fewer than {COMMITTED} fits.")
        if self.committed and self.committed.placement in ("hubs", "bridges") and isinstance(self.population, Mixed):
            raise InputError(
                f"A fully mixed population has no {self.committed.placement}. Give --homophily or --network."
            )

    def with_committed(self, share: float, opinion: int, on: Any) -> "Scenario":
        """Return the scenario with a share of its agents committed. `on` names a placement, or gives scores."""
        if placements.is_named(on):
            return replace(self, committed=Committed(share, opinion, on))
        scores = placements.read_scores(on, self.agents, self.agent_names)
        return replace(self, committed=Committed(share, opinion, placements.BY_SCORE, scores))

    def with_events(self, written: Sequence[Event], fits: Sequence[Any]) -> "Scenario":
        """Return the scenario with these events in order of sweep. `fits` lists the fits as the events name them."""
        indexed = []
        for event in sorted(written, key=lambda event: event.sweep):
            if event.needs_network and isinstance(self.population, Mixed):
                raise InputError("A fully mixed population has no ties or hubs. Give --homophily or --network.")
            group = None if event.group is None else self.groups.index_of(event.group)
            fit = next((number for number, one in enumerate(fits) if number and one is event.fit), None)
            opinion = events.index_of_opinion(event, self.scale)
            indexed.append(replace(event, opinion=opinion, group=group, names=self._numbers(event.names), fit=fit))
        coming = [event for event in indexed if event.is_of_joiners]
        steps = (one for number, x in enumerate(indexed) if not x.is_of_joiners for one in x.in_steps(number))
        joiners = events.joiners(coming, self.agents, self.scale.size, self.joiners)
        return replace(
            self, events=tuple(sorted((*self.events, *steps), key=lambda event: event.sweep)), joiners=joiners
        )

    def with_feed(self, feed: Feed | None) -> "Scenario":
        """Return the scenario with this feed from the start, if there is one."""
        return self if feed is None else replace(self, events=(Event(0, "feed", 1, feed=feed), *self.events))

    def feed_at(self, sweep: int) -> Feed | None:
        """Return the feed that has been chosen for the sweep that follows so many, if any has."""
        return next((one.feed for one in reversed(self.events) if one.feed and one.sweep <= sweep), None)

    def at_most(self, agents: int) -> "Scenario":
        """Return the scenario with no more than so many agents, unless it goes by single ones and cannot shrink."""
        if self.agents <= agents or self.goes_by_agent:
            return self
        return replace(self, population=replace(self.population, agents=agents))  # type: ignore[arg-type]

    @property
    def goes_by_agent(self) -> bool:
        """Whether its network, its start or its traits are given for each agent."""
        has_traits = self.traits is not None and not self.traits.resampled
        has_scores = self.committed is not None and self.committed.scores is not None
        return isinstance(self.population, Network) or self.opinions is not None or has_traits or has_scores

    def _numbers(self, names: Sequence[Any]) -> tuple[int, ...]:
        """Return the numbers of the agents that an event names. Agents without names go by their numbers."""
        known = self.agent_names
        number_of = {} if known is None or not names else {str(name): number for number, name in enumerate(known)}
        for name in map(str, names):
            if known is None and name.isdecimal() and int(name) < self.agents:
                number_of[name] = int(name)
            if name not in number_of:
                hint = f" Its agents are numbered from 0 to {self.agents - 1}." if known is None else ""
                raise InputError(f"An event names the agent {name}, which this society lacks.{hint}")
        return tuple(number_of[str(name)] for name in names)

    @property
    def commits(self) -> bool:
        """Whether any agent may ever be committed."""
        return bool(self.committed or self.fixed is not None or any(one.action == "commit" for one in self.events))

    @property
    def challenger(self) -> int | None:
        """The opinion that a flip is toward, if any agent is ever committed.

        Where agents are committed to several, it is the first whose side has no majority at the start.
        """
        listed = [] if self.committed is None else [self.committed.opinion]
        if self.fixed is not None:
            listed.append(int(np.bincount(self.fixed[self.fixed != UNKNOWN]).argmax()))
        later = [(one.sweep, one.opinion) for one in self.events if one.action == "commit" and one.share]
        if self.joiners is not None:
            later += [
                (self.joiners.sweep[own.argmax()], x) for x, own in enumerate(self.joiners.agents.T > 0) if own.any()
            ]
        listed += [opinion for _, opinion in sorted(later)]
        shares, sides = self.start_shares(), self.scale.sides
        return next((x for x in listed if shares @ (sides == sides[x]) <= 0.5), listed[0] if listed else None)

    @property
    def agents(self) -> int:
        return self.population.agents

    @property
    def agent_names(self) -> NDArray | None:
        return self.population.names if isinstance(self.population, Network) else self.names

    def start_shares(self) -> NDArray:
        """Return the share of each opinion at the start, before any agent is committed."""
        if self.opinions is not None:
            shares = np.bincount(self.opinions, minlength=self.scale.size)
        elif self.shares is not None:
            shares = np.array(self.shares)
        else:
            shares = self.groups.shares @ self._shares_by_group()
        return shares / shares.sum()

    def _shares_by_group(self) -> NDArray:
        by_group = np.array(self.group_shares or np.eye(self.scale.size)[self.camps], dtype=float)
        return by_group / by_group.sum(axis=1, keepdims=True)

    @cached_property
    def groups(self) -> Groups:
        return population_groups(self.population)

    @property
    def starts_in_camps(self) -> bool:
        return self.shares is None and self.opinions is None and self.group_shares is None

    @cached_property
    def camps(self) -> NDArray[np.uint8]:
        """The opinion at which each group starts, if it starts as a camp."""
        upward = np.linspace(0, self.scale.top, len(self.groups.labels)).round().astype(np.uint8)
        return upward if self.reverse else upward[::-1]

    def realise(self, rng: np.random.Generator, shared: Agents | None = None) -> Agents:
        """Draw one society. A recipe gives it a network of its own, unless it shares that of another draw."""
        population, network = self.population, None
        if shared is not None:
            network, group = shared.network, shared.group
        elif isinstance(population, Mixed):
            group = self.groups.members(self.agents)[::-1].copy()
        else:
            network = population if isinstance(population, Network) else population.generate(rng)
            group = network.group
        # Opinions that only hold a place need not be dealt again.
        opinions = (
            shared.opinions.copy() if shared and self.blank is True and not self.commits else self._start(group, rng)
        )
        if not (self.mix or self.commits or self.events or self.joiners):
            return Agents(network, group, opinions)

        # Each what-if has a stream of its own, so it leaves the others' chance as it was.
        mixing, placing = rng.spawn(2)
        kind = _deal(self.mix or (1,), self.agents, mixing)
        if self.committed:
            ranked = placements.ranked(self.agents, self.committed.placement, network, placing, self.committed.scores)
            chosen = ranked[: round(self.committed.share * self.agents)]
            kind[chosen] += COMMITTED
            opinions[chosen] = self.committed.opinion
        if self.fixed is not None:
            chosen = self.fixed != UNKNOWN
            kind[chosen] |= COMMITTED
            opinions[chosen] = self.fixed[chosen]
        return Agents(network, group, opinions, kind)

    def _start(self, group: NDArray, rng: np.random.Generator) -> NDArray[np.uint8]:
        """Return each agent's start opinion, dealt out at random where the scenario gives only shares."""
        if self.opinions is not None:
            return self.opinions.astype(np.uint8)
        if self.shares is not None:
            return _deal(self.shares, self.agents, rng)
        if self.group_shares is None:
            return self.camps[group]
        opinions = np.empty(self.agents, np.uint8)
        for index, shares in enumerate(self.group_shares):
            members = np.flatnonzero(group == index)
            opinions[members] = _deal(shares, len(members), rng)
        return opinions

    def describe(self) -> dict[str, Any]:
        """Describe the scenario in plain values, leaving out the settings that play no part in it."""
        feeds = {"feed": " and ".join(chosen)} if (chosen := [x.feed.in_words() for x in self.events if x.feed]) else {}
        return without_absent(self.design()) | feeds | ({"joiners": self.joiners.most} if self.joiners else {})

    def design(self) -> dict[str, Any]:
        """List all settings, used or not. Stored collections are recognised by this, so its form is fixed."""
        described = self._describe_population() | {"levels": self.scale.size}
        if self.reads:
            described["reads"] = self.reads
        groups = self.groups
        if np.all(self.blank):
            return described | {"blank": True, "start_shares": [round(1 / self.scale.size, 4)] * self.scale.size}
        if self.starts_in_camps and len(groups.labels) == 2:
            return described | {"reverse": self.reverse}
        if self.opinions is None and self.shares is None:
            described["group_start"] = dict(zip(groups.labels, self._shares_by_group().round(4).tolist(), strict=True))
        return described | {"start_shares": [round(share, 4) for share in self.start_shares().tolist()]}

    def commitment(self) -> dict[str, Any]:
        """Describe the agents who are committed from the start. If they differ, the commonest opinion is named."""
        if self.committed is not None:
            agents, opinion = round(self.committed.share * self.agents), self.committed.opinion
        elif self.fixed is not None:
            held = self.fixed[self.fixed != UNKNOWN]
            agents, opinion = len(held), int(np.bincount(held).argmax())
        else:
            return {}
        placement = self.committed.placement if self.committed else "random"
        return {"committed": {"agents": agents, "opinion": self.scale.labels[opinion], "placement": placement}}

    def _describe_population(self) -> dict[str, Any]:
        population, groups = self.population, self.groups
        if isinstance(population, Network):
            described = {"network": "given", "agents": self.agents, "minority": groups.shares[-1]}
        else:
            described = asdict(population)
            del described["groups"]
            family = described.pop("family", "mixed")
            described["network"] = "BA-homophily" if family == BA else family
            if family == BA:
                del described["rewiring"]
        if len(groups.labels) > 2:
            described["groups"] = dict(zip(groups.labels, groups.shares, strict=True))
        return described

    @property
    def fingerprint(self) -> str:
        """A hash of the scenario, by which checkpoints and stored collections are recognised."""
        arrays = [] if self.opinions is None else [self.opinions]
        if isinstance(given := self.population, Network):
            arrays += [given.offsets, given.neighbours, given.group]
            arrays += given.given or ()
        arrays += self.joiners or ()
        arrays += [self.committed.scores] if self.committed and self.committed.scores is not None else []
        later = [repr(self.events)] if self.events else []
        later += [self.traits.fingerprint] if self.traits else []
        return files.fingerprint(repr((self.design(), self.scale.size, self.committed, self.mix)), *arrays, *later)


def without_absent(described: Mapping[str, Any]) -> dict[str, Any]:
    """Drop the settings of a described scenario that hold a default but play no part in it.

    Only two families of networks have a homophily. A generated society has a minority only if its start or its links
    depend on the groups.
    """
    kept, network = dict(described), described.get("network")
    if network not in ("BA-homophily", "block"):
        kept.pop("homophily", None)
    if network != "small-world":
        kept.pop("rewiring", None)
    if "reverse" in kept and kept.get("minority") == 0:
        shares = [0.0] * (kept["levels"] - 1) + [1.0]
        kept["start_shares"] = shares[::-1] if kept.pop("reverse") else shares
    grouped = network == "given" or kept.get("homophily", 0.5) != 0.5 or {"reverse", "group_start", "groups"} & {*kept}
    if not (grouped and kept.get("minority")):
        kept.pop("minority", None)
    return kept


def population_groups(population: Population) -> Groups:
    """Return the labels and shares of a population's groups."""
    if isinstance(population, Network):
        return Groups(population.labels, tuple((population.group_sizes / population.agents).tolist()))
    return population.groups or Groups.from_minority(population.minority)


def _are_shares(values: Shares) -> bool:
    return min(values) >= 0 and 0 < sum(values) < np.inf


def _deal(shares: Shares, agents: int, rng: np.random.Generator) -> NDArray[np.uint8]:
    """Give each agent an index at random, so that each index has its share of the agents."""
    bounds = np.round(np.cumsum(shares) / sum(shares) * agents).astype(int)
    return rng.permutation(np.repeat(np.arange(len(shares), dtype=np.uint8), np.diff(bounds, prepend=0)))
