import json
import subprocess
import sys
import time
from contextlib import ExitStack
from pathlib import Path

import distributed
import pytest
import synthetic

from doxasim import InputError, api
from doxasim.api import studies
from doxasim.society.scenario import Mixed, Scenario

SWEEP = """
[simulate]
sweeps = 10
draws = 20
[sweep]
fit = ["llama3.1", "gemma3-aware"]
agents = [1e2]
reverse = [false, true]
homophily = [0, 0.5, 1]
"""
STUDY = """
[data]
sources = "debates.csv"
[calibrate]
holdout = 0.5
chains = 2
warmup = 100
draws = 50
[simulate]
agents = 1e3
sweeps = 5
"""


def written(folder, text):
    (folder / "study.toml").write_bytes(text.encode())
    return folder / "study.toml"


@pytest.mark.slow
def test_a_study_runs_from_data_to_report_and_reuses_finished_stages(tmp_path):
    synthetic.runs(synthetic.law(), Scenario(Mixed(30), shares=(1,) * 7), 4, range(2)).to_csv(tmp_path / "debates.csv")
    first = api.run(written(tmp_path, STUDY))
    assert first.attrs["ran"] == ["data", "fit", "validation", "run"]
    saved_on_windows = "\ufeff" + STUDY.replace("sweeps = 5", "sweeps = 6").replace("\n", "\r\n")
    assert api.run(written(tmp_path, saved_on_windows)).attrs["ran"] == ["run"]
    assert "After 6 sweeps" in (tmp_path / "study-results" / "report.html").read_text()


@pytest.mark.parametrize(
    ("command", "text", "cause"),
    [
        (api.run, STUDY.replace("holdout", "holdot"), r"\[calibrate\].*Did you mean 'holdout'"),
        (api.run, STUDY.replace("[simulate]", "[simulat]"), "Did you mean 'simulate'"),
        (api.run, STUDY + 'protocol = "mutal"', "Did you mean 'mutual'"),
        (api.run, STUDY + "homophily = 2", "homophily must be a number from 0 to 1"),
        (api.run, STUDY.replace("= 5\n", '= "five"\n'), "sweeps: .*integer"),
        (api.run, STUDY.replace('"debates.csv"', "“debates.csv”"), "line 3"),
        (api.sweep, SWEEP.replace("gemma3-aware", "gemma3"), "Did you mean 'gemma3-aware'"),
        (api.sweep, SWEEP.replace("0.5, 1]", "0.5, 1.5]"), "homophily=1.5"),
    ],
)
def test_a_wrong_key_or_value_is_named_before_any_work(tmp_path, command, text, cause):
    with pytest.raises(InputError, match=cause):
        command(written(tmp_path, text))
    assert [path.name for path in tmp_path.iterdir()] == ["study.toml"]


@pytest.mark.slow
def test_a_sweep_resumes_and_its_cells_are_what_simulate_gives(tmp_path):
    study = written(tmp_path, SWEEP)
    api.sweep(study, where={"fit": "llama3.1", "reverse": False})
    kept = {path: path.stat().st_mtime_ns for path in tmp_path.glob("*/cells/*")}
    result = api.sweep(study)
    assert len(kept) == 3
    assert kept == {path: path.stat().st_mtime_ns for path in kept}
    alone = api.simulate("gemma3-aware", agents=100, reverse=True, homophily=0.5, sweeps=10, draws=20)
    assert (
        result["final_mean"].sel(fit="gemma3-aware", reverse=True, homophily=0.5) == alone["mean_opinion"][:, -1].mean()
    )
    assert result["probability"].sum("outcome").min() == pytest.approx(1)


def until(condition):
    for _ in range(6000):
        if condition():
            return
        time.sleep(0.02)
    pytest.fail("the cluster made no progress")


@pytest.mark.slow
def test_a_cluster_that_loses_a_worker_gives_the_single_machine_result(tmp_path):
    text = "[simulate]\nfit = 'llama3.1'\nagents = 2e4\nsweeps = 30\ndraws = 8\n[sweep]\nhomophily = "
    study, address = written(tmp_path, text + str([step / 12 for step in range(13)])), tmp_path / "scheduler.json"
    local = ["--host", "127.0.0.1", "--no-dashboard", "--dashboard-address", "127.0.0.1:0", "--scheduler-file", address]
    with ExitStack() as running:

        def start(module, *arguments):
            process = running.enter_context(subprocess.Popen([sys.executable, "-m", module, *arguments]))
            running.callback(process.kill)
            return process

        start("distributed.cli.dask_scheduler", "--port", "0", *local)
        workers = [
            start("distributed.cli.dask_worker", "--no-nanny", "--nthreads", "1", "--name", name, *local)
            for name in "ab"
        ]
        client = running.enter_context(distributed.Client(scheduler_file=address, timeout=120))
        client.wait_for_workers(2, timeout=120)
        sweep = start(
            "doxasim",
            "sweep",
            study,
            "--scheduler",
            json.loads(address.read_text())["address"],
            "-o",
            tmp_path / "cluster",
        )
        until(lambda: any(tmp_path.glob("cluster/cells/*.nc")))
        assert all(client.processing().values())
        workers[0].kill()
        assert sweep.wait(300) == 0
    assert api.load(tmp_path / "cluster" / "sweep.nc").equals(api.sweep(study))


def test_a_condition_that_looks_like_a_number_stays_as_it_is_written(tmp_path):
    table = Path(__file__).parents[1] / "importers" / "inputs" / "model310.csv"
    (tmp_path / "study.toml").write_text(f"[data]\nsources = ['{table}']\nwhere = {{model = 3.10}}")
    options = studies._read(tmp_path / "study.toml", None, None).tables["data"]
    assert set(api.import_data(**options)["model"].values) == {"3.10"}
