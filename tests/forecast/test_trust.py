from pathlib import Path

import numpy as np
import pytest
from click.testing import CliRunner

from doxasim import api
from doxasim.cli import main
from doxasim.forecast import outcomes
from doxasim.records import files

V1 = Path(__file__).parents[1] / "stored" / "v1"
SMALL = {"agents": 20, "sweeps": 2, "draws": 4}


def codes(result):
    return [notice.code for notice in files.notices_of(result)]


@pytest.mark.parametrize("verdict", ["fails", "rough", "too little data"])
@pytest.mark.slow
def test_a_verdict_short_of_a_pass_stays_with_the_forecast(verdict, tmp_path):
    validation = api.load(V1 / "validation.nc").assign_attrs(verdict=verdict, reason="It is off.")
    run = api.simulate(V1 / "fit-transition.nc", validation=validation, **SMALL)
    assert f"verdict-{verdict.replace(' ', '-')}" in codes(run)
    assert files.get(run, "trust")["verdict"] == verdict
    assert "It is off." in api.report(run, output=tmp_path / "alone.html").read_text()

    unaware = api.simulate(V1 / "fit-transition.nc", **SMALL)
    page = api.report([unaware, validation], output=tmp_path / "together.html").read_text()
    assert f"The verdict on this fit is “{verdict}”" in page


def test_a_pass_by_the_earlier_rule_is_said_to_be_one():
    validation = api.load(V1 / "validation.nc").assign_attrs(verdict="passes")
    assert "verdict-by-earlier-rule" in codes(api.simulate(V1 / "fit-transition.nc", validation=validation, **SMALL))


@pytest.mark.slow
def test_a_warning_from_collection_reaches_the_forecast():
    run = api.simulate(V1 / "fit-kernel.nc", **SMALL)
    assert "stances-not-taken" in codes(run)
    trust = files.get(run, "trust")
    assert "SmolLM2" in trust["model"]
    assert trust["statement"]
    assert trust["prompt"]


def test_the_terminal_names_the_model_the_verdict_and_the_bands_in_like_conditions():
    line = "simulate llama3.1 --agents 100 --homophily 0.75 --sweeps 2 --draws 2"
    printed = CliRunner().invoke(main, line.split(), catch_exceptions=False).stdout
    for fact in "Model: llama3.1", "Statement: ", "Prompt: not stated", "Fit's verdict: ", "runs most like this one":
        assert fact in printed


def test_the_bands_are_those_of_the_most_like_held_out_runs():
    held_out = api.load("llama3.1")["validation"].to_dataset()
    widths = [
        files.get(api.simulate("llama3.1", homophily=0.25, minority=0.1, reverse=reverse, **SMALL), "trust")["bands"]
        for reverse in (False, True)
    ]
    assert widths[0]["width_90"] != widths[1]["width_90"]
    assert all(3 <= one["units"] < held_out.sizes["run"] for one in widths)


@pytest.mark.slow
def test_inferred_rates_look_different_from_measured_ones(tmp_path):
    assert "inferred-rates" in codes(api.simulate("llama3.1", **SMALL))
    page = api.report("llama3.1", output=tmp_path / "report.html").read_text()
    assert "Discussant rejects (inferred)" in page
    assert "Discussant accepts (inferred)" not in page
    assert "inferred-rates" not in codes(api.simulate(V1 / "fit-transition.nc", **SMALL))


@pytest.mark.slow
def test_draws_that_repeat_a_small_ensemble_are_not_counted_as_more():
    run = api.simulate("gpt-4o-mini", agents=20, sweeps=1, draws=100)
    assert run.attrs["distinct_laws"] == 16
    assert "few-laws" in codes(run)


@pytest.mark.parametrize("share", [0.03, 0.05, 0.2])
def test_committed_agents_who_convert_nobody_are_no_outcome(share):
    fit = api.load(V1 / "fit-transition.nc")
    fit["posterior"] = fit["posterior"].to_dataset() * 0
    run = api.simulate(
        fit, agents=200, start=[0, 0, 0, 0, 0, 0, 1], committed=share, committed_opinion=0, sweeps=2, draws=3
    )
    assert [outcomes.OUTCOMES[outcome] for outcome in run["outcome"].values] == ["consensus"] * 3
    assert (run["committed_agents"].sum("group") == 200 * share).all()
    np.testing.assert_allclose(run["free_shares"].sel(opinion=6), 1, atol=0.02)
    np.testing.assert_allclose(run["shares"].sel(opinion=0), share)
    assert files.get(run, "scenario")["committed"] == {"agents": 200 * share, "opinion": "0", "placement": "random"}
    np.testing.assert_allclose(run["free_difference"], 0, atol=0.02)


def test_of_several_validations_the_worst_stands(tmp_path):
    line = f"simulate {V1 / 'fit-transition.nc'} --agents 20 --sweeps 2 --draws 2"
    for verdict in "fails", "passes":
        files.save(api.load(V1 / "validation.nc").assign_attrs(verdict=verdict), tmp_path / f"{verdict}.nc")
        line += f" --validation {tmp_path / verdict}.nc"
    assert "Fit's verdict: fails, on 3 held-out runs" in CliRunner().invoke(main, line.split()).stdout


@pytest.mark.slow
def test_a_verdict_on_another_models_data_says_so_in_the_forecast():
    data = api.load(V1 / "debates.nc")
    other = data.assign_coords(model=("run", ["other"] * data.sizes["run"]))
    validation = api.validate(V1 / "fit-transition.nc", other, draws=20)
    run = api.simulate(V1 / "fit-transition.nc", validation=validation, **SMALL)
    assert "other-model" in codes(run)
    assert files.get(run, "trust")["foreign"]
    assert files.get(run, "inputs")["validated_on"] == files.get(validation, "inputs")["data"]
