import numpy as np
import plain_runs
import pytest
import synthetic_views
from synthetic_views import WORDS

from doxasim import InputError, api


def test_nothing_after_the_held_out_sweep_reaches_the_fit(rewiring_fit):
    tables = synthetic_views.one_long_run()
    tables["opinions"].loc[tables["opinions"]["sweep"] > 8, "opinion"] = "no"
    tables["edges"] = tables["edges"].query("sweep <= 8")
    other = api.calibrate(api.import_data(tables, scale=WORDS), holdout_after=8)
    for name in "usual", "drops":
        np.testing.assert_array_equal(other["posterior"][name], rewiring_fit["posterior"][name])
    assert rewiring_fit["training"].sizes["sweep"] == 9


@pytest.mark.slow
def test_held_out_agents_are_not_fitted_and_their_score_is_labelled(rewiring_data):
    fit = api.calibrate(rewiring_data, holdout_agents=0.75)
    assert fit.attrs["answers"] == 100 * 16
    validation = api.validate(fit, rewiring_data, draws=100)
    assert "no-clean-holdout" in validation.attrs["notice_codes"]
    assert "no clean hold-out" in validation.attrs["method"]
    assert validation.sizes["sweep"] == 17
    # The run itself is no rival.
    assert np.isnan(validation.attrs["crps_replay"])


def test_the_fitted_sweeps_alone_cannot_be_scored(rewiring_fit):
    early = api.import_data(synthetic_views.one_long_run(sweeps=8), scale=WORDS)
    with pytest.raises(InputError, match="trained on all"):
        api.validate(rewiring_fit, early)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"holdout_after": 16}, "holds out nothing"),
        ({"holdout_after": 0}, "whole number from 1"),
        ({"holdout_agents": 1}, "between 0 and 1"),
        ({"holdout_after": 3, "holdout_agents": 0.5}, "only one of"),
    ],
)
def test_a_bad_split_is_refused(rewiring_data, options, message):
    with pytest.raises(InputError, match=message):
        api.calibrate(rewiring_data, **options)


def test_runs_that_do_not_name_their_agents_are_told_to_be_held_out_whole():
    rows = plain_runs.table(plain_runs.step_toward, [0, 6] * 5, 2, 3).filter(regex="run|sweep|_")
    with pytest.raises(InputError, match=r"name too few agents, or none\. Hold out whole runs"):
        api.calibrate(api.import_data(rows), holdout_agents=0.5)
