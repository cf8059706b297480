"""Finds a posterior's highest mode from several starts, and its curvature there."""

from collections.abc import Callable
from typing import NamedTuple

import jax
import numpy as np
from jax import Array
from numpy.typing import NDArray

from doxasim.libraries import optax, optimize

_ADAM_STEPS = 200
_LEAST_CURVATURE = 0.1
_DIFFERENCE_STEP = 1e-3


class Mode(NamedTuple):
    """A peak of the density. `covariance` is that of the normal distribution with the same curvature."""

    point: NDArray
    log_density: float
    covariance: NDArray


class Climber:
    """Climbs a log density by minimising its negative, the loss.

    Only the gradient is compiled. Each optimiser step is a Python call, which costs less than compiling a loop.
    """

    def __init__(self, log_density: Callable[[Array], Array]) -> None:
        self._compiled = jax.jit(jax.value_and_grad(lambda point: -log_density(point)))

    def explore(self, starts: NDArray) -> NDArray:
        """Climb from each of `starts` (start, dimension), and return the points reached, the highest first.

        The optimiser is Adam, whose momentum carries it past small modes.
        """
        learning_rate = optax.cosine_decay_schedule(0.15, _ADAM_STEPS, alpha=0.05)
        optimiser = optax.adam(learning_rate, b2=0.95)
        update = jax.jit(optimiser.update)
        state = jax.jit(optimiser.init)(starts)

        points = starts
        losses = np.empty(len(starts))
        for _ in range(_ADAM_STEPS):
            gradients = np.empty(points.shape)
            for index, point in enumerate(points):
                losses[index], gradients[index] = self._loss_and_gradient(point)
            steps, state = update(gradients, state)
            points = points + np.asarray(steps)
        return points[np.argsort(losses)]

    def polish(self, point: NDArray) -> Mode:
        """Climb from `point` to its mode by Newton's method, which follows a ridge where Adam crawls."""
        found = optimize.minimize(
            self._loss_and_gradient,
            point,
            jac=True,
            hess=self._hessian,
            method="trust-exact",
            options={"maxiter": 40, "gtol": 0.05},
        )
        return self.at(found.x)

    def climb(self, point: NDArray) -> Mode:
        """Climb from `point` to its mode by L-BFGS, which takes more dimensions than Newton's method does."""
        return self.at(optimize.minimize(self._loss_and_gradient, point, jac=True, method="L-BFGS-B").x)

    def at(self, point: NDArray) -> Mode:
        """Describe `point` as a mode, without climbing."""
        loss, _ = self._loss_and_gradient(point)
        curvatures, axes = np.linalg.eigh(self._hessian(point))
        # A direction that is flat, or curves the wrong way, must still get a finite and positive variance.
        curvatures = np.maximum(np.abs(curvatures), _LEAST_CURVATURE)
        covariance = (axes / curvatures) @ axes.T
        return Mode(point, -loss, covariance)

    def _loss_and_gradient(self, point: NDArray) -> tuple[float, NDArray]:
        """Return the loss and its gradient. If either is not finite, return infinity and no slope in their place."""
        loss, gradient = self._compiled(point)
        loss = float(loss)
        gradient = np.asarray(gradient)
        if np.isfinite(loss) and np.isfinite(gradient).all():
            return loss, gradient
        return np.inf, np.zeros_like(gradient)

    def _hessian(self, point: NDArray) -> NDArray:
        """Estimate the loss's second derivatives by central differences, which spares compiling them."""
        rows = []
        for offset in _DIFFERENCE_STEP * np.eye(len(point)):
            _, ahead = self._loss_and_gradient(point + offset)
            _, behind = self._loss_and_gradient(point - offset)
            rows.append(ahead - behind)
        differences = np.array(rows)
        symmetric = (differences + differences.T) / 2
        return symmetric / (2 * _DIFFERENCE_STEP)
