import runpy
import sys
from pathlib import Path

import nbclient
import nbformat
import pytest

from doxasim import api

EXAMPLES = Path(__file__).parents[1] / "examples"
pytestmark = pytest.mark.slow


def test_the_notebook_runs_and_draws_its_plot(tmp_path):
    notebook = nbformat.read(EXAMPLES / "tour.ipynb", as_version=4)
    nbclient.NotebookClient(notebook, resources={"metadata": {"path": tmp_path}}).execute()
    assert any("image/png" in output.get("data", {}) for cell in notebook.cells for output in cell.get("outputs", []))


def test_a_users_own_law_is_calibrated_validated_and_simulated(monkeypatch):
    monkeypatch.setattr(sys, "argv", ["own_law.py"])
    made = runpy.run_path(str(EXAMPLES / "own_law.py"), run_name="__main__")
    accept = made["fit"]["posterior"]["accept"].mean(["chain", "draw"])
    assert accept.sel(pair="0,1") == accept.sel(pair="4,3") > accept.sel(pair="0,6")
    assert made["validation"].attrs["units"] == 3
    assert made["run"].sizes["draw"] == 20


@pytest.mark.parametrize("name", ["first_opinion", "three_agents"])
def test_a_users_law_with_a_state_or_a_protocol_recovers_its_parameters_and_is_reported(name, tmp_path, monkeypatch):
    monkeypatch.setattr(sys, "argv", [name, str(tmp_path)])
    made = runpy.run_path(str(EXAMPLES / f"{name}.py"), run_name="__main__")
    for parameter, truth in made["TRUTH"].items():
        draws = made["fit"]["posterior"][parameter]
        assert float(draws.mean()) == pytest.approx(truth, abs=3 * float(draws.std()))
        assert draws.std() < 0.2 * truth
    assert made["validation"].attrs["crps"] < made["validation"].attrs["crps_no_change"]
    assert made["validation"].attrs["coverage_90"] > 0.75
    assert made["law"].name in made["page"].read_text()


def test_the_network_papers_study_answers_for_each_fit(tmp_path):
    where = {"agents": 100, "minority": 0.5, "homophily": [0.5, 1], "reverse": False}
    chances = api.sweep(EXAMPLES / "network_paper.toml", where=where, output=tmp_path)["probability"]
    assert chances.sizes["fit"] == 3
    assert chances.sel(fit="llama3.1", homophily=1, outcome="polarisation") > 0.5


def test_the_authors_games_become_tables_that_import(published, tmp_path, monkeypatch):
    monkeypatch.setattr(sys, "argv", ["published_games.py", str(published / "originals" / "AI-norms"), str(tmp_path)])
    runpy.run_path(str(EXAMPLES / "published_games.py"), run_name="__main__")
    made, known = (
        api.import_data(folder, choices="M,Q", where={"model": "llama2-70b", "choices": "M_Q"})["fingerprint"].values
        for folder in (tmp_path, published / "ashery2025")
    )
    assert sorted(made) == sorted(known)
