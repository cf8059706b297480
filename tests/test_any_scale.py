"""Data on other scales than the papers', from import to report."""

import json
import re

import numpy as np
import plain_runs
import pytest
import synthetic
from click.testing import CliRunner

from doxasim import InputError, api
from doxasim.cli import main

CASES = {
    "five points": ("--scale 1..5", [1, 2, 3, 4, 5], plain_runs.step_toward),
    "binary": ("--scale no,yes", ["no", "yes"], plain_runs.step_toward),
    "three choices": ("--choices M,Q,<b>", ["M", "Q", "<b>"], plain_runs.adopt),
}


def answer(line):
    result = CliRunner().invoke(main, [*line.split(), "--json"], catch_exceptions=False)
    assert result.exit_code == 0, result.stderr
    return json.loads(result.stdout)


@pytest.mark.slow
@pytest.mark.parametrize(("option", "labels", "rule"), CASES.values(), ids=CASES)
def test_data_go_from_import_to_report_on_their_own_scale(option, labels, rule, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    plain_runs.table(rule, np.arange(60) % len(labels), 8, 12, labels).to_csv("runs.csv", index=False)
    assert "part-of-scale" not in answer(f"import runs.csv {option} -o data.nc")["notice_codes"]

    fit = answer("calibrate data.nc --holdout 0.5 --chains 2 --warmup 100 --draws 100 -o fit.nc")
    assert set(fit["parameters"][f"accept[{labels[0]},{labels[1]}]"]) == {"mean", "hdi_low", "hdi_high", "ess", "r_hat"}
    assert fit["parameters"][f"accept[{labels[0]},{labels[1]}]"]["mean"] == pytest.approx(0.5, abs=0.1)
    assert fit["parameters"][f"accept[{labels[1]},{labels[0]}]"]["mean"] == pytest.approx(0.15, abs=0.1)

    checked = answer("validate fit.nc data.nc -o check.nc")
    assert checked["crps"] < checked["crps_baselines"]["no_change"] / 2
    assert checked["coverage_90"] > 0.75

    even = ",".join("1" for _ in labels)
    what_if = f"--committed 0.1 --committed-opinion {labels[0]}"
    forecast = answer(f"simulate fit.nc --agents 300 --start {even} --sweeps 6 --draws 20 {what_if} -o run.nc")
    assert forecast["opinions"] == labels
    assert forecast["final_shares"][0] >= 0.1
    assert (forecast["final_mean"] is None) == option.startswith("--choices")
    assert answer("transitions data.nc -o moves.nc")["counts"]["low_to_high"]["debates"] > 0

    answer("report run.nc check.nc fit.nc moves.nc data.nc -o report.html")
    page = (tmp_path / "report.html").read_text()
    assert "agree" not in re.sub("agreement[ -]drift", "", page)
    assert "<b>" not in page


def test_a_fit_and_data_on_different_scales_are_refused_with_both(tmp_path):
    plain_runs.table(plain_runs.step_toward, [1, 5, 3], 2, 1).to_csv(tmp_path / "runs.csv", index=False)
    with pytest.raises(InputError, match=r"different scales: 0\.\.6 and 1\.\.5"):
        api.validate("llama3.1", api.import_data(tmp_path / "runs.csv", scale="1..5"))
    with pytest.raises(InputError, match=r"committed opinion is 7, which is not on the scale 0\.\.6"):
        api.simulate("llama3.1", agents=10, committed=0.1, committed_opinion=7)


@pytest.mark.slow
@pytest.mark.parametrize("law", ["influence", "kernel"])
def test_dyads_on_another_scale_keep_its_values(law, tmp_path):
    table = synthetic.discussions(200, seed=0).query("topic == 'tea' and framing == 'plain'")
    table.assign(opinion=5 + 2.5 * table["opinion"]).drop(columns="level").to_csv(tmp_path / "dyads.csv", index=False)
    data = api.import_data(tmp_path / "dyads.csv", scale="0..10")
    fit = api.calibrate(data, law, holdout=0.4, chains=2, warmup=100, draws=50, members=2)
    checked = api.validate(fit, data, draws=40)
    assert checked.attrs["crps"] < 0.7 * checked.attrs["crps_no_change"]

    run = api.simulate(fit, agents=200, sweeps=6, draws=4)
    assert run["opinion"].values.tolist() == list(range(11))
    assert run["mean_opinion"][:, 0].mean() == 7
    # The biases pull toward 0.88 on the scale -2..2.
    assert run["mean_opinion"][:, -1].mean() == pytest.approx(5 + 2.5 * 0.88, abs=0.8)
    assert api.report([run, fit, checked], output=tmp_path / "report.html").exists()
