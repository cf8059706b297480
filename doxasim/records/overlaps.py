"""Which runs share a stretch of sweeps with known ones, as a run does from which a burn-in has been cut."""

import numpy as np
import xarray as xr
from numpy.typing import NDArray

# Two runs follow one course by chance about once in 2 ** this many tries.
_TELLING_BITS = 20


def with_any(known: xr.Dataset, data: xr.Dataset) -> NDArray:
    """For each run of `data`, whether its population follows a known run's exactly, wherever both have sweeps."""
    courses = _courses(known)
    return np.array([any(_overlap(course, other) for other in courses) for course in _courses(data)], dtype=bool)


def _courses(data: xr.Dataset) -> list[NDArray]:
    """Each run's count of agents by (sweep, opinion)."""
    agents = data["agents"].values.astype(float) if "agents" in data.coords else np.full(data.sizes["run"], np.nan)
    counts = (data["shares"].values * agents[:, None, None]).round()
    return [run[np.isfinite(run).all(axis=1)] for run in counts]


def _overlap(one: NDArray, other: NDArray) -> bool:
    return _begins_within(one, other) or _begins_within(other, one)


def _begins_within(later: NDArray, earlier: NDArray) -> bool:
    if not len(later):
        return False
    for first in np.flatnonzero((earlier == later[0]).all(axis=1)):
        shared = earlier[first : first + len(later)]
        if np.array_equal(shared, later[: len(shared)]) and _bits(shared) >= _TELLING_BITS:
            return True
    return False


def _bits(course: NDArray) -> float:
    """Roughly, how much chance a course holds. In each sweep, the largest change follows from the others."""
    changes = np.sort(np.abs(np.diff(course, axis=0)), axis=1)[:, :-1]
    return float(np.log2(1 + 2 * changes).sum())
