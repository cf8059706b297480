"""What the engine runs: a rule, which settles many meetings at once.

`General` runs any law through its `Behaviour`, and `Reading` is its form for the view protocol. The tuned paths are
`Tabulated` for a law that offers a table of outcomes, `Landed` for one whose debaters decide apart, `Remembering` for
one that lists every memory, and `Discussed` for one that offers whole discussions. The first axis of a rule's arrays
is the draw, until the engine runs one.

Under `frozen` chance, the same agents at the same opinions have the same luck throughout a run. If either sees its
neighbours, that holds while the count of each opinion among those stays the same.
"""

from dataclasses import dataclass, field
from typing import Any, ClassVar, NamedTuple, Self

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from jax.typing import ArrayLike
from numpy.typing import NDArray

from doxasim.protocols import DYAD, GAME, Protocol
from doxasim.protocols.steps import Neighbourhood, Outcome, settle
from doxasim.scales.grid import Grid
from doxasim.scales.scale import Scale
from doxasim.surrogate import behaviour, bits, memories
from doxasim.surrogate.behaviour import Behaviour, Situation, Tree
from doxasim.surrogate.readings import Listed
from doxasim.surrogate.rewiring import Rewiring

_STATIC = {"static": True}


class Meetings(NamedTuple):
    """Each array has one entry for each meeting. Opinions are points of the rule's grid."""

    ticket: Array
    """What a meeting's chance is a hash of. Under fresh chance that is its caller, as each sweep has new streams."""
    opinions: tuple[Array, ...]
    """By role."""
    laws: tuple[ArrayLike, ...]
    """By role: which fit the agent follows, in a population that mixes several."""
    committed: tuple[ArrayLike, ...]
    """By role."""
    memory: tuple[Tree, ...] = ()
    """By mover: the agent's own state."""
    neighbourhood: ArrayLike = 0


class Moves(NamedTuple):
    """By mover."""

    opinions: tuple[Array, ...]
    memory: tuple[Tree, ...] = ()


@jax.tree_util.register_dataclass
@dataclass(frozen=True)
class General:
    params: tuple[Tree, ...]
    """For each of `behaviours`."""
    behaviours: tuple[Behaviour, ...] = field(metadata=_STATIC)
    """One for each fit in the population. Every agent keeps a state for each, and decides by its own."""
    protocol: Protocol = field(metadata=_STATIC)
    grid: Grid = field(metadata=_STATIC)
    frozen: bool = field(default=False, metadata=_STATIC)

    @property
    def aware(self) -> bool:
        return any(self.aware_laws)

    @property
    def aware_laws(self) -> tuple[bool, ...]:
        return tuple(one.aware for one in self.behaviours)

    @property
    def mover_seats(self) -> tuple[int, ...]:
        return self.protocol.mover_seats

    def first_memory(self, opinions: NDArray) -> Tree:
        """The state of agents who start at these opinions. The point past the last means no past."""
        options = jnp.asarray(self.grid.values)
        starts = jnp.append(options, behaviour.blank(options))
        by_opinion = jax.vmap(lambda opinion: tuple(one.start(opinion, options) for one in self.behaviours))(starts)
        return jax.tree.map(lambda leaf: np.asarray(leaf)[opinions], by_opinion)

    def meet(self, stream: Array, now: Meetings) -> Moves:
        # Each mover has one chance for its choice, and one for what it announces.
        chances = [bits.uniform(bits.substream(stream, k), now.ticket) for k in range(2 * len(self.mover_seats))]
        shared = jax.tree.map(lambda leaf: None if jnp.ndim(leaf) == 0 else 0, now)
        return jax.vmap(self._meet_once, (0, shared))(chances, now)

    def _meet_once(self, chances: list[Array], now: Meetings) -> Moves:
        options = jnp.asarray(self.grid.values)

        def views_by_fit(view: Situation) -> list[Situation]:
            return [view._replace(state=state) for state in view.state]

        announced: Array | int = behaviour.SILENT

        def decide(turn: int, view: Situation) -> Array:
            nonlocal announced
            seat, choices, announcements = self.mover_seats[turn], [], []
            views = views_by_fit(view._replace(announced=announced))
            for one, params, own in zip(self.behaviours, self.params, views, strict=True):
                choices.append(behaviour.choose(one.predict(params, own), chances[2 * turn]))
                announcements.append(one.announce(params, own, choices[-1], chances[2 * turn + 1]))
            announced = jnp.array(announcements)[now.laws[seat]]
            return jnp.where(now.committed[seat], now.opinions[seat], jnp.array(choices)[now.laws[seat]])

        def remember(view: Situation, after: Array) -> Tree:
            fits = zip(self.behaviours, views_by_fit(view), strict=True)
            return tuple(one.remember(own, options[after]) for one, own in fits)

        before, neighbourhood = jnp.array(now.opinions), jnp.asarray(now.neighbourhood)
        views, decisions = behaviour.play(self.protocol, options, before, now.memory, decide, neighbourhood)
        views = list(behaviour.afterwards(self.protocol, views, decisions))
        return Moves(tuple(decisions), tuple(map(remember, views, decisions)))


@jax.tree_util.register_dataclass
@dataclass(frozen=True)
class Reading(General):
    """`views.sweep` runs it."""

    rewiring: Rewiring | None = None
    reads: int | None = field(default=None, metadata=_STATIC)
    """The most neighbours that an agent reads."""
    most_fitted: int = field(default=0, metadata=_STATIC)
    """The most that any fitted agent read."""


@jax.tree_util.register_dataclass
@dataclass(frozen=True)
class Landed(General):
    """One behaviour in debates, with a table for the compiled loop.

    That holds for a behaviour that goes by the opinions that both agents came with, and whose state is either nothing
    or the agent's first opinion, its *anchor*.
    """

    thresholds: Any = None
    """Cumulative chances in units of 2^-31, by (mover, anchor, own opinion, other's opinion, opinion - 1)."""

    def anchors(self, memory: Tree, like: NDArray) -> NDArray:
        held = jax.tree.leaves(memory)
        return (held[0] - self.grid.scale.low).astype(np.uint8) if held else np.zeros_like(like)


@jax.tree_util.register_dataclass
@dataclass(frozen=True)
class Tabulated:
    thresholds: Array | NDArray
    """Cumulative outcome probabilities in units of 2^-31, (outcome - 1, cell)."""
    protocol: Protocol = field(metadata=_STATIC)
    grid: Grid = field(metadata=_STATIC)
    aware_laws: tuple[bool, ...] = field(metadata=_STATIC)
    """For each fit in the population, whether its agents see their neighbours."""
    frozen: bool = field(default=False, metadata=_STATIC)

    @classmethod
    def of(cls, tables: NDArray, protocol: Protocol, scale: Scale, frozen: bool = False) -> Self:
        """From outcome tables (draw, [[law, opponent's law,] neighbourhood,] discussant, opponent, outcome)."""
        cumulative = np.cumsum(np.asarray(tables, dtype=float), axis=-1)
        cumulative = (cumulative / cumulative[..., -1:]).reshape(len(tables), -1, len(Outcome))
        # A stubborn opponent's answer changes nothing, so the three rejects are one outcome.
        needed = cumulative[..., : len(Outcome) - 1 if protocol.moves_others else Outcome.REJECT]
        thresholds = np.round(needed.swapaxes(1, 2) * 2.0**31).astype(np.uint32, order="C")
        aware = tables.ndim > 4 and tables.shape[-4] == len(Neighbourhood)
        return cls(thresholds, protocol, Grid(scale), (aware,) * (tables.shape[1] if tables.ndim > 5 else 1), frozen)

    @property
    def aware(self) -> bool:
        return any(self.aware_laws)

    @property
    def laws(self) -> int:
        return len(self.aware_laws)

    @property
    def aware_pairs(self) -> NDArray:
        """1 for each pair of a discussant's and an opponent's law in which either sees its neighbours, or else 0."""
        return np.logical_or.outer(self.aware_laws, self.aware_laws).ravel().astype(np.uint64)

    @property
    def mover_seats(self) -> tuple[int, ...]:
        return self.protocol.mover_seats

    def first_memory(self, opinions: NDArray) -> None:
        return None

    def meet(self, stream: Array, now: Meetings) -> Moves:
        (own, other), (own_law, other_law), scale = now.opinions, now.laws, self.grid.scale
        classes = len(Neighbourhood) if self.aware else 1
        context = (own_law * self.laws + other_law) * classes + now.neighbourhood
        cell = (own + context * scale.size) * scale.size + other
        chance = bits.bits(stream, now.ticket) >> 1
        outcome = sum((chance >= lookup(threshold, cell)).astype(jnp.int32) for threshold in self.thresholds)
        return Moves(settle(scale, own, other, outcome)[: len(self.mover_seats)])


@jax.tree_util.register_dataclass
@dataclass(frozen=True)
class Discussed:
    """An agent takes the end of one of many discussions between its own nearest stance and its partner's."""

    ends: Array | NDArray
    """Points of the grid by (law, own stance, partner's stance, discussion)."""
    grid: Grid = field(metadata=_STATIC)
    frozen: bool = field(default=False, metadata=_STATIC)
    protocol: ClassVar[Protocol] = DYAD
    mover_seats: ClassVar[tuple[int, ...]] = (0,)
    aware: ClassVar[bool] = False

    def first_memory(self, opinions: NDArray) -> None:
        return None

    def meet(self, stream: Array, now: Meetings) -> Moves:
        own, other = map(self.grid.stance_of, now.opinions)
        stances, discussions = self.grid.scale.size, self.ends.shape[-1]
        cell = (now.laws[0] * stances + own) * stances + other
        chosen = cell * discussions + bits.below(stream, now.ticket, discussions)
        return Moves((lookup(self.ends.ravel(), chosen),))


@jax.tree_util.register_dataclass
@dataclass(frozen=True)
class Remembering:
    """An agent's state is the number of its memory, as in `memories`."""

    thresholds: Array | NDArray
    """Cumulative chances in units of 2^-31, (law, memory, opinion - 1)."""
    grid: Grid = field(metadata=_STATIC)
    length: int = field(metadata=_STATIC)
    protocol: ClassVar[Protocol] = GAME
    mover_seats: ClassVar[tuple[int, ...]] = (0, 1)
    aware: ClassVar[bool] = False
    frozen: ClassVar[bool] = False

    @classmethod
    def of(cls, tables: NDArray, scale: Scale, length: int) -> Self:
        """From chances (draw, law, memory, opinion)."""
        cumulative = np.cumsum(tables, axis=-1, dtype=float)
        thresholds = np.round(cumulative[..., :-1] / cumulative[..., -1:] * 2.0**31).astype(np.uint32)
        return cls(thresholds, Grid(scale), length)

    @property
    def aged(self) -> NDArray:
        return memories.aged(self.grid.size, self.length)

    def first_memory(self, opinions: NDArray) -> NDArray:
        starts = memories.filled(np.append(np.arange(self.grid.size), memories.EMPTY), self.length)
        return memories.number(starts, self.grid.size).astype(np.uint16)[opinions]

    def meet(self, stream: Array, now: Meetings) -> Moves:
        said = []
        for seat, memory in enumerate(now.memory):
            chance = bits.bits(bits.substream(stream, seat), now.ticket) >> 1
            choice = (chance[:, None] >= jnp.asarray(self.thresholds)[now.laws[seat], memory]).sum(axis=-1)
            said.append(jnp.where(now.committed[seat], now.opinions[seat], choice))
        latest = (own * self.grid.size + other + 1 for own, other in (said, said[::-1]))
        later = [lookup(self.aged, old) + new.astype(old.dtype) for old, new in zip(now.memory, latest, strict=True)]
        return Moves(tuple(said), tuple(later))


Rule = General | Tabulated | Discussed | Remembering | Listed
Looped = Tabulated | Remembering | Landed
"""The rules whose sequential order is a compiled loop."""


def from_behaviour(one: Behaviour, params: Tree, protocol: Protocol, grid: Grid, frozen: bool = False) -> General:
    """Return the rule by which all agents follow one behaviour. The first axis of its parameters is the draw."""
    return (Reading if protocol.seats == 1 else General)((params,), (one,), protocol, grid, frozen)


def lookup(values: Array | NDArray, index: ArrayLike) -> Array:
    """`values[index]` without the bounds checks and negative-index wrapping that indexing compiles to."""
    return jnp.asarray(values).at[index].get(mode="promise_in_bounds", wrap_negative_indices=False)
