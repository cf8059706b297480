"""Coordinates in which the influence law's posterior is nearly normal.

In the paper's parameters it has two thin, curved ridges. The data fix `alpha * exp(-1 / tau)` far better than
either factor. And they fix the total pull `beta_topic + beta_agree` and the products `beta * b`, but not how
the pull is split, which only the bounds of `b` limit.
"""

from __future__ import annotations

import math
from collections.abc import Mapping
from dataclasses import dataclass

import jax
import jax.numpy as jnp
from jax import Array
from jax.nn import log_sigmoid, sigmoid
from jax.scipy.special import logit

from doxasim.calibrate.priors import bounds
from doxasim.libraries import dist

Point = dict[str, Array]
_DECAY = ("alpha", "tau")
_PULL = ("beta_topic", "b_topic", "beta_agree", "b_agree")


@dataclass(frozen=True)
class Chart:
    """A map from unconstrained coordinates to parameters. With both flags off, it is NumPyro's default transform."""

    priors: Mapping[str, dist.Distribution]
    straight_decay: bool = False
    """`alpha` stands for the first round's interaction, and `tau` for the logit of exp(-1 / tau)."""
    straight_pull: bool = False
    """`b_*` stand for the products, `beta_agree` for the total pull, and `beta_topic` for its free split."""

    def can_straighten_decay(self) -> bool:
        """Say whether `alpha` and `tau` can be reparameterised: their priors span all reals and all positives."""
        return self._supports(_DECAY) == [(-math.inf, math.inf), (0, math.inf)]

    def can_straighten_pull(self) -> bool:
        """Say whether the law has both biases, with positive pulls and attractors in symmetric bounds."""
        supports = self._supports(_PULL)
        symmetric = all(low == -high > -math.inf for low, high in supports[1::2])
        return supports[::2] == [(0, math.inf)] * 2 and symmetric

    def values(self, point: Point) -> tuple[Point, Array]:
        """Return the parameters at a point, and the log of the map's Jacobian."""
        values, log_jacobian = {}, jnp.zeros(())
        for name in self._plain():
            transform = dist.biject_to(self.priors[name].support)
            values[name] = transform(point[name])
            log_jacobian += transform.log_abs_det_jacobian(point[name], values[name]).sum()
        if self.straight_decay:
            log_decay = log_sigmoid(point["tau"])
            values |= {"alpha": point["alpha"] * jnp.exp(-log_decay), "tau": -1 / log_decay}
            log_jacobian += 2 * jnp.log(values["tau"]) + log_sigmoid(-point["tau"]) - point["alpha"].size * log_decay
        if self.straight_pull:
            least_topic, least_agree = self._least_pulls(point["b_topic"], point["b_agree"])
            room, split = point["beta_agree"] - least_topic - least_agree, point["beta_topic"]
            topic, agree = least_topic + sigmoid(split) * room, least_agree + sigmoid(-split) * room
            values |= {"beta_topic": topic, "beta_agree": agree}
            values |= {"b_topic": point["b_topic"] / topic, "b_agree": point["b_agree"] / agree}
            log_jacobian += jnp.log(jnp.maximum(room, 0)) + log_sigmoid(split) + log_sigmoid(-split)
            log_jacobian -= point["b_topic"].size * jnp.log(topic) + jnp.log(agree)
        return values, log_jacobian

    def point(self, values: Point) -> Point:
        """Return the coordinates of these parameters."""
        point = {name: dist.biject_to(self.priors[name].support).inv(values[name]) for name in self._plain()}
        if self.straight_decay:
            point |= {"alpha": first_round(values), "tau": logit(jnp.exp(-1 / values["tau"]))}
        if self.straight_pull:
            topic, agree = values["beta_topic"] * values["b_topic"], values["beta_agree"] * values["b_agree"]
            split = (values["beta_topic"] - self._least_pulls(topic, agree)[0]) / self.room(values)
            point |= {"b_topic": topic, "b_agree": agree, "beta_topic": logit(split)}
            point["beta_agree"] = values["beta_topic"] + values["beta_agree"]
        return point

    def room(self, values: Point) -> Array:
        """Return the part of `beta_topic + beta_agree` that could go to either bias, with `b` within its bounds."""
        products = values["beta_topic"] * values["b_topic"], values["beta_agree"] * values["b_agree"]
        return values["beta_topic"] + values["beta_agree"] - sum(self._least_pulls(*products))

    def _least_pulls(self, topic: Array, agree: Array) -> tuple[Array, Array]:
        """Return the least `beta` that gives these products with `b` inside its bounds."""
        (_, topic_bound), (_, agree_bound) = self._supports(("b_topic", "b_agree"))
        return jnp.abs(topic).max() / topic_bound, jnp.abs(agree) / agree_bound

    def _supports(self, names: tuple[str, ...]) -> list[tuple[float, float]]:
        with jax.ensure_compile_time_eval():
            return [bounds(self.priors[name]) for name in names if name in self.priors]

    def _plain(self) -> list[str]:
        """List the parameters that keep NumPyro's default transform."""
        straightened = (_DECAY if self.straight_decay else ()) + (_PULL if self.straight_pull else ())
        return [name for name in self.priors if name not in straightened]


def first_round(values: Point) -> Array:
    """Return the strength of the interaction in the first round."""
    return values["alpha"] * jnp.exp(-1 / values["tau"])
