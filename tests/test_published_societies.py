import pickle
import runpy
import shutil
import sys
from pathlib import Path

import pandas as pd
import pytest

SCRIPT = Path(__file__).parents[1] / "examples" / "published_societies.py"


@pytest.fixture
def convert(tmp_path, monkeypatch):
    """Runs the script on a clone, and gives the tables that it wrote."""

    def run(clone):
        folder = tmp_path / "tables"
        monkeypatch.setattr(sys, "argv", [SCRIPT.name, str(clone), str(folder)])
        runpy.run_path(str(SCRIPT), run_name="__main__")
        return {path.stem: pd.read_csv(path) for path in folder.iterdir()}

    return run


def known_rows(path, query):
    return pd.read_csv(path).query(query).reset_index(drop=True)


def test_the_specialists_run_equals_the_published_tables(published, convert):
    made = convert(published / "originals" / "coevolve-sim")
    assert set(made) == {"runs", "agents", "edges", "opinions"}
    for table, rows in made.items():
        known = known_rows(published / "savcisens2026" / f"{table}.csv", "run == 'r000'")
        pd.testing.assert_frame_equal(rows, known, rtol=0, atol=0.0005)


def test_only_the_two_specialist_scenarios_are_read(published, convert, tmp_path):
    runs = Path("data/outputs/runs/zeroshot")
    for scenario in ["experts", "random_experts", "random_roles"]:
        shutil.copytree(published / "originals" / "coevolve-sim" / runs / "experts", tmp_path / runs / scenario)
    made = convert(tmp_path)["runs"]
    assert list(made["scenario"]) == ["experts", "random_experts"]
    assert made["run"].is_unique


def test_the_sweeps_with_changing_ties_equal_the_published_tables(published, convert):
    made = convert(published / "originals" / "LLM_for_Polarization")
    assert set(made) == {"runs", "edges", "opinions"}
    assert made["runs"].to_dict("records") == [{"run": "gun_control", "topic": "gun_control"}]
    for table in ["opinions", "edges"]:
        known = known_rows(published / "piao2026" / f"{table}.csv", "run == 'gun_control' and sweep <= 2")
        pd.testing.assert_frame_equal(made[table], known)


def test_each_topic_is_a_run_with_its_sweeps_in_numerical_order(published, convert, tmp_path):
    sample = published / "originals" / "LLM_for_Polarization" / "source_data" / "Gun Control" / "epoch_run0.pkl"
    for topic in ["Abortion Ban", "Gun Control"]:
        folder = tmp_path / "source_data" / topic
        folder.mkdir(parents=True)
        for sweep in [2, 10]:
            shutil.copyfile(sample, folder / f"epoch_run{sweep}.pkl")
    made = convert(tmp_path)
    for table in ["opinions", "edges"]:
        order = made[table][["run", "sweep"]].drop_duplicates().to_numpy().tolist()
        assert order == [["abortion_ban", 2], ["abortion_ban", 10], ["gun_control", 2], ["gun_control", 10]]


class Call:
    """Pickles as a call of a function."""

    def __init__(self, function, *arguments):
        self.call = function, arguments

    def __reduce__(self):
        return self.call


@pytest.mark.parametrize("function", [print, pd.read_pickle, pd.Series])
def test_a_pickle_that_names_another_function_is_refused(function, convert, tmp_path, capsys):
    folder = tmp_path / "source_data" / "Tea"
    folder.mkdir(parents=True)
    (folder / "epoch_run0.pkl").write_bytes(pickle.dumps(Call(function, str(tmp_path / "absent"))))
    with pytest.raises(SystemExit, match=rf"epoch_run0\.pkl: it asks for .*\.{function.__name__},"):
        convert(tmp_path)
    assert not capsys.readouterr().out
    assert not (tmp_path / "tables").exists()


def test_a_folder_that_is_neither_clone_is_refused_in_one_line(convert, tmp_path):
    with pytest.raises(SystemExit, match=r"^.* has neither .*coevolve-sim.*LLM_for_Polarization.*$"):
        convert(tmp_path)
    assert not (tmp_path / "tables").exists()
