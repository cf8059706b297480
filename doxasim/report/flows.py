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
    """The values along either side of the grid."""
    return np.linspace(scale.values[0], scale.values[-1], _POINTS)


def local_mean(scale: Scale, pairs: NDArray, values: NDArray) -> NDArray:
    """The mean of `values` near each point of the grid, or NaN far from all `pairs`, which are (value, role)."""
    known = np.isfinite(pairs).all(axis=1) & np.isfinite(values)
    across, up = _nearness(scale, pairs[known])
    weight = up @ across.T
    return (up * values[known]) @ across.T / np.where(weight > _LEAST_WEIGHT, weight, np.nan)


def of_discussions(scale: Scale, opinion: NDArray) -> NDArray:
    """From opinions by (discussion, round, role), each role's mean shift in one round: (role, responder, initiator)."""
    before = opinion[:, :-1].reshape(-1, 2)
    shifts = np.diff(opinion, axis=1).reshape(-1, 2)
    return np.array([local_mean(scale, before, of_role) for of_role in shifts.T])


def attractor(scale: Scale, flow: NDArray, ends: NDArray) -> NDArray | None:
    """The slowest point of the flow among those where it converges and many discussions end."""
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
    """Each pair's kernel weight along each side of the grid, by (role, grid point, pair)."""
    bandwidth = max(_BANDWIDTH * scale.length, _LEAST_BANDWIDTH)
    gaps = grid(scale)[:, None] - pairs.T[:, None]
    return np.exp(-(gaps**2) / (2 * bandwidth**2))
