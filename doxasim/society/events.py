"""Events: what is done to a society between two sweeps."""

import shlex
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import chain
from typing import Any, NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from doxasim.errors import InputError, require_choice, require_count, require_share
from doxasim.netgen import Network
from doxasim.records.joiners import Joiners
from doxasim.records.ties import Age, Ties
from doxasim.scales.scale import Scale
from doxasim.society import placements
from doxasim.society.feeds import Feed

COMMITTED = 128
_OF_AGENTS, _OF_TIES = ("on", "group", "names"), ("on",)
# Each action with the keys that it may have, beside `sweep`.
_KEYS = {
    "commit": ("opinion", *_OF_AGENTS),
    "release": _OF_AGENTS,
    "join": ("opinion",),
    "leave": ("opinion",),
    "switch": ("fit", *_OF_AGENTS),
    "broadcast": ("opinion",),
    "cut": _OF_TIES,
    "add": _OF_TIES,
    "feed": ("strength", "beyond"),
}
_PLACES = placements.IN_WORDS | {"across": "across groups"}
_OF_JOINERS = ("join", "leave")
_GRADUAL = ("commit", "release", "switch", *_OF_JOINERS)
_MOST_TRIES, _MOST_JOINERS, _MOST_STEPS = 20, 10**9, 2000

Written = str | Mapping[str, Any]


class Standing(NamedTuple):
    """One draw's society as events see it. `opinions` and `kind` end with an entry for the broadcaster."""

    network: Network | None
    group: NDArray
    opinions: NDArray[np.uint8]
    kind: NDArray[np.uint8]
    broadcast: float
    """The share of the meetings in which the broadcaster takes the partner's place."""


@dataclass(frozen=True)
class Event:
    """One action on a share of a society's agents, ties or meetings."""

    sweep: Any
    """It happens once so many sweeps are over. That is a whole number, unless agents join or leave."""
    action: str
    share: float
    """For `join`, a number of agents, unless it is `relative` to the society's size."""
    opinion: Any = None
    """As the user wrote it, until a scenario puts its index here."""
    on: str = "random"
    group: Any = None
    names: tuple[Any, ...] = ()
    fit: Any = None
    until: Any = None
    """The sweep by which it is complete, if it is spread evenly over several."""
    relative: bool = False
    stream: tuple[int, int] | None = None
    """The steps of one gradual event share their random numbers by this, so each goes on where the last one ended."""
    feed: Feed | None = None

    @classmethod
    def parse(cls, written: Written) -> Self:
        """Read an event from a mapping, or from text such as "sweep=10 commit=0.1 opinion=Q"."""
        given = _pairs(written) if isinstance(written, str) else dict(written)
        for key in given:
            require_choice("key of an event", key, dict.fromkeys(["sweep", *_KEYS, *chain(*_KEYS.values())]))
        actions = [key for key in given if key in _KEYS]
        if len(actions) != 1 or "sweep" not in given:
            raise InputError(
                f"The event “{written}” needs a sweep and one of {', '.join(_KEYS)}, as in "
                "“sweep=10 commit=0.1 opinion=2”."
            )
        (action,) = actions
        (sweep, until), amount = _sweeps(given.pop("sweep"), action), str(given.pop(action)).strip()
        for key in given:
            require_choice(f"key of a {action} event", key, _KEYS[action])
        if action == "feed":
            return cls(sweep, action, 1, feed=Feed(amount, **{key: _number(x, key) for key, x in given.items()}))
        relative = amount.endswith("%")
        share = _number(amount.removesuffix("%"), action) / (100 if relative else 1)
        if action != "join":
            require_share(f"The share of a {action} event", share)
        elif not (0 <= share <= (1000 if relative else _MOST_JOINERS) and (relative or share == int(share))):
            raise InputError(
                f"join takes a number of agents, or a percentage of the society such as 20%, not {amount}."
            )
        for key in {"opinion", "fit"} & set(_KEYS[action]) - set(given) if share and action != "leave" else ():
            raise InputError(f"The event “{written}” needs {key}=.")
        places = ("random", "across", "hubs") if action in ("cut", "add") else placements.NAMED
        require_choice(f"place of a {action} event", given.get("on", "random"), places)
        names = given.pop("names", ())
        names = [name.strip() for name in names.split(",")] if isinstance(names, str) else names
        return cls(
            sweep, action, share, names=tuple(names), until=until, relative=relative and action == "join", **given
        )

    @property
    def is_of_joiners(self) -> bool:
        return self.action in _OF_JOINERS

    def in_steps(self, number: int) -> list["Event"]:
        """Return a gradual event as one event after each of its sweeps. `number` tells it from the other events."""
        if self.until is None:
            return [self]
        done = self.share * np.linspace(0, 1, self.until - self.sweep + 2)
        # Those who were released are no longer among the committed, of whom the next step takes its share.
        shares = np.diff(done) / (1 - done[:-1]) if self.action == "release" else done[1:]
        step = replace(self, until=None, stream=(self.sweep, 1000 + number))
        return [replace(step, sweep=self.sweep + later, share=share) for later, share in enumerate(shares.tolist())]

    @property
    def changes_ties(self) -> bool:
        return self.action in ("cut", "add")

    @property
    def needs_network(self) -> bool:
        """Whether the event cuts or adds ties, or picks agents by their ties."""
        return self.changes_ties or self.on != "random"

    def as_written(self) -> dict[str, Any]:
        """Return the mapping that this event can be read from, without its fit."""
        if self.feed:
            return {
                "sweep": self.sweep,
                "feed": self.feed.kind,
                "strength": self.feed.strength,
                "beyond": self.feed.beyond,
            }
        keys = {"opinion": self.opinion, "on": self.on, "group": self.group, "names": list(self.names) or None}
        sweep = self.sweep if self.until is None else f"{self.sweep}..{self.until}"
        when = {"sweep": sweep, self.action: f"{100 * self.share:.12g}%" if self.relative else self.share}
        return when | {x: keys[x] for x in _KEYS[self.action] if x in keys}

    def in_words(self) -> str:
        """Describe the event for a reader. It must still have the labels that the user wrote, and no indices."""
        share, place = f"{100 * self.share:.3g}%", _PLACES[self.on]
        who = f"{len(self.names):,} named agents" if self.names else "agents"
        who += "" if self.group is None else f" of the group {self.group}"
        chosen = f"{share} of the {who}" + (f", {place}," if self.share < 1 else "")
        coming = f"{share} more" if self.relative else f"{self.share:,.0f}"
        said = {
            "commit": f"{chosen} committed to {self.opinion}",
            "release": f"{chosen.replace(' agents', ' committed agents')} released",
            "join": f"{coming} agents joining, committed to {self.opinion},",
            "leave": f"{share} of the joiners{'' if self.opinion is None else f' at {self.opinion}'} leaving",
            "switch": f"{chosen} switched to another fit",
            "broadcast": f"a broadcaster of {self.opinion} in {share} of meetings" if self.share else "no broadcaster",
            "cut": f"{share} of the ties cut, {place},",
            "add": f"{share} more ties, {place},",
            "feed": self.feed and self.feed.in_words(),
        }
        when = (
            f"after sweep {self.sweep:g}"
            if self.until is None
            else f"evenly over sweeps {self.sweep:g} to {self.until:g}"
        )
        return f"{said[self.action]} {when}"

    def applied_to(self, now: Standing, rng: np.random.Generator) -> Standing:
        """Apply this event, as indexed by `Scenario.with_events`. The agents' arrays are changed in place."""
        if self.feed:
            return now
        if self.changes_ties:
            assert now.network is not None
            ties = (self._cut if self.action == "cut" else self._added)(now.network.ties(), now.network, rng)
            return now._replace(network=with_ties(now.network, ties))
        if self.action == "broadcast":
            now.opinions[-1] = self.opinion or 0
            return now._replace(broadcast=self.share)
        chosen, kind = self._chosen(now, rng), now.kind
        if self.action == "release":
            kind[chosen] %= COMMITTED
        elif self.action == "commit":
            kind[chosen], now.opinions[chosen] = kind[chosen] | COMMITTED, self.opinion or 0
        else:
            kind[chosen] = kind[chosen] // COMMITTED * COMMITTED + (self.fit or 0)
        return now

    def _chosen(self, now: Standing, rng: np.random.Generator) -> NDArray:
        """Pick the agents whom the event reaches. The choice depends on no opinion, so what-ifs share it."""
        agents = len(now.group)
        eligible = np.isin(np.arange(agents), self.names) if self.names else np.ones(agents, dtype=bool)
        if self.group is not None:
            eligible &= now.group == self.group
        if self.action == "release":
            eligible &= now.kind[:agents] >= COMMITTED
        order = placements.ranked(agents, self.on, now.network, rng)
        return order[eligible[order]][: round(self.share * eligible.sum())]

    def _cut(self, ties: Ties, network: Network, rng: np.random.Generator) -> Ties:
        """Cut a share of the ties by setting their weight to 0, so that the others keep their random numbers."""
        ends = np.column_stack(ties[:2])
        order = rng.permutation(len(ends))
        order = order[ties.weight[order] > 0]
        if self.on == "across":
            order = order[np.not_equal(*network.group[ends[order]].T)]
        if self.on == "hubs":
            order = order[np.argsort(-network.degree[ends[order]].max(axis=1), kind="stable")]
        weight = ties.weight.copy()
        weight[order[: round(self.share * len(order))]] = 0
        return ties._replace(weight=weight)

    def _added(self, ties: Ties, network: Network, rng: np.random.Generator) -> Ties:
        """Add ties, as far as the network has room. On hubs, one end is drawn in proportion to its degree."""
        ends = np.column_stack(ties[:2])[ties.weight > 0]
        ends = np.sort(ends, axis=1) if ties.both_ways else ends
        wanted = len(ends) + round(self.share * len(ends))
        codes = ends.astype(np.int64) @ [network.agents, 1]
        for _ in range(_MOST_TRIES):
            if len(codes) >= wanted:
                break
            new = rng.integers(network.agents, size=(wanted, 2))
            if self.on == "hubs":
                new[:, 0] = rng.choice(network.neighbours, len(new))
            new = new[np.not_equal(*(network.group[new] if self.on == "across" else new).T)]
            fresh = np.setdiff1d((np.sort(new, axis=1) if ties.both_ways else new) @ [network.agents, 1], codes)
            codes = np.append(codes, rng.permutation(fresh)[: wanted - len(codes)])
        speaker, listener = np.divmod(codes[len(ends) :], network.agents)
        made = Ties.from_ends(
            speaker, listener, ties.both_ways, np.full(len(speaker), ties.weight.sum() / max(len(ends), 1))
        )
        # New ties fill the empty places first.
        empty, places = np.flatnonzero(ties.weight == 0)[: len(speaker)], len(ties.weight)
        taken = np.append(np.arange(places), np.arange(places + len(empty), places + len(speaker)))
        taken[empty] = places + np.arange(len(empty))
        return ties.joined(made._replace(age=made.age + np.uint8(Age.NEW))).take(taken)


def joiners(listed: Sequence[Event], agents: int, opinions: int, already: Joiners | None = None) -> Joiners | None:
    """Return the schedule that these events of joiners make, in their order, in a society of so many agents."""
    parts = [] if already is None else [already]
    for event in listed:
        chosen = np.ones(opinions) if event.opinion is None else np.eye(opinions)[event.opinion]
        if event.action == "join":
            change = chosen * event.share * (agents if event.relative else 1)
        else:
            change = -chosen * event.share * (Joiners.summed(parts).at(event.sweep) if parts else 0)
        steps = 1 if event.until is None else int(np.clip(np.abs(change).sum().round(), 1, _MOST_STEPS))
        times = event.sweep + ((event.until or event.sweep) - event.sweep) * (np.arange(steps) + 0.5) / steps
        parts.append(Joiners(times, np.outer(np.arange(1, steps + 1) / steps, change).round().astype(int)))
    if not parts:
        return None
    summed = Joiners.summed(parts)
    return summed._replace(agents=summed.agents.clip(0))


def with_ties(network: Network, ties: Ties) -> Network:
    """Return the network with these ties. Each agent's list of neighbours keeps its order, and new ones go last.

    An agent draws its partner by a place in that list, so those whose ties stay meet whom they would have met.
    """
    present = ties.take(ties.weight > 0)
    changed = Network.from_edges(present.speaker, present.listener, network.group)
    if network.given is not None:
        return replace(changed, given=ties)
    before, after = (
        np.repeat(np.arange(one.agents, dtype=np.int64) << 32, one.degree) | one.neighbours
        for one in (network, changed)
    )
    ends = np.append(before[_among(before, after)], after[~_among(after, before)])
    return replace(changed, neighbours=ends[np.argsort(ends >> 32, kind="stable")].astype(np.int32))


def _among(codes: NDArray, others: NDArray) -> NDArray:
    """Say which of `codes` are in `others`. Unlike `np.isin` it uses binary search, fast on nearly sorted codes."""
    ranked = np.append(np.sort(others), -1)
    return ranked[np.searchsorted(ranked[:-1], codes)] == codes


def index_of_opinion(event: Event, scale: Scale) -> int | None:
    return None if event.opinion is None else scale.index_of(event.opinion, f"The opinion of a {event.action} event")


def _pairs(text: str) -> dict[str, Any]:
    """Parse text of KEY=VALUE pairs, with spaces between them and shell quoting, into a dict."""
    try:
        return dict(word.split("=", 1) for word in shlex.split(text))
    except ValueError as error:
        raise InputError(f"Write the event “{text}” as KEY=VALUE pairs with spaces between them.") from error


def _sweeps(written: Any, action: str) -> tuple[Any, Any]:
    """Read an event's sweep, and the last one if it is a range such as 10..50."""
    times: list[Any] = [_number(part, "sweep") for part in str(written).split("..", 1)]
    if action not in _OF_JOINERS or not all(0 <= time < 2**31 for time in times):
        times = [require_count("An event's sweep", time, least=0) for time in times]
    if len(times) > 1 and action not in _GRADUAL:
        raise InputError(f"A {action} event takes one sweep. Only {', '.join(_GRADUAL)} take a range.")
    if len(times) > 1 and not 0 < times[1] - times[0] <= 100_000:
        raise InputError(f"An event's range of sweeps must rise by up to 100,000, as in 10..50, and is {written}.")
    return times[0], times[1] if len(times) > 1 else None


def _number(value: Any, key: str) -> float:
    try:
        return float(value)
    except (TypeError, ValueError) as error:
        raise InputError(f"In an event, {key} must be a number, and is {value!r}.") from error
