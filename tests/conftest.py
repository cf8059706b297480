import gc
import os
import pickle
import threading
from functools import cache
from pathlib import Path

import pytest
import synthetic
import synthetic_forums
import synthetic_games
import synthetic_views
from filelock import FileLock
from hypothesis import settings
from llm.faulty_server import Server

from doxasim import api
from doxasim.records import files
from doxasim.society.scenario import Mixed, Scenario

# Tracing for JAX makes millions of lasting objects, which the collector would go through again and again.
gc.set_threshold(100_000, 50, 100)
settings.register_profile("quick", derandomize=True, max_examples=30, deadline=None, database=None)
settings.load_profile("quick")
# Each of xdist's workers keeps to a core, since waking JAX's threads on another one costs a fifth of the time.
if (worker := os.environ.get("PYTEST_XDIST_WORKER")) and hasattr(os, "sched_setaffinity"):
    cores = sorted(os.sched_getaffinity(0))
    os.sched_setaffinity(0, [cores[int(worker.removeprefix("gw")) % len(cores)]])


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    """A test that needs a shared fit or the published data is slow, whether it says so or not."""
    for item in items:
        if {"shared", "published"} & set(item.fixturenames):
            item.add_marker(pytest.mark.slow)


@pytest.fixture(scope="session", autouse=True)
def two_cores_and_kept_files():
    """The engine shares its work among threads on any machine, and each file of the repository is parsed only once."""
    read, repository = files._read, Path(__file__).parents[1]
    kept = cache(read)
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("doxasim.machine.cores", lambda: 2)
        patch.setattr(files, "_read", lambda x: kept(x).copy(deep=True) if x.is_relative_to(repository) else read(x))
        yield


@pytest.fixture
def server():
    with Server() as running:
        threading.Thread(target=running.serve_forever, args=[0.01], daemon=True).start()
        yield running
        running.closing.set()
        running.shutdown()


@pytest.fixture(scope="session")
def published():
    folder = Path(__file__).parents[2] / "shared" / "data"
    if not folder.is_dir():
        pytest.skip("the published data are not in ../shared/data")
    return folder


@pytest.fixture(scope="session")
def shared(tmp_path_factory):
    """`shared(name, make)` calls `make` once for all of xdist's workers, and gives each a copy of its result."""
    own = tmp_path_factory.getbasetemp()
    folder = own.parent if "PYTEST_XDIST_WORKER" in os.environ else own

    def result(name, make):
        path = folder / f"{name}.pickle"
        with FileLock(path.with_suffix(".lock")):
            if not path.exists():
                path.write_bytes(pickle.dumps(make()))
        return pickle.loads(path.read_bytes())

    return result


@pytest.fixture(scope="session")
def debate_data(tmp_path_factory):
    """Ten synthetic runs with every step listed."""
    path = tmp_path_factory.mktemp("debates") / "debates.csv"
    synthetic.runs(synthetic.law(), Scenario(Mixed(140), shares=(1,) * 7), 15, range(10)).to_csv(path, index=False)
    return api.import_data(path)


@pytest.fixture(scope="session")
def debate_fit(shared, debate_data):
    return shared("debate_fit", lambda: api.calibrate(debate_data, holdout=0.4, chains=2, warmup=200, draws=300))


@pytest.fixture(scope="session")
def dyad_data(tmp_path_factory):
    path = tmp_path_factory.mktemp("dyads") / "dyads.csv"
    synthetic.discussions(400, seed=0).to_csv(path, index=False)
    return api.import_data(path)


@pytest.fixture(scope="session")
def influence_fit(shared, dyad_data):
    return shared("influence_fit", lambda: api.calibrate(dyad_data, "influence", holdout=0.2))


@pytest.fixture(scope="session")
def jumpy_data(tmp_path_factory):
    path = tmp_path_factory.mktemp("jumpy") / "dyads.csv"
    synthetic.jumpy_discussions(3000, seed=0).to_csv(path, index=False)
    return api.import_data(path, topic="tea")


@pytest.fixture(scope="session")
def kernel_fit(shared, jumpy_data):
    return shared("kernel_fit", lambda: api.calibrate(jumpy_data, "kernel", holdout=0.25, members=4))


@pytest.fixture(scope="session")
def game_data():
    """Forty synthetic games of 20 agents, who begin without a past and remember two meetings."""
    return api.import_data(synthetic_games.tables(range(40)), choices="a,b")


@pytest.fixture(scope="session")
def game_fit(shared, game_data):
    return shared("game_fit", lambda: api.calibrate(game_data))


@pytest.fixture(scope="session")
def view_data():
    """Thirty synthetic societies of 40 agents with three tempers, on three topics."""
    return api.import_data(synthetic_views.tables(range(30)), scale=synthetic_views.WORDS)


@pytest.fixture(scope="session")
def view_fit(shared, view_data):
    return shared("view_fit", lambda: api.calibrate(view_data, holdout=0.4))


@pytest.fixture(scope="session")
def rewiring_data():
    """One synthetic society of 400, in which listeners drop speakers."""
    return api.import_data(synthetic_views.one_long_run(), scale=synthetic_views.WORDS)


@pytest.fixture(scope="session")
def rewiring_fit(shared, rewiring_data):
    return shared("rewiring_fit", lambda: api.calibrate(rewiring_data, holdout_after=8))


@pytest.fixture(scope="session")
def count_data():
    """Synthetic probes on three topics, and the shares of two ramps on each."""
    return api.import_data(synthetic_forums.tables(), choices="no,yes")


@pytest.fixture(scope="session")
def count_fit(shared, count_data):
    return shared("count_fit", lambda: api.calibrate(count_data, only="probes"))
