"""A scale that a user gives keeps its values, from the import to the forecast."""

import json
from pathlib import Path

import numpy as np
import pandas as pd
import plain_runs
import pytest
import synthetic
from click.testing import CliRunner

from doxasim import InputError, api
from doxasim.cli import main
from doxasim.records import files

QUICK = {"chains": 2, "warmup": 100, "draws": 100}


@pytest.fixture(scope="module")
def sevens():
    return plain_runs.table(plain_runs.step_toward, np.arange(42) % 7, 6, 6, range(1, 8))


@pytest.mark.slow
def test_dyads_from_one_to_five_commit_agents_to_the_users_one():
    table = synthetic.discussions(120, seed=0).query("topic == 'tea' and framing == 'plain'")
    table = table.assign(opinion=table["opinion"] + 3, level=table["level"] + 3)
    data = api.import_data(table, scale="1..5")
    np.testing.assert_allclose(np.sort(data["opinion"].values.ravel()), np.sort(table["opinion"]))
    assert set(data["initiator_level"].values) == {1, 2, 3, 4, 5}

    fit = api.calibrate(data, "kernel", holdout=0.3, members=2)
    assert str(files.scale_of(api.validate(fit, data, draws=20))) == "1..5"
    run = api.simulate(fit, agents=100, start=[0, 0, 1, 0, 0], sweeps=3, draws=4, committed=0.4, committed_opinion=1)
    assert run["shares"].sel(opinion=1).isel(sweep=0).mean() == pytest.approx(0.4)
    assert run["mean_opinion"][:, 0].mean() == pytest.approx(0.4 * 1 + 0.6 * 3)
    assert run["difference"][:, -1].mean() < 0


@pytest.mark.slow
def test_debates_from_one_to_seven_keep_their_values(sevens):
    data = api.import_data(sevens, scale="1..7")
    assert data["opinion"].values.tolist() == [1, 2, 3, 4, 5, 6, 7]
    assert api.table(data, "meetings")["discussant_opinion"].tolist() == sevens["discussant_opinion"].tolist()

    fit = api.calibrate(data, holdout=0.5, **QUICK)
    assert str(files.scale_of(api.validate(fit, data, draws=20))) == "1..7"
    run = api.simulate(fit, opinions={"a": 1, "b": 7}, scale="1..7", sweeps=1, draws=2, history=True)
    assert run["opinions"][0, 0].values.tolist() == [1, 7]


def test_a_fit_on_other_numbers_is_refused_with_what_to_do(sevens):
    with pytest.raises(InputError, match=r"0\.\.6 and 1\.\.7.*write 1 as 0, 2 as 1.*a fit to data on 1\.\.7"):
        api.validate("llama3.1", api.import_data(sevens, scale="1..7"))


def test_a_stored_file_keeps_its_scale():
    stored = Path(__file__).parent / "stored" / "v2" / "dyads.nc"
    assert str(files.scale_of(api.import_data(stored))) == "-2..2"
    with pytest.raises(InputError, match="keep their own scales"):
        api.import_data(stored, scale="1..5")


def test_an_import_names_its_scale(sevens, tmp_path):
    sevens.to_csv(tmp_path / "runs.csv", index=False)
    line = ["import", str(tmp_path / "runs.csv"), "--scale", "1..7", "-o", str(tmp_path / "data.nc")]
    assert "1..7" in CliRunner().invoke(main, line).stdout
    assert json.loads(CliRunner().invoke(main, [*line, "--json"]).stdout)["scale"] == "1..7"


@pytest.mark.parametrize(
    "table",
    [
        plain_runs.table(plain_runs.step_toward, np.arange(30) % 5, 2, 1, range(1, 6)),
        pd.DataFrame({"sweep": np.arange(100) // 50, "agent": np.arange(100) % 50, "opinion": np.arange(100) % 5 + 1}),
    ],
    ids=["debates", "opinions"],
)
def test_data_from_one_to_five_are_not_put_on_the_default_scale(table):
    with pytest.raises(InputError, match=r"--scale 1\.\.5.*--scale 0\.\.6"):
        api.import_data(table)
    assert api.import_data(table, scale="0..6").sizes["opinion"] == 7
