"""Leave-one-out by Pareto-smoothed importance sampling (Vehtari et al. 2024), for many units at once.

A unit is what gets left out, such as a row or a discussion. ArviZ's `psislw` gives the same answers but smooths one
unit at a time, which slows a whole comparison of the published dyads; `benchmarks/libraries.py` measures by how much.
"""

import math

import numpy as np
from numpy.typing import NDArray

from doxasim.libraries import special

# The Pareto shape is drawn toward this value, as strongly as by this many observations.
_PRIOR_SHAPE = 0.5
_PRIOR_OBSERVATIONS = 10


def leave_one_out(log_likelihood: NDArray) -> NDArray:
    """Return each unit's left-out log density and its Pareto k, stacked as (2, unit).

    `log_likelihood` has the shape (unit, draw). The larger a unit's k, the less reliable its density.
    """
    draws = log_likelihood.shape[1]
    tail_size = math.floor(min(draws / 5, 3 * math.sqrt(draws)))

    # A draw's weight is the inverse of its likelihood. In this order the weights rise, and the last is 1.
    descending = -np.sort(-log_likelihood, axis=1)
    log_weights = descending[:, -1:] - descending
    smoothed, k = _smooth_tail(log_weights, tail_size)
    log_weights[:, -tail_size:] = smoothed

    normalised = special.log_softmax(log_weights, axis=1)
    log_density = special.logsumexp(normalised + descending, axis=1)
    return np.stack([log_density, k])


def _smooth_tail(log_weights: NDArray, tail_size: int) -> tuple[NDArray, NDArray]:
    """Fit a generalised Pareto to the end of each rising row, and return its quantiles as log weights, and its k."""
    tail = log_weights[:, -tail_size:]
    cutoff = np.exp(log_weights[:, -tail_size - 1, None])
    levels = (np.arange(tail_size) + 0.5) / tail_size
    # A flat tail gives NaN here. It needs no smoothing, and so keeps its weights.
    with np.errstate(all="ignore"):
        k, scale = _fit_generalised_pareto(np.exp(tail) - cutoff)
        quantiles = scale * np.expm1(-k * np.log1p(-levels)) / k
        # No smoothed weight may exceed the largest raw weight.
        smoothed = np.minimum(np.log(cutoff + quantiles), 0)
    return np.where(np.isfinite(smoothed), smoothed, tail), k[:, 0]


def _fit_generalised_pareto(excess: NDArray) -> tuple[NDArray, NDArray]:
    """Estimate the shape and the scale of each rising row, each as (unit, 1), by Zhang and Stephens (2009).

    Their method averages theta = -shape / scale over a grid, weighting each point by its profile likelihood.
    """
    size = excess.shape[1]
    largest = excess[:, -1:]
    first_quartile = excess[:, int(size / 4 + 0.5) - 1, None]
    grid_size = 30 + math.isqrt(size)
    offsets = 1 - np.sqrt(grid_size / (np.arange(grid_size) + 0.5))
    grid = 1 / largest + offsets / (3 * first_quartile)

    def best_shape(theta: NDArray) -> NDArray:
        return np.log1p(-theta * excess).mean(axis=1, keepdims=True)

    shapes = np.hstack([best_shape(grid[:, point, None]) for point in range(grid_size)])
    log_profile = size * (np.log(-grid / shapes) - shapes - 1)
    weights = special.softmax(log_profile, axis=1)
    theta = (grid * weights).sum(axis=1, keepdims=True)

    shape = best_shape(theta)
    scale = -shape / theta
    shrunk_shape = (size * shape + _PRIOR_OBSERVATIONS * _PRIOR_SHAPE) / (size + _PRIOR_OBSERVATIONS)
    return shrunk_shape, scale
