"""Runs many draws of one scenario, in batches whose size does not depend on sweeps or draws."""

from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from functools import partial
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from numpy.typing import NDArray

from doxasim.errors import InputError, require_choice, require_count, require_memory
from doxasim.netgen.network import GROUPS
from doxasim.progress import Advance
from doxasim.records.scale import LEVELS
from doxasim.surrogate import bits, orders, stepwise
from doxasim.surrogate.orders import Adjacency
from doxasim.surrogate.rules import Rule, Tabulated
from doxasim.surrogate.scenario import Scenario

_AGENTS_PER_BATCH = 2**15
_MOST_DRAWS_PER_BATCH = 200
_DEBATES_PER_CALL = 10**7
_LARGEST_SEQUENTIAL_DEFAULT = 100_000
# Two batches at a time keep a second core busy where XLA's loops use one. More would only add memory.
_WORKERS = 2
_LARGEST_SHARED = 10**7


@dataclass(frozen=True)
class Schedule:
    sweeps: int
    order: str
    blocks: int = orders.BLOCKS
    history: bool = False

    def __post_init__(self) -> None:
        require_choice("order", self.order, orders.ORDERS)
        object.__setattr__(self, "sweeps", require_count("sweeps", self.sweeps))
        object.__setattr__(self, "blocks", require_count("blocks", self.blocks))


class Trajectories(NamedTuple):
    counts: NDArray
    """Agents by (draw, sweep, group, opinion). Sweep 0 is the start."""
    opinions: NDArray | None
    """Each agent's opinion by (draw, sweep, agent), if the schedule asked for history."""


def default_order(mutual: bool, agents: int) -> str:
    if not mutual:
        return "synchronous"
    # On a CPU the exact order is also the faster one.
    return "sequential" if agents <= _LARGEST_SEQUENTIAL_DEFAULT or jax.default_backend() == "cpu" else "blocked"


def history_bytes(agents: int, sweeps: int, draws: int) -> int:
    return agents * (sweeps + 1) * draws


def run(
    rules: Rule, scenario: Scenario, schedule: Schedule, seed: int, advance: Advance = lambda _: None
) -> Trajectories:
    """One trajectory for each rule on the leading axis of `rules`; `advance` is told of each draw's sweeps.

    Draw `k` depends on the seed and on `k` alone, and two scenarios with one seed share their chance.
    """
    if rules.mutual and schedule.order == "synchronous":
        raise InputError(
            "The synchronous order cannot move opponents. Use --order sequential or blocked, or --protocol stubborn."
        )
    draws = len(jax.tree.leaves(rules)[0])
    shape = draws, schedule.sweeps + 1
    # Shares and their copies follow the counts, at about ten times their size.
    needed = 40 * np.prod(shape, dtype=float) * len(GROUPS) * LEVELS
    needed += schedule.history * history_bytes(scenario.agents, schedule.sweeps, draws)
    require_memory(f"Keeping {draws:,} draws of {schedule.sweeps:,} sweeps", needed)
    kept = Trajectories(
        np.empty((*shape, len(GROUPS), LEVELS), dtype=np.int32),
        np.empty((*shape, scenario.agents), dtype=np.uint8) if schedule.history else None,
    )
    size = min(draws, _MOST_DRAWS_PER_BATCH, max(1, _AGENTS_PER_BATCH // scenario.agents))
    stopped = False

    def run_batch(first: int) -> None:
        # The last batch repeats its last draw, so that every batch has the shape that was compiled.
        chosen = np.minimum(np.arange(first, first + size), draws - 1)
        batch = jax.tree.map(lambda leaf: leaf[chosen], rules)
        states = _stepwise_states if _is_stepwise(rules, schedule) else _states
        done = 0
        for opinions, counts in states(batch, _start(scenario, seed, chosen), schedule):
            kept.counts[chosen, done : done + counts.shape[1]] = counts
            if kept.opinions is not None:
                kept.opinions[chosen, done] = opinions
            if stopped:
                return
            advance(min(size, draws - first) * counts.shape[1] if done else 0)
            done += counts.shape[1]

    pool = ThreadPoolExecutor(_WORKERS if scenario.agents <= _LARGEST_SHARED else 1)
    try:
        list(pool.map(run_batch, range(0, draws, size)))
    finally:
        stopped = True
        pool.shutdown(cancel_futures=True)
    return kept


class Replays:
    """Many short runs of one scenario under changing tables, on a pool of societies that is made once."""

    def __init__(self, scenario: Scenario, sweeps: int, seed: int) -> None:
        self._pool = _start(scenario, seed, np.arange(_MOST_DRAWS_PER_BATCH))
        self._sweeps = sweeps

    def average_shares(self, rules: Tabulated, rng: np.random.Generator) -> NDArray:
        """Each draw's time-averaged population, (draw, opinion), in the sequential order."""
        draws = len(rules.thresholds)
        opinions = np.resize(self._pool.opinions, (draws, self._pool.opinions.shape[1]))
        batch = self._pool._replace(keys=rng.integers(2**32, size=(draws, 2), dtype=np.uint32), opinions=opinions)
        start = (opinions[..., None] == np.arange(LEVELS)).sum(axis=1)
        later = _advance(rules, batch, self._sweeps - 1).reshape(draws, -1, LEVELS)
        return (start + np.einsum("dso->do", later)) / (self._sweeps * opinions.shape[1])


class _Batch(NamedTuple):
    """Arrays whose first axis is the draw."""

    keys: Any
    links: Adjacency | None
    group: Any
    opinions: Any


def _start(scenario: Scenario, seed: int, draws: NDArray) -> _Batch:
    def one(draw: int) -> _Batch:
        rng = np.random.default_rng([seed, draw])
        key = rng.integers(2**32, size=2, dtype=np.uint32)
        network, group, opinions = scenario.realise(rng)
        return _Batch(key, None if network is None else Adjacency(network.offsets, network.neighbours), group, opinions)

    return jax.tree.map(lambda *leaves: np.stack(leaves) if len(leaves) > 1 else leaves[0][None], *map(one, draws))


def _states(rules: Any, batch: _Batch, schedule: Schedule) -> Iterator[tuple[Any, Any]]:
    """A batch's opinions and its counts (draw, sweep, group, opinion), at the start and then as it goes."""
    rules, (keys, links, group, opinions) = jax.device_put((rules, batch))
    del batch
    yield opinions, _count(group, opinions)
    for sweep in range(schedule.sweeps):
        opinions = _sweep(schedule.order, schedule.blocks, rules, links, keys, sweep, opinions)
        yield opinions, _count(group, opinions)


def _is_stepwise(rules: Rule, schedule: Schedule) -> bool:
    return schedule.order == "sequential" and isinstance(rules, Tabulated)


def _stepwise_states(rules: Any, batch: _Batch, schedule: Schedule) -> Iterator[tuple[Any, Any]]:
    cells = batch.group * LEVELS + batch.opinions
    start = np.array([np.bincount(row, minlength=len(GROUPS) * LEVELS) for row in cells])
    yield batch.opinions, start.reshape(-1, 1, len(GROUPS), LEVELS)
    stride = 1 if schedule.history else max(1, _DEBATES_PER_CALL // batch.opinions.size)
    for sweep in range(0, schedule.sweeps, stride):
        yield batch.opinions, _advance(rules, batch, min(stride, schedule.sweeps - sweep))


def _advance(rules: Tabulated, batch: _Batch, sweeps: int) -> NDArray:
    counts = np.empty((len(batch.opinions), sweeps, len(GROUPS), LEVELS), dtype=np.int32)
    offsets, neighbours = batch.links or (np.empty((len(batch.group), 0), dtype=np.int32),) * 2
    thresholds, states = np.ascontiguousarray(rules.thresholds), batch.keys.view(np.uint64)[:, 0]
    stepwise.advance(thresholds, offsets, neighbours, batch.group, batch.opinions, states, counts)
    return counts


@partial(jax.jit, static_argnames=("order", "blocks"))
def _sweep(
    order: str, blocks: int, rules: Rule, links: Adjacency | None, keys: Array, sweep: Array, opinions: Array
) -> Array:
    def one(rule: Rule, links: Adjacency | None, key: Array, opinions: Array) -> Array:
        streams = bits.sweep_streams(jax.random.wrap_key_data(key, impl="threefry2x32"), sweep)
        return orders.sweep(order, blocks, rule, links, streams, opinions)

    if len(opinions) == 1:
        # Gathers without a batch axis compile to much faster code.
        return one(*jax.tree.map(lambda leaf: leaf[0], (rules, links, keys, opinions)))[None]
    return jax.vmap(one)(rules, links, keys, opinions)


@jax.jit
def _count(group: Array, opinions: Array) -> Array:
    """Agents by (draw, 1, group, opinion).

    Each agent is a one in its opinion's four bits of a word, so one addition counts all seven opinions.
    """
    draws, agents = opinions.shape
    words = jnp.uint32(1) << (4 * opinions.astype(jnp.uint32))
    shifts = 4 * jnp.arange(LEVELS, dtype=jnp.uint32)
    counts = []
    for member in range(len(GROUPS)):
        padded = jnp.pad(jnp.where(group == member, words, 0), ((0, 0), (0, -agents % 15)))
        sums: Any = sum(padded.reshape(draws, 15, -1)[:, part] for part in range(15))
        counts.append(((sums[:, None, :] >> shifts[:, None]) & 15).sum(axis=-1, dtype=jnp.int32))
    return jnp.stack(counts, axis=1)[:, None]
