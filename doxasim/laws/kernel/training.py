"""Trains the kernel law. Its parameter uncertainty is a bootstrap ensemble.

Each member starts from its own random weights and is fitted to a resample of whole discussions. The discussions that
its resample missed tell it when to stop, so one recipe serves fifty discussions and thousands.

The opinion at round 0 is one probe, and can lie elsewhere in another batch of the same model. So some of the openings
that a member is shown are disturbed, and it learns how far to trust that opinion, and how far the assigned stance.
"""

from concurrent.futures import ThreadPoolExecutor
from functools import partial
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from numpy.typing import NDArray

from doxasim import machine, progress
from doxasim.calibrate.law import Opening
from doxasim.laws.discussions.rounds import Turns
from doxasim.laws.discussions.starts import Discussions
from doxasim.laws.kernel import dynamics
from doxasim.libraries import optax
from doxasim.scales.grid import AXIS_END, Grid

_UNITS, _BATCH, _EPOCHS = 64, 256, 25
_LEAST_STEPS, _MOST_STEPS = 400, 5000
_CHECKS, _CHECKED_ROWS = 20, 4096
_RATE, _DECAY, _LASSO = 0.01, 0.1, 0.001
_QUANTILES = (np.arange(8) + 0.5) / 8
# The shares of openings that are disturbed in each way, independently, and the mean size of a jitter on the axis.
_SWAPPED, _JITTERED, _UNSTATED, _JITTER = 0.08, 0.15, 0.2, 0.4


def ensemble(usable: Discussions, members: int, seed: int) -> dynamics.Params:
    """Train so many members, and return their parameters with the member as the first axis of each."""
    grid, (turns, discussion) = usable.grid, usable.turns()
    landings = _landings(turns.own(turns.round - 1), turns.own(turns.round), grid)
    steps = int(np.clip(_EPOCHS * len(discussion) / _BATCH, _LEAST_STEPS, _MOST_STEPS)) // _CHECKS
    # The first round counts double: a free run carries its error through all the others.
    counted = np.concatenate([np.arange(len(discussion)), np.flatnonzero(turns.round == 1)])
    optimiser = optax.adamw(optax.cosine_decay_schedule(_RATE, steps * _CHECKS), weight_decay=_DECAY)
    features = jax.eval_shape(partial(dynamics.inputs, grid=grid), turns)[0].shape[1]

    def shown(rows: NDArray, rng: np.random.Generator) -> Turns:
        """Return these rows as a training batch, with noise added to some of their openings."""
        opening, history = disturbed(usable.opening, discussion[rows], grid, rng), turns.history[rows]
        history[..., 0, :] = opening.opinion
        return Turns(opening, history, turns.round[rows], turns.role[rows])

    def loss(params: dynamics.Params, batch: Turns, lasso: float = _LASSO) -> Array:
        # A group lasso: a feature that tells little is dropped whole, so its noise does not reach a forecast.
        by_feature = jnp.sqrt((params.hidden**2).sum(axis=1) + 1e-8)
        return lasso * by_feature.sum() - dynamics.log_prob(params, batch, grid).mean()

    @jax.jit
    def train(params: dynamics.Params, state: Any, batches: Turns, checked: Turns) -> tuple:
        def step(carry: tuple, batch: Turns) -> tuple[tuple, None]:
            updates, state = optimiser.update(jax.grad(loss)(carry[0], batch), carry[1], carry[0])
            return (optax.apply_updates(carry[0], updates), state), None

        (params, state), _ = jax.lax.scan(step, (params, state), batches)
        return params, state, loss(params, checked, lasso=0)

    def member(rng: np.random.Generator) -> dynamics.Params:
        """Train one network on a bootstrap resample, and return its weights at the lowest out-of-bag loss."""
        drawn, missed = (counted[rows] for rows in _resample(discussion[counted], rng))
        params = _initial(grid, len(usable.topics), features, rng)
        state, checked, kept = optimiser.init(params), shown(rng.choice(missed, _CHECKED_ROWS), rng), []
        for _ in range(_CHECKS):
            params, state, unseen_loss = train(params, state, shown(rng.choice(drawn, (steps, _BATCH)), rng), checked)
            kept.append((float(unseen_loss), params))
            advance(1)
        return min(kept, key=lambda pair: pair[0])[1]._replace(landings=landings)

    with (
        progress.task("Training the kernel law", members * _CHECKS) as advance,
        ThreadPoolExecutor(machine.cores()) as pool,
    ):
        fitted = pool.map(member, np.random.default_rng(seed).spawn(members))
        return jax.tree.map(lambda *leaves: np.stack(leaves), *fitted)


def disturbed(opening: Opening, chosen: NDArray, grid: Grid, rng: np.random.Generator) -> Opening:
    """Return the `chosen` discussions' openings, with some opinions swapped or jittered and some stances replaced."""
    opinion, stance, topic, framing = (np.asarray(field)[chosen] for field in opening[:4])
    swapped, jittered, unstated = (rng.random((*chosen.shape, 1)) < share for share in (_SWAPPED, _JITTERED, _UNSTATED))

    opinion = np.where(swapped, _of_like_agents(opening, chosen, rng), opinion)
    opinion = np.where(jittered, opinion + rng.laplace(0, _JITTER, opinion.shape), opinion)
    opinion = np.clip(opinion, -AXIS_END, AXIS_END).astype(np.float32)

    # Where data state no stances, each agent is given the one that is nearest to its first opinion.
    nearest = grid.scale.point(grid.from_axis(opinion))
    return Opening(opinion, np.where(unstated, nearest, stance), topic, framing)


def _of_like_agents(opening: Opening, chosen: NDArray, rng: np.random.Generator) -> NDArray:
    """Draw for each chosen agent the first opinion of a random agent of the same topic, framing and stance."""
    subject = 2 * np.asarray(opening.topic) + (np.asarray(opening.framing) < 0)
    group = subject[:, None] * (opening.stance.max() + 1) + np.asarray(opening.stance)
    by_group = np.ravel(opening.opinion)[np.argsort(group, axis=None, kind="stable")]
    sizes = np.bincount(group.ravel())
    firsts = np.cumsum(sizes) - sizes
    return by_group[firsts[group[chosen]] + rng.integers(sizes[group[chosen]])]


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
    """Draw a network's initial weights, which favour small steps, so that a fit to few data does so too."""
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
