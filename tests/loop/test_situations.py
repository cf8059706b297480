import json

import numpy as np
import pytest
from llm.faulty_server import conformist
from loop import stand_in

from doxasim import InputError, api
from doxasim.loop import visits
from doxasim.records.experiments import Experiment

GAME = """protocol = "game"
memory = 2
agents = 12
start = [1, 0]
sweeps = 6
outcome = "tipping_threshold"
committed_opinion = "B"
"""
VIEW = """protocol = "view"
personas = "personas.csv"
agents = 400
homophily = 0.5
start = [1, 1, 1, 1, 1]
sweeps = 3
"""


def study(server, folder, question, calls, audit="sweeps = 2", model=""):
    server.respond = conformist
    return stand_in.study(server, folder, question, f"calls = {calls}", audit, model)


@pytest.mark.slow
@pytest.mark.usefixtures("brief")
def test_a_game_is_asked_each_visited_memory_once_and_finds_the_threshold(server, tmp_path):
    result = api.loop(study(server, tmp_path, GAME, 400))
    assert result.attrs["stopped_by"].startswith("having asked every situation")
    assert result["meetings"].max() == 1
    everything = api.collect_game(
        api.LLM("stand-in", "openai", base_url=server.url), tmp_path / "all", memory=2, spread=300
    )
    truth = api.tipping(api.calibrate(everything), committed_opinion="B", agents=12, start=[1, 0], sweeps=6, draws=400)
    assert float(result["mean"][-1]) == pytest.approx(float(truth["threshold"].mean()), abs=0.02)
    audited = Experiment.load(tmp_path / "loop-results" / "audit" / "data.nc")
    assert [(run.roster.committed >= 0).sum() for run in audited.runs] == [1, 3, 5]


@pytest.mark.slow
@pytest.mark.usefixtures("few_runs")
def test_a_view_asks_about_hubs_that_its_audit_lacks_and_resumes_without_paying_twice(server, tmp_path):
    path = study(server, tmp_path, VIEW, 260, "agents = 10\nruns = 2\nsweeps = 2", "orders = ['listed', 'reversed']")
    server.fault = lambda number: 503 if number > 180 else None
    with pytest.raises(InputError, match="The fit and the report of what was collected"):
        api.loop(path)
    server.fault = lambda number: None
    result = api.loop(path)
    assert 240 < result.attrs["calls"] <= 260
    lines = (tmp_path / "loop-results" / "collected" / "journal.jsonl").read_text().splitlines()
    assert len({json.loads(line)["id"] for line in lines}) == len(lines)

    later = result["cell"].values[result["meetings"].values[0] == 0]
    assert max(sum(map(int, name.split(":")[1].split(","))) for name in later) > 20
    assert set(api.load(tmp_path / "loop-results" / "run.nc")["wording"].values) == {"listed", "reversed"}
    assert "Transcripts: collected" in (tmp_path / "loop-results" / "report.html").read_text()


def test_a_sample_of_visits_keeps_the_weight_of_the_rare_ones():
    kept, weights = visits.sample(np.append(5000.0, np.ones(2000)), 200, np.random.default_rng(0))
    assert len(kept) == 200
    assert weights[kept == 0] == 5000
    assert weights[kept > 0].sum() == pytest.approx(2000, rel=0.2)


@pytest.mark.parametrize(
    ("question", "cause"),
    [
        ("agents = 9\nmemory = 2", "memory has no meaning under the mutual protocol"),
        ("agents = 9\nprotocol = 'game'", "Choices have no mean"),
        ("agents = 9\nprotocol = 'game'\noutcome = 'tipping_threshold'", "committed_opinion"),
        ("agents = 9\nprotocol = 'view'\noutcome = 'final_share'", "needs the key opinion"),
    ],
)
def test_a_question_that_cannot_be_answered_is_refused(server, tmp_path, question, cause):
    with pytest.raises(InputError, match=cause):
        api.loop(study(server, tmp_path, question, 1000))
