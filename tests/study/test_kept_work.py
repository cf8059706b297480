"""Kept work is reused only if it is whole and is the study's own."""

import functools

import pytest

from doxasim import api
from doxasim.api import fitting, reporting, studies
from doxasim.api.results import deliver
from doxasim.records import files

FORECAST = "output = 'results'\n[simulate]\nfit = 'llama3.1'\nagents = 20\nsweeps = 3\ndraws = 2\n"


@pytest.fixture
def study(tmp_path, monkeypatch):
    # Drawing the page would take most of the time.
    monkeypatch.setattr(reporting, "report", lambda results, output, title: output)

    def written(text):
        (tmp_path / "study.toml").write_text(text)
        return tmp_path / "study.toml"

    return written


def codes(result):
    return [notice.code for notice in files.notices_of(result)]


def test_a_stage_file_that_another_command_replaced_is_made_again(study, tmp_path, caplog):
    first = api.run(study(FORECAST))
    assert api.run(study(FORECAST)).attrs["ran"] == []
    api.simulate("llama3.1", agents=20, sweeps=3, draws=2, seed=1, output=tmp_path / "results" / "run.nc")
    again = api.run(study(FORECAST))
    assert again.attrs["ran"] == ["run"]
    assert again["run"]["shares"].equals(first["run"]["shares"])
    assert "run.nc is not the file" in caplog.text


@pytest.mark.parametrize("content", [b"", b'{"run": "ab', b"[]", b"\xff\x00"])
def test_a_damaged_record_of_the_stages_is_made_again(study, tmp_path, caplog, content):
    api.run(study(FORECAST))
    (tmp_path / "results" / "stages.json").write_bytes(content)
    assert api.run(study(FORECAST)).attrs["ran"] == ["run"]
    assert "stages.json is empty or damaged" in caplog.text
    assert api.run(study(FORECAST)).attrs["ran"] == []


def test_a_study_maps_columns(study, tmp_path, monkeypatch):
    (tmp_path / "d.csv").write_text("trial,discussant_opinion,opponent_opinion,discussant_step\na,0,6,1\nb,6,0,0\n")

    @functools.wraps(fitting.calibrate)
    def without_fitting(data, seed, output):
        return deliver(data, output)

    monkeypatch.setattr(studies, "_COMMANDS", studies._COMMANDS._replace(calibrate=without_fitting))
    stages = api.run(study("[data]\nsources = 'd.csv'\ncolumns = {run = 'trial'}"))
    assert list(stages["data"]["run"].values) == ["a", "b"]


@pytest.mark.parametrize("share", [0, 0.5])
def test_a_cell_that_is_cut_off_is_made_again(study, tmp_path, share):
    path = study(FORECAST + "[sweep]\nreverse = [false, true]")
    whole = api.sweep(path)
    cell = next(tmp_path.glob("results/cells/*.nc"))
    cell.write_bytes(cell.read_bytes()[: int(share * cell.stat().st_size)])
    again = api.sweep(path)
    assert again.equals(whole)
    assert "made-again" in codes(again)
    assert "made-again" not in codes(api.sweep(path))


@pytest.mark.parametrize("share", [0, 0.5])
def test_a_checkpoint_that_is_cut_off_is_made_again(tmp_path, caplog, share):
    options = {"agents": 20, "sweeps": 3, "draws": 2, "checkpoint": tmp_path}
    whole = api.simulate("llama3.1", **options)
    (kept,) = tmp_path.glob("*.npz")
    api.simulate("llama3.1", **options)
    assert "damaged" not in caplog.text
    kept.write_bytes(kept.read_bytes()[: int(share * kept.stat().st_size)])
    assert api.simulate("llama3.1", **options).equals(whole)
    assert "is cut off or damaged" in caplog.text


def test_a_sweep_keeps_an_earlier_result_unless_it_has_all_of_its_cells(study, tmp_path):
    grid = FORECAST + "[sweep]\nreverse = [false, true]"
    api.sweep(study(grid), where={"reverse": True})
    larger = api.sweep(study(grid))
    assert "earlier-sweep" not in codes(larger)
    other = api.sweep(study(grid), seed=1)
    assert "earlier-sweep" in codes(other)
    (earlier,) = tmp_path.glob("results/sweep-*.nc")
    assert api.load(earlier).equals(larger)
    assert api.load(tmp_path / "results" / "sweep.nc").equals(other)
