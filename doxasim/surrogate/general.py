"""The general path, which runs any behaviour under any protocol in JAX, on the turns that the host has drawn."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from functools import partial, reduce
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from numpy.typing import NDArray

from doxasim.protocols import steps
from doxasim.society.events import COMMITTED
from doxasim.surrogate import behaviour, hearing, luck, turns
from doxasim.surrogate.batches import Batch
from doxasim.surrogate.behaviour import Situation, Tree
from doxasim.surrogate.hearing import Sharded, lookup
from doxasim.surrogate.lanes import running
from doxasim.surrogate.lanes.running import Step
from doxasim.surrogate.lanes.societies import first_entry
from doxasim.surrogate.links import Links
from doxasim.surrogate.rules import Rule
from doxasim.surrogate.states import Cell, Lookup
from doxasim.surrogate.thresholds import quads_in

# The sequential order holds up to so many meetings at once, in a society so large that they seldom share an agent.
_AT_ONCE, _LARGE = 64, 4096
# Synchronous meetings go in pieces, since a law's terms for all of them at once would take most of a run's memory.
_LARGEST_PIECE = 2**14
# Up to so many links, arrays are padded to a few sizes, so that like networks share their compiled code.
_MOST_PADDED = 2**16


class Timetable(NamedTuple):
    """The settings that a sweep is compiled for."""

    order: str
    blocks: int
    reads: int | None
    groups: int
    lookups: tuple[Lookup, Lookup] | None
    """The movers' places in `World.thresholds`, or None if the behaviours themselves are asked for each answer."""


class World(NamedTuple):
    """The inputs of a sweep that meetings do not change: the rule, keys, agents' attributes, table and links."""

    rule: Rule
    keys: Any
    group: Any
    persona: Any
    kind: Any
    thresholds: Any
    links: Links | Sharded | None
    """None if no law hears the neighbours, or if the population is fully mixed."""


class State(NamedTuple):
    """The arrays that meetings change during a sweep: the agents' opinions and memories, and running counts."""

    opinions: Any
    memory: Tree
    tally: Any
    said: Any = None
    """The sweep's answers by class and opinion, if agents hold no opinions that could be counted."""
    census: Any = None
    """The count of each opinion, where that is every caller's neighbourhood."""


def advance(
    rule: Rule, thresholds: NDArray | None, batch: Batch, timetable: Timetable, sweeps: range, device: Any
) -> Iterator[Step]:
    """Run sweeps in JAX, and yield each one's counts. If `device` is None, links are sharded over all devices."""
    draws, links = np.arange(len(batch.keys)), None

    def by_draw(array: NDArray) -> NDArray:
        return array if len(array) == len(draws) else array[draws % len(array)]

    is_heard = bool(batch.networks) and (rule.aware or rule.alone)
    split = is_heard and len(draws) == 1 and (device is None or hearing.crowds_a_device(batch.links))
    if is_heard and not split:
        links = Links(*map(by_draw, _padded(batch.links)))
    own = replace(rule, rewiring=None, most_fitted=0), batch.keys, by_draw(batch.group), by_draw(batch.persona)
    world = World(*own, batch.kind, thresholds, links)
    if split:
        world = world._replace(links=hearing.split(Links(*(array[0] for array in batch.links))))
    else:
        world = jax.device_put(world, device, may_alias=True)
    calling = batch.calling(rule.protocol, timetable.order)
    for sweep, seats in zip(sweeps, turns.by_sweep(calling, batch.agents, sweeps, ahead=False), strict=True):
        state = _sweep(timetable, world, np.uint32(sweep), seats, State(batch.opinions, batch.memory, batch.tally))
        batch.opinions, batch.memory, batch.tally = np.array(state.opinions), state.memory, np.array(state.tally)
        said = state.said
        yield Step(running.census(batch) if said is None else np.reshape(said, (len(draws), 1, -1, rule.grid.size)))


def _padded(links: Links) -> Links:
    """Pad a small network's arrays to a power of two."""
    length = links.neighbours.shape[1]
    if length > _MOST_PADDED:
        return links
    more = (0, 0), (0, (1 << length.bit_length()) - length)
    return Links(links.offsets, *(np.pad(x, more) if x.shape[1] == length else x for x in links[1:]))


@partial(jax.jit, static_argnames="timetable")
def _sweep(timetable: Timetable, world: World, sweep: Array, seats: Array, state: State) -> State:
    """Run one sweep of every draw in a batch."""
    if len(seats) > 1:
        return jax.vmap(partial(_sweep_of_draw, timetable, sweep))(world, seats, state)
    # Gathers without a batch axis compile to much faster code.
    sharded = world.links if isinstance(world.links, Sharded) else None
    world, seats, state = jax.tree.map(lambda x: x[0], (world._replace(links=None) if sharded else world, seats, state))
    state = _sweep_of_draw(timetable, sweep, world._replace(links=sharded or world.links), seats, state)
    return jax.tree.map(lambda leaf: leaf[None], state)


def _sweep_of_draw(timetable: Timetable, sweep: Array, world: World, turns: Array, start: State) -> State:
    """Hold one sweep's meetings in blocks. All meetings of a block read the same state.

    An agent in several meetings of one block keeps the result of one of them, *even if that is no move*. A hub then
    takes fewer steps than it should, but each is a true step of its own chain, so it spends the right share of time
    at each opinion. Summing its moves, or keeping only a real move, would not.
    """
    rule, spare, points, at_once = world.rule, len(turns), world.rule.grid.size, timetable.order == "synchronous"
    columns = [jnp.pad(column.astype(jnp.int32), (0, 1), constant_values=spare) for column in turns.T]
    if (rule.aware or rule.alone) and world.links is None:
        start = start._replace(census=jnp.bincount(start.opinions[:-1], length=points).astype(jnp.int32))
    if not rule.protocol.memory.holds_opinion:
        start = start._replace(said=jnp.zeros(2 * timetable.groups * points, jnp.int32))

    def block(state: State, numbers: Array) -> State:
        """Hold the meetings with these numbers in parallel, and return the state with their results."""
        seats = [lookup(column, numbers) for column in columns]
        held, free, around, after, memory = _meet(timetable, world, sweep, start if at_once else state, numbers, seats)
        # Of several writes to one agent the last stays, so an agent's own meeting is written after those it joined.
        movers, answers = _rows([seats[seat] for seat in rule.movers[::-1]]), _rows(after[::-1])
        written = jax.lax.platform_dependent(movers, cpu=lambda same: same, default=partial(only_last, spare=spare))

        def write(old: Array, new: Array) -> Array:
            return old.at[written].set(new.astype(old.dtype), mode="promise_in_bounds", wrap_negative_indices=False)

        memory = jax.tree.map(lambda old, *new: write(old, jnp.stack(new)), state.memory, *memory[::-1])
        # The spare agent is the broadcaster, whose opinion no discarded write may change.
        answers_kept = jnp.where(written == spare, start.opinions[spare], answers)
        later = state._replace(opinions=write(state.opinions, answers_kept), memory=memory)
        if state.census is not None and not at_once:
            later = later._replace(census=recount(state.census, state.opinions, later.opinions, written))
        if state.said is not None:
            committed = _rows([~free[seat] for seat in rule.movers[::-1]])
            classes = world.group[movers].astype(jnp.int32) + timetable.groups * committed
            later = later._replace(said=state.said.at[classes * points + answers].add(movers != spare))
        if len(state.tally):
            cell = (
                around,
                *held,
                steps.seen_step(rule.grid.scale, held[0], held[1], held[0] if rule.movers[0] else after[0]),
            )
            place = jnp.ravel_multi_index(cell, steps.tally_shape(rule.grid.scale), mode="clip")
            later = later._replace(tally=state.tally.at[place].add(held[0] != held[1]))
        return later

    blocks = {"synchronous": -(-spare // _LARGEST_PIECE), "blocked": timetable.blocks}.get(timetable.order)
    # Agents who hear their neighbours may read any earlier meeting's result.
    if blocks or rule.aware or rule.alone or spare <= _LARGE:
        size = -(-spare // (blocks or spare))
        rows = jnp.minimum(jnp.arange(spare + -spare % size, dtype=jnp.int32), spare).reshape(-1, size)
        return jax.lax.scan(lambda state, row: (block(state, row), None), start, rows)[0]
    return _in_exact_order(block, start, columns, spare)


def _in_exact_order(block: Callable[[State, Array], State], start: State, columns: list[Array], spare: int) -> State:
    """Run a sweep in sequential order, but hold successive meetings in parallel while they share no agent."""
    place = jnp.arange(_AT_ONCE, dtype=jnp.int32)

    def step(carry: tuple[Array, State]) -> tuple[Array, State]:
        done, state = carry
        coming = jnp.minimum(done + place, spare)
        seats = [lookup(column, coming) for column in columns]
        share = reduce(jnp.logical_or, ((one[:, None] == other) & (other != spare) for one in seats for other in seats))
        held = jnp.where(share & (place < place[:, None]), place[:, None], _AT_ONCE).min()
        return done + held, block(state, jnp.where(place < held, coming, spare))

    return jax.lax.while_loop(lambda carry: carry[0] < spare, step, (jnp.int32(0), start))[1]


def _meet(timetable: Timetable, world: World, sweep: Array, state: State, numbers: Array, seats: list[Array]) -> tuple:
    """Hold meetings that all read one state.

    Return by seat the opinions and whether the agents are free, then the callers' neighbourhoods, and by mover the
    answers and the next states.
    """
    rule, grid, key = world.rule, world.rule.grid, tuple(world.keys)
    present, nothing = seats[: rule.protocol.seats], jnp.zeros_like(numbers)
    held, kinds, personas = (
        [lookup(array, agent).astype(jnp.int32) if len(array) else nothing for agent in present]
        for array in (state.opinions, world.kind, world.persona)
    )
    laws, free = [kind % COMMITTED for kind in kinds], [kind < COMMITTED for kind in kinds]
    stances, index, around, heard = list(map(grid.stance_of, held)), numbers.astype(jnp.uint32), nothing, None
    if rule.frozen:
        index = reduce(luck.fold, (part.astype(jnp.uint32) for part in present + stances))

    if rule.aware or rule.alone:
        if world.links is None:
            heard = state.census - jax.nn.one_hot(held[0], grid.size, dtype=jnp.float32)
        else:
            heard = hearing.heard(world.links, state.opinions, seats[0], grid.size)
        if rule.alone:
            heard += (seats[1] != seats[0])[:, None] * jax.nn.one_hot(state.opinions[-1], grid.size, dtype=jnp.float32)
        else:
            lean = (jnp.asarray(steps.leanings(grid.scale))[held[0], held[1]] * heard).sum(axis=1)
            around = steps.neighbourhood_of((lean * luck.PARTS_OF_A_VOICE).round())
        if rule.frozen:
            sees = sum(lookup(np.array([one.aware or rule.alone for one in rule.behaviours]), x) for x in laws) > 0
            index += sees * ((heard * luck.PARTS_OF_A_VOICE).round().astype(jnp.uint32) @ luck.MARKS[: grid.size])
        if timetable.reads and rule.alone:
            stream = luck.sweep_stream(key[::-1], sweep)
            heard = hearing.at_most(timetable.reads, heard, stream, numbers.astype(jnp.uint32))

    memory = [jax.tree.map(partial(lookup, index=seats[seat]), state.memory) for seat in rule.protocol.mover_seats]
    hold = partial(_hold, world, timetable.lookups, luck.sweep_stream(key, 0 * sweep if rule.frozen else sweep))
    after, memory = jax.vmap(hold)(index, held, laws, free, personas, memory, around, heard if rule.alone else None)
    return held, free, around, after[: len(rule.movers)], memory[: len(rule.movers)]


def _hold(
    world: World,
    lookups: tuple[Lookup, Lookup] | None,
    stream: tuple,
    word: Array,
    held: list[Array],
    laws: list[Array],
    free: list[Array],
    personas: list[Array],
    memory: list[Tree],
    around: Array,
    heard: Array | None,
) -> tuple[list[Array], list[Tree]]:
    """Hold one meeting, and return each mover's answer and next state. Each mover rehashes `word` for its luck."""
    rule, stances = world.rule, list(map(world.rule.grid.stance_of, held))
    announced = choice = jnp.int32(behaviour.SILENT)

    def decide(turn: int, view: Situation) -> Array:
        nonlocal word, announced, choice
        seat, word = rule.protocol.mover_seats[turn], luck.bits(stream, word)
        if lookups:
            cell = Cell(0, laws[seat], personas[seat], stances[seat], stances[1 - seat], around, choice, announced)
            first = jnp.uint32(first_entry(lookups[turn], cell))
            row = jax.lax.dynamic_slice_in_dim(world.thresholds, first, lookups[turn].width)
            chance, between = word >> (32 - luck.CHANCE_BITS), quads_in(len(row)) - 1
            quad = row[between:].reshape(-1, 4)[(row[:between] <= chance).sum()]
            choice = (quad[3] >> 8 * (quad[:3] <= chance).sum(dtype=jnp.uint32) & 255).astype(jnp.int32)
        else:
            view = view._replace(announced=announced) if turn and rule.is_answered else view
            choice = behaviour.pick(rule.weights(laws[seat], view, turn), luck.uniform(word))
        if rule.announces and not turn:
            choice, announced = jnp.divmod(choice, len(steps.STEPS))
        elif rule.is_answered:
            announced = steps.seen_step(rule.grid.scale, held[0], held[1], choice)
        choice = jnp.where(free[seat], choice, held[seat])
        return choice

    before = [stance * rule.grid.per_step for stance in stances]
    views, answers = behaviour.play(rule.protocol, rule.options, before, memory, decide, around, personas, heard)
    return answers, list(map(rule.remember, behaviour.afterwards(rule.protocol, views, answers, before), answers))


def only_last(agents: Array, spare: int) -> Array:
    """Replace all but the last occurrence of each agent by `spare`, so that the last write wins on any device."""
    order = jnp.argsort(agents.ravel(), stable=True)
    is_last = jnp.diff(agents.ravel()[order], append=-1) != 0
    kept = jnp.zeros_like(is_last).at[order].set(is_last, unique_indices=True)
    return jnp.where(kept.reshape(agents.shape), agents, spare)


def recount(census: Array, before: Array, after: Array, movers: Array) -> Array:
    """Return the census after a block. An agent that was written to twice has still moved only once."""
    agents = jnp.sort(movers.ravel())
    counted = (jnp.diff(agents, prepend=-1) > 0) & (agents < len(before) - 1)
    return census.at[after[agents]].add(counted).at[before[agents]].subtract(counted)


def _rows(vectors: Sequence[Array]) -> Array:
    """Stack vectors as rows by `jnp.where`, which XLA compiles to much faster code than `jnp.stack`."""
    row, stacked = np.arange(len(vectors))[:, None], vectors[0][None]
    for index in range(1, len(vectors)):
        stacked = jnp.where(row == index, vectors[index], stacked)
    return stacked
