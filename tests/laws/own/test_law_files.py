"""A user's law in a file, from the command line."""

import json

import pytest
from click.testing import CliRunner
from laws import known_societies

from doxasim import InputError, api
from doxasim.cli import main
from doxasim.laws.own import definition

LAW = """
from pathlib import Path

from doxasim import api

Path(__file__).with_suffix(".ran").touch()
law = api.AgentLaw("filed", {"stay": "Normal(0, 2)"}, lambda params, view: params["stay"] * (view.options == view.own))
"""
QUICK = "--chains 2 --warmup 100 --draws 100"


def doxasim(line):
    """Run a command as a new process would, which knows no user's law."""
    definition.DEFINED.pop("filed", None)
    return CliRunner().invoke(main, line.split())


@pytest.mark.slow
def test_a_law_in_a_file_is_fitted_compared_and_run_only_where_that_file_is_named(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "mine.py").write_text(LAW)
    known_societies.data(known_societies.runs("stubborn")).to_netcdf("data.nc")
    assert doxasim(f"calibrate data.nc --law mine.py:law {QUICK} -o fit.nc").exit_code == 0
    assert api.load("fit.nc").attrs["law_source"] == LAW

    (tmp_path / "mine.ran").unlink()
    simulate = "simulate fit.nc --agents 20 --sweeps 2 --draws 2"
    assert "name the law that was fitted with --law FILE.py:NAME" in doxasim(simulate).output
    assert not (tmp_path / "mine.ran").exists()
    assert doxasim(f"{simulate} --law mine.py:law").exit_code == 0

    compared = doxasim(f"compare data.nc --law mine.py:law --laws voter {QUICK} --json")
    assert set(json.loads(compared.stdout)["ranking"]) == {"filed", "voter"}
    (tmp_path / "mine.py").write_text(LAW.replace("==", "<="))
    assert "behaves differently" in doxasim(f"{simulate} --law mine.py:law").output


@pytest.mark.parametrize(
    ("text", "address", "cause"),
    [
        (LAW, "mine.py", "as FILE.py:NAME"),
        (LAW, "yours.py:law", "There is no file yours.py"),
        (LAW, "mine.py:lwa", "Unknown law in mine.py 'lwa'. Did you mean 'law'"),
        ("law = 3", "mine.py:law", "Unknown law in mine.py"),
        ("law = (", "mine.py:law", "failed with SyntaxError"),
        ("raise SystemExit(2)", "mine.py:law", "failed with SystemExit"),
    ],
)
def test_a_file_without_that_law_is_refused_with_the_cause(text, address, cause, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "mine.py").write_text(text)
    with pytest.raises(InputError, match=cause):
        api.load_law(address)
