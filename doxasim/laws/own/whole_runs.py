"""A user's law, as whole-run inference takes it."""

from __future__ import annotations

from collections.abc import Mapping

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from doxasim.calibrate.whole_runs import Model, Values, features_of
from doxasim.laws.own.dynamics import OwnBehaviour
from doxasim.libraries import dist, numpyro
from doxasim.protocols import steps
from doxasim.surrogate import landings
from doxasim.surrogate.behaviour import Tree
from doxasim.surrogate.rules import General


def of(behaviour: OwnBehaviour, priors: Mapping[str, dist.Distribution], lands_alone: bool) -> Model:
    def features() -> Array:
        """The parameters themselves join the chances, as some may act only once an agent has a past."""
        params = {name: numpyro.sample(name, prior) for name, prior in priors.items()}
        unconstrained = [dist.biject_to(prior.support).inv(params[name]) for name, prior in priors.items()]
        return jnp.concatenate([features_of(_first_chances(behaviour, params)), jnp.array(unconstrained)])

    def rule(values: Values, frozen: bool, rng: np.random.Generator) -> General:
        params = {name: values[name] for name in priors}
        general = General((params,), (behaviour,), behaviour.protocol, behaviour.grid, frozen)
        return landings.of(general) if lands_alone else general

    return Model(features, rule)


def _first_chances(behaviour: OwnBehaviour, params: Tree) -> Array:
    """Of a step toward and a step away, for each mover and pair of opinions, between agents without a past."""
    scale, options = behaviour.grid.scale, behaviour.options

    def of_pair(before: Array) -> Array:
        seats = behaviour.protocol.mover_seats
        states = [behaviour.start(options[before[seat]], options) for seat in seats]
        chances = []
        for seat, view in zip(seats, behaviour.views(before, before, states), strict=True):
            seen = steps.seen_step(scale, before[seat], before[1 - seat], jnp.arange(scale.size))
            chances.append(jax.nn.softmax(behaviour.predict(params, view)) @ jax.nn.one_hot(seen, 2))
        return jnp.concatenate(chances)

    return jax.vmap(of_pair)(jnp.indices((scale.size, scale.size)).reshape(2, -1).T).ravel()
