"""Leave-one-out by ArviZ's Pareto-smoothed importance sampling (Vehtari et al. 2024), for very many units."""

import numpy as np
from numpy.typing import NDArray

from doxasim.libraries import special

# Importance weights whose logarithm has a smaller standard deviation than this are too even to need smoothing.
_EVEN = 0.1


def leave_one_out(log_likelihood: NDArray) -> NDArray:
    """Return each unit's left-out log density and its Pareto k, stacked as (2, unit), from values by (unit, draw).

    ArviZ smooths one unit at a time, so it gets only those with uneven weights, and always the most uneven one. The
    others have no k. The larger a unit's k, the less reliable its density.
    """
    from arviz_stats.base import array_stats

    spread, k = log_likelihood.std(axis=1), np.full(len(log_likelihood), np.nan)
    log_weights, uneven = -log_likelihood, spread >= min(_EVEN, spread.max())
    log_weights[uneven], k[uneven] = array_stats.psislw(log_likelihood[uneven], axis=-1)
    return np.stack([special.logsumexp(special.log_softmax(log_weights, axis=1) + log_likelihood, axis=1), k])
