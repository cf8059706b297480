import numpy as np
import pytest
from scipy import stats

from doxasim.validate import scores


def test_crps_is_unbiased_for_a_small_ensemble():
    rng = np.random.default_rng(0)
    assert scores.crps(rng.normal(size=(3, 50_000)), rng.normal(size=50_000)).mean() == pytest.approx(
        np.pi**-0.5, abs=0.01
    )


def test_the_pit_of_a_right_forecast_is_uniform_despite_ties():
    rng = np.random.default_rng(0)
    real, *ensemble = rng.random((30, 5000)) < 0.1
    assert stats.kstest(scores.randomised_pit(np.array(ensemble), real, rng), "uniform").pvalue > 0.001
