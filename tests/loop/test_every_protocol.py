"""The loop is the same under every protocol: with wordings, personas, a tipping question and an earlier fit."""

import json
import shutil
from pathlib import Path

import numpy as np
import pytest
from llm.faulty_server import conformist
from loop import stand_in

from doxasim import api
from doxasim.llm.journal import Journal
from doxasim.records import files

pytestmark = [pytest.mark.slow, pytest.mark.usefixtures("brief")]

# Each protocol's keys in [question], and the calls for its first round and audit with a little to spare.
PROTOCOLS = {
    "mutual": ("protocol = 'mutual'\nscale = '1..3'\ncommitted_opinion = 1", 160),
    "stubborn": ("protocol = 'stubborn'\naware = true\nscale = '1..3'\ncommitted_opinion = 1", 640),
    "dyad": ("protocol = 'dyad'\nrounds = 1\ncommitted_opinion = -2", 600),
    "game": ("protocol = 'game'\nmemory = 3\nstart = [1, 0]\ncommitted_opinion = 'B'", 170),
    "view": ("protocol = 'view'\ncommitted_opinion = 1", 130),
    "forum": ("protocol = 'forum'\ncommitted_opinion = 1", 130),
    "roundtable": ("protocol = 'roundtable'\nscale = '1..3'\ncommitted_opinion = 1", 320),
}
WORDINGS = """
[plain]
[terse]
argue = "Why?"
probe_lead = "My number: "
answer_lead = "My answer: "
"""
LAW = """
from doxasim import api

def logits(params, view):
    return params["stay"] * (view.options == view.own) + params["follow"] * view.heard * {sign}

law = api.AgentLaw("follower", {{"stay": "Normal(0, 2)", "follow": "HalfNormal(2)"}}, logits)
"""


@pytest.mark.parametrize("protocol", PROTOCOLS)
def test_a_loop_takes_wordings_personas_a_threshold_and_an_earlier_fit(server, tmp_path, monkeypatch, protocol):
    monkeypatch.setattr("doxasim.loop.rounds._GROWTH", 10)
    keys, calls = PROTOCOLS[protocol]
    server.respond = conformist if protocol in ("game", "view", "forum") else server.respond
    asked = f"{keys}\nagents = 6\nsweeps = 3\npersonas = 'personas.csv'\noutcome = 'tipping_threshold'"

    def loop(name, more=""):
        model = "check = false\nwordings = '../wordings.toml'"
        path = stand_in.study(server, tmp_path / name, asked, f"calls = {calls}\n{more}", "runs = 1\nsweeps = 1", model)
        return api.loop(path), api.load(tmp_path / name / "loop-results" / "fit.nc")

    (tmp_path / "wordings.toml").write_text(WORDINGS)
    course, fit = loop("first")
    assert course.sizes["round"] > 1
    assert course.attrs["calls"] <= calls
    assert course["low"][-1] <= course["mean"][-1] <= course["high"][-1]
    assert np.isfinite(course["audit_z"]).all()
    assert set(api.load(tmp_path / "first" / "loop-results" / "tipping.nc")["wording"].values) == {"plain", "terse"}
    assert '"sceptic' in json.dumps(server.requests).replace("temper: ", '"')

    # Equal first rounds, of which the second also has what the earlier loop learnt.
    again, later = loop("second", "tolerance = 9\nstart_from = '../first/loop-results/fit.nc'")
    assert "imagined-meetings" in [notice.code for notice in files.notices_of(later)]
    assert later.attrs["units"] > fit.attrs["units"] or protocol == "dyad"
    assert again["meetings"][0].sum() == course["meetings"][0].sum()


def test_an_earlier_fit_narrows_the_first_round_and_draws_it_to_its_own_answer(server, tmp_path, debate_fit):
    society, truth = {"agents": 30, "start": [1] * 7, "sweeps": 5}, tmp_path / "earlier.nc"
    files.save(debate_fit, truth)
    keys = "\n".join(f"{key} = {value}" for key, value in society.items())

    def first_round(name, start):
        loop, audit = f"calls = 184\ntolerance = 9\n{start}", "runs = 1\nsweeps = 1\nagents = 4"
        return api.loop(stand_in.study(server, tmp_path / name, keys, loop, audit)).isel(round=0)

    alone, started = first_round("alone", ""), first_round("started", f"start_from = '{truth}'")
    expected = float(api.simulate(truth, **society, draws=400)["mean_opinion"][:, -1].mean())
    assert started["high"] - started["low"] < alone["high"] - alone["low"]
    assert float(started["mean"]) == pytest.approx(expected, abs=0.15)
    assert abs(alone["mean"] - expected) > 0.15


def test_a_loop_fits_a_law_from_a_file_and_answers_anew_when_that_changes(server, tmp_path):
    server.respond = conformist
    keys = "protocol = 'view'\nagents = 20\nstart = [0, 0, 0, 1, 3]\nsweeps = 3"
    path = stand_in.study(server, tmp_path, keys, "calls = 50\nlaw = 'mine.py:law'", "runs = 1\nsweeps = 1\nagents = 4")
    (tmp_path / "mine.py").write_text(LAW.format(sign="1"))
    first, calls = api.loop(path), len(server.requests)
    assert api.load(tmp_path / "loop-results" / "fit.nc").attrs["law_source"] == LAW.format(sign="1")
    (tmp_path / "mine.py").write_text(LAW.format(sign="-1"))
    changed = api.loop(path)
    assert len(server.requests) == calls
    assert changed["mean"][-1] < first["mean"][-1] - 0.5


@pytest.mark.parametrize("name", ["debates", "dyads", "game", "view"])
def test_a_half_finished_loop_of_format_2_goes_on_without_paying_twice(server, tmp_path, monkeypatch, name):
    server.respond, used, has = conformist, set(), Journal.__contains__
    monkeypatch.setattr(Journal, "__contains__", lambda self, call: has(self, call) and not used.add(call.id))
    folder = shutil.copytree(Path(__file__).parent / "format2" / name, tmp_path / name)
    study, results = folder / "loop.toml", folder / "loop-results"
    study.write_text(study.read_text().format(url=server.url))
    kept = json.loads((results / "rounds.json").read_text())
    lines = [line for path in results.glob("*/journal.jsonl") for line in path.read_text().splitlines()]

    course = api.loop(study)
    assert len(server.requests) == course.attrs["calls"] - len(lines) > 0
    assert course["mean"].values[: len(kept["rounds"])].tolist() == [done["mean"] for done in kept["rounds"]]
    assert course["meetings"][len(kept["rounds"])].sum() == sum(kept["planned"])
    # Every call that the old folder paid for is used, so none was asked again under another name.
    assert {json.loads(line)["id"] for line in lines} <= used
