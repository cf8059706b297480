import json

import pytest
import synthetic_views
from synthetic_views import DROP_OTHER, DROP_SAME, WORDS

from doxasim import InputError, api

SOCIETY = {"agents": 500, "family": "erdos-renyi", "links": 2, "start": [1, 1, 1], "sweeps": 10, "draws": 20}


def test_the_drop_rates_and_who_drops_are_recovered(rewiring_fit):
    summary = rewiring_fit["summary"].to_dataset().to_dataframe()
    assert rewiring_fit.attrs["keeper"] == "listener"
    for name, true in {"drops_same_side": DROP_SAME, "drops_other_side": DROP_OTHER}.items():
        assert summary.loc[name, "mean"] == pytest.approx(true, rel=0.15)
    assert summary.loc["replaces", "mean"] > 0.99
    assert summary.loc["seeks_likeness", "mean"] < 0.05


@pytest.mark.slow
def test_speakers_who_drop_listeners_are_told_from_the_reverse():
    tables = synthetic_views.tables([0], agents=100, rewires=True)
    tables["edges"] = tables["edges"].rename(columns={"speaker": "listener", "listener": "speaker"})
    assert api.calibrate(api.import_data(tables, scale=WORDS)).attrs["keeper"] == "speaker"


def test_later_sweeps_are_forecast_and_a_planted_drop_rate_is_noticed(rewiring_fit, rewiring_data):
    right = api.validate(rewiring_fit, rewiring_data, draws=100)
    assert right.sizes["sweep"] == 9
    assert right.attrs["method"] == "the sweeps after 8 of the fitted runs"
    assert right.attrs["same_side_crps"] < 0.015
    wrong = rewiring_fit.copy(deep=True)
    wrong["posterior"]["drops"].values[:] /= 3
    assert api.validate(wrong, rewiring_data, draws=100).attrs["same_side_crps"] > 2 * right.attrs["same_side_crps"]


def test_fixed_ties_and_a_recommender_lie_on_either_side_of_the_plain_forecast(rewiring_fit):
    fixed, steered = (
        api.simulate(rewiring_fit, **SOCIETY, **change) for change in ({"fixed_ties": True}, {"recommender": 1})
    )
    assert (fixed["baseline_same_side"] == steered["baseline_same_side"]).all()
    plain = float(fixed["baseline_same_side"][:, -1].mean())
    assert fixed["same_side"][:, -1].mean() + 0.04 < plain < steered["same_side"][:, -1].mean() - 0.04
    assert json.loads(fixed.attrs["what_if"]) == ["no rewiring"]


def test_what_ifs_on_ties_need_ties_that_change(view_fit, rewiring_fit):
    with pytest.raises(InputError, match="in which the ties changed"):
        api.simulate(view_fit, fixed_ties=True, **SOCIETY)
    with pytest.raises(InputError, match="no ties to change"):
        api.simulate(rewiring_fit, agents=50, recommender=0.5)
