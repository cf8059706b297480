import numpy as np
import pytest
import synthetic
from arviz_stats import loo

from doxasim import InputError, api

QUICK = {"chains": 2, "warmup": 100, "draws": 100, "pointwise": True}
pytestmark = [pytest.mark.slow, pytest.mark.filterwarnings("ignore:Estimated shape parameter")]


def test_loo_prefers_the_law_that_made_the_data(view_data):
    ours, theirs = (loo(api.calibrate(view_data.isel(run=slice(3)), law, **QUICK)) for law in ("response", "voter"))
    assert ours.n_data_points == theirs.n_data_points == 3 * 40 * 8
    assert ours.elpd > theirs.elpd + 20
    assert 0 < theirs.p < 5 < ours.p < 100


@pytest.mark.parametrize(("data", "runs", "choices"), [("debate_data", 1, 9), ("game_data", 4, 4)])
def test_every_meeting_depends_on_the_draw_and_beats_a_guess(request, data, runs, choices):
    fit = api.calibrate(request.getfixturevalue(data).isel(run=slice(runs)), **QUICK)
    values = fit["log_likelihood"]["opinion"]
    assert (values.std(("chain", "draw")) > 1e-6).all()
    assert -np.log(choices) < values.mean() < 0


def test_the_influence_law_has_one_value_for_each_shift():
    dyad_data = api.import_data(synthetic.discussions(30, seed=0))
    values = api.calibrate(dyad_data, **QUICK)["log_likelihood"]["opinion"]
    assert values.shape == (2, 100, dyad_data.attrs["observations"])
    assert np.isfinite(values).all()


def test_it_is_kept_only_on_request_and_the_kernel_law_has_none(view_fit, dyad_data):
    assert "log_likelihood" not in view_fit.children
    with pytest.raises(InputError, match="Drop --pointwise"):
        api.calibrate(dyad_data, "kernel", pointwise=True)
