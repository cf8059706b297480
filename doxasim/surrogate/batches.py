"""A batch of draws of one scenario: their societies, their agents as they stand, and what events do to them."""

from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple, Self, TypeVar

import numpy as np
from numpy.typing import NDArray

from doxasim import machine
from doxasim.netgen import Network
from doxasim.protocols import Protocol
from doxasim.scales.grid import Grid
from doxasim.society import feeds
from doxasim.society.events import COMMITTED, Event, Standing
from doxasim.society.scenario import Agents, Scenario
from doxasim.surrogate.behaviour import Tree
from doxasim.surrogate.links import Links, from_networks, stacked
from doxasim.surrogate.rewiring import Rewiring
from doxasim.surrogate.turns import Calling

Seed = int | Sequence[int]
Result = TypeVar("Result")

# Work on smaller societies is mostly Python, at which threads only hinder each other.
_LEAST_THREADED = 50_000


@dataclass
class Batch:
    """Draws that run together. Those that share a society are its *lanes*, and each society has as many.

    Arrays of agents have one more entry at the end, for the broadcaster. An array that is not needed has no entries.
    """

    grid: Grid
    groups: int
    keys: NDArray
    """By (draw, word): the random key of the answers."""
    leaders: NDArray
    """By society: the draw whose random numbers make its network."""
    turn_keys: NDArray
    """By society: the random key of who meets whom."""
    networks: list[Network]
    """By society, and empty in a fully mixed population."""
    group: NDArray
    """By (society, agent), without the broadcaster."""
    persona: NDArray
    """By (society, agent)."""
    opinions: NDArray
    """By (draw, agent), as points of the grid."""
    kind: NDArray
    """By (draw, agent): the law that it follows, plus `COMMITTED` if it never moves."""
    tally: NDArray
    """By draw: the meetings so far, in the flattened `steps.tally_shape`."""
    memory: Tree = None
    """By (draw, agent): its states or, for a table, their number."""
    broadcast: float = 0.0
    feed: feeds.Leanings | None = None
    links: Links = field(init=False)

    def __post_init__(self) -> None:
        self.links = from_networks(self.networks)

    @classmethod
    def start(
        cls, scenario_of: Callable[[int], Scenario], grid: Grid, seed: Seed, draws: NDArray, sharing: int = 1
    ) -> Self:
        """Make the initial societies of these draws. Each `sharing` draws have the network and turns of their first."""

        def realised(draw: int, shared: Agents | None = None) -> tuple[np.uint64, Agents]:
            rng = np.random.default_rng([*np.ravel(seed).tolist(), int(draw)])
            return np.uint64(rng.bit_generator.random_raw()), scenario_of(draw).realise(rng, shared)

        scenario, leaders = scenario_of(draws[0]), (draws - draws % sharing)[::sharing]
        owners = on_all_cores(realised, leaders, scenario.agents)
        led = dict(zip(leaders, owners, strict=True))
        each = [led.get(draw) or realised(draw, led[draw - draw % sharing][1]) for draw in draws]
        personas: list[Any] = [None] * len(owners)
        if traits := scenario.traits:
            personas = [traits.deal(scenario.agents, np.random.default_rng(key)) for key, _ in owners]
        opinions = _with_broadcaster([agents.opinions for _, agents in each], np.uint8, 0)
        opinions *= np.uint8(grid.per_step)
        return cls(
            grid,
            len(scenario.groups.labels),
            np.array([key for key, _ in each]).view(np.uint32).reshape(-1, 2),
            leaders,
            np.array([key for key, _ in owners]),
            [agents.network for _, agents in owners if agents.network is not None],
            stacked([agents.group for _, agents in owners]),
            _with_broadcaster(personas, np.int32, 0),
            opinions,
            _with_broadcaster([agents.kind for _, agents in each], np.uint8, COMMITTED),
            np.empty((len(draws), 0), np.int32),
        )

    @property
    def agents(self) -> int:
        return self.group.shape[1]

    @property
    def lanes(self) -> int:
        """The number of draws that share each society."""
        return len(self.keys) // len(self.turn_keys)

    @property
    def free(self) -> NDArray:
        """Whether each agent may move, by (draw, agent)."""
        return self.kind[:, :-1] < COMMITTED if self.kind.size else np.ones((len(self.keys), self.agents), bool)

    def is_free(self, draw: int, agents: NDArray) -> NDArray:
        """Say whether each of some agents may move in one draw."""
        return self.kind[draw, agents] < COMMITTED if self.kind.size else np.ones(agents.shape, bool)

    def by_lane(self, array: NDArray) -> NDArray:
        """Return a view by (society, agent, lane) of an array by (draw, agent)."""
        return array.reshape(len(self.turn_keys), self.lanes, *array.shape[1:]).swapaxes(1, 2)

    def by_draw(self, array: NDArray) -> NDArray:
        """Undo `by_lane`. With one society or one lane, the result is a view."""
        return array.swapaxes(1, 2).reshape(len(self.keys), array.shape[1], *array.shape[3:])

    def calling(self, protocol: Protocol, order: str) -> Calling:
        """Return what `turns` needs in order to draw these societies' meetings."""
        timing = protocol.timing.each_calls_once, order != "synchronous"
        seats = (0,) * max(protocol.seats, 2)
        return Calling(seats, protocol.seats == 1, *timing, float(self.broadcast), self.turn_keys, self.links)

    def offer(self, counts: NDArray) -> feeds.Offer | None:
        """Return by draw what the feed goes by, if there is one, from the agents' counts as a `Step` has them."""
        return self.feed and feeds.offer(self.grid.scale, self.feed, counts[:, -1].sum(axis=1))

    def use_networks(self, networks: list[Network]) -> None:
        """Put other networks in place, or the same ones after their ties have changed."""
        self.networks, self.links = networks, from_networks(networks)

    def undergo(self, events: Sequence[Event], seed: Seed, draws: NDArray) -> None:
        """Apply one sweep's events in place. Each has random numbers of its own, by draw or, for ties, by society."""
        self.opinions, self.kind = np.array(self.opinions, order="C"), np.array(self.kind, order="C")
        for number, event in enumerate(events):
            event, after = replace(event, opinion=event.opinion and event.opinion * self.grid.per_step), []
            stride, owners = (self.lanes, self.leaders) if event.changes_ties else (1, draws)
            for index, draw in zip(range(0, len(draws), stride), owners, strict=True):
                society = index // self.lanes
                network = self.networks[society] if self.networks else None
                now = Standing(network, self.group[society], self.opinions[index], self.kind[index], self.broadcast)
                sweep, place = event.stream or (event.sweep, number)
                rng = np.random.default_rng([*np.ravel(seed), draw, 1 + sweep, 1 + place])
                after.append(event.applied_to(now, rng))
            self.broadcast = after[0].broadcast
            if event.changes_ties:
                self.use_networks([one.network for one in after if one.network])

    def meet_joiners(self, joiners: NDArray) -> None:
        """Let the broadcaster stand for these joiners, who hold one opinion, in their share of the meetings."""
        self.opinions = np.array(self.opinions)
        self.opinions[:, -1] = joiners.argmax() * self.grid.per_step
        self.broadcast = joiners.sum() / (self.agents - 1 + joiners.sum())

    def rewire(self, rewiring: Rewiring, sweep: int) -> None:
        """Change each draw's ties before a sweep, by the opinions of their ends."""
        stances = self.grid.stance_of(np.asarray(self.opinions)[:, :-1])
        for draw, network in enumerate(self.networks):
            assert network.given is not None
            rewiring.change(draw, network.given, stances[draw], self.turn_keys[draw], sweep)
        self.use_networks(self.networks)


class Step(NamedTuple):
    """The results of one or more successive sweeps of a batch."""

    counts: NDArray
    """By (draw, sweep, class, point of the grid). A class is a group, with the committed agents after the free."""
    same_side: NDArray | None = None
    """By draw: the share of links within one side before this sweep, if reading them showed it anyway."""
    unanimous: NDArray | None = None
    """By (draw, sweep): the time within it at which the free agents first all agreed, or NaN."""
    moments: tuple[NDArray, NDArray] | None = None
    """Which of the schedule's moments these sweeps hold, and the counts then by (draw, moment, point)."""

    @classmethod
    def from_lanes(cls, batch: Batch, counts: NDArray) -> Self:
        """Make a step from counts by (society, sweep, class and point, lane)."""
        return cls(np.moveaxis(counts, -1, 1).reshape(len(batch.keys), counts.shape[1], -1, batch.grid.size))


def on_all_cores(work: Callable[[Any], Result], societies: Any, agents: int) -> list[Result]:
    """Do some work for each of several societies, in threads if they have enough agents to gain by that."""
    if agents < _LEAST_THREADED or len(societies) == 1:
        return list(map(work, societies))
    with ThreadPoolExecutor(machine.cores()) as pool:
        return list(pool.map(work, societies))


def _with_broadcaster(rows: Sequence[Any], dtype: type, value: int) -> NDArray:
    """Stack arrays of agents, and add this value for the broadcaster. Rows that are None give no entries."""
    if rows[0] is None:
        return np.empty((len(rows), 0), dtype)
    together: NDArray = np.full((len(rows), len(rows[0]) + 1), value, dtype)
    for room, row in zip(together, rows, strict=True):
        room[:-1] = row
    return together
