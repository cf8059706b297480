"""A batch of draws of one scenario, and the two ways to run it: in JAX, or in the compiled sequential loop."""

from collections.abc import Iterator, Sequence
from functools import partial
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from numpy.typing import NDArray

from doxasim.records.grid import Grid
from doxasim.records.steps import tally_shape
from doxasim.society.scenario import COMMITTED, Scenario
from doxasim.surrogate import bits, orders, sharding, stepwise
from doxasim.surrogate.orders import State, World
from doxasim.surrogate.rules import Rule, Tabulated
from doxasim.surrogate.sharding import Adjacency

_DEBATES_PER_CALL = 10**7
_PARTS = 32
# With more pairs of a group and an opinion than this, comparing with each is slower than a scatter.
_MOST_CELLS_COMPARED = 24


class Batch(NamedTuple):
    """The first axis of each array is the draw."""

    keys: NDArray
    links: Adjacency | None
    group: NDArray
    kind: NDArray | None
    state: State


Progress = Iterator[tuple[State, Array | NDArray]]
"""After each few sweeps: the state, and those sweeps' counts by (draw, sweep, group, opinion).

A single draw's state may lack the first axis.
"""


def start(scenario: Scenario, grid: Grid, seed: int | Sequence[int], draws: NDArray, tally: bool = False) -> Batch:
    """The societies of these draws, with their opinions as points of the grid."""

    def one(draw: int) -> Batch:
        rng = np.random.default_rng([*np.ravel(seed), draw])
        key = rng.integers(2**32, size=2, dtype=np.uint32)
        network, group, opinions, kind = scenario.realise(rng)
        opinions *= np.uint8(grid.per_step)
        links = None if network is None else Adjacency(network.offsets, network.neighbours)
        counted = np.zeros(tally_shape(grid.scale), np.int32) if tally else None
        return Batch(key, links, group, kind, State(opinions, counted))

    return jax.tree.map(_stack, *map(one, draws))


def _stack(*leaves: NDArray) -> NDArray:
    """Networks of some families differ in their number of edges."""
    if len(leaves) == 1:
        return leaves[0][None]
    stacked = np.zeros((len(leaves), max(map(len, leaves)), *leaves[0].shape[1:]), leaves[0].dtype)
    for row, leaf in zip(stacked, leaves, strict=True):
        row[: len(leaf)] = leaf
    return stacked


def census(batch: Batch, groups: int, points: int) -> NDArray:
    """Agents by (draw, group, point of the grid)."""
    counts = np.zeros((len(batch.group), groups * points), dtype=np.int64)
    for count, cells in zip(counts, _cells(batch.group, batch.state.opinions, groups, points), strict=True):
        # `bincount` copies its input as 64-bit numbers, so it gets a piece at a time.
        for piece in np.array_split(cells, 1 + len(cells) // 2**20):
            count += np.bincount(piece, minlength=groups * points)
    return counts.reshape(-1, groups, points)


def committed(batch: Batch, groups: int) -> NDArray:
    """The agents who never move, by (draw, group)."""
    if batch.kind is None:
        return np.zeros((len(batch.group), groups), dtype=int)
    societies = zip(batch.group, batch.kind, strict=True)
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
    if order == "synchronous":
        # Each sweep writes over these, which saves it asking the system for fresh memory.
        met = np.zeros(batch.group.shape, np.int32), np.zeros(batch.group.shape, np.uint8)
        batch = batch._replace(state=batch.state._replace(met=met))
    if device is None:
        batch = batch._replace(links=sharding.split(batch.links))  # type: ignore[arg-type]
    else:
        rules, batch = jax.device_put((rules, batch), device, may_alias=True)
    keys, links, group, kind, state = batch
    del batch
    for sweep in sweeps:
        state = _sweep(order, blocks, World(rules, links, kind), keys, sweep, state)
        yield state._replace(met=None), _count(group, state.opinions, groups, rules.grid.size)


def in_loop(rules: Tabulated, batch: Batch, groups: int, sweeps: range, singly: bool = False) -> Progress:
    """It changes the batch's state in place. The loop takes an empty array for whatever a batch lacks."""
    opinions, scale = batch.state.opinions, rules.grid.scale
    nothing = len(batch.group), 0
    offsets, neighbours = batch.links or (np.empty(nothing, np.int32),) * 2
    kinds = np.empty(nothing, np.uint8) if batch.kind is None else batch.kind
    tally = np.empty((0, *tally_shape(scale)), np.int32) if batch.state.tally is None else batch.state.tally
    law = *stepwise.step_tables(scale), rules.thresholds, rules.aware, rules.laws, rules.frozen
    societies = offsets, neighbours, batch.group, kinds, batch.keys.view(np.uint64).ravel()
    stride = 1 if singly else max(1, _DEBATES_PER_CALL // opinions.size)
    for first in sweeps[::stride]:
        counts = np.empty((len(opinions), min(stride, sweeps.stop - first), groups, scale.size), np.int32)
        stepwise.advance(*law, *societies, first, opinions, counts, tally)  # type: ignore[arg-type]
        yield batch.state, counts


@partial(jax.jit, static_argnames=("order", "blocks"), donate_argnames="state", keep_unused=True)
def _sweep(order: str, blocks: int, world: World, keys: Array, sweep: Array, state: State) -> State:
    def one(world: World, key: Array, state: State) -> State:
        key = jax.random.wrap_key_data(key, impl="threefry2x32")
        streams = bits.sweep_streams(key, sweep)
        if world.rule.frozen:
            streams = streams.at[bits.OUTCOME].set(bits.sweep_streams(key, 0)[bits.OUTCOME])
        return orders.sweep(order, blocks, world, streams, state)

    return (one if keys.ndim == 1 else jax.vmap(one))(world, keys, state)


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
