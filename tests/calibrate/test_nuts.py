import jax
import jax.numpy as jnp
import numpy as np
import numpyro
import pytest
from scipy import stats

from doxasim.calibrate import nuts

pytestmark = pytest.mark.slow


def test_the_sampler_draws_from_its_density_and_another_is_noticed():
    shapes, effort = np.array([1.0, 3.0, 200.0]), nuts.Effort(draws=4000)
    with jax.enable_x64():
        logs, told = nuts.sample(lambda x: (shapes * x - jnp.exp(x)).sum(), np.zeros(3), np.ones(()), effort, seed=0)
    for shape, draws in zip(shapes, np.exp(logs[:, ::4]).reshape(-1, 3).T, strict=True):
        assert stats.kstest(draws, stats.gamma(shape).cdf).pvalue > 0.01
        assert stats.kstest(draws, stats.gamma(1.1 * shape).cdf).pvalue < 1e-4
    assert told["diverging"].mean() < 1e-3


def test_a_density_whose_gradient_is_nan_is_refused():
    def model():
        x = numpyro.sample("x", numpyro.distributions.HalfNormal())
        numpyro.factor("hidden", jnp.where(x > 0, 0, jnp.sqrt(-x)))

    with pytest.raises(nuts.NotFinite):
        nuts.sample_model(model, nuts.Effort(chains=2, warmup=100, draws=25), seed=0)
