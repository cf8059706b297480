"""The No-U-Turn sampler in numba, for a density whose gradient is written out. It takes a diagonal metric.

A small model spends longer being traced by JAX than being sampled here. `benchmarks/libraries.py compiled` measures it.
"""

from typing import Any, NamedTuple

import numpy as np
from numba import types
from numpy.typing import NDArray

from doxasim import compiling
from doxasim.calibrate.nuts import CHUNK, Chains

_MOST_DOUBLINGS = 10
_DIVERGENT = 1000.0
_VECTOR = types.float64[::1]
SIGNATURE = types.float64(_VECTOR, _VECTOR, types.float64[:, ::1])
"""Of a density: from a position, a gradient to fill and its own constants to the log density."""


class Chain(NamedTuple):
    position: NDArray
    tuning: NDArray
    """Of dual averaging: the log step size, its running mean, the mean error, the steps taken and the centre."""


class Sampler(NamedTuple):
    """As `nuts.Sampler`. `density` is a numba `cfunc` with the `SIGNATURE`."""

    density: Any
    constants: NDArray
    target_accept: float

    def restart(self, position: NDArray, step_size: float) -> Chain:
        return Chain(position, np.array([np.log(step_size), 0, 0, 0, np.log(10 * step_size)]))

    def step_size(self, chain: Chain) -> float:
        return float(np.exp(chain.tuning[1]))

    def move(self, chain: Chain, metric: NDArray, tunes: bool, seed: int) -> tuple[Chain, Chains]:
        positions, stats, tuning = np.empty((CHUNK, len(metric))), np.empty((4, CHUNK)), chain.tuning.copy()
        target = self.target_accept if tunes else 0.0
        _run(self.density, self.constants, chain.position, metric, tuning, target, seed, positions, stats)
        lp, energy, diverging, steps = stats[:, None]
        named = {"lp": lp, "energy": energy, "diverging": diverging > 0, "n_steps": steps.astype(int)}
        return Chain(positions[-1], tuning), Chains(positions[None], named)


@compiling.jit(fastmath={"reassoc"})
def _turns(metric: NDArray, first: NDArray, last: NDArray, summed: NDArray, before: NDArray) -> bool:
    """Whether a stretch with these momenta at its ends, and `summed - before` in all, has begun to turn back."""
    at_first = at_last = 0.0
    for i in range(len(metric)):
        along = metric[i] * (summed[i] - before[i] - (first[i] + last[i]) / 2)
        at_first += first[i] * along
        at_last += last[i] * along
    return at_first <= 0 or at_last <= 0


@compiling.jit(fastmath={"reassoc"})
def _leap(density: Any, constants: NDArray, metric: NDArray, step: float, end: NDArray) -> tuple[float, float]:
    """Move an end of the path, which has a position, a momentum and a gradient. Return its log density and energy."""
    position, momentum, gradient = end[0], end[1], end[2]
    for i in range(len(metric)):
        momentum[i] += step / 2 * gradient[i]
        position[i] += step * metric[i] * momentum[i]
    log_density, kinetic = density(position, gradient, constants), 0.0
    for i in range(len(metric)):
        momentum[i] += step / 2 * gradient[i]
        kinetic += metric[i] * momentum[i] ** 2 / 2
    return log_density, kinetic - log_density


@compiling.jit()
def _transition(
    density: Any, constants: NDArray, metric: NDArray, step: float, room: NDArray, position: NDArray, stats: NDArray
) -> float:
    """Replace the position by the next draw, and return the mean acceptance along the path (Betancourt 2017)."""
    ends, momenta, sums = np.zeros((2, 3, len(metric))), room[0], room[1]
    ends[0, 0], ends[0, 1] = position, np.random.standard_normal(len(metric)) / np.sqrt(metric)
    stats[0], start = _leap(density, constants, metric, 0.0, ends[0])
    ends[1], stats[1], stats[2], stats[3] = ends[0], start, 0, 0
    summed, weight, accepted = ends[0, 1].copy(), 0.0, 0.0
    for doubling in range(_MOST_DOUBLINGS):
        side = np.random.randint(2)
        end, new_weight, candidate, of_candidate = ends[side], -np.inf, position, (0.0, 0.0)
        for leaf in range(2**doubling):
            log_density, energy = _leap(density, constants, metric, (2 * side - 1) * step, end)
            stats[3] += 1
            if not energy - start < _DIVERGENT:
                stats[2] = 1
                return accepted / stats[3]
            accepted += min(1.0, np.exp(start - energy))
            new_weight = np.logaddexp(new_weight, start - energy)
            if np.random.random() < np.exp(start - energy - new_weight):
                candidate, of_candidate = end[0].copy(), (log_density, energy)
            for i in range(len(metric)):
                momenta[leaf, i], sums[leaf + 1, i] = end[1, i], sums[leaf, i] + end[1, i]
            length = 2
            while (leaf + 1) % length == 0:
                first = leaf + 1 - length
                if _turns(metric, momenta[first], momenta[leaf], sums[leaf + 1], sums[first]):
                    return accepted / stats[3]
                length *= 2
        if np.random.random() < np.exp(new_weight - weight):
            position[:] = candidate
            stats[0], stats[1] = of_candidate
        weight = np.logaddexp(weight, new_weight)
        summed += sums[2**doubling]
        if _turns(metric, ends[0, 1], ends[1, 1], summed, sums[0]):
            break
    return accepted / stats[3]


@compiling.jit(nogil=True)
def _run(
    density: Any,
    constants: NDArray,
    start: NDArray,
    metric: NDArray,
    tuning: NDArray,
    target_accept: float,
    seed: int,
    positions: NDArray,
    stats: NDArray,
) -> None:
    """With a `target_accept`, the step size is tuned as by Hoffman and Gelman (2014), with their constants."""
    np.random.seed(seed)
    room = np.empty((2, 2**_MOST_DOUBLINGS // 2 + 1, len(start)))
    room[1, 0] = 0
    for draw in range(len(positions)):
        positions[draw] = positions[draw - 1] if draw else start
        step = np.exp(tuning[0] if target_accept else tuning[1])
        accepted = _transition(density, constants, metric, step, room, positions[draw], stats[:, draw])
        if not target_accept:
            # Steps are cheap here, so a kept draw is two of them from the last.
            diverged = stats[2, draw]
            _transition(density, constants, metric, step, room, positions[draw], stats[:, draw])
            stats[2, draw] += diverged
        else:
            tuning[3] += 1
            tuning[2] += (target_accept - accepted - tuning[2]) / (tuning[3] + 10)
            tuning[0] = tuning[4] - np.sqrt(tuning[3]) / 0.05 * tuning[2]
            tuning[1] += (tuning[0] - tuning[1]) / tuning[3] ** 0.75
