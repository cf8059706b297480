"""The kernel law: an agent's next opinion is one point of the grid, 41 on a five-point scale, with

    logit(point) = target[point] + sum over k of weight[k] * shape_k(point - reference_k)

One hidden layer makes `target` and `weight` from the discussion so far. Targets let an agent sit on whole numbers.
The shapes let it stay, drift or jump from its opinion, and return to its start, its past or its partner.
"""

from dataclasses import dataclass
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from doxasim.laws.discussions.rounds import Turns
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
    by_stance: Any
    """(topic, framing, stance, unit): a further shift for the agent's own stance."""
    landings: Any = None
    """(point, quantile): where exactly agents that moved to a point landed. This is counted, and not trained."""


def inputs(turns: Turns, grid: Grid) -> tuple[Array, Array]:
    """Return the network's features and the references of its shapes, both by row.

    The references are the agent's opinion, its start, its opinion a round ago, its mean so far, and its partner's
    opinion. The responder sees the initiator's move of this round.
    """
    _, history, round_, role = turns
    rounds, roles = (jnp.broadcast_to(x, len(history))[:, None] for x in (round_, role))
    mean = (turns.own(slice(None)) * (np.arange(history.shape[1]) < rounds)).sum(axis=1) / round_
    own = turns.own(round_ - 1), turns.own(0), turns.own(jnp.maximum(round_ - 2, 0)), mean
    opinions = jnp.stack([*own, turns.other(round_ - 1 + role), turns.other(0)], axis=1)
    features = [
        opinions / AXIS_END,
        _hats(opinions[:, :2], _FINE_KNOTS),
        _hats(opinions[:, 2:], _COARSE_KNOTS),
        *(jax.nn.one_hot(turns.stance(one), grid.scale.size) for one in (role, 1 - role)),
        jnp.minimum(rounds, ROUNDS) == np.arange(1, ROUNDS + 1),
        2.0 * roles - 1,
    ]
    return jnp.concatenate(features, axis=1), opinions[:, :5]


def _hats(opinions: Array, knots: np.ndarray) -> Array:
    """Share out each opinion between its two nearest knots."""
    nearness = 1 - jnp.abs(opinions[..., None] - knots) / (knots[1] - knots[0])
    return jnp.maximum(nearness, 0).reshape(len(opinions), -1)


def logits(params: Params, turns: Turns, grid: Grid) -> Array:
    """Return the logit of each next opinion, by (row, point)."""
    (features, references), subject = inputs(turns, grid), (turns.opening.topic, (turns.opening.framing < 0) * 1)
    context = params.context[subject] + params.by_stance[*subject, turns.stance(turns.role)]
    units = jax.nn.gelu(features @ params.hidden + context)
    target, weight = jnp.split(units @ params.output + params.offset, [grid.size], axis=1)
    points = jnp.asarray(grid.axis, jnp.float32)
    step, start, previous, mean, other = (points - references[:, k, None] for k in range(5))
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
    """Return a Cauchy-shaped bump, which is 1 at a distance of 0 and a half at `width`."""
    return 1 / (1 + (apart / width) ** 2)


def log_prob(params: Params, turns: Turns, grid: Grid) -> Array:
    """Return the log-probability of the answer that each row's history holds."""
    taken = jax.nn.one_hot(grid.point_of(turns.own(turns.round)), grid.size)
    return (jax.nn.log_softmax(logits(params, turns, grid)) * taken).sum(axis=1)


@dataclass(frozen=True)
class Speaker:
    """Draws each row's next opinion. An agent that stays keeps its very opinion, and not the nearest point."""

    grid: Grid

    def __call__(self, params: Params, key: Array, turns: Turns) -> Array:
        # This takes one random number for a row, where `categorical` would take one for each point.
        below = jax.nn.softmax(logits(params, turns, self.grid)) @ np.tri(self.grid.size, dtype=np.float32).T[:, :-1]
        point, own = (below < jax.random.uniform(key, (len(below), 1))).sum(axis=1), turns.own(turns.round - 1)
        quantile = jax.random.randint(jax.random.fold_in(key, 1), point.shape, 0, params.landings.shape[1])
        return jnp.where(point == self.grid.point_of(own), own, params.landings[point, quantile])
