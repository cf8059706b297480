"""Inference where the likelihood is a simulation, by a synthetic likelihood that is learnt in rounds.

A *population* of parameter draws starts from the prior. In each round every member is simulated, and the summaries
are regressed on the members' features. That regression and its residuals give a normal likelihood for the real
summary, and Hamiltonian Monte Carlo moves the population to the posterior under it. So the regression becomes ever
more local. Each round's likelihood *replaces* the last one, and the data count once however many rounds there are.
"""

from collections import deque
from collections.abc import Callable
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from numpy.typing import NDArray

from doxasim import progress
from doxasim.libraries import blackjax, linalg

# The weight of the likelihood in each round. It starts low, as the first regressions span the whole prior.
WEIGHTS = (0.05, 0.15, 0.4, 0.7, 1.0, 1.0, 1.0, 1.0, 1.0, 1.0)
_ROUNDS_POOLED = 4
_MOVES, _LEAPS, _FIRST_STEP_SIZE, _ACCEPTANCE = 5, 8, 0.15, 0.7
_LEAST_VARIANCE = 1e-4
# The log density of posterior draws varies by about the root of their dimension. This many times that is no luck.
_STRANDED = 10


class Likelihood(NamedTuple):
    """A Gaussian synthetic likelihood, under which `slopes @ features - targets` is standard normal."""

    slopes: NDArray
    """(combination, feature)"""
    targets: NDArray

    @classmethod
    def flat(cls, features: int) -> "Likelihood":
        """Make a constant likelihood over this number of features."""
        return cls(np.zeros((features, features), np.float32), np.zeros(features, np.float32))

    def log_prob(self, features: Array) -> Array:
        return -jnp.sum((self.slopes @ features - self.targets) ** 2) / 2


def learn(features: NDArray, summaries: NDArray, real: NDArray, mismatch: NDArray, weight: float = 1.0) -> Likelihood:
    """Return the likelihood of the `real` summaries, from a regression of simulated summaries on their features."""
    runs, size = summaries.shape
    centre, typical = features.mean(axis=0), summaries.mean(axis=0)
    whitening = _whitening(features - centre)
    white = (features - centre) @ whitening
    effects = white.T @ (summaries - typical) / runs
    residuals = summaries - typical - white @ effects
    # The inverse of an estimated covariance is too large, unless these degrees of freedom are taken off.
    noise = residuals.T @ residuals / (runs - len(effects) - size - 2) + np.diag(mismatch**2)
    root = linalg.cholesky(noise, lower=True)
    seen, strength, directions = linalg.svd(linalg.solve_triangular(root, effects.T, lower=True), full_matrices=False)
    surprise = seen.T @ linalg.solve_triangular(root, real - typical, lower=True)

    # A regression on pure noise finds strengths up to this edge (Marchenko and Pastur), so those are discounted.
    edge = (np.sqrt(size) + np.sqrt(len(effects))) ** 2 / runs
    trust = np.sqrt(weight * np.maximum(1 - edge / np.maximum(strength**2, edge), 0))
    slopes = (trust * strength)[:, None] * directions @ whitening.T
    learnt = Likelihood.flat(len(centre))
    learnt.slopes[: len(slopes)], learnt.targets[: len(slopes)] = slopes, trust * surprise + slopes @ centre
    return learnt


def _whitening(centred: NDArray) -> NDArray:
    """Return the map to uncorrelated features of variance 1, without the directions in which they hardly vary."""
    sizes = centred.std(axis=0) + 1e-6
    variances, directions = linalg.eigh(np.atleast_2d(np.cov(centred / sizes, rowvar=False, bias=True)))
    kept = variances > _LEAST_VARIANCE
    return directions[:, kept] / np.sqrt(variances[kept]) / sizes[:, None]


def least_members(features: int, summaries: int) -> int:
    """Return an even size of population that leaves the regression enough degrees of freedom."""
    return 2 * int(0.75 * (features + summaries))


Simulate = Callable[[NDArray, np.random.Generator], tuple[NDArray, NDArray]]
"""A function from positions (member, dimension) to their features and their simulated summaries."""


class Emulation:
    """Alternates simulation, regression and HMC moves. `log_density(position, likelihood)` is the log posterior."""

    def __init__(self, log_density: Callable[[Array, Likelihood], Array]) -> None:
        self._log_density = log_density
        self._move = jax.jit(self._move_all)
        self._heights = jax.jit(jax.vmap(log_density, (0, None)))

    def condition(
        self, positions: NDArray, simulate: Simulate, real: NDArray, mismatch: NDArray, rng: np.random.Generator
    ) -> tuple[NDArray, Likelihood]:
        """Turn prior draws into posterior ones, and return those with the last round's likelihood."""
        pool: deque[tuple[NDArray, NDArray]] = deque(maxlen=_ROUNDS_POOLED)
        step_size = _FIRST_STEP_SIZE
        with progress.task("Replaying whole runs", len(WEIGHTS)) as advance:
            for number, weight in enumerate(WEIGHTS):
                pool.append(simulate(positions, rng))
                # While the population still shrinks quickly, older rounds would only blur the regression.
                if len(pool) > 1 + number // 2:
                    pool.popleft()
                features, summaries = map(np.concatenate, zip(*pool, strict=True))
                likelihood = learn(features.astype(float), summaries, real, mismatch, weight)
                positions, step_size = self._moved(positions, step_size, likelihood, rng)
                # An early likelihood is rough, and may be wrong about a member that it puts far out.
                if weight == 1:
                    positions = self._rescued(positions, likelihood)
                advance(1)
        return positions, likelihood

    def _moved(
        self, positions: NDArray, step_size: float, likelihood: Likelihood, rng: np.random.Generator
    ) -> tuple[NDArray, float]:
        """Return the next population and step size. Half of the members run HMC, and each yields two draws."""
        half = len(positions) // 2
        for _ in range(2):
            walkers, shape = positions[half:], shape_of(positions)
            for key in rng.integers(2**32, size=(_MOVES, 2), dtype=np.uint32):
                walkers, accepted = jax.device_get(self._move(key, walkers, shape, step_size, likelihood))
                step_size *= float(np.exp(accepted - _ACCEPTANCE))
            positions = np.concatenate([positions[half:], walkers])
        return positions, step_size

    def _rescued(self, walkers: NDArray, likelihood: Likelihood) -> NDArray:
        """Replace each member whose log density is far below the median by a copy of another member."""
        heights = np.asarray(self._heights(walkers, likelihood))
        stranded = heights < np.median(heights) - _STRANDED * np.sqrt(walkers.shape[1])
        rescued = walkers.copy()
        rescued[stranded] = walkers[~stranded][: stranded.sum()]
        return rescued

    def _move_all(
        self, key: Array, positions: Array, shape: Array, step_size: float, likelihood: Likelihood
    ) -> tuple[Array, Array]:
        """Take one Hamiltonian step for each member, and return their positions and the mean acceptance."""
        kernel = blackjax.hmc.build_kernel()

        def move(key: Array, position: Array) -> tuple[Array, Array]:
            def log_density(offset: Array) -> Array:
                return self._log_density(position + shape @ offset, likelihood)

            sizing, moving = jax.random.split(key)
            # Steps of several sizes suit slopes of several kinds.
            size = step_size * jax.random.uniform(sizing, minval=0.2, maxval=1.5)
            start = blackjax.hmc.init(jnp.zeros_like(position), log_density)
            state, info = kernel(moving, start, log_density, size, jnp.ones_like(position), _LEAPS)
            return position + shape @ state.position, info.acceptance_rate

        keys = jax.random.split(jax.random.wrap_key_data(key, impl="threefry2x32"), len(positions))
        moved, accepted = jax.vmap(move)(keys, positions)
        return moved, accepted.mean()


def shape_of(positions: NDArray) -> NDArray:
    """Return a square root of the population's covariance, shrunk a little toward its diagonal."""
    covariance = np.atleast_2d(np.cov(positions, rowvar=False))
    shrunk = 0.95 * covariance + 0.05 * np.diag(np.diag(covariance))
    return linalg.cholesky(shrunk, lower=True).astype(np.float32)
