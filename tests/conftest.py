import threading
from pathlib import Path

import pytest
import synthetic
import synthetic_games
import synthetic_views
from hypothesis import settings
from llm.faulty_server import Server

from doxasim import api
from doxasim.society.scenario import Mixed, Scenario

settings.register_profile("quick", derandomize=True, max_examples=30, deadline=None, database=None)
settings.load_profile("quick")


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
def debate_data(tmp_path_factory):
    """Ten synthetic runs with every step listed."""
    path = tmp_path_factory.mktemp("debates") / "debates.csv"
    synthetic.runs(synthetic.law(), Scenario(Mixed(140), shares=(1,) * 7), 15, range(10)).to_csv(path, index=False)
    return api.import_data(path)


@pytest.fixture(scope="session")
def debate_fit(debate_data):
    return api.calibrate(debate_data, holdout=0.4, chains=2, warmup=200, draws=300)


@pytest.fixture(scope="session")
def dyad_data(tmp_path_factory):
    path = tmp_path_factory.mktemp("dyads") / "dyads.csv"
    synthetic.discussions(400, seed=0).to_csv(path, index=False)
    return api.import_data(path)


@pytest.fixture(scope="session")
def influence_fit(dyad_data):
    return api.calibrate(dyad_data, "influence", holdout=0.2)


@pytest.fixture(scope="session")
def jumpy_data(tmp_path_factory):
    path = tmp_path_factory.mktemp("jumpy") / "dyads.csv"
    synthetic.jumpy_discussions(3000, seed=0).to_csv(path, index=False)
    return api.import_data(path, topic="tea")


@pytest.fixture(scope="session")
def kernel_fit(jumpy_data):
    return api.calibrate(jumpy_data, "kernel", holdout=0.25, members=4)


@pytest.fixture(scope="session")
def game_data():
    """Forty synthetic games of 20 agents, who begin without a past and remember two meetings."""
    return api.import_data(synthetic_games.tables(range(40)), choices="a,b")


@pytest.fixture(scope="session")
def game_fit(game_data):
    return api.calibrate(game_data)


@pytest.fixture(scope="session")
def view_data():
    """Thirty synthetic societies of 40 agents with three tempers, on three topics."""
    return api.import_data(synthetic_views.tables(range(30)), scale=synthetic_views.WORDS)


@pytest.fixture(scope="session")
def view_fit(view_data):
    return api.calibrate(view_data, holdout=0.4)


@pytest.fixture(scope="session")
def rewiring_data():
    """One synthetic society of 400, in which listeners drop speakers."""
    return api.import_data(synthetic_views.one_long_run(), scale=synthetic_views.WORDS)


@pytest.fixture(scope="session")
def rewiring_fit(rewiring_data):
    return api.calibrate(rewiring_data, holdout_after=8)
