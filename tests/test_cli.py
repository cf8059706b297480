import json
import subprocess
import sys
from pathlib import Path

import pytest
from click.testing import CliRunner

from doxasim.cli import main
from doxasim.cli.reporting import _named_files
from doxasim.records import files


@pytest.fixture(autouse=True)
def _in_scratch_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def answer(line):
    result = CliRunner().invoke(main, [*line.split(), "--json"], catch_exceptions=False)
    assert result.exit_code == 0, result.stderr
    return json.loads(result.stdout)


def test_help_loads_no_heavy_library():
    code = "import sys, doxasim.cli; print(*{'jax', 'torch', 'numpy', 'xarray'} & set(sys.modules))"
    assert subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=True).stdout == "\n"


@pytest.mark.slow
def test_the_report_of_a_forecast_loads_no_compiler():
    run = Path(__file__).parent / "stored" / "v2" / "run.nc"
    code = f"from doxasim import api; import sys; api.report({str(run)!r}, output='r.html'); print(*sys.modules)"
    loaded = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=True).stdout.split()
    assert {"jax", "numba", "matplotlib"} & set(loaded) == {"matplotlib"}


def test_a_fit_is_validated_simulated_and_reported_command_by_command(debate_data, debate_fit, tmp_path):
    """`test_any_scale.py` calibrates by command."""
    files.save(debate_data.copy(), "data.nc")
    files.save(debate_fit.copy(), "fit.nc")
    checked = answer("validate fit.nc data.nc --sweeps 10 -o check.nc")
    assert checked["crps"] < checked["crps_baselines"]["no_change"]
    assert answer("network --agents 1e3 --links 2 --minority 0.2 --homophily 0.7 -o net.csv")["edges"] == 1996
    forecast = answer("simulate fit.nc --network net.csv --sweeps 5 --draws 3 -o run.nc")
    assert sum(forecast["final_shares"]) == pytest.approx(1)
    answer("report run.nc check.nc fit.nc -o report.html")
    assert "extrapolation" in (tmp_path / "report.html").read_text()


@pytest.mark.slow
def test_the_demo_reports_a_forecast_with_its_validation(tmp_path):
    answer("demo -o demo --agents 20000 --sweeps 5 --draws 2")
    page = (tmp_path / "demo" / "report.html").read_text()
    assert page.index("forecasts a million") < page.index("forecasts 200") < page.index("SmolLM2-1.7B, held out")
    assert "passes, on 8 held-out runs" in page
    assert len(page.encode()) < 3e6


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        ("network --agents 100 --homophily nan -o out.nc", "homophily"),
        ("network --agents 100 -o out.xyz", ".nc, .csv or .graphml"),
        ("simulate llama3.1 --agents 2 --links 3 --homophily 0.5 -o out.nc", "more agents than links"),
        ("simulate llama3.1 --agents 1e12 -o out.nc", "GB"),
        ("simulate llama3.1 --agents 100 --order synchronous -o out.nc", "cannot move opponents"),
        ("simulate llama3.1 --agents 100 --start 1,2 -o out.nc", "7 shares"),
        ("simulate llama3.1 --agents 100 --seed -1 -o out.nc", "seed"),
        ("simulate llama --agents 100 -o out.nc", "llama3.1-aware"),
        ("import missing.csv -o out.nc", "no file"),
        ("calibrate missing.nc -o out.nc", "no file"),
        ("report llama3.1 -o .", "is a folder"),
    ],
)
def test_bad_input_gets_one_line_and_leaves_no_file(line, cause, tmp_path):
    result = CliRunner().invoke(main, line.split(), catch_exceptions=False)
    assert result.exit_code == 1
    assert result.stderr.splitlines()[-1].startswith("Error: ")
    assert cause in result.stderr.splitlines()[-1]
    assert not list(tmp_path.iterdir())


@pytest.mark.slow
@pytest.mark.parametrize("line", ["simulate llama3.1 --agents 20 --sweeps 1 --draws 2", "transitions {debates}"])
def test_a_command_names_its_scale(line):
    words = line.format(debates=Path(__file__).parent / "stored" / "v1" / "debates.nc").split()
    assert "Scale: 0..6\n" in CliRunner().invoke(main, words).stdout
    assert json.loads(CliRunner().invoke(main, [*words, "--json"]).stdout)["scale"] == "0..6"


def test_a_ready_fit_keeps_its_whole_name_beside_a_named_file():
    assert list(_named_files(("Mine=run.nc", "llama3.1", "llama3.1-aware", "fit.nc"))) == [
        "Mine",
        "llama3.1",
        "llama3.1-aware",
        "fit",
    ]


def test_the_list_of_ready_fits_does_not_claim_to_write_a_file():
    result = CliRunner().invoke(main, ["models", "-o", "fits.csv"])
    assert result.exit_code
    assert "go with --rebuild" in result.output
