import numpy as np
from arviz_stats.base import array_stats
from scipy import special, stats

from doxasim.laws.influence.comparison import leave_one_out


def test_psis_loo_matches_exact_leave_one_out_for_a_normal_mean():
    rng = np.random.default_rng(0)
    data = rng.normal(size=20)
    log_likelihood = stats.norm.logpdf(data[:, None], rng.normal(data.mean(), 20**-0.5, 4000))
    exact = stats.norm.logpdf(data, (data.sum() - data) / 19, np.sqrt(1 + 1 / 19))
    np.testing.assert_allclose(leave_one_out(log_likelihood)[0], exact, atol=0.03)


def test_psis_matches_arviz_on_light_and_heavy_tails():
    log_likelihood = np.random.default_rng(0).normal(size=(4, 1000)) ** 2 * -np.array([[0.001], [0.1], [0.4], [1]])
    log_weights, k = array_stats.psislw(log_likelihood, axis=-1)
    expected = special.logsumexp(special.log_softmax(log_weights, axis=1) + log_likelihood, axis=1)
    density, shape = leave_one_out(log_likelihood)
    np.testing.assert_allclose(density, expected, atol=1e-4)
    # The first unit's weights are so even that they are not smoothed.
    np.testing.assert_allclose(shape, [np.nan, *k[1:]])
