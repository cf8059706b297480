"""Finds a posterior's highest mode from several starts, and its curvature there."""

from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import NamedTuple

import jax
import numpy as np
from jax import Array
from numpy.typing import NDArray

from doxasim import machine, progress
from doxasim.libraries import optax, optimize

_ADAM_STEPS, _FINISHED = 200, 3
_LEAST_CURVATURE = 0.1
_DIFFERENCE_STEP = 1e-3


class Mode(NamedTuple):
    """A peak of the density. `covariance` is that of the normal distribution with the same curvature."""

    point: NDArray
    log_density: float
    covariance: NDArray

    @classmethod
    def from_curvature(cls, point: NDArray, log_density: float, curvature: NDArray) -> "Mode":
        """A direction that is flat, or curves the wrong way, still gets a finite and positive variance."""
        curvatures, axes = np.linalg.eigh(curvature)
        return cls(point, log_density, (axes / np.maximum(np.abs(curvatures), _LEAST_CURVATURE)) @ axes.T)


def highest(log_density: Callable[[Array], Array], starts: Sequence[NDArray] | NDArray, rugged: bool = False) -> Mode:
    """Maximise a log density from each start by L-BFGS, and return the highest mode that is reached.

    On a `rugged` density Adam climbs first, since its momentum carries it past small modes, and the best few go on.
    Call this inside `jax.enable_x64()`.
    """
    compiled = jax.jit(jax.value_and_grad(lambda point: -log_density(point)))

    def loss(point: NDArray) -> tuple[float, NDArray]:
        # A thread does not inherit its caller's precision.
        with jax.enable_x64():
            value, gradient = jax.device_get(compiled(point))
        return (float(value), gradient) if np.isfinite(value + gradient).all() else (np.inf, np.zeros_like(gradient))

    def difference(step: NDArray) -> NDArray:
        """Take a central difference of the gradient, which spares compiling the second derivatives."""
        advance(1 / len(step))
        return loss(best.x + step)[1] - loss(best.x - step)[1]

    with progress.task("Finding the highest mode", 2) as advance, ThreadPoolExecutor(machine.cores()) as pool:
        starts = _explored(loss, np.array(starts))[:_FINISHED] if rugged else starts
        climbs = []
        for start in starts:
            climbs.append(optimize.minimize(loss, start, jac=True, method="L-BFGS-B", callback=lambda _: advance(0)))
            advance(1 / len(starts))
        best = min(climbs, key=lambda climb: climb.fun)
        changes = np.array(list(pool.map(difference, _DIFFERENCE_STEP * np.eye(len(best.x)))))
    return Mode.from_curvature(best.x, -best.fun, (changes + changes.T) / (4 * _DIFFERENCE_STEP))


def _explored(loss: Callable[[NDArray], tuple[float, NDArray]], points: NDArray) -> NDArray:
    """Descend the loss from each point by Adam, and return the points reached, the best first."""
    optimiser = optax.adam(optax.cosine_decay_schedule(0.15, _ADAM_STEPS, alpha=0.05), b2=0.95)
    update, state = jax.jit(optimiser.update), jax.jit(optimiser.init)(points)
    for _ in range(_ADAM_STEPS):
        losses, gradients = zip(*map(loss, points), strict=True)
        steps, state = update(np.array(gradients), state)
        points = points + np.asarray(steps)
    return points[np.argsort(losses)]
