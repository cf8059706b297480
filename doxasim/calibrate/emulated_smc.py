"""Tempered SMC for a few parameters whose log-likelihood is a costly, noisy simulation.

Each wave simulates at some of the particles, smooths those values with a Gaussian process, and moves all of
the particles on the smoothed likelihood (after Wilkinson 2014). The simulations so gather where the
posterior is, and their noise averages out, where a sampler that read them directly would stick on lucky ones.
"""

from collections.abc import Callable

import numpy as np
from numpy.typing import NDArray
from scipy import spatial, special

from doxasim.progress import Advance

LogDensity = Callable[[NDArray], NDArray]
"""From points (point, dimension) to one value for each."""

TEMPERATURES = (0.03, 0.08, 0.2, 0.4, 0.7, 1, 1, 1)
PARTICLES = 600
_SIMULATIONS_PER_WAVE = 120
_WAVES_KEPT = 4
_MOVES = 25


def sample(
    from_prior: NDArray,
    log_prior: LogDensity,
    simulate: LogDensity,
    draws: int,
    rng: np.random.Generator,
    advance: Advance = lambda _: None,
) -> NDArray:
    """`draws` posterior points, starting from `PARTICLES` points of the prior."""
    particles, tempered = from_prior, np.zeros(len(from_prior))
    points, values = [], []
    for temperature in TEMPERATURES:
        points.append(particles[rng.permutation(len(particles))[:_SIMULATIONS_PER_WAVE]])
        values.append(simulate(points[-1]))
        smoothed = _smooth(np.concatenate(points[-_WAVES_KEPT:]), np.concatenate(values[-_WAVES_KEPT:]), temperature)
        weights = special.softmax(smoothed(particles) - tempered)
        particles = _move(particles[rng.choice(len(particles), len(particles), p=weights)], log_prior, smoothed, rng)
        tempered = smoothed(particles)
        advance(1)
    return _move(particles[rng.choice(len(particles), draws)], log_prior, smoothed, rng)


def _smooth(points: NDArray, values: NDArray, temperature: float) -> LogDensity:
    """A Gaussian process's mean, with the length scale and noise that predict left-out points best."""
    whiten = np.linalg.inv(np.linalg.cholesky(np.cov(points, rowvar=False))).T
    # Far from every simulation the mean falls to this low level, so particles do not drift off unchecked.
    level = np.quantile(values, 0.05)
    targets = np.maximum(values, level) - level

    def kernel(others: NDArray, length: float) -> NDArray:
        return np.exp(-spatial.distance.cdist(others @ whiten, points @ whiten, "sqeuclidean") / (2 * length**2))

    candidates = []
    for length in (1.5, 2.5, 4.0):
        spectrum, vectors = np.linalg.eigh(kernel(points, length))
        for noise in (0.003, 0.01, 0.03, 0.1, 0.3, 1, 3):
            inverse = (vectors / (spectrum + noise)) @ vectors.T
            weights = inverse @ targets
            candidates.append((np.mean((weights / np.diag(inverse)) ** 2), length, weights))
    _, length, weights = min(candidates, key=lambda candidate: candidate[0])
    return lambda others: temperature * (kernel(others, length) @ weights)


def _move(particles: NDArray, log_prior: LogDensity, log_likelihood: LogDensity, rng: np.random.Generator) -> NDArray:
    """Random-walk Metropolis steps, shaped like the cloud of particles."""
    current = log_prior(particles) + log_likelihood(particles)
    dimensions = particles.shape[1]
    for _ in range(_MOVES):
        shape = (np.cov(particles, rowvar=False) + 1e-4 * np.eye(dimensions)) * 3 / dimensions
        proposed = particles + rng.multivariate_normal(np.zeros(dimensions), shape, len(particles))
        density = log_prior(proposed) + log_likelihood(proposed)
        accepted = np.log(rng.random(len(particles))) < density - current
        particles, current = np.where(accepted[:, None], proposed, particles), np.where(accepted, density, current)
    return particles
