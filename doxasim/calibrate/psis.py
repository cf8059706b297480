"""Pareto-smoothed leave-one-out (Vehtari et al. 2024), for many units at once.

ArviZ smooths one unit at a time, which takes half a minute for each model of the published dyads. The tests
compare this with it.
"""

import math

import numpy as np
from numpy.typing import NDArray
from scipy import special


def leave_one_out(log_likelihood: NDArray) -> NDArray:
    """Each unit's left-out log density and its Pareto k, (2, unit), from (unit, draw)."""
    draws = log_likelihood.shape[1]
    tail = math.floor(min(draws / 5, 3 * math.sqrt(draws)))
    log_likelihood = -np.sort(-log_likelihood, axis=1)
    log_weights = log_likelihood[:, -1:] - log_likelihood
    cutoff = np.exp(log_weights[:, -tail - 1, None])
    # A unit whose tail is flat needs no smoothing, and gives NaN here.
    with np.errstate(all="ignore"):
        k, scale = _generalised_pareto(np.exp(log_weights[:, -tail:]) - cutoff)
        quantiles = scale * np.expm1(-k * np.log1p(-(np.arange(tail) + 0.5) / tail)) / k
        smoothed = np.minimum(np.log(cutoff + quantiles), 0)
    log_weights[:, -tail:] = np.where(np.isfinite(smoothed), smoothed, log_weights[:, -tail:])
    return np.stack([special.logsumexp(special.log_softmax(log_weights, axis=1) + log_likelihood, axis=1), k[:, 0]])


def _generalised_pareto(excess: NDArray) -> tuple[NDArray, NDArray]:
    """Shape and scale of each sorted row, by Zhang and Stephens (2009), with the shape drawn toward 0.5."""
    size = excess.shape[1]
    points = 30 + math.isqrt(size)
    quartile = excess[:, int(size / 4 + 0.5) - 1, None]
    grid = 1 / excess[:, -1:] + (1 - np.sqrt(points / (np.arange(points) + 0.5))) / (3 * quartile)
    shapes = np.column_stack([np.log1p(-theta[:, None] * excess).mean(axis=1) for theta in grid.T])
    weights = special.softmax(size * (np.log(-grid / shapes) - shapes - 1), axis=1)
    theta = (grid * weights).sum(axis=1, keepdims=True)
    k = np.log1p(-theta * excess).mean(axis=1, keepdims=True)
    return (size * k + 5) / (size + 10), -k / theta
