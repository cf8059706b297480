"""Fits pooled effects that enter a likelihood in any smooth way, by Fisher scoring.

As in `choices`, the spreads of groups of effects are learnt, and the posterior is normal around its mode.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from doxasim import progress
from doxasim.calibrate import choices, roots
from doxasim.calibrate.choices import Groups, Posterior
from doxasim.libraries import sparse

_MOST_STEPS, _STEPS_BEFORE_LEARNING = 40, 4
_LONGEST_STEP = 1.5
# The fit has converged once a step moves the effects by so many standard deviations, in the root mean square.
_SETTLED = 0.03


class Residuals(NamedTuple):
    """How far some observations lie from a law, and how that changes with the effects, in their standard deviations."""

    slopes: sparse.csr_array
    """(observation, effect)"""
    values: NDArray
    squares: float
    expected: float
    """What chance alone would make `squares`. If they are larger, the observations count for that much less."""
    least_scatter: float = 1.0


def of_counts(counts: NDArray, log_chances: NDArray) -> tuple[NDArray, NDArray, float, float]:
    """For multinomial counts, return the factor on the slopes of `log_chances`, and the other fields of `Residuals`."""
    chances = np.exp(log_chances.astype(float))
    expected = counts.sum(axis=1, keepdims=True) * chances
    deviation = np.sqrt(expected).clip(1e-8)
    # One answer where hardly any was expected shows no scatter of the others.
    floored = expected + 0.5
    squares = ((counts - expected) ** 2 / floored).sum(), (expected * (1 - chances) / floored).sum()
    return deviation, (counts - expected) / deviation, *squares


def fit(residuals: Callable[[NDArray], Sequence[Residuals]], groups: Groups, work: str) -> Posterior:
    """Return the Laplace approximation to the effects' posterior. `work` is the progress bar's label."""
    effects, spread, measured = np.zeros(len(groups.of_effect)), groups.spread.astype(float), 0.0
    block, last, reach = np.broadcast_to(groups.block, effects.shape), np.zeros(len(effects)), 1.0
    with progress.task(work, _MOST_STEPS) as advance:
        for number in range(_MOST_STEPS):
            parts, precision = residuals(effects), spread[groups.of_effect] ** -2
            curvature, slope = sparse.diags_array(precision), -precision * effects
            # The effects that the data fix have used up as many degrees of freedom.
            spare = max(0.2, 1 - measured / max(sum(part.slopes.shape[0] for part in parts) / 2, 1))
            for part in parts:
                weight = 1 / max(part.squares / max(part.expected * spare, 1e-9), part.least_scatter)
                curvature = curvature + weight * (part.slopes.T.tocsr() @ part.slopes)
                slope += weight * (part.slopes.T @ part.values)
            root = roots.from_precision(curvature.tocsr(), block)
            whitened = root.times(slope)
            step = root.coloured(whitened)
            # Steps that turn back on each other have gone too far.
            reach = reach / 2 if slope @ last < -0.5 * abs(slope @ step) else min(1.0, 1.3 * reach)
            last = reach * step / max(1, np.abs(step).max() / _LONGEST_STEP)
            effects, known = effects + last, (1 - root.variances * precision).clip(0)
            advance(1)
            if number >= _STEPS_BEFORE_LEARNING:
                measured = known.sum()
                if number > 2 * _STEPS_BEFORE_LEARNING and whitened @ whitened < _SETTLED**2 * max(measured, 1):
                    break
                spread = choices.learnt(groups, effects, known)
    return Posterior(effects, root, spread)
