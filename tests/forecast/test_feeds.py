import re

import numpy as np
import pytest
import synthetic_feeds as made
from llm.faulty_server import conformist, question

from doxasim import InputError, api
from doxasim.scales.scale import Scale
from doxasim.society import feeds

SOCIETY = {
    "agents": 2000,
    "homophily": 0.5,
    "minority": 0.5,
    "links": 5,
    "start": made.START,
    "sweeps": 12,
    "draws": 16,
}


@pytest.fixture(scope="module")
def data():
    return api.import_data(made.tables(), scale="1..5")


@pytest.fixture(scope="module")
def fit(shared, data):
    return shared("feed_fit", lambda: api.calibrate(data, holdout=0.1))


@pytest.mark.parametrize(
    ("feed", "expected"),
    [
        (feeds.Feed("chronological"), [1, 1, 1]),
        (feeds.Feed("alike", np.log(4)), [4, 2, 1]),
        (feeds.Feed("opposed", np.log(4)), [1, 2, 4]),
        (feeds.Feed("extreme", np.log(4)), [4, 1, 4]),
        (feeds.Feed("popular", np.log(4)), [2, 2, 4]),
        (feeds.Feed("chronological", beyond=0.5), [7, 7, 10]),
    ],
)
def test_each_feed_favours_its_posts(feed, expected):
    offer, rng = feeds.offer(Scale(3), feed.leanings, np.array([1, 1, 2])), np.random.default_rng(0)
    shown = feeds.read(offer, np.zeros(20_000, int), np.ones((20_000, 3)), 1, rng)
    assert shown.mean(axis=0) == pytest.approx(np.divide(expected, sum(expected)), abs=0.012)


def test_a_followed_post_is_read_once_and_only_posts_from_beyond_fill_up():
    for beyond, read in (0, [[1, 0, 1]]), (1e-9, [[1, 2, 1]]):
        offer = feeds.offer(Scale(3), feeds.Feed("alike", beyond=beyond).leanings, np.array([0, 1, 0]))
        assert feeds.read(offer, np.array([0]), np.array([[1, 0, 1]]), 4, np.random.default_rng(0)).tolist() == read


def test_a_log_with_gaps_forecasts_another_feed(fit):
    assert fit["posterior"]["feed_alike"].mean() == pytest.approx(3, abs=0.3)
    run = api.simulate(fit, **SOCIETY, feed="chronological")
    for name, alike in {"shares": 0, "baseline_shares": 3}.items():
        assert abs(run[name].mean("draw") - made.shares(20_000, 12, alike)).max() < 0.05
    assert (run["spread_difference"][:, -1] < 0).all()
    assert (run["polarisation_difference"][:, -1] < 0).all()


def test_only_surveyed_sweeps_are_stored_and_scored(fit, data):
    assert np.flatnonzero(data["shares"][0, :, 0].notnull()).tolist() == [0, 3, 6, 9, 12]
    scores = api.validate(fit, data, draws=20)
    assert scores["time"].values.ravel().tolist() == [0, 3, 6, 9, 12]
    assert scores.attrs["crps"] < scores.attrs["crps_no_change"]


def test_a_feed_as_an_event_acts_from_its_sweep_in_both_engines(fit, monkeypatch):
    monkeypatch.setattr("doxasim.surrogate.paths.LEAST_AGENTS", 2000)
    asked = SOCIETY | {"sweeps": 3, "draws": 4, "events": "sweep=2 feed=opposed strength=5 beyond=0.3"}
    kernel, general = (api.simulate(fit, **asked, engine=engine) for engine in ("cpu", "jax"))
    assert abs(kernel["shares"] - general["shares"]).max() < 0.003
    assert not kernel["spread_difference"][:, :3].any()
    assert (kernel["spread_difference"][:, 3] < 0).all()


def test_a_feed_needs_readers_and_a_number_of_posts(view_fit):
    with pytest.raises(InputError, match="agents who read their neighbours"):
        api.simulate("llama3.1", agents=20, feed="alike")
    with pytest.raises(InputError, match="--reads"):
        api.simulate(view_fit, agents=20, start=[1, 1, 1], feed="alike")


@pytest.mark.parametrize("agents", [40, 6000])
def test_real_agents_are_shown_the_feed(server, tmp_path, agents):
    server.respond = conformist
    llm = api.LLM("m", backend="openai", base_url=server.url, check=False)
    design = {"agents": agents, "start": [1, 0, 0, 0, 1], "sweeps": 1, "reads": 2}
    data = api.collect_view(llm, tmp_path, **design, feed="opposed", feed_strength=30)
    shown = [re.search(r"so far: (\d).*\n.*answer: (\d) .* from (\d)", question(one)) for one in server.requests]
    assert sorted(found.groups() for found in shown) == [("1", "5", "2"), ("5", "1", "2")]
    assert data["feed"].item() == "opposed"
