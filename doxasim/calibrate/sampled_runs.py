"""The likelihood of runs of which only the shares at some times are known, where everyone hears everyone in turn.

From each observed state, the expected shares and their covariance are integrated to the time of the next one. That is
the linear noise approximation (van Kampen 1981). It suits any behaviour without a state.
"""

import math
from collections.abc import Sequence
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from doxasim.errors import InputError
from doxasim.records.experiments import Run
from doxasim.surrogate import behaviour
from doxasim.surrogate.behaviour import Behaviour, Tree

_LONGEST_STEP, _LONGEST_GAP = 0.4, 100
# A share is known no better than to half an agent, or to a rounding of this size.
_ROUNDING = 1e-3


class Intervals(NamedTuple):
    """The times between two observations of a run. The first axis of each field is the interval."""

    run: Any
    """Its run's place in the data."""
    start: Any
    end: Any
    length: Any
    agents: Any
    joiners: Any
    """(interval, step, opinion): those who are there in each of the equal steps that the interval is cut into."""


def intervals(runs: Sequence[Run]) -> Intervals | None:
    """Return the intervals of the runs that are sampled, or None if there are none."""
    sampled = {number: run for number, run in enumerate(runs) if run.is_sampled and len(run.times) > 1}
    for run in sampled.values():
        if run.reads or run.conditions.keys() & {"homophily", "links"}:
            raise InputError(f"Shares can be fitted only if everyone hears everyone, and in the run {run.name} not.")
        if (gap := np.diff(run.times).max()) > _LONGEST_GAP:
            raise InputError(f"The run {run.name} has no shares for {gap:,g} sweeps, and a fit spans {_LONGEST_GAP}.")
    if not sampled:
        return None
    steps, listed = math.ceil(max(np.diff(run.times).max() for run in sampled.values()) / _LONGEST_STEP), []
    for number, run in sampled.items():
        shares, length = run.tallies.shares, np.diff(run.times)
        middles = run.times[:-1, None] + length[:, None] * (np.arange(steps) + 0.5) / steps
        joiners = np.zeros((*middles.shape, run.scale.size)) if run.joiners is None else run.joiners.at(middles)
        numbers, agents = (np.full(len(length), value) for value in (number, run.conditions["agents"]))
        listed.append(Intervals(numbers, shares[:-1], shares[1:], length, agents, joiners.astype(float)))
    return Intervals._make(map(np.concatenate, zip(*listed, strict=True)))


def require_stateless(law: Behaviour, run: Run) -> None:
    """Refuse a behaviour whose agents remember more than their opinion, since shares cannot tell what they do."""
    if jax.tree.leaves(law.start(jnp.asarray(run.grid.values[0]), jnp.asarray(run.grid.values))):
        raise InputError(f"This law keeps a state for each agent, and the run {run.name} has only shares.")


def residual(law: Behaviour, like: Run, params: Tree, one: Intervals) -> tuple[Array, Array]:
    """Return how far an interval's end lies above the expected shares, and the Cholesky factor of its covariance.

    The last opinion is left out, since its share follows from the others. `like` is any run of the data.
    """
    options, step = jnp.asarray(like.grid.values), one.length / len(one.joiners)
    unit = jnp.eye(len(options))

    def flows(shares: Array, joiners: Array) -> Array:
        """Return the share of the agents who go from each opinion to each, for each sweep."""

        def chances(own: Array) -> Array:
            heard = jnp.maximum(one.agents * shares - unit[own], 0) + joiners
            state = law.start(options[own], options)
            return jax.nn.softmax(
                law.predict(params, behaviour.situation(like.protocol, options, 0, [own], [own], state, heard))
            )

        return shares[:, None] * jax.vmap(chances)(jnp.arange(len(options)))

    def advanced(shares: Array, joiners: Array) -> Array:
        halfway = shares + step / 2 * (flows(shares, joiners).sum(axis=0) - shares)
        return shares + step * (flows(halfway, joiners).sum(axis=0) - halfway)

    def with_noise(state: tuple[Array, Array], joiners: Array) -> tuple[tuple[Array, Array], None]:
        shares, covariance = state
        later, growth = advanced(shares, joiners), jax.jacfwd(advanced)(shares, joiners)
        moves = flows((shares + later) / 2, joiners) * (1 - unit)
        noise = step / one.agents * (jnp.diag(moves.sum(axis=0) + moves.sum(axis=1)) - moves - moves.T)
        return (later, growth @ (covariance + noise / 2) @ growth.T + noise / 2), None

    (shares, covariance), _ = jax.lax.scan(with_noise, (jnp.asarray(one.start, unit.dtype), 0 * unit), one.joiners)
    floor = jnp.maximum(0.5 / one.agents, _ROUNDING) ** 2 * unit
    return (one.end - shares)[:-1], jnp.linalg.cholesky((covariance + floor)[:-1, :-1])


def log_likelihood(law: Behaviour, like: Run, params: Tree, listed: Intervals) -> Array:
    """Return the log-likelihood of all intervals under one draw of the parameters, up to a constant."""

    def of_interval(one: Intervals) -> Array:
        gap, root = residual(law, like, params, one)
        return -(
            jnp.square(jax.scipy.linalg.solve_triangular(root, gap, lower=True)) / 2 + jnp.log(root.diagonal())
        ).sum()

    return jax.vmap(of_interval)(listed).sum()
