"""One sweep of a batch, wave by wave. Arrays of agents are by (agent, lane), so a wave reads and writes whole rows."""

from collections.abc import Sequence
from functools import partial
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from doxasim.protocols import steps
from doxasim.society.events import COMMITTED
from doxasim.surrogate.behaviour import Tree
from doxasim.surrogate.general import answering, hearing
from doxasim.surrogate.general.answering import Lane, Meeting, Tabled
from doxasim.surrogate.general.hearing import Sharded, lookup
from doxasim.surrogate.general.waves import Waves
from doxasim.surrogate.links import Links

# Up to so many counts, comparing every agent with each is quicker than adding every agent to its own.
_MOST_COMPARED = 32
# The counts of so many agents fit into bytes.
_AT_A_TIME = 255


class Timetable(NamedTuple):
    """The settings that a sweep is compiled for."""

    at_once: bool
    width: int
    """The most meetings in a wave."""
    reads: int | None
    groups: int


class World(NamedTuple):
    """What meetings do not change in one society."""

    lanes: Lane
    group: Any
    persona: Any
    kind: Any
    links: Links | Sharded | None
    """None if no law hears the neighbours, or if the population is fully mixed."""
    joiners: Any = None
    """The times at which the joiners whom readers hear change, and their counts from then on."""


class State(NamedTuple):
    """What meetings change in one society."""

    opinions: Any
    memory: Tree
    tally: Any
    said: Any = None
    """The sweep's answers by (class and point, lane), if agents hold no opinions that could be counted."""
    census: Any = None
    """By (lane, point): the count of each opinion, where that is every caller's neighbourhood."""


@partial(jax.jit, static_argnames="timetable", donate_argnames="state")
def run(
    timetable: Timetable, table: Tabled | None, sweep: Array, count: Array, world: World, waves: Waves, state: State
) -> tuple[State, Array]:
    """Hold `count` waves in each society, and return the states and the counts by (society, class and point, lane)."""
    of_society = partial(_sweep, timetable, table, sweep, count)
    if len(waves.turns) > 1:
        return jax.vmap(of_society)(world, waves, state)
    # Gathers without a batch axis compile to much faster code.
    sharded = world.links if isinstance(world.links, Sharded) else None
    world, waves, state = jax.tree.map(lambda x: x[0], (world._replace(links=None) if sharded else world, waves, state))
    return jax.tree.map(lambda x: x[None], of_society(world._replace(links=sharded or world.links), waves, state))


def _sweep(
    timetable: Timetable, table: Tabled | None, sweep: Array, count: Array, world: World, waves: Waves, start: State
) -> tuple[State, Array]:
    """Run one society's sweep, and return its state and counts."""
    rule, (spare, lanes) = world.lanes.rule, (len(waves.turns), start.opinions.shape[1])
    columns = [jnp.pad(column.astype(jnp.int32), (0, 1), constant_values=spare) for column in waves.turns.T]
    order, classes = jnp.pad(waves.order, (0, timetable.width)), 2 * timetable.groups * rule.grid.size
    if (rule.aware or rule.alone) and world.links is None:
        start = start._replace(census=_counted(start.opinions[:-1], rule.grid.size).T)
    if not rule.protocol.memory.holds_opinion:
        start = start._replace(said=jnp.zeros((classes, lanes), jnp.int32))

    def hold_wave(wave: Array, state: State) -> State:
        first, last = waves.starts[wave], waves.starts[wave + 1]
        listed = jax.lax.dynamic_slice_in_dim(order, first, timetable.width)
        numbers = jnp.where(jnp.arange(timetable.width) < last - first, listed, spare)
        meetings = _found(world, start if timetable.at_once else state, numbers, [lookup(x, numbers) for x in columns])
        if world.joiners is not None:
            times = sweep + numbers * (not timetable.at_once) / spare
            # A reader's joiners are to all of them as its neighbours are to all other agents.
            beside = world.joiners[1][jnp.searchsorted(world.joiners[0], times, "right") - 1][:, None] / (spare - 1)
            meetings = meetings._replace(heard=meetings.heard + beside * meetings.heard.sum(axis=-1, keepdims=True))
        hold = partial(answering.hold, table, timetable.reads, sweep)
        in_lanes = jax.vmap(hold, (0, Meeting(None, None, None, 0, 0, 0, 0)))
        return _written(timetable, world, state, meetings, *jax.vmap(in_lanes, (None, 0))(world.lanes, meetings))

    end = jax.lax.fori_loop(0, count, hold_wave, start)
    counts = end.said
    if counts is None:
        kind, used = (world.kind[:-1], classes) if len(world.kind) else (0, classes // 2)
        places = _place_in_counts(timetable, rule.grid.size, world.group[:, None], kind, end.opinions[:-1])
        counts = jnp.pad(_counted(places, used), ((0, classes - used), (0, 0)))
    return end._replace(said=None, census=None), counts


def _found(world: World, state: State, numbers: Array, seats: list[Array]) -> Meeting:
    """Gather what a wave's meetings need to know of their agents, by (meeting, lane) where it differs by lane."""
    rule = world.lanes.rule
    heard: Any = None
    present, points = seats[: rule.protocol.seats], rule.grid.size
    held, kinds, personas = (
        [_rows_of(array, agents) for agents in present] for array in (state.opinions, world.kind, world.persona)
    )
    if state.census is not None:
        heard = state.census - jax.nn.one_hot(held[0], points, dtype=jnp.float32)
    elif world.links is not None:
        heard = hearing.heard(world.links, state.opinions, seats[0], points)
    if rule.alone:
        heard += (seats[1] != seats[0])[:, None, None] * jax.nn.one_hot(state.opinions[-1], points, dtype=jnp.float32)
    memory = [jax.tree.map(partial(lookup, index=seats[seat]), state.memory) for seat in rule.protocol.mover_seats]
    return Meeting(numbers.astype(jnp.uint32), present, personas, held, kinds, memory, heard)


def _written(
    timetable: Timetable, world: World, state: State, met: Meeting, answers: list, memory: list, around: Array
) -> State:
    """Return the state with a wave's results. The broadcaster, who also fills a wave's empty places, never changes."""
    rule, spare, lanes = world.lanes.rule, len(world.group), np.arange(state.opinions.shape[1])
    movers, said = _stacked([met.agents[seat] for seat in rule.movers]), _stacked(answers)
    is_real, points = (movers != spare)[..., None], rule.grid.size

    def write(old: Array, new: Array) -> Array:
        return old.at[movers + (movers == spare)].set(new.astype(old.dtype), mode="drop", wrap_negative_indices=False)

    memory = jax.tree.map(lambda old, *new: write(old, jnp.stack(new)), state.memory, *memory)
    state = state._replace(opinions=write(state.opinions, said), memory=memory)
    if state.census is not None and not timetable.at_once:
        left = _stacked([met.held[seat] for seat in rule.movers])
        state = state._replace(census=state.census.at[lanes, said].add(is_real).at[lanes, left].subtract(is_real))
    if state.said is not None:
        kinds = _stacked([met.kinds[seat] for seat in rule.movers])
        places = _place_in_counts(timetable, points, world.group[movers][..., None], kinds, said)
        state = state._replace(said=state.said.at[places, lanes].add(is_real))
    if len(state.tally):
        mine, theirs = met.held[:2]
        step = steps.seen_step(rule.grid.scale, mine, theirs, mine if rule.movers[0] else answers[0])
        place = jnp.ravel_multi_index((around, mine, theirs, step), steps.tally_shape(rule.grid.scale), mode="clip")
        state = state._replace(tally=state.tally.at[place, lanes].add(mine != theirs))
    return state


def _place_in_counts(timetable: Timetable, points: int, group: Array, kind: Any, opinion: Array) -> Array:
    """Return the row of the counts for an agent's class and opinion. The committed come after the free."""
    return (group.astype(jnp.int32) + timetable.groups * (kind >= COMMITTED)) * points + opinion


def _counted(places: Array, size: int) -> Array:
    """Count the agents by (place, lane), from their places by (agent, lane)."""
    if size > _MOST_COMPARED or len(places) < _AT_A_TIME:
        return jnp.zeros((size, places.shape[1]), jnp.int32).at[places, np.arange(places.shape[1])].add(1)

    def in_piece(piece: Array) -> Array:
        return (piece[:, None] == jnp.arange(size, dtype=jnp.uint8)[:, None]).sum(axis=0, dtype=jnp.uint8)

    padded = jnp.pad(places.astype(jnp.uint8), ((0, -len(places) % _AT_A_TIME), (0, 0)), constant_values=size)
    return jax.lax.map(in_piece, padded.reshape(-1, _AT_A_TIME, places.shape[1])).sum(axis=0, dtype=jnp.int32)


def _rows_of(array: Array, agents: Array) -> Array:
    """Return these agents' rows as whole numbers, or zeros if the array has no entries."""
    rows = lookup(array, agents) if len(array) else jnp.zeros((len(agents), *array.shape[1:]))
    return rows.astype(jnp.int32)


def _stacked(arrays: Sequence[Array]) -> Array:
    """Stack arrays by `jnp.where`, which XLA compiles to much faster code than `jnp.stack`."""
    row, stacked = np.arange(len(arrays)).reshape(-1, *[1] * arrays[0].ndim), arrays[0][None]
    for index in range(1, len(arrays)):
        stacked = jnp.where(row == index, arrays[index], stacked)
    return stacked
