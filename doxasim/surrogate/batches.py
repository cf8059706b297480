"""A batch of draws of one scenario, and the two ways to run it: in JAX, or in the compiled sequential loop."""

from collections.abc import Iterator
from functools import partial
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from numpy.typing import NDArray

from doxasim.netgen.network import GROUPS
from doxasim.records.scale import LEVELS, TALLY_SHAPE
from doxasim.surrogate import bits, orders, sharding, stepwise
from doxasim.surrogate.neighbourhoods import Adjacency
from doxasim.surrogate.orders import State, World
from doxasim.surrogate.rules import Rule, Tabulated
from doxasim.surrogate.scenario import Scenario

_DEBATES_PER_CALL = 10**7
_PARTS = 32


class Batch(NamedTuple):
    """Arrays whose first axis is the draw."""

    keys: Any
    links: Adjacency | None
    group: Any
    kind: Any
    state: State


Progress = Iterator[tuple[State, Any]]
"""After each few sweeps: the state, and those sweeps' counts by (draw, sweep, group, opinion).

A single draw's state may lack the first axis.
"""


def start(scenario: Scenario, states: int, seed: Any, draws: NDArray, tally: bool = False) -> Batch:
    """`states` is the number of opinions that the rule tells apart, over which the scenario's are spread."""

    def one(draw: int) -> Batch:
        rng = np.random.default_rng([*np.ravel(seed), draw])
        key = rng.integers(2**32, size=2, dtype=np.uint32)
        network, group, opinions, kind = scenario.realise(rng)
        opinions *= np.uint8((states - 1) // (scenario.levels - 1))
        links = None if network is None else Adjacency(network.offsets, network.neighbours)
        return Batch(key, links, group, kind, State(opinions, np.zeros(TALLY_SHAPE, np.int32) if tally else None))

    return jax.tree.map(_stack, *map(one, draws))


def _stack(*leaves: NDArray) -> NDArray:
    """Networks of some families differ in their number of edges."""
    if len(leaves) == 1:
        return leaves[0][None]
    stacked = np.zeros((len(leaves), max(map(len, leaves)), *leaves[0].shape[1:]), leaves[0].dtype)
    for row, leaf in zip(stacked, leaves, strict=True):
        row[: len(leaf)] = leaf
    return stacked


def census(batch: Batch, states: int) -> NDArray:
    """Agents by (draw, group, opinion)."""
    cells = batch.group * np.uint8(states) + batch.state.opinions
    pieces = (
        [np.bincount(part, minlength=len(GROUPS) * states) for part in np.array_split(row, 1 + len(row) // 2**20)]
        for row in cells
    )
    return np.array([sum(piece) for piece in pieces]).reshape(len(cells), len(GROUPS), states)


def in_jax(rules: Rule, batch: Batch, sweeps: range, order: str, blocks: int, device: Any) -> Progress:
    """Without a `device`, the batch's one network is split over all of them."""
    single = len(batch.keys) == 1
    if single:
        # Gathers without a batch axis compile to much faster code.
        rules, batch = jax.tree.map(lambda leaf: leaf[0], (rules, batch))
    if order == "synchronous":
        # Each sweep writes over these, which saves it asking the system for fresh memory.
        met = tuple(np.zeros(batch.group.shape, dtype) for dtype in (np.int32, np.uint8))
        batch = batch._replace(state=batch.state._replace(met=met))
    if device is None:
        batch = batch._replace(links=sharding.split(batch.links))  # type: ignore[arg-type]
    else:
        rules, batch = jax.device_put((rules, batch), device, may_alias=True)
    keys, links, group, kind, state = batch
    del batch
    for sweep in sweeps:
        state = _sweep(order, blocks, World(rules, links, kind), keys, sweep, state)
        yield state._replace(met=None), _count(group, state.opinions, rules.states)


def in_loop(rules: Tabulated, batch: Batch, sweeps: range, singly: bool = False) -> Progress:
    """It changes the batch's state in place."""
    opinions, nothing = batch.state.opinions, (len(batch.group), 0)
    offsets, neighbours = batch.links or (np.empty(nothing, np.int32),) * 2
    kinds = np.empty(nothing, np.uint8) if batch.kind is None else batch.kind
    tally = np.empty((0, *TALLY_SHAPE), np.int32) if batch.state.tally is None else batch.state.tally
    stride = 1 if singly else max(1, _DEBATES_PER_CALL // opinions.size)
    for first in sweeps[::stride]:
        counts = np.empty((len(opinions), min(stride, sweeps.stop - first), len(GROUPS), LEVELS), np.int32)
        fixed = rules.thresholds, rules.aware, rules.laws, offsets, neighbours, batch.group, kinds
        stepwise.advance(*fixed, batch.keys.view(np.uint64).ravel(), first, opinions, counts, tally)
        yield batch.state, counts


@partial(jax.jit, static_argnames=("order", "blocks"), donate_argnames="state", keep_unused=True)
def _sweep(order: str, blocks: int, world: World, keys: Array, sweep: Array, state: State) -> State:
    def one(world: World, key: Array, state: State) -> State:
        streams = bits.sweep_streams(jax.random.wrap_key_data(key, impl="threefry2x32"), sweep)
        return orders.sweep(order, blocks, world, streams, state)

    return (one if keys.ndim == 1 else jax.vmap(one))(world, keys, state)


@partial(jax.jit, static_argnames="states")
def _count(group: Array, opinions: Array, states: int) -> Array:
    """Agents by (draw, 1, group, opinion)."""
    cells, kinds = jnp.atleast_2d(group * states + opinions), len(GROUPS) * states
    draws, agents = cells.shape
    if states == LEVELS:
        # Matches are first added up in single bytes, which a CPU does many at a time.
        parts = jnp.pad(cells, ((0, 0), (0, -agents % _PARTS)), constant_values=kinds).reshape(draws, _PARTS, 1, -1)
        kind = jnp.arange(kinds, dtype=cells.dtype)[:, None]
        matches: Any = sum((parts[:, part] == kind).astype(jnp.uint8) for part in range(_PARTS))
        counted = matches.sum(axis=-1, dtype=jnp.int32)
    else:
        counted = jax.vmap(partial(jnp.bincount, length=kinds))(cells)
    return counted.reshape(draws, 1, len(GROUPS), states)
