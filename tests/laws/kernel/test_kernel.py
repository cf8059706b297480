import jax
import jax.numpy as jnp
import numpy as np
import pytest
from scipy import stats

from doxasim import api
from doxasim.calibrate.law import Opening
from doxasim.laws.kernel import dynamics
from doxasim.laws.table import open_fit
from doxasim.records.grid import Grid
from doxasim.records.scale import DYAD_SCALE

pytestmark = pytest.mark.xdist_group("dyads")
GRID = Grid.fine(DYAD_SCALE)


def test_the_kernel_law_learns_to_sit_jump_and_return(kernel_fit, jumpy_data, tmp_path):
    result = api.validate(kernel_fit, jumpy_data, draws=100)
    # Replay draws from the very law that made the data, so no forecast can expect to beat it.
    assert result.attrs["score"] < 1.03 * result.attrs["replay"] < 0.9 * result.attrs["no_change"]
    assert 0.85 < result.attrs["coverage_90"] < 0.95
    assert open_fit(kernel_fit).parameters["mean"]["stays[tea,plain]"] == pytest.approx(
        (jumpy_data["opinion"].diff("round") == 0).mean().item(), abs=0.03
    )
    html = api.report([kernel_fit, result], output=tmp_path / "report.html").read_text()
    assert "Randomised PIT" in html


def test_sample_agrees_with_log_prob(kernel_fit):
    params = dynamics.Params(*(kernel_fit["posterior"][name].values[0, 0] / 3 for name in dynamics.Params._fields))

    def situation(rows):
        opinion, stance = np.tile([1.0, -1], (rows, 1)), np.tile([3, 1], (rows, 1))
        opening = Opening(opinion, stance, topic=np.zeros(rows, int), framing=np.ones(rows))
        return dynamics.situation(opening, jnp.asarray(opinion[:, None]), 1, 0, GRID)

    expected = np.exp(jax.jit(lambda: dynamics.log_prob(params, situation(GRID.size), GRID.axis, GRID))(), dtype=float)
    drawn = jax.jit(lambda: GRID.point_of(dynamics.sample(params, jax.random.key(0), situation(20_000), GRID)))()
    counts = np.bincount(drawn, minlength=GRID.size)
    assert stats.chisquare(counts, 20_000 * expected / expected.sum()).pvalue > 0.001
