import numpy as np
import pytest
import xarray as xr

from doxasim import InputError, api
from doxasim.calibrate import verdict


def test_the_right_law_does_well_on_runs_that_it_never_saw(debate_fit, debate_data):
    result = api.validate(debate_fit, debate_data)
    assert list(result["run"].values) == ["run6", "run7", "run8", "run9"]
    assert result.attrs["score"] < result.attrs["no_change"] / 2
    assert result.attrs["verdict"] == "passes"


def test_a_deliberately_wrong_fit_fails(debate_fit, debate_data):
    wrong = debate_fit.copy(deep=True)
    accept = wrong["posterior"]["accept"]
    accept.values[:] = accept.values[..., ::-1].copy()
    assert api.validate(wrong, debate_data).attrs["verdict"] == "fails"


def test_training_runs_are_refused_even_under_other_names(debate_fit, debate_data):
    renamed = debate_data.assign_coords(run=[f"new{index}" for index in range(10)])
    with pytest.raises(InputError, match="trained on all 2"):
        api.validate(debate_fit, renamed, where={"repeat": [0, 1]})


def test_too_few_runs_never_pass(debate_fit, debate_data):
    assert api.validate(debate_fit, debate_data, where={"repeat": 9}).attrs["verdict"] == "too little data"


def test_crossval_scores_every_run_once(debate_data):
    halves = debate_data.assign_coords(half=("run", list("ab") * 5))
    result = api.crossval(halves, by="half", sweeps=8, chains=2, warmup=100, draws=50)
    assert sorted(result["run"].values) == sorted(debate_data["run"].values)
    assert result.sizes["sweep"] == 8
    assert result.attrs["score"] < result.attrs["no_change"] / 2


@pytest.mark.parametrize(
    ("score", "replay", "coverage", "expected"),
    [
        (0.2, 0.2, 0.9, "passes"),
        (0.3, 0.2, 0.9, "rough"),
        (0.2, np.nan, 0.9, "rough"),
        (0.2, 0.2, 0.7, "rough"),
        (0.2, 0.2, 0.4, "fails"),
        (1.1, 1.2, 0.9, "fails"),
    ],
)
def test_the_verdict_follows_its_rule(score, replay, coverage, expected):
    figures = {"score": score + np.array([-0.01, 0, 0.01]), "replay": replay, "coverage_90": coverage}
    figures |= {"no_change": 1.0, "width_90": 1.0}
    scores = xr.Dataset({name: ("run", np.broadcast_to(value, 3)) for name, value in figures.items()})
    assert verdict.conclude(scores, "run", 3).attrs["verdict"] == expected
