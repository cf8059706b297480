"""Scores of an ensemble forecast, whose members lie along the first axis."""

import numpy as np
from numpy.typing import NDArray

from doxasim.scales.grid import Grid


def crps(ensemble: NDArray, real: NDArray) -> NDArray:
    """The continuous ranked probability score, by the estimator that is unbiased for any number of members."""
    members = len(ensemble)
    ranks = 2 * np.arange(members) - members + 1
    apart = np.tensordot(ranks, np.sort(ensemble, axis=0), 1) / (members * max(members - 1, 1))
    return np.abs(ensemble - real).mean(axis=0) - apart


def randomised_pit(ensemble: NDArray, real: NDArray, rng: np.random.Generator) -> NDArray:
    """The real value's rank from 0 to 1, with ties broken at random. It is uniform if the forecast is right."""
    below, ties = (ensemble < real).sum(axis=0), (ensemble == real).sum(axis=0)
    return (below + rng.random(np.shape(real)) * (ties + 1)) / (len(ensemble) + 1)


def crps_of_shares(grid: Grid, ensemble: NDArray, real: NDArray) -> NDArray:
    """Of distributions of opinions on the last axis, in scale steps. For one member it is `Scale.distance`.

    It sums the CRPS of the share at or below each threshold. Among choices it is half the sum over their shares.
    """
    if not grid.scale.ordered:
        return crps(ensemble, real).sum(axis=-1) / 2
    at_or_below = (np.cumsum(shares, axis=-1)[..., :-1] for shares in (ensemble, real))
    return crps(*at_or_below).sum(axis=-1) / grid.per_step
