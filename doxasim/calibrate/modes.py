"""Finds a posterior's highest mode from several starts, and its curvature there."""

from collections.abc import Callable
from typing import NamedTuple

import jax
import numpy as np
import optax
from jax import Array
from numpy.typing import NDArray
from scipy import optimize

_STEPS = 200
_LEAST_CURVATURE = 0.1


class Mode(NamedTuple):
    point: NDArray
    log_density: float
    covariance: NDArray
    """Of the normal that matches the curvature."""


class Climber:
    """Compiles the gradient once. Each optimiser step is a Python call, which costs less than compiling a loop."""

    def __init__(self, log_density: Callable[[Array], Array]) -> None:
        self._compiled = jax.jit(jax.value_and_grad(lambda point: -log_density(point)))

    def explore(self, starts: NDArray) -> NDArray:
        """Where Adam takes each start, from the highest to the lowest. Its momentum carries it past small modes."""
        optimiser = optax.adam(optax.cosine_decay_schedule(0.15, _STEPS, alpha=0.05), b2=0.95)
        update, state, points = jax.jit(optimiser.update), jax.jit(optimiser.init)(starts), starts
        for _ in range(_STEPS):
            losses, gradients = zip(*map(self._loss, points), strict=True)
            steps, state = update(np.array(gradients), state)
            points = points + np.asarray(steps)
        return points[np.argsort(losses)]

    def polish(self, point: NDArray) -> Mode:
        """Newton's method in a trust region, which follows a ridge where Adam crawls."""
        found = optimize.minimize(
            self._loss, point, jac=True, hess=self._hessian, method="trust-exact", options={"maxiter": 40, "gtol": 0.05}
        )
        return self.at(found.x)

    def climb(self, point: NDArray) -> Mode:
        """By L-BFGS, for a posterior with one mode and too many dimensions for Newton's method."""
        return self.at(optimize.minimize(self._loss, point, jac=True, method="L-BFGS-B").x)

    def at(self, point: NDArray) -> Mode:
        curvatures, axes = np.linalg.eigh(self._hessian(point))
        return Mode(point, -self._loss(point)[0], (axes / np.maximum(np.abs(curvatures), _LEAST_CURVATURE)) @ axes.T)

    def _loss(self, point: NDArray) -> tuple[float, NDArray]:
        loss, gradient = self._compiled(point)
        gradient = np.asarray(gradient)
        finite = np.isfinite(float(loss)) and np.isfinite(gradient).all()
        return (float(loss), gradient) if finite else (np.inf, np.zeros_like(gradient))

    def _hessian(self, point: NDArray, step: float = 1e-3) -> NDArray:
        """By central differences, to spare compiling the second derivative."""
        rows = np.array([self._loss(point + h)[1] - self._loss(point - h)[1] for h in step * np.eye(len(point))])
        return (rows + rows.T) / (4 * step)
