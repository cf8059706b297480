"""The kernel law: an agent's next opinion is one point of the grid, 41 on a five-point scale, with

    logit(point) = target[point] + sum over k of weight[k] * shape_k(point - reference_k)

One hidden layer makes `target` and `weight` from the discussion so far. Targets let an agent sit on whole numbers.
The shapes let it stay, drift or jump from its opinion, and return to its start, its past or its partner.
"""

from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from doxasim.calibrate.law import Opening
from doxasim.scales.grid import AXIS_END, Grid

ROUNDS = 5
"""Later rounds look like this one."""
SHAPES = 13
_FINE_KNOTS = np.linspace(-AXIS_END, AXIS_END, 17)
_COARSE_KNOTS = np.linspace(-AXIS_END, AXIS_END, 9)


class Params(NamedTuple):
    """The weights of one network."""

    context: Any
    """(topic, framing, unit): each topic and framing shifts the hidden layer."""
    hidden: Any
    """(feature, unit)"""
    output: Any
    """(unit, point or shape)"""
    offset: Any
    by_stance: Any = None
    """(topic, framing, stance, unit): a further shift for the agent's own stance. Older fits have none."""
    landings: Any = None
    """(point, quantile): where exactly agents that moved to a point landed. Older fits land on the point itself."""


class Situation(NamedTuple):
    """One agent as its round begins. The first axis of each field is the row."""

    features: Any
    references: Any
    """(row, 5): its opinion, its start, its opinion a round ago, its mean so far, and its partner's opinion."""
    topic: Any
    negated: Any
    stance: Any


def situation(opening: Opening, history: Array, round_: Any, role: Any, grid: Grid) -> Situation:
    """Read a role's situation from `history` (discussion, round, role). The responder sees the initiator's move."""
    own, other = history[..., role], history[..., 1 - role]
    mean = jnp.where(jnp.arange(own.shape[1]) < round_, own, 0).sum(axis=1) / round_
    references = own[:, round_ - 1], own[:, 0], own[:, jnp.maximum(round_ - 2, 0)], mean, other[:, round_ - 1 + role]
    opinions = jnp.stack([*references, other[:, 0]], axis=1)
    stances = jnp.stack([opening.stance[:, role], opening.stance[:, 1 - role]], axis=1)
    rows = len(history)
    features = [
        opinions / AXIS_END,
        _hats(opinions[:, :2], _FINE_KNOTS),
        _hats(opinions[:, 2:], _COARSE_KNOTS),
        jax.nn.one_hot(stances, grid.scale.size).reshape(rows, -1),
        jnp.broadcast_to(jax.nn.one_hot(jnp.minimum(round_, ROUNDS) - 1, ROUNDS), (rows, ROUNDS)),
        jnp.full((rows, 1), 2.0 * role - 1),
    ]
    negated = (opening.framing < 0).astype(jnp.int32)
    return Situation(jnp.concatenate(features, axis=1), opinions[:, :5], opening.topic, negated, stances[:, 0])


def _hats(opinions: Array, knots: np.ndarray) -> Array:
    """Share out each opinion between its two nearest knots."""
    nearness = 1 - jnp.abs(opinions[..., None] - knots) / (knots[1] - knots[0])
    return jnp.maximum(nearness, 0).reshape(len(opinions), -1)


def logits(params: Params, now: Situation, grid: Grid) -> Array:
    """Return the logit of each next opinion, by (row, point)."""
    context = params.context[now.topic, now.negated]
    if params.by_stance is not None:
        context = context + params.by_stance[now.topic, now.negated, now.stance]
    units = jax.nn.gelu(now.features @ params.hidden + context)
    target, weight = jnp.split(units @ params.output + params.offset, [grid.size], axis=1)
    points = grid.axis.astype(np.float32)
    step, start, previous, mean, other = (points - now.references[:, k, None] for k in range(5))
    shapes = [
        jnp.abs(step) < grid.spacing / 2,
        -jnp.abs(step),
        step,
        -(step**2) / 2,
        _bump(step, 0.15),
        _bump(step, 0.4),
        _bump(step, 0.4) * step / 0.2,
        _bump(start, 0.1),
        -jnp.abs(start),
        _bump(previous, 0.1),
        _bump(mean, 0.3),
        -jnp.abs(mean),
        _bump(other, 0.2),
    ]
    return target + sum(weight[:, k, None] * shape for k, shape in enumerate(shapes))


def _bump(apart: Array, width: float) -> Array:
    return 1 / (1 + (apart / width) ** 2)


def log_prob(params: Params, now: Situation, after: Array, grid: Grid) -> Array:
    taken = jax.nn.one_hot(grid.point_of(after), grid.size)
    return (jax.nn.log_softmax(logits(params, now, grid)) * taken).sum(axis=1)


def sample(params: Params, key: Array, now: Situation, grid: Grid) -> Array:
    """Draw each row's next opinion, with one random number for its point where `categorical` would take 41."""
    below = jax.nn.softmax(logits(params, now, grid)) @ np.tri(grid.size, dtype=np.float32).T[:, :-1]
    point = (below < jax.random.uniform(key, (len(below), 1))).sum(axis=1)
    if params.landings is None:
        moved = jnp.asarray(grid.axis, jnp.float32)[point]
    else:
        quantile = jax.random.randint(jax.random.fold_in(key, 1), point.shape, 0, params.landings.shape[1])
        moved = jnp.asarray(params.landings)[point, quantile]
    # An agent that stays keeps its very opinion, and not the nearest point.
    own = now.references[:, 0]
    return jnp.where(point == grid.point_of(own), own, moved)


def discuss(params: Params, key: Array, opening: Opening, rounds: int, grid: Grid) -> Array:
    """Run discussions freely from round 0, and return opinions by (discussion, round, role)."""

    def one_round(round_: Array, history: Array) -> Array:
        for role, own_key in enumerate(jax.random.split(jax.random.fold_in(key, round_))):
            after = sample(params, own_key, situation(opening, history, round_, role, grid), grid)
            history = history.at[:, round_, role].set(after)
        return history

    return jax.lax.fori_loop(1, rounds + 1, one_round, jnp.repeat(opening.opinion[:, None], rounds + 1, axis=1))
