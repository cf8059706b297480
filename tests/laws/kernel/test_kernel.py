import jax
import jax.numpy as jnp
import numpy as np
import pytest
from scipy import stats

from doxasim import api
from doxasim.calibrate.law import Opening
from doxasim.laws.discussions.rounds import Turns, play
from doxasim.laws.discussions.starts import Discussions
from doxasim.laws.kernel import dynamics, training
from doxasim.laws.table import open_fit
from doxasim.scales.grid import Grid
from doxasim.scales.scale import DYAD_SCALE

pytestmark = [pytest.mark.slow, pytest.mark.xdist_group("dyads")]
GRID = Grid.fine(DYAD_SCALE)
SPEAKER = dynamics.Speaker(GRID)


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

    def turns(answers):
        opinion, stance = np.tile([1.0, -1], (len(answers), 1)), np.tile([3, 1], (len(answers), 1))
        opening = Opening(opinion, stance, topic=np.zeros(len(answers), int), framing=np.ones(len(answers)))
        return Turns(opening, np.stack([opinion, np.column_stack([answers, answers])], axis=1), round=1, role=0)

    expected = np.exp(jax.jit(dynamics.log_prob, static_argnums=2)(params, turns(GRID.axis), GRID), dtype=float)
    drawn = GRID.point_of(jax.jit(SPEAKER)(params, jax.random.key(0), turns(np.zeros(20_000))))
    counts = np.bincount(drawn, minlength=GRID.size)
    assert stats.chisquare(counts, 20_000 * expected / expected.sum()).pvalue > 0.001


def test_agents_land_between_points_where_the_data_did():
    stance = np.zeros((50, 2), int)
    history = np.stack([np.full((50, 2), -2.0), np.full((50, 2), 0.53)], axis=1)
    opening = Opening(np.float32(history[:, 0]), stance, topic=np.zeros(50, int), framing=np.ones(50, int))
    usable = Discussions(GRID, ["tea"], opening, history, 0 * history, np.isfinite(history[:, 1:]))
    params = jax.tree.map(lambda leaf: leaf[0], training.ensemble(usable, members=1, seed=0))
    assert np.median(play(SPEAKER, 1, params, jax.random.key(0), opening)[:, 1]) == pytest.approx(0.53)
    older = params._replace(landings=GRID.axis[:, None])
    assert np.median(play(SPEAKER, 1, older, jax.random.key(0), opening)[:, 1]) == pytest.approx(0.5)
