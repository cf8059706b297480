import numpy as np
import pytest
import xarray as xr
from arviz_stats.base import array_stats
from scipy import signal

from doxasim.calibrate import fit_files


def summary(draws):
    return fit_files.summarise(xr.Dataset({"x": (("entry", "chain", "draw"), draws)}).transpose("chain", "draw", ...))


@pytest.mark.parametrize("length", [25, 300])
def test_the_summary_has_arvizs_figures(length):
    noise = np.random.default_rng(0).normal(size=(4, length))
    slow, swinging = (signal.lfilter([1], [1, -kept], noise) for kept in (0.9, -0.4))
    draws = np.array([noise, slow, swinging, np.exp(slow), noise.round(), noise + np.arange(4)[:, None]])
    found = summary(draws)
    np.testing.assert_allclose([found["ess"], found["r_hat"]], [array_stats.ess(draws), array_stats.rhat(draws)])
    interval = np.transpose([found["hdi_low"], found["hdi_high"]])
    np.testing.assert_allclose(interval, array_stats.hdi(draws, 0.94, axis=(1, 2)))


def test_a_constant_has_no_r_hat_and_loses_no_draws():
    found = summary(np.zeros((1, 2, 50)))
    np.testing.assert_array_equal([found["ess"], found["r_hat"]], [[100], [np.nan]])
