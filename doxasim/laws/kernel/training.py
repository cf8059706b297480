"""Trains the kernel law. Its parameter uncertainty is a bootstrap ensemble.

Each member starts from its own random weights and is fitted to a resample of whole discussions. The discussions that
its resample missed tell it when to stop, so one recipe serves fifty discussions and thousands. Some of the
openings that it is shown are disturbed, so that it does not lean too hard on round 0.
"""

import os
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from numpy.typing import NDArray

from doxasim import progress
from doxasim.calibrate.law import Opening
from doxasim.laws.discussions.starts import Discussions
from doxasim.laws.kernel import disturbance, dynamics
from doxasim.libraries import optax
from doxasim.scales.grid import Grid

_UNITS = 64
_BATCH = 256
_EPOCHS = 25
_LEAST_STEPS, _MOST_STEPS = 400, 5000
_CHECKS = 20
_CHECKED_ROWS = 4096
_RATE = 0.01
_DECAY = 0.1
_LASSO = 0.001
_QUANTILES = (np.arange(8) + 0.5) / 8


class Rows(NamedTuple):
    """Opinion shifts: whose each is, and the opening that the law is shown with it."""

    opening: Opening
    discussion: NDArray
    round_: NDArray
    role: NDArray


def ensemble(usable: Discussions, members: int, seed: int) -> dynamics.Params:
    """Train so many members, and return their parameters with the member as the first axis of each."""
    grid, _, opening, history, _, evidence = usable
    discussion, before, role = np.nonzero(evidence)
    landings = _landings(history[discussion, before, role], history[discussion, before + 1, role], grid)
    steps = int(np.clip(_EPOCHS * len(discussion) / _BATCH, _LEAST_STEPS, _MOST_STEPS)) // _CHECKS
    # The first round counts double: a free run carries its error through all the others.
    counted = np.concatenate([np.arange(len(discussion)), np.flatnonzero(before == 0)])
    discussion, before, role = discussion[counted], before[counted], role[counted]
    optimiser = optax.adamw(optax.cosine_decay_schedule(_RATE, steps * _CHECKS), weight_decay=_DECAY)
    known = jnp.asarray(np.nan_to_num(history), jnp.float32)
    features = jax.eval_shape(partial(dynamics.situation, round_=1, role=0, grid=grid), opening, known).features

    def rows(chosen: NDArray, rng: np.random.Generator) -> Rows:
        shown = disturbance.disturbed(opening, discussion[chosen], grid, rng)
        return Rows(shown, discussion[chosen], before[chosen] + 1, role[chosen])

    def penalised(params: dynamics.Params, known: Array, batch: Rows) -> Array:
        # A group lasso: a feature that tells little is dropped whole, so its noise does not reach a forecast.
        by_feature = jnp.sqrt((params.hidden**2).sum(axis=1) + 1e-8)
        return _loss(params, known, batch, grid) + _LASSO * by_feature.sum()

    @jax.jit
    def train(params: dynamics.Params, state: Any, known: Array, batches: Rows, checked: Rows) -> tuple:
        def step(carry: tuple, batch: Rows) -> tuple[tuple, None]:
            updates, state = optimiser.update(jax.grad(penalised)(carry[0], known, batch), carry[1], carry[0])
            return (optax.apply_updates(carry[0], updates), state), None

        (params, state), _ = jax.lax.scan(step, (params, state), batches)
        return params, state, _loss(params, known, checked, grid)

    def member(rng: np.random.Generator) -> dynamics.Params:
        drawn, missed = _resample(discussion, rng)
        params = _initial(grid, int(opening.topic.max()) + 1, features.shape[1], rng)
        state, checked, kept = optimiser.init(params), rows(rng.choice(missed, _CHECKED_ROWS), rng), []
        for _ in range(_CHECKS):
            batches = rows(rng.choice(drawn, (steps, _BATCH)), rng)
            params, state, unseen_loss = train(params, state, known, batches, checked)
            kept.append((float(unseen_loss), params))
            advance(1)
        return min(kept, key=lambda pair: pair[0])[1]._replace(landings=landings)

    with (
        progress.task("Training the kernel law", members * _CHECKS) as advance,
        ThreadPoolExecutor(os.cpu_count()) as pool,
    ):
        fitted = pool.map(member, np.random.default_rng(seed).spawn(members))
        return jax.tree.map(lambda *leaves: np.stack(leaves), *fitted)


def _loss(params: dynamics.Params, known: Array, rows: Rows, grid: Grid) -> Array:
    """Return the mean negative log-likelihood of `rows`. `known` is the history, without NaN."""

    def situation(row: Rows) -> dynamics.Situation:
        opening = jax.tree.map(lambda field: field[None], row.opening)
        history = known[row.discussion].at[0].set(row.opening.opinion)[None]
        now = dynamics.situation(opening, history, row.round_, row.role, grid)
        return jax.tree.map(lambda field: field[0], now)

    after = known[rows.discussion, rows.round_, rows.role]
    return -dynamics.log_prob(params, jax.vmap(situation)(rows), after, grid).mean()


def _landings(before: NDArray, after: NDArray, grid: Grid) -> NDArray:
    """Return quantiles of the opinions that agents moved to, by nearest point. One that nobody moved to is itself."""
    moved = after[grid.point_of(after) != grid.point_of(before)]
    points = grid.point_of(moved)
    landings = np.repeat(grid.axis[:, None], len(_QUANTILES), axis=1)
    for point in np.unique(points):
        landings[point] = np.quantile(moved[points == point], _QUANTILES, method="nearest")
    return landings.astype(np.float32)


def _resample(discussion: NDArray, rng: np.random.Generator) -> tuple[NDArray, NDArray]:
    """Return the rows of a bootstrap resample of discussions, and the rows that it missed, of which there are some."""
    count = discussion.max() + 1
    times = np.bincount(rng.choice(rng.permutation(count)[1:], count), minlength=count)[discussion]
    return np.repeat(np.arange(len(discussion)), times), np.flatnonzero(times == 0)


def _initial(grid: Grid, topics: int, features: int, rng: np.random.Generator) -> dynamics.Params:
    """Draw the first weights. They make a law of small steps, which is where scarce data leave it."""
    offset = np.zeros(grid.size + dynamics.SHAPES)
    offset[grid.size + 1] = 2
    params = dynamics.Params(
        rng.normal(0, 0.2, (topics, 2, _UNITS)),
        rng.normal(0, 0.2, (features, _UNITS)),
        np.zeros((_UNITS, len(offset))),
        offset,
        by_stance=np.zeros((topics, 2, grid.scale.size, _UNITS)),
    )
    return jax.tree.map(np.float32, params)
