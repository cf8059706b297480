import jax.numpy as jnp
import numpy as np
import pytest

from doxasim.calibrate import emulation

pytestmark = pytest.mark.slow
NOISE, MISMATCH = 0.5, np.full(12, 0.1)


def conditioned(features_of, design, real, size):
    rng = np.random.default_rng(0)

    def simulate(positions, rng):
        features = np.asarray(features_of(positions))
        return features, rng.normal(features @ design, NOISE)

    sampler = emulation.Emulation(lambda x, likelihood: likelihood.log_prob(features_of(x)) - x @ x / 2)
    return sampler.condition(rng.normal(size=(2000, size)).astype("float32"), simulate, real, MISMATCH, rng)[0]


def test_a_linear_simulation_gives_the_exact_posterior_and_leaves_an_idle_parameter_alone():
    rng = np.random.default_rng(1)
    design = rng.normal(size=(4, 12)) * np.array([1, 0.5, 0.2, 0])[:, None]
    real, variance = rng.normal(np.ones(4) @ design, NOISE), NOISE**2 + MISMATCH[0] ** 2
    covariance = np.linalg.inv(np.eye(4) + design @ design.T / variance)
    mean, sd = covariance @ design @ real / variance, np.sqrt(np.diag(covariance))
    drawn = conditioned(lambda x: x, design, real, 4)
    np.testing.assert_allclose((drawn.mean(axis=0) - mean) / sd, 0, atol=0.2)
    np.testing.assert_allclose(drawn.std(axis=0), sd, rtol=0.1)


def test_a_posterior_that_is_flat_on_one_side_keeps_its_skew():
    design, grid = np.full((1, 12), 0.5), np.linspace(-6, 6, 2001)
    density = np.exp(-(grid**2) / 2 - 12 * (0.5 * np.exp(2 * grid)) ** 2 / (NOISE**2 + MISMATCH[0] ** 2) / 2)
    exact = np.interp([0.05, 0.5, 0.95], np.cumsum(density) / density.sum(), grid)
    drawn = conditioned(lambda x: jnp.exp(2 * x), design, np.zeros(12), 1)
    np.testing.assert_allclose(np.quantile(drawn, [0.05, 0.5, 0.95]), exact, atol=0.12)
