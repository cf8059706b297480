import numpy as np
import pytest
from arviz_stats import loo

from doxasim import InputError, api

QUICK = {"chains": 2, "warmup": 100, "draws": 100, "pointwise": True}
pytestmark = pytest.mark.filterwarnings("ignore:Estimated shape parameter", "ignore:All tail values")


@pytest.mark.parametrize(
    ("data", "law", "rival"),
    [("view_data", "response", "voter"), ("debate_data", "transition", "voter"), ("game_data", "memory", "voter")],
)
def test_loo_prefers_the_law_that_made_the_data(request, data, law, rival):
    data = request.getfixturevalue(data).isel(run=slice(2 if data == "debate_data" else 12))
    ours, theirs = (loo(api.calibrate(data, name, **QUICK)) for name in (law, rival))
    assert ours.n_data_points == theirs.n_data_points
    assert ours.elpd > theirs.elpd + 20
    assert 0 < theirs.p < 5 < ours.p < 150


def test_the_influence_law_has_one_value_for_each_shift(dyad_data):
    values = api.calibrate(dyad_data, **QUICK)["log_likelihood"]["opinion"]
    assert values.shape == (2, 100, dyad_data.attrs["observations"])
    assert np.isfinite(values).all()


def test_it_is_kept_only_on_request_and_the_kernel_law_has_none(view_fit, dyad_data):
    assert "log_likelihood" not in view_fit.children
    with pytest.raises(InputError, match="Drop --pointwise"):
        api.calibrate(dyad_data, "kernel", pointwise=True)
