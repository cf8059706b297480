"""Where pairs of opinions move in discussions, smoothed over a square grid of (responder's, initiator's) opinion."""

import numpy as np
from numpy.typing import NDArray

from doxasim.scales.scale import Scale

_POINTS = 41
# The kernel's width is this share of the scale's length, but on a short scale it still reaches toward the next opinion.
_BANDWIDTH = 0.075
_LEAST_BANDWIDTH = 0.3
_LEAST_WEIGHT = 1.0


def grid(scale: Scale) -> NDArray:
    """Return the values along either side of the grid."""
    return np.linspace(scale.values[0], scale.values[-1], _POINTS)


def local_mean(scale: Scale, pairs: NDArray, values: NDArray) -> NDArray:
    """Average the values near each point of the grid, or give NaN far from all `pairs`, which are by (value, role)."""
    known = np.isfinite(pairs).all(axis=1) & np.isfinite(values)
    across, up = _nearness(scale, pairs[known])
    weight = up @ across.T
    return (up * values[known]) @ across.T / np.where(weight > _LEAST_WEIGHT, weight, np.nan)


def of_discussions(scale: Scale, opinions: list[NDArray]) -> NDArray:
    """Turn discussions' opinions by (round, role) into the mean shift in a round, by (role, responder, initiator)."""
    before = np.concatenate([one[:-1] for one in opinions])
    shifts = np.concatenate([np.diff(one, axis=0) for one in opinions])
    return np.array([local_mean(scale, before, of_role) for of_role in shifts.T])


def attractor(scale: Scale, flow: NDArray, ends: NDArray) -> NDArray | None:
    """Find the slowest point of the flow among those where it converges and many discussions end."""
    converging = np.gradient(flow[0], axis=1) + np.gradient(flow[1], axis=0) < 0
    across, up = _nearness(scale, ends[np.isfinite(ends).all(axis=1)])
    ending = up @ across.T
    candidates = converging & (ending > ending.max() / 4)
    if not candidates.any():
        return None
    speed = np.where(candidates, np.hypot(*flow), np.inf)
    row, column = np.unravel_index(speed.argmin(), speed.shape)
    return grid(scale)[[column, row]]


def _nearness(scale: Scale, pairs: NDArray) -> NDArray:
    """Return each pair's kernel weight along each side of the grid, by (role, grid point, pair)."""
    bandwidth = max(_BANDWIDTH * scale.length, _LEAST_BANDWIDTH)
    gaps = grid(scale)[:, None] - pairs.T[:, None]
    return np.exp(-(gaps**2) / (2 * bandwidth**2))
