import numpy as np
import pytest
from arviz_stats.base import array_stats
from scipy import signal

from doxasim.calibrate import diagnostics


@pytest.mark.parametrize("length", [25, 300])
def test_they_are_arvizs(length):
    noise = np.random.default_rng(0).normal(size=(4, length))
    slow, swinging = (signal.lfilter([1], [1, -kept], noise) for kept in (0.9, -0.4))
    draws = np.array([noise, slow, swinging, np.exp(slow), noise.round(), noise + np.arange(4)[:, None]])
    ess, r_hat = diagnostics.ess_and_r_hat(draws)
    np.testing.assert_allclose(ess, array_stats.ess(draws), rtol=0.01)
    np.testing.assert_allclose(r_hat, array_stats.rhat(draws))
    np.testing.assert_allclose(np.transpose(diagnostics.hdi(draws, 0.94)), array_stats.hdi(draws, 0.94, axis=(1, 2)))


def test_a_constant_has_no_r_hat_and_loses_no_draws():
    np.testing.assert_array_equal(diagnostics.ess_and_r_hat(np.zeros((1, 2, 50))), [[100], [np.nan]])
