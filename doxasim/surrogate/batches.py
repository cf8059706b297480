"""A batch of draws of one scenario, and the two ways to run it: in JAX, or in the compiled sequential loop."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from functools import partial
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from numpy.typing import NDArray

from doxasim import compiling
from doxasim.netgen import Network
from doxasim.protocols.steps import tally_shape
from doxasim.records.ties import Ties
from doxasim.scales.grid import Grid
from doxasim.society.events import COMMITTED, Broadcast, Event, Standing
from doxasim.society.scenario import Agents, Scenario
from doxasim.surrogate import bits, game_loop, games, landing_loop, links, orders, sharding, stepwise, views
from doxasim.surrogate.orders import State, World
from doxasim.surrogate.rules import Landed, Looped, Reading, Rule, Tabulated
from doxasim.surrogate.sharding import Adjacency

_DEBATES_PER_CALL = 10**7
_PARTS = 32
_NO_BROADCAST = Broadcast(0, 0.0)
# With more pairs of a group and an opinion than this, comparing with each is slower than a scatter.
_MOST_CELLS_COMPARED = 24

Seed = int | Sequence[int]


class Batch(NamedTuple):
    """The first axis of each array is the draw."""

    keys: NDArray
    links: Adjacency | None
    group: NDArray
    kind: NDArray | None
    state: State
    broadcast: Broadcast | None = None
    order: NDArray | None = None
    """In lanes, the key of the order of meetings. The draws then share it, their links, groups and personas."""


Progress = Iterator[tuple[State, Array | NDArray]]
"""After each few sweeps: the state, and those sweeps' counts by (draw, sweep, group, opinion).

A single draw's state may lack the first axis.
"""


def start(
    scenario_of: Callable[[int], Scenario],
    grid: Grid,
    seed: Seed,
    draws: NDArray,
    tally: bool = False,
    reading: Reading | None = None,
) -> Batch:
    """The societies of these draws, with their opinions as points of the grid."""
    made: dict[int, Adjacency | Ties] = {}

    def links_of(network: Network, scenario: Scenario) -> Any:
        """A user's network is the same in every draw, and is converted once."""
        if network is scenario.population and id(network) in made:
            return made[id(network)]
        own = links.ties(network, reading.rewiring, scenario.growth) if reading else links.adjacency(network)
        return made.setdefault(id(network), own) if network is scenario.population else own

    def one(draw: int) -> Batch:
        key, rng = _chance(seed, draw)
        scenario = scenario_of(draw)
        network, group, opinions, kind = scenario.realise(rng)
        opinions *= np.uint8(grid.per_step)
        state = State(opinions, np.zeros(tally_shape(grid.scale), np.int32) if tally else None)
        if reading is None:
            return Batch(key, links_of(network, scenario) if network else None, group, kind, state)
        persona = scenario.traits.deal(len(group), np.random.default_rng(key)) if scenario.traits else None
        ties = links_of(network, scenario) if network else None
        return Batch(key, None, group, kind, state._replace(ties=ties, persona=persona))

    return jax.tree.map(_stack, *map(one, draws))


def start_shared(
    scenario_of: Callable[[int], Scenario], grid: Grid, seed: Seed, draws: NDArray, leader: int, tally: bool
) -> Batch:
    """Each draw takes the network, the personas and the order of meetings that the draw `leader` has by itself."""

    def realised(draw: int, shared: Agents | None) -> tuple[NDArray, Agents]:
        key, rng = _chance(seed, draw)
        return key, scenario_of(draw).realise(rng, shared)

    (order, first), scenario = realised(leader, None), scenario_of(leader)
    keys, societies = zip(*((order, first) if x == leader else realised(x, first) for x in draws), strict=True)
    opinions = np.stack([society.opinions for society in societies]) * np.uint8(grid.per_step)
    kinds = None if first.kind is None else np.stack([society.kind for society in societies])  # type: ignore[misc]
    persona = scenario.traits.deal(scenario.agents, np.random.default_rng(order))[None] if scenario.traits else None
    tallies = np.zeros((len(draws), *tally_shape(grid.scale)), np.int32) if tally else None
    lists = first.network and Adjacency(*(array[None] for array in links.adjacency(first.network)))
    state = State(opinions, tallies, persona=persona)
    return Batch(np.stack(keys), lists, first.group[None], kinds, state, order=order)  # type: ignore[arg-type]


def _chance(seed: Seed, draw: int) -> tuple[NDArray[np.uint32], np.random.Generator]:
    """The key of a draw's sweeps, and the generator that makes its society."""
    rng = np.random.default_rng([*np.ravel(seed).tolist(), int(draw)])
    return rng.bit_generator.random_raw(1).view(np.uint32), rng


def after(events: Sequence[Event], batch: Batch, grid: Grid, seed: Seed, draws: NDArray) -> Batch:
    """The batch once the events of one sweep have happened. Each has random numbers of its own."""

    def one(draw: int, own: Batch) -> Batch:
        network, ties = None, own.state.ties
        if ties is not None:
            network = links.network(ties, own.group)
        elif own.links is not None:
            offsets, neighbours = map(np.asarray, own.links)
            network = Network(offsets, neighbours[: offsets[-1]], own.group)
        assert own.kind is not None
        now = Standing(network, own.group, np.asarray(own.state.opinions), own.kind, own.broadcast or _NO_BROADCAST)
        for number, event in enumerate(events):
            on_grid = replace(event, opinion=event.opinion and event.opinion * grid.per_step)
            now = on_grid.applied_to(now, np.random.default_rng([*np.ravel(seed), draw, 1 + event.sweep, 1 + number]))
        lists = own.links
        if now.network is not network and now.network is not None:
            if ties is None:
                lists = links.adjacency(now.network)
            else:
                ties = now.network.ties().padded(len(ties.weight))
        broadcast = Broadcast(*map(np.asarray, now.broadcast)) if now.broadcast.share else None
        return Batch(
            own.keys, lists, own.group, now.kind, own.state._replace(opinions=now.opinions, ties=ties), broadcast
        )

    # What the draws share has one entry, and no event that may run in lanes changes it.
    apart = batch._replace(order=None)
    each = [one(draw, jax.tree.map(partial(_of_draw, index), apart)) for index, draw in enumerate(draws)]
    if batch.order is None:
        return jax.tree.map(_stack, *each)
    unshared = [(own.kind, own.state.opinions, own.broadcast) for own in each]
    kind, opinions, broadcast = jax.tree.map(_stack, *unshared)
    return batch._replace(kind=kind, state=batch.state._replace(opinions=opinions), broadcast=broadcast)


def _of_draw(index: int, leaf: NDArray) -> NDArray:
    return leaf[index % len(leaf)]


def split_by_commitment(batch: Batch, groups: int) -> Batch:
    """With the committed agents of each group as a further group, after all the free ones."""
    assert batch.kind is not None
    group = batch.group.astype(np.min_scalar_type(2 * groups))
    return batch._replace(group=np.where(batch.kind >= COMMITTED, group + groups, group))


def _stack(*leaves: NDArray) -> NDArray:
    """Networks of some families differ in their number of edges."""
    if len(leaves) == 1:
        return leaves[0][None]
    if not leaves[0].ndim:
        return np.stack(leaves)
    stacked = np.zeros((len(leaves), max(map(len, leaves)), *leaves[0].shape[1:]), leaves[0].dtype)
    for row, leaf in zip(stacked, leaves, strict=True):
        row[: len(leaf)] = leaf
    return stacked


def census(batch: Batch, groups: int, points: int) -> NDArray:
    """Agents by (draw, group, point of the grid)."""
    counts = np.zeros((len(batch.keys), groups, points), dtype=np.int64)
    _add_agents(batch.group, np.asarray(batch.state.opinions), counts)
    return counts


@compiling.jit(nogil=True)
def _add_agents(group: NDArray, opinions: NDArray, counts: NDArray) -> None:
    for draw in range(len(opinions)):
        groups = group[draw % len(group)]
        for agent in range(len(groups)):
            counts[draw, groups[agent], opinions[draw, agent]] += 1


def committed(batch: Batch, groups: int) -> NDArray:
    """The agents who never move, by (draw, group)."""
    if batch.kind is None:
        return np.zeros((len(batch.keys), groups), dtype=int)
    societies = zip(np.broadcast_to(batch.group, batch.kind.shape), batch.kind, strict=True)
    return np.array([np.bincount(group[kind >= COMMITTED], minlength=groups) for group, kind in societies])


def _cells(group: Any, opinions: Any, groups: int, points: int) -> Any:
    """Each agent's group and opinion as one number, in NumPy or JAX."""
    return group.astype(np.min_scalar_type(groups * points)) * points + opinions


def in_jax(rules: Rule, batch: Batch, groups: int, sweeps: range, order: str, blocks: int, device: Any) -> Progress:
    """Without a `device`, the batch's one network is split over all of them."""
    single = len(batch.keys) == 1
    if single:
        # Gathers without a batch axis compile to much faster code.
        rules, batch = jax.tree.map(lambda leaf: leaf[0], (rules, batch))
    if order == "synchronous" and not rules.protocol.reads:
        # Each sweep writes over these, which saves it asking the system for fresh memory.
        met = np.zeros(batch.group.shape, np.int32), np.zeros(batch.group.shape, np.uint8)
        batch = batch._replace(state=batch.state._replace(met=met))
    if device is None:
        batch = batch._replace(links=sharding.split(batch.links))  # type: ignore[arg-type]
    else:
        rules, batch = jax.device_put((rules, batch), device, may_alias=True)
    keys, lists, group, kind, state, broadcast, _ = batch
    world = World(rules, lists, kind, broadcast)  # type: ignore[arg-type]
    del batch
    for sweep in sweeps:
        if rules.protocol.is_game:
            state, said = _game(None if order == "sequential" else blocks, groups, world, group, keys, sweep, state)
            yield state, said
        else:
            state = _sweep(order, blocks, world, keys, sweep, state)
            yield state._replace(met=None), _count(group, state.opinions, groups, rules.grid.size)


def in_loop(rules: Looped, batch: Batch, groups: int, sweeps: range, singly: bool = False) -> Progress:
    """It changes the batch's state in place. The loop takes an empty array for whatever a batch lacks."""
    opinions, scale = batch.state.opinions, rules.grid.scale
    nothing = len(batch.group), 0
    offsets, neighbours = batch.links or (np.empty(nothing, np.int32),) * 2
    kinds = np.empty(nothing, np.uint8) if batch.kind is None else batch.kind
    tally = np.empty((0, *tally_shape(scale)), np.int32) if batch.state.tally is None else batch.state.tally
    broadcast = (0, 0.0) if batch.broadcast is None else (int(batch.broadcast[0][0]), float(batch.broadcast[1][0]))
    societies: Any = offsets, neighbours, batch.group, kinds, batch.keys.view(np.uint64).ravel(), broadcast
    stride = 1 if singly else max(1, _DEBATES_PER_CALL // opinions.size)
    for first in sweeps[::stride]:
        counts = np.empty((len(opinions), min(stride, sweeps.stop - first), groups, scale.size), np.int32)
        if isinstance(rules, Tabulated):
            law: Any = *stepwise.step_tables(scale), rules.thresholds, rules.aware_pairs, rules.laws, rules.frozen
            stepwise.advance(*law, *societies, first, opinions, counts, tally)
        elif isinstance(rules, Landed):
            law = rules.thresholds, stepwise.step_tables(scale)[-1], rules.frozen
            anchors = rules.anchors(batch.state.memory, np.asarray(opinions))
            landing_loop.advance(*law, *societies, first, opinions, anchors, counts, tally)
        else:
            law = rules.thresholds, rules.aged
            game_loop.advance(*law, *societies, first, opinions, batch.state.memory, counts)
        yield batch.state, counts


@partial(jax.jit, static_argnames=("order", "blocks"), donate_argnames="state", keep_unused=True)
def _sweep(order: str, blocks: int, world: World, keys: Array, sweep: Array, state: State) -> State:
    def one(world: World, key: Array, state: State) -> State:
        key = jax.random.wrap_key_data(key, impl="threefry2x32")
        streams = bits.sweep_streams(key, sweep)
        if world.rule.frozen:
            streams = streams.at[bits.OUTCOME].set(bits.sweep_streams(key, 0)[bits.OUTCOME])
        if world.rule.protocol.reads:
            return views.sweep(world, streams, state, sweep)
        return orders.sweep(order, blocks, world, streams, state)

    return (one if keys.ndim == 1 else jax.vmap(one))(world, keys, state)


@partial(jax.jit, static_argnames=("blocks", "groups"), donate_argnames="state")
def _game(
    blocks: int | None, groups: int, world: World, group: Array, keys: Array, sweep: Array, state: State
) -> tuple[State, Array]:
    """With the words that were said, by (draw, 1, group, opinion)."""
    points = world.rule.grid.size

    def one(world: World, group: Array, key: Array, state: State) -> tuple[State, Array]:
        streams = bits.sweep_streams(jax.random.wrap_key_data(key, impl="threefry2x32"), sweep)
        state, speaker, said = games.sweep(world, streams, state, blocks)
        cells = group.astype(jnp.int32)[speaker] * points + said
        return state, jnp.bincount(cells, (speaker < len(group)).astype(jnp.int32), length=groups * points)

    state, counts = (one if keys.ndim == 1 else jax.vmap(one))(world, group, keys, state)
    return state, counts.reshape(-1, 1, groups, points)


@partial(jax.jit, static_argnames=("groups", "points"))
def _count(group: Array, opinions: Array, groups: int, points: int) -> Array:
    """Agents by (draw, 1, group, opinion)."""
    cells = jnp.atleast_2d(_cells(group, opinions, groups, points))
    kinds = groups * points
    draws, agents = cells.shape
    if kinds <= _MOST_CELLS_COMPARED:
        # Matches are first added up in single bytes, which a CPU does many at a time.
        parts = jnp.pad(cells, ((0, 0), (0, -agents % _PARTS)), constant_values=kinds).reshape(draws, _PARTS, 1, -1)
        kind = jnp.arange(kinds, dtype=cells.dtype)[:, None]
        matches: Any = sum((parts[:, part] == kind).astype(jnp.uint8) for part in range(_PARTS))
        counted = matches.sum(axis=-1, dtype=jnp.int32)
    else:
        counted = jax.vmap(partial(jnp.bincount, length=kinds))(cells)
    return counted.reshape(draws, 1, groups, points)
