import contextlib
import json
import socket
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from surrogate.known_laws import classical

from doxasim import api, progress
from doxasim.surrogate import checkpoints, tables
from doxasim.surrogate.general import sweeps
from doxasim.surrogate.lanes import running

pytestmark = [pytest.mark.slow, pytest.mark.xdist_group("scale")]


@pytest.fixture(scope="module")
def on_one_device():
    options = {"protocol": "stubborn"}, {}
    runs = (api.simulate("llama3.1-aware", agents=40_001, homophily=0.3, sweeps=3, draws=2, **one) for one in options)
    return [np.round(run["mean_opinion"].values, 9).tolist() for run in runs]


def started(*arguments):
    command = [sys.executable, Path(__file__).with_name("devices.py"), *arguments]
    return subprocess.Popen(command, stdout=subprocess.PIPE, text=True)


def printed(process):
    try:
        return [
            json.loads(line)
            for line in process.communicate(timeout=300)[0].splitlines()
            if line.startswith("[") and line[1].isdigit()
        ]
    finally:
        process.kill()


def test_sharding_or_spreading_draws_over_devices_changes_no_number(on_one_device, view_fit, tmp_path):
    classical(view_fit, "voter").to_netcdf(tmp_path / "voter.nc")
    assert printed(started(tmp_path / "voter.nc")) == [[2, *on_one_device]] * 2 + [[2, True, True, True]]


def test_a_network_sharded_across_two_processes_gives_the_same_numbers(on_one_device):
    with socket.create_server(("127.0.0.1", 0)) as free:
        address = f"127.0.0.1:{free.getsockname()[1]}"
    processes = [started(address, str(rank)) for rank in range(2)]
    assert list(map(printed, processes)) == [[[4, *on_one_device]]] * 2


@pytest.mark.parametrize("protocol", ["stubborn", "mutual"])
def test_a_stopped_run_resumes_from_its_checkpoint_to_the_same_result(protocol, tmp_path, monkeypatch):
    options = {
        "agents": 40_001,
        "homophily": 0.3,
        "sweeps": 8,
        "draws": 1,
        "protocol": protocol,
        "tally": protocol == "mutual",
    }
    whole, done = api.simulate("llama3.1", **options), []
    monkeypatch.setattr(checkpoints, "_SECONDS_BETWEEN_SAVES", 0)
    monkeypatch.setattr(running, "_MEETINGS_PER_CALL", 1)

    def advance(sweeps):
        done.append(sweeps)
        if len(done) == 4:
            raise KeyboardInterrupt

    monkeypatch.setattr(progress, "task", lambda *_: contextlib.nullcontext(advance))
    with pytest.raises(KeyboardInterrupt):
        api.simulate("llama3.1", checkpoint=tmp_path, **options)
    assert api.simulate("llama3.1", checkpoint=tmp_path, **options).equals(whole)
    assert done[4:] == [3, 1, 1, 1, 1, 1]


@pytest.mark.parametrize("engine", ["cpu", "jax"])
def test_other_parameters_seeds_and_sweeps_compile_nothing_new(engine):
    options = {"agents": 40_001, "homophily": 0.3, "engine": engine, "draws": 1}
    api.simulate("llama3.1-aware", sweeps=2, **options)
    compiled = sweeps.run._cache_size(), tables._all_weights._cache_size()
    api.simulate("gemma3-aware", sweeps=5, seed=7, **options)
    assert (sweeps.run._cache_size(), tables._all_weights._cache_size()) == compiled
