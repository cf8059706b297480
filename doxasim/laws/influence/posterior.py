"""Samples the influence law's posterior: several starts find the highest mode, and NUTS starts there."""

from collections.abc import Callable, Mapping
from dataclasses import replace

import jax
import numpy as np
from jax import Array
from jax.flatten_util import ravel_pytree
from numpy.typing import NDArray

from doxasim.calibrate import modes, nuts
from doxasim.laws.influence import model
from doxasim.laws.influence.chart import Chart, Point, first_round
from doxasim.laws.influence.model import Rows
from doxasim.libraries import dist

Priors = Mapping[str, "dist.Distribution"]

_STARTS = 12
# A ridge is straightened once it is this many standard deviations clear of where its chart breaks down.
_CLEAR = 4
# In each prior's unconstrained coordinates: small pulls and a modest noise, as starts that are never absurd.
_START_CENTRE = {"beta_topic": -2.5, "beta_agree": -2.5, "sigma_0": -1.5, "epsilon": -1.0, "gamma": 1.0, "tau": -0.5}
_START_SPREAD = {"alpha": 0.3, "beta_anchor": 0.02, "bias_decay": 0.1}


def sample(rows: Rows, priors: Priors, effort: nuts.Effort, seed: int) -> tuple[nuts.Values, nuts.Values, float]:
    """Return draws of the parameters, the sampler's statistics, and the log density at the highest mode."""
    mode = highest_mode(rows, priors, seed)
    with jax.enable_x64():
        _, unravel = _flat(priors, {}, 0.0)
        chart, point, covariance = _straighten(Chart(priors), mode, unravel)
        positions, stats = nuts.sample(_density(rows, chart), point, np.linalg.cholesky(covariance), effort, seed)
        values = jax.jit(jax.vmap(jax.vmap(lambda flat: chart.values(unravel(flat))[0])))(positions)
    return {name: np.asarray(values[name]) for name in priors}, stats, mode.log_density


def highest_mode(rows: Rows, priors: Priors, seed: int) -> modes.Mode:
    """Find the posterior's highest mode in unconstrained coordinates, from many starts since it has local modes."""
    with jax.enable_x64():
        (centre, _), (spread, _) = _flat(priors, _START_CENTRE, 0.0), _flat(priors, _START_SPREAD, 1.0)
        starts = np.random.default_rng(seed).normal(centre, spread, (_STARTS, len(centre)))
        return modes.highest(_density(rows, Chart(priors)), starts, rugged=True)


def _flat(priors: Priors, values: Mapping[str, float], default: float) -> tuple[Array, Callable[[Array], Point]]:
    """Return these values of the parameters as one vector, and the function that names such a vector's parts."""
    return ravel_pytree({name: np.full(prior.batch_shape, values.get(name, default)) for name, prior in priors.items()})


def _density(rows: Rows, chart: Chart) -> Callable[[Array], Array]:
    """Return the log posterior density, as a function of one vector in the chart's coordinates."""
    _, unravel = _flat(chart.priors, {}, 0.0)

    def at(flat: Array) -> Array:
        values, log_jacobian = chart.values(unravel(flat))
        log_prior = sum(prior.log_prob(values[name]).sum() for name, prior in chart.priors.items())
        return log_prior + model.pointwise(values, rows).sum(dtype=float) + log_jacobian

    return at


def _straighten(plain: Chart, mode: modes.Mode, unravel: Callable[[Array], Point]) -> tuple[Chart, NDArray, NDArray]:
    """Choose the reparameterisation that suits this posterior, and return it with the mode and covariance in it."""

    def carried(function: Callable[[Point], Array]) -> tuple[NDArray, NDArray]:
        """Return a function of the parameters at the mode, and its covariance by the delta method."""

        def at(flat: Array) -> tuple[Array, Array]:
            value = ravel_pytree(function(plain.values(unravel(flat))[0]))[0]
            return value, value

        jacobian, value = jax.device_get(jax.jit(jax.jacfwd(at, has_aux=True))(mode.point))
        return value, jacobian @ mode.covariance @ jacobian.T

    def clear(function: Callable[[Point], Array]) -> bool:
        """Say whether any entry of the function is over `_CLEAR` standard deviations from zero at the mode."""
        value, covariance = carried(function)
        return bool((np.abs(value) > _CLEAR * np.sqrt(np.diag(covariance))).any())

    chart = replace(
        plain,
        straight_decay=plain.can_straighten_decay() and clear(first_round),
        straight_pull=plain.can_straighten_pull() and clear(plain.room),
    )
    return chart, *carried(chart.point)  # type: ignore[arg-type]
