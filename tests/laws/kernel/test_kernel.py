import jax
import jax.numpy as jnp
import numpy as np
import pytest
from scipy import stats

from doxasim import api
from doxasim.calibrate.law import Opening
from doxasim.laws.discussions.starts import Discussions
from doxasim.laws.kernel import dynamics, training
from doxasim.laws.table import open_fit
from doxasim.scales.grid import Grid
from doxasim.scales.scale import DYAD_SCALE

pytestmark = [pytest.mark.slow, pytest.mark.xdist_group("dyads")]
GRID = Grid.fine(DYAD_SCALE)


def test_the_kernel_law_learns_to_sit_jump_and_return(kernel_fit, jumpy_data, tmp_path):
    result = api.validate(kernel_fit, jumpy_data, draws=100)
    # Replay draws from the very law that made the data, so no forecast can expect to beat it.
    assert result.attrs["crps"] < 1.03 * result.attrs["crps_plain_replay"] < 0.9 * result.attrs["crps_no_change"]
    assert 0.85 < result.attrs["coverage_90"] < 0.95
    assert open_fit(kernel_fit).parameters["mean"]["stays[tea,plain]"] == pytest.approx(
        (jumpy_data["opinion"].diff("round") == 0).mean().item(), abs=0.03
    )
    html = api.report([kernel_fit, result], output=tmp_path / "report.html").read_text()
    assert "Randomised PIT" in html


def test_sample_agrees_with_log_prob(kernel_fit):
    fitted = dynamics.Params(*(kernel_fit["posterior"][name].values[0, 0] for name in dynamics.Params._fields))
    params = jax.tree.map(lambda weights: jnp.asarray(weights) / 3, fitted)._replace(landings=fitted.landings)

    def situation(rows):
        opinion, stance = np.tile([1.0, -1], (rows, 1)), np.tile([3, 1], (rows, 1))
        opening = Opening(opinion, stance, topic=np.zeros(rows, int), framing=np.ones(rows))
        return dynamics.situation(opening, jnp.asarray(opinion[:, None]), 1, 0, GRID)

    expected = np.exp(jax.jit(lambda: dynamics.log_prob(params, situation(GRID.size), GRID.axis, GRID))(), dtype=float)
    drawn = jax.jit(lambda: GRID.point_of(dynamics.sample(params, jax.random.key(0), situation(20_000), GRID)))()
    counts = np.bincount(drawn, minlength=GRID.size)
    assert stats.chisquare(counts, 20_000 * expected / expected.sum()).pvalue > 0.001


def test_agents_land_between_points_where_the_data_did():
    stance = np.zeros((50, 2), int)
    history = np.stack([np.full((50, 2), -2.0), np.full((50, 2), 0.53)], axis=1)
    opening = Opening(np.float32(history[:, 0]), stance, topic=np.zeros(50, int), framing=np.ones(50, int))
    usable = Discussions(GRID, ["tea"], opening, history, 0 * history, np.isfinite(history[:, 1:]))
    params = jax.tree.map(lambda leaf: leaf[0], training.ensemble(usable, members=1, seed=0))
    discuss = jax.jit(dynamics.discuss, static_argnums=(3, 4))
    assert np.median(discuss(params, jax.random.key(0), opening, 1, GRID)[:, 1]) == pytest.approx(0.53)
    older = params._replace(landings=None)
    assert np.median(discuss(older, jax.random.key(0), opening, 1, GRID)[:, 1]) == pytest.approx(0.5)
