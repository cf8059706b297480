"""Trains the kernel law. Its parameter uncertainty is a bootstrap ensemble.

Each member starts from its own random weights and is fitted to a resample of whole discussions. The discussions that
its resample missed tell it when to stop, so one recipe serves fifty discussions and thousands.
"""

import os
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
import optax
from numpy.typing import NDArray

from doxasim import progress
from doxasim.calibrate.law import Opening
from doxasim.laws.kernel import dynamics
from doxasim.records.grid import Grid

_UNITS = 64
_BATCH = 256
_EPOCHS = 30
_LEAST_STEPS, _MOST_STEPS = 400, 5000
_CHECKS = 20
_CHECKED_ROWS = 4096
_RATE = 0.01
_DECAY = 0.1


class Rows(NamedTuple):
    now: dynamics.Situation
    after: NDArray
    discussion: NDArray


def rows(opening: Opening, history: NDArray, grid: Grid) -> Rows:
    """One for each opinion shift. `history` (discussion, round, role) is NaN past a discussion's end."""

    @jax.jit
    def situations(opening: Opening, known: jax.Array) -> list[dynamics.Situation]:
        rounds = jnp.arange(1, history.shape[1])
        return [jax.vmap(partial(dynamics.situation, opening, known, role=role, grid=grid))(rounds) for role in (0, 1)]

    now = jax.tree.map(lambda *roles: np.stack(roles), *situations(opening, np.nan_to_num(history)))
    after = history[:, 1:].transpose(2, 1, 0).astype(np.float32)
    there = np.nonzero(np.isfinite(after))
    return Rows(jax.tree.map(lambda column: column[there], now), after[there], there[2])


def ensemble(data: Rows, grid: Grid, topics: int, members: int, seed: int) -> dynamics.Params:
    """Each parameter has the member as its first axis."""
    steps = int(np.clip(_EPOCHS * len(data.after) / _BATCH, _LEAST_STEPS, _MOST_STEPS)) // _CHECKS
    optimiser = optax.adamw(optax.cosine_decay_schedule(_RATE, steps * _CHECKS), weight_decay=_DECAY)
    on_device = jax.device_put(data)

    def loss(params: dynamics.Params, data: Rows, chosen: NDArray) -> Any:
        batch = jax.tree.map(lambda column: column[chosen], data)
        return -dynamics.log_prob(params, batch.now, batch.after, grid).mean()

    @jax.jit
    def train(params: dynamics.Params, state: Any, data: Rows, batches: NDArray, checked: NDArray) -> tuple:
        def step(carry: tuple, chosen: NDArray) -> tuple[tuple, None]:
            updates, state = optimiser.update(jax.grad(loss)(carry[0], data, chosen), carry[1], carry[0])
            return (optax.apply_updates(carry[0], updates), state), None

        (params, state), _ = jax.lax.scan(step, (params, state), batches)
        return params, state, loss(params, data, checked)

    def member(rng: np.random.Generator) -> dynamics.Params:
        drawn, missed = _resample(data.discussion, rng)
        params = _initial(grid, topics, data.now.features.shape[1], rng)
        state, checked, kept = optimiser.init(params), rng.choice(missed, _CHECKED_ROWS), []
        for _ in range(_CHECKS):
            params, state, unseen_loss = train(params, state, on_device, rng.choice(drawn, (steps, _BATCH)), checked)
            kept.append((float(unseen_loss), params))
            advance(1)
        return min(kept, key=lambda pair: pair[0])[1]

    with (
        progress.task("Training the kernel law", members * _CHECKS) as advance,
        ThreadPoolExecutor(os.cpu_count()) as pool,
    ):
        fitted = pool.map(member, np.random.default_rng(seed).spawn(members))
        return jax.tree.map(lambda *leaves: np.stack(leaves), *fitted)


def _resample(discussion: NDArray, rng: np.random.Generator) -> tuple[NDArray, NDArray]:
    """The rows of a bootstrap resample of discussions, and the rows that it missed, of which there are some."""
    count = discussion.max() + 1
    times = np.bincount(rng.choice(rng.permutation(count)[1:], count), minlength=count)[discussion]
    return np.repeat(np.arange(len(discussion)), times), np.flatnonzero(times == 0)


def _initial(grid: Grid, topics: int, features: int, rng: np.random.Generator) -> dynamics.Params:
    """A law of small steps, which is where scarce data leave it."""
    offset = np.zeros(grid.size + dynamics.SHAPES)
    offset[grid.size + 1] = 2
    params = dynamics.Params(
        rng.normal(0, 0.2, (topics, 2, _UNITS)),
        rng.normal(0, 0.2, (features, _UNITS)),
        np.zeros((_UNITS, len(offset))),
        offset,
    )
    return jax.tree.map(np.float32, params)
