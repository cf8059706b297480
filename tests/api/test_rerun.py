import shutil
from pathlib import Path

import networkx as nx
import pytest

from doxasim import InputError, api
from doxasim.records import ready

TUTORIAL = Path(__file__).parents[2] / "examples" / "tutorial"
pytestmark = pytest.mark.slow


@pytest.fixture
def study(tmp_path):
    folder = Path(shutil.copytree(TUTORIAL, tmp_path / "study"))
    shutil.copy(ready.locate("llama3.1"), folder / "fit.nc")
    society = {"network": folder / "edges.csv", "opinions": folder / "opinions.csv"}
    changes = {"events": ["sweep=2 broadcast=0.3 opinion=0"], "mix": {"llama3.1": 0.3}, "symmetric": True}
    api.simulate(folder / "fit.nc", **society, **changes, sweeps=4, draws=3, seed=5, output=folder / "run.nc")
    return folder


def test_a_run_is_repeated_after_its_folder_has_moved(study):
    moved = study.rename(study.with_name("moved"))
    again = api.rerun(moved / "run.nc")
    assert again.attrs["same_numbers"] == 1
    assert again.equals(api.load(moved / "run.nc"))


def test_every_input_that_is_missing_or_has_changed_is_named(study):
    (study / "fit.nc").rename(study / "old.nc")
    edges = (study / "edges.csv").read_text()
    (study / "edges.csv").write_text(edges.rpartition("\n")[0].rpartition("\n")[0])
    with pytest.raises(InputError, match=r"the fit fit.nc is missing; the network \S*edges.csv has changed"):
        api.rerun(study / "run.nc")
    again = api.rerun(study / "run.nc", inputs={"fit": study / "old.nc", "network": TUTORIAL / "edges.csv"})
    assert again.attrs["same_numbers"] == 1


def test_an_input_from_memory_is_asked_for_and_another_one_is_noticed():
    graph = nx.karate_club_graph()
    run = api.simulate("llama3.1", network=graph, start=[1] * 7, sweeps=3, draws=2)
    with pytest.raises(InputError, match="the network was only in memory"):
        api.rerun(run)
    assert api.rerun(run, inputs={"network": graph}).attrs["same_numbers"] == 1
    assert "rerun-differs" in api.rerun(run, inputs={"network": nx.path_graph(34)}).attrs["notice_codes"]


def test_a_tipping_point_is_repeated():
    point = api.tipping("llama3.1", agents=30, committed_opinion=0, sweeps=5, draws=4)
    assert api.rerun(point).attrs["same_numbers"] == 1


def test_a_run_of_the_first_release_is_refused_with_the_cause():
    with pytest.raises(InputError, match="earlier doxasim"):
        api.rerun(Path(__file__).parents[1] / "stored" / "v1" / "run.nc")
