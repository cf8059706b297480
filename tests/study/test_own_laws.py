"""A study names a user's law by its file, and writes out a user's protocol."""

import distributed
import numpy as np
import pandas as pd
import pytest

from doxasim import InputError, api
from doxasim.api import reporting

pytestmark = pytest.mark.slow

LAW = """
from doxasim import api

def logits(params, view):
    return params["stay"] * (view.options == view.own) + {pull} * view.heard

law = api.AgentLaw("follower", {{"stay": "Normal(0, 2)"}}, logits)
"""
STUDY = """
[data]
sources = "meetings.csv"
scale = "0..2"
protocol = {name = "duo", roles = ["host", "guest"], hears = "all"}
[calibrate]
law = "laws/mine.py:law"
chains = 2
warmup = 100
draws = 50
[simulate]
agents = 30
sweeps = 3
draws = 20
"""


@pytest.fixture
def folder(tmp_path, monkeypatch):
    monkeypatch.setattr(reporting, "report", lambda results, output, title: output)
    opinions = np.random.default_rng(0).integers(3, size=(60, 3))
    pd.DataFrame(opinions, columns=["host_opinion", "guest_opinion", "host_after"]).to_csv(
        tmp_path / "meetings.csv", index=False
    )
    (tmp_path / "laws").mkdir()
    (tmp_path / "laws" / "mine.py").write_text(LAW.format(pull=0))
    return tmp_path


def test_the_stages_of_a_law_are_made_again_when_its_file_changes(folder):
    (folder / "study.toml").write_text(STUDY)
    assert api.run(folder / "study.toml")["run"].attrs["protocol"] == "duo"
    assert api.run(folder / "study.toml").attrs["ran"] == []
    (folder / "laws" / "mine.py").write_text(LAW.format(pull=0.5))
    assert api.run(folder / "study.toml").attrs["ran"] == ["fit", "run"]

    stored = "[simulate]\nfit = 'study-results/fit.nc'\nlaw = 'laws/mine.py:law'\nagents = 30\nsweeps = 3\ndraws = 20"
    (folder / "stored.toml").write_text(stored)
    assert api.run(folder / "stored.toml").attrs["ran"] == ["run"]
    (folder / "laws" / "mine.py").write_text(LAW.format(pull=0.25))
    with pytest.raises(InputError, match="follower"):
        api.run(folder / "stored.toml")


def test_a_worker_runs_a_law_whose_file_it_cannot_see(folder):
    (folder / "study.toml").write_text(STUDY + "[sweep]\nreverse = [false, true]")
    here = api.sweep(folder / "study.toml", output=folder / "here")
    local = {"host": "127.0.0.1", "dashboard_address": None, "n_workers": 1, "threads_per_worker": 1}
    with distributed.LocalCluster(**local) as cluster:
        assert api.sweep(folder / "study.toml", scheduler=cluster.scheduler_address).equals(here)

    # A law that fits alike may still forecast otherwise, so no cell is reused.
    (folder / "laws" / "mine.py").write_text(LAW.format(pull="0 * 1"))
    api.sweep(folder / "study.toml", output=folder / "here")
    assert len(list(folder.glob("here/cells/*.nc"))) == 4
