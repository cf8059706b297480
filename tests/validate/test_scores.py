import numpy as np
import pytest
from scipy import stats

from doxasim.scales.grid import Grid
from doxasim.scales.scale import Scale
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


@pytest.mark.parametrize("scale", [Scale(5), Scale.from_choices("a,b,c,d,e")], ids=str)
def test_the_crps_of_shares_is_the_distance_for_one_member_and_rewards_an_honest_spread(scale):
    rng, grid = np.random.default_rng(0), Grid(scale)
    real, *honest = rng.dirichlet(np.ones(5), (41, 2000))
    honest = np.array(honest)
    np.testing.assert_allclose(scores.crps_of_shares(grid, honest[:1], real), scale.distance(honest[0], real))
    too_sure, too_wide = (rng.dirichlet(np.full(5, weight), (40, 2000)) for weight in (10, 0.2))
    best, *others = (scores.crps_of_shares(grid, one, real).mean() for one in (honest, too_sure, too_wide))
    assert best < 0.95 * min(others)


@pytest.mark.parametrize("grid", [Grid(Scale(5)), Grid.fine(Scale(3)), Grid(Scale.from_choices("a,b,c"))], ids=str)
def test_one_agent_is_scored_as_a_society_of_one(grid):
    real, *ensemble = np.random.default_rng(0).integers(grid.size, size=(9, 50))
    as_shares = scores.crps_of_shares(grid, np.eye(grid.size)[ensemble], np.eye(grid.size)[real])
    np.testing.assert_allclose(scores.crps_of_opinions(grid, np.array(ensemble), real), as_shares, atol=1e-9)
