import pytest

from doxasim import InputError, api


def test_the_right_law_does_well_on_runs_that_it_never_saw(debate_fit, debate_data):
    result = api.validate(debate_fit, debate_data)
    assert list(result["run"].values) == ["run6", "run7", "run8", "run9"]
    assert result.attrs["crps"] < result.attrs["crps_no_change"] / 2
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


@pytest.mark.slow
def test_crossval_scores_every_run_once(debate_data):
    halves = debate_data.assign_coords(half=("run", list("ab") * 5))
    result = api.crossval(halves, by="half", sweeps=8, chains=2, warmup=100, draws=50)
    assert sorted(result["run"].values) == sorted(debate_data["run"].values)
    assert result["sweep"].values.tolist() == list(range(1 + 8))
    assert result.attrs["crps"] < result.attrs["crps_no_change"] / 2
