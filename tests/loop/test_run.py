import subprocess
import sys
import threading

import pytest
from loop import stand_in

from doxasim import InputError, api
from doxasim.records import files
from doxasim.scales.scale import Scale

pytestmark = pytest.mark.slow


def study(server, folder, loop="calls = 420", question=""):
    return stand_in.study(server, folder, f"agents = 6\nsweeps = 3\n{question}", loop)


def test_a_killed_loop_pays_for_nothing_twice_keeps_its_budget_and_can_be_extended(server, tmp_path, monkeypatch):
    monkeypatch.setattr("doxasim.report.page.write", lambda *_, **__: None)
    whole, calls = api.loop(study(server, tmp_path / "whole")), len(server.requests)
    assert 400 < calls == whole.attrs["calls"] <= 420
    assert whole.attrs["stopped_by"] == "calls"
    assert whole.attrs["verdict"] in ("rough", "fails", "too little data")
    assert "did not finish" not in whole.attrs["reason"]

    path, reached = study(server, tmp_path / "killed"), threading.Event()
    server.fault = lambda number: reached.set() if number >= calls + 300 else None
    with subprocess.Popen([sys.executable, "-m", "doxasim", "loop", path], stderr=subprocess.DEVNULL) as process:
        assert reached.wait(200)
        process.kill()
    assert api.loop(path).equals(whole)
    # Only the batch that was under way is asked again.
    assert len(server.requests) <= 2 * calls + 8

    before, more = len(server.requests), api.loop(study(server, tmp_path / "killed", "calls = 600"))
    assert len(server.requests) - before == more.attrs["calls"] - calls > 150
    assert more.isel(round=slice(whole.sizes["round"]))["mean"].equals(whole["mean"])


@pytest.mark.parametrize(("loop", "rule"), [("calls = 9000\ntolerance = 5", "tolerance"), ("tokens = 20000", "tokens")])
@pytest.mark.usefixtures("brief")
def test_the_output_says_which_rule_stopped_it(server, tmp_path, loop, rule):
    server.tokens = 120
    result = api.loop(study(server, tmp_path, loop))
    assert result.attrs["stopped_by"] == rule
    assert result.attrs["tokens"] <= 20000


def test_a_budget_too_small_is_refused_before_any_call_with_the_least_that_would_do(server, tmp_path):
    with pytest.raises(InputError, match="The least that would do is 312 calls"):
        api.loop(study(server, tmp_path, "calls = 311"))
    assert not server.requests


@pytest.mark.usefixtures("few_runs")
def test_a_backend_that_fails_midway_leaves_a_fit_and_a_report(server, tmp_path):
    server.fault = lambda number: 500 if number > 260 else None
    with pytest.raises(InputError, match=r"500.*The fit and the report"):
        api.loop(study(server, tmp_path, "calls = 900\nstart_from = 'llama3.1'"))
    assert api.simulate(tmp_path / "loop-results" / "fit.nc", agents=20, sweeps=2).attrs["law"] == "transition"
    assert "a failure of the backend" in (tmp_path / "loop-results" / "report.html").read_text()


@pytest.mark.usefixtures("brief")
def test_the_loop_runs_on_dyads_and_is_audited_on_their_networks(server, tmp_path):
    result = api.loop(study(server, tmp_path, "calls = 540", "protocol = 'dyad'\nrounds = 1"))
    assert result.sizes["cell"] == 25
    assert result.sizes["round"] > 1
    assert api.load(tmp_path / "loop-results" / "audit.nc").sizes["run"] == 3


@pytest.mark.usefixtures("brief")
def test_the_loop_of_debates_keeps_the_scale_that_the_question_gives(server, tmp_path):
    api.loop(study(server, tmp_path, "calls = 320", "scale = '1..7'"))
    for name in ("fit.nc", "audit.nc"):
        assert files.scale_of(api.load(tmp_path / "loop-results" / name)) == Scale(7, low=1)
