"""Without a table [audit], the audit is at the question's own size: whole runs, or a sample of situations."""

import json
from collections import Counter

import numpy as np
import pytest
from llm.faulty_server import completion, conformist, question
from loop import stand_in

from doxasim import api

pytestmark = [pytest.mark.slow, pytest.mark.usefixtures("brief")]
GAME = "protocol = 'game'\nagents = 20000\nsweeps = 4\noutcome = 'final_share'\nopinion = 'A'\n"


def study(server, folder, asked, calls):
    path = stand_in.study(server, folder, asked, f"calls = {calls}", audit="")
    path.write_text(path.read_text().replace("[audit]", ""))
    return path


def assert_nothing_was_asked_twice(server):
    assert max(Counter(json.dumps(request["messages"]) for request in server.requests).values()) == 1


def test_a_budget_that_covers_every_prompt_buys_exact_runs(server, tmp_path):
    server.respond = conformist
    result = api.loop(study(server, tmp_path, GAME + "memory = 2", 100))
    real = api.load(tmp_path / "loop-results" / "audit" / "data.nc")
    assert (real["agents"].values.tolist(), real.attrs["exact"]) == ([20_000] * 3, 1)
    assert result.attrs["calls"] == len(server.requests) == 21
    assert float(result["mean"][-1]) == pytest.approx(float(real["shares"][:, -1, 0].mean()), abs=0.02)


def test_a_smaller_budget_buys_a_sample_and_a_rerun_buys_nothing(server, tmp_path):
    server.respond = conformist
    result = api.loop(path := study(server, tmp_path, GAME + "memory = 4", 90))
    assert result.attrs["calls"] == len(server.requests) == 90
    assert result.attrs["verdict"] == "passes"
    assert not (tmp_path / "loop-results" / "audit.nc").exists()
    assert api.loop(path).equals(result)
    assert api.loop(study(server, tmp_path, GAME + "memory = 4", 150)).attrs["calls"] == len(server.requests) <= 150
    assert_nothing_was_asked_twice(server)


def test_errors_that_the_fit_did_not_expect_fail_the_sample_and_widen_the_answer(server, tmp_path):
    def changes_its_mind(request):
        return completion("", {"A": 0.5, "B": 0.5} if len(server.requests) <= 70 else {"A": 0.98, "B": 0.02})

    server.respond = changes_its_mind
    result = api.loop(study(server, tmp_path, GAME + "memory = 4", 90))
    assert (result.attrs["verdict"], result.attrs["widening"] > 3) == ("fails", True)
    width = (result["high"] - result["low"]).values
    assert width[-1] > 3 * width[-2]


@pytest.mark.parametrize(
    ("keys", "calls"), [("scale = '1..3'", 200), ("protocol = 'dyad'\nrounds = 1", 400)], ids=["debates", "dyads"]
)
def test_large_debates_and_dyads_are_audited_on_meetings_of_their_own(server, tmp_path, keys, calls):
    result = api.loop(study(server, tmp_path, f"agents = 3000\nsweeps = 3\n{keys}", calls))
    assert result.attrs["calls"] == len(server.requests) <= calls
    assert "fresh sample of 20 meetings" in result.attrs["reason"]
    assert np.isfinite(result["audit_z"]).all()
    assert len({(request["seed"], question(request)) for request in server.requests}) == len(server.requests)
