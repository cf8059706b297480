"""Columns under other names, and names that look like numbers."""

import numpy as np
import pandas as pd
import pytest
from click.testing import CliRunner

from doxasim import InputError, api, protocols
from doxasim.cli import main
from doxasim.records import files
from doxasim.records.experiments import Experiment


def debates():
    """Three runs of four agents and two sweeps."""
    run, sweep, agent = np.indices((3, 2, 4)).reshape(3, -1)
    opinions = {"discussant_opinion": 6 * (agent % 2), "opponent_opinion": run + 1, "discussant_step": 0}
    return pd.DataFrame({"run": run, "sweep": sweep, **opinions, "neighbourhood": "mixed", "start": "polarised"})


def discussions():
    discussion, round_, role = np.indices((4, 2, 2)).reshape(3, -1)
    table = pd.DataFrame({"discussion": discussion, "round": round_, "role": np.take(protocols.DYAD.roles, role)})
    framing = np.where(discussion % 2, "negated", "plain")
    return table.assign(opinion=(discussion + round_ + role) % 5 - 2, topic="tea", framing=framing)


@pytest.fixture
def imported(tmp_path):
    def read(table, **options):
        table.to_csv(tmp_path / "table.csv", index=False)
        return api.import_data(tmp_path / "table.csv", **options)

    return read


@pytest.mark.parametrize(
    ("make", "ours", "theirs"),
    [
        *[(debates, "run", name) for name in ("run_id", "RunID", "Run No.", "trial", "seed", "world")],
        *[(debates, "sweep", name) for name in ("iteration", "timestep", "sweeep", "day")],
        (debates, "neighbourhood", "neighborhood"),
        (debates, "discussant_step", "discussant_delta"),
        (debates, "opponent_opinion", "oponent_opinion"),
        (discussions, "framing", "frame"),
        (discussions, "discussion", "conversation_id"),
    ],
)
def test_a_column_that_would_change_the_result_is_refused_until_it_is_mapped(imported, make, ours, theirs):
    table = make().rename(columns={ours: theirs})
    with pytest.raises(InputError, match=f"--column {ours}={theirs.lower().replace(' ', '_')}"):
        imported(table)
    assert imported(table, columns={ours: theirs}).equals(imported(make()))


def test_a_refused_column_can_be_ignored_or_kept_as_a_condition(imported):
    table = discussions().rename(columns={"framing": "frame"})
    assert "frame" not in imported(table, ignore_columns="frame").coords
    assert list(imported(table, columns={"frame": "frame"})["frame"]) == ["plain", "negated"] * 2


@pytest.mark.parametrize("dropped", [[], ["run"], ["run", "sweep"]])
def test_harmless_columns_are_named_and_change_nothing(imported, dropped):
    table = debates().query("run == 0").drop(columns=dropped)
    rows = np.arange(len(table))
    extra = {
        "index": rows,
        "time": 1_700_000_000 + rows // 2,
        "timestamp": [f"2026-01-01 12:00:{row:02}" for row in rows],
        "opponent_text": [f"I say {row}" for row in rows],
        "prompt_tokens": 100 + rows % 3,
        "discussant_id": rows % 4,
    }
    data = imported(table.assign(**extra))
    assert data.equals(imported(table))
    (text,) = [notice.text for notice in files.notices_of(data) if notice.code == "unused-columns"]
    assert all(name in text for name in extra)
    assert "discussant_id (did you mean discussant?)" in text


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"columns": {"model": "llm"}}, "Unknown column 'llm'"),
        ({"ignore_columns": ["stat"]}, "Did you mean 'start'"),
        ({"columns": {"modle": "start"}}, "Did you mean 'model'"),
        ({"columns": {"run": "start"}}, "has both run and start"),
        ({"columns": {"model": "start"}, "ignore_columns": "start"}, "two uses"),
    ],
)
def test_a_wrong_mapping_is_refused(imported, options, cause):
    with pytest.raises(InputError, match=cause):
        imported(debates(), **options)


def test_the_advice_for_several_societies_in_a_run_keeps_the_runs_apart(imported):
    table = pd.concat(debates().assign(table=number) for number in (1, 2)).sort_values("run", kind="stable")
    with pytest.raises(InputError, match=r"--column run=run\+table"):
        imported(table)
    with pytest.raises(InputError, match=r"--column run=run\+table"):
        imported(table, columns={"run": "table"})
    assert imported(table, columns={"run": "run+table"}).sizes["run"] == 6


def test_the_command_maps_and_ignores_columns(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    debates().rename(columns={"run": "run_id", "neighbourhood": "neighborhood"}).to_csv("d.csv", index=False)
    CliRunner().invoke(main, "import d.csv -o d.nc --column run=run_id --ignore-column neighborhood")
    assert api.load("d.nc").sizes["run"] == 3


@pytest.mark.slow
@pytest.mark.parametrize("key", ["model", "statement", "prompt", "batch"])
@pytest.mark.parametrize("names", [["3.1", "3.10", "3.2"], ["007", "7", "70"]])
def test_names_stay_text(imported, tmp_path, key, names):
    table = debates().assign(**{key: np.repeat(names, 8)})
    imported(table, output=tmp_path / "data.nc")
    stored = api.load(tmp_path / "data.nc")
    assert list(stored[key].values) == names
    for run, name in enumerate(names):
        assert [run.name for run in Experiment.load(stored, {key: name}).runs] == [str(run)]
        assert list(imported(table, where={key: name})["run"]) == [str(run)]


def test_stated_names_and_topics_stay_text(imported, tmp_path):
    stated = {"model": "3.10", "noise": "0.50"}
    imported(discussions().drop(columns="topic"), topic="007", stated=stated, output=tmp_path / "data.nc")
    data = api.load(tmp_path / "data.nc")
    assert set(data["topic"].values) == {"007"}
    assert set(data["model"].values) == {"3.10"}
    assert set(data["noise"].values) == {0.5}
    with pytest.raises(InputError, match=r"Nothing has model=3\.1\."):
        Experiment.load(data, {"model": "3.1"})


@pytest.mark.parametrize("key", ["temperature", "noise"])
def test_a_number_matches_in_any_spelling(imported, key):
    table = debates().assign(**{key: np.repeat(["0.5", "0.50", "1"], 8)})
    data = imported(table)
    for spelling in ("0.50", ".5", 0.5):
        assert len(Experiment.load(data, {key: spelling})) == 2
        assert imported(table, where={key: spelling}).sizes["run"] == 2


def test_a_name_that_a_release_stored_as_a_number_is_found(imported):
    data = imported(debates()).assign_coords(model=("run", [3.1, 3.1, 7.0]))
    assert len(Experiment.load(data, {"model": "3.1"})) == 2
    assert len(Experiment.load(data, {"model": 7})) == 1
