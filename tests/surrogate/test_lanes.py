"""Lanes beside the paths that they stand in for: number for number, and else in distribution."""

import numpy as np
import pytest
from surrogate.known_laws import MEDDLING, classical, on_general_path

from doxasim import api, machine
from doxasim.forecast.options import Options
from doxasim.forecast.simulation import Forecast
from doxasim.laws import table
from doxasim.netgen import RandomNetwork, network
from doxasim.surrogate import engine, paths

pytestmark = [pytest.mark.slow, pytest.mark.xdist_group("lanes")]
NETWORK = {"agents": 300, "homophily": 0.4, "sweeps": 4}


@pytest.fixture(autouse=True)
def small_societies_share(monkeypatch):
    monkeypatch.setattr(paths, "LEAST_AGENTS", 100)
    monkeypatch.setattr(machine, "cores", lambda: 1)


def both(fit, **options):
    shared, apart = (api.simulate(fit, independent=independent, **options) for independent in (False, True))
    assert '"independent": false' in shared.attrs["settings"]
    return shared, apart


def on_both_paths(fit, **options):
    in_lanes = api.simulate(fit, **options)
    with on_general_path():
        return in_lanes, api.simulate(fit, independent=True, **options)


@pytest.mark.parametrize(
    ("fit", "options"),
    [
        ("llama3.1", {"history": True}),
        ("llama3.1", {"chance": "fresh", "mix": {"gemma3-aware": 0.3}, **MEDDLING}),
        ("llama3.1-aware", {"start": [1] * 7, **MEDDLING}),
        ("llama3.1", {"homophily": None}),
        ("llama3.1", {"events": ["sweep=1 cut=0.3", "sweep=2 add=0.2", "sweep=2 commit=0.1 opinion=0 on=hubs"]}),
        ("specialists", {"start": [2, 1, 2], "reads": 4}),
        (
            "llama3.1-70b",
            {
                "start": [1, 0],
                "committed": 0.2,
                "committed_opinion": "Q",
                "events": ["sweep=2 broadcast=0.2 opinion=Q"],
            },
        ),
        ("friedkin-johnsen", {"start": [1] * 7, **MEDDLING}),
        ("voter", {"chance": "frozen"}),
    ],
)
def test_a_draw_that_leads_its_lanes_is_that_of_a_single_lane(fit, options):
    if fit in table.LAWS:
        fit = classical(api.load("llama3.1"), fit, **{"weight": 0.5, "anchor": 0.3} if fit != "voter" else {})
    shared, apart = both(fit, draws=36, **NETWORK | options)
    assert shared.isel(draw=[0, 32]).equals(apart.isel(draw=[0, 32]))
    assert not shared.isel(draw=1).equals(apart.isel(draw=1))


def test_a_draw_depends_on_neither_the_number_of_draws_nor_the_cores(monkeypatch):
    options = NETWORK | {"start": [1] * 7, "history": True}
    many = api.simulate("llama3.1", draws=19, **options)["opinions"]
    monkeypatch.setattr(machine, "cores", lambda: 64)
    assert api.simulate("llama3.1", draws=3, **options)["opinions"].equals(many[:3])
    assert len(np.unique(many[:, -1], axis=0)) == 19


def test_readers_on_several_cores_answer_as_on_one(monkeypatch):
    options = NETWORK | {"start": [2, 1, 2], "history": True}
    many = api.simulate("specialists", draws=16, **options)[["opinions", "shares", "same_side"]]
    monkeypatch.setattr(machine, "cores", lambda: 3)
    assert api.simulate("specialists", draws=16, **options)[list(many)].equals(many)


def gap(one, other):
    """The greatest difference of two means over draws, in standard errors."""
    error = np.sqrt((one.var("draw") + other.var("draw")) / one.sizes["draw"]) + 1e-3
    return float((abs(one.mean("draw") - other.mean("draw")) / error).max())


@pytest.fixture(scope="module")
def graph():
    return api.network(agents=2000, homophily=0.4)


@pytest.mark.parametrize(
    ("name", "shares"),
    [
        ("voter", {}),
        ("majority", {}),
        ("bounded-confidence", {"weight": 0.6, "confidence": 0.7}),
        ("friedkin-johnsen", {"weight": 0.8, "anchor": 0.4}),
    ],
)
def test_classical_readers_agree_with_the_general_path_and_another_rate_is_noticed(view_fit, graph, name, shares):
    def moved(run):
        """A voter's rate does not show in the mean shares."""
        return (run["opinions"].diff("sweep") != 0).mean("agent")

    options = {"network": graph, "start": [5, 1, 3], "sweeps": 3, "draws": 16, "history": True}
    shared, apart = on_both_paths(classical(view_fit, name, **shares), **options)
    assert max(gap(shared[key], apart[key]) for key in ("shares", "same_side", "mean_neighbours")) < 3.5
    assert gap(moved(shared), moved(apart)) < 3.5
    slower = api.simulate(classical(view_fit, name, rate=0.5, **shares), **options)
    assert gap(moved(slower), moved(apart)) > 5


@pytest.mark.parametrize(
    "more",
    [
        {},
        {
            "chance": "frozen",
            "committed": 0.1,
            "committed_opinion": "neither",
            "events": ["sweep=1 broadcast=0.5 opinion=neither"],
        },
    ],
)
def test_the_response_law_agrees_with_the_general_path(graph, more):
    """With the same law in the same draw, their difference is chance alone."""
    rng, fitted = np.random.default_rng(0), api.load("specialists")["personas"].to_dataset()
    traits = fitted["label"].to_pandas().sample(2000, replace=True, random_state=rng).reset_index(drop=True)
    shared, apart = on_both_paths(
        "specialists", network=graph, traits=traits, start=[2, 1, 2], sweeps=5, draws=16, **more
    )
    for key in "shares", "same_side":
        difference = shared[key] - apart[key]
        assert gap(difference, 0 * difference) < 3.5


@pytest.mark.parametrize(("fit", "options"), [("llama3.1", {"protocol": "stubborn"}), ("mixtral-8x7b", {})])
def test_the_synchronous_order_gives_the_numbers_of_jax(graph, fit, options):
    """Both paths have the same luck, so an answer differs only where the rounding of its threshold does."""
    options = options | {"network": graph, "sweeps": 3, "draws": 9, "committed": 0.05, "committed_opinion": 1}
    in_lanes = api.simulate(fit, **options)
    with on_general_path():
        np.testing.assert_allclose(api.simulate(fit, **options)["free_shares"], in_lanes["free_shares"], atol=0.002)


def test_a_killed_run_in_lanes_resumes_to_the_same_result(tmp_path, monkeypatch):
    forecast = Forecast.from_options(table.open_fit("llama3.1-70b"), Options.from_table(NETWORK | {"draws": 16}))
    rule, stop = forecast._job(0, 16).rule, iter([0, 16, 16])
    monkeypatch.setattr("doxasim.surrogate.checkpoints._SECONDS_BETWEEN_SAVES", 0)
    monkeypatch.setattr("doxasim.surrogate.lanes.running._MEETINGS_PER_CALL", 1)
    with pytest.raises((StopIteration, RuntimeError)):
        engine.run(rule, forecast.scenario, forecast.schedule, 0, lambda _: next(stop), tmp_path)
    done = []
    resumed = engine.run(rule, forecast.scenario, forecast.schedule, 0, done.append, tmp_path)
    assert done == [48, 16]
    np.testing.assert_array_equal(resumed.counts, engine.run(rule, forecast.scenario, forecast.schedule, 0).counts)


def test_a_tipping_search_in_lanes_finds_the_leaders_own_threshold():
    options = {"committed_opinion": "Q", "start": [1, 0], "draws": 16, "committed_on": "hubs"} | NETWORK
    shared, apart = (api.tipping("llama3.1-70b", independent=x, **options)["threshold"] for x in (False, True))
    assert shared[0] == apart[0]
    assert shared.std() > 0


def test_offsets_of_64_bits_give_the_same_forecast(monkeypatch):
    narrow = api.simulate("llama3.1", draws=16, **NETWORK)
    monkeypatch.setattr(network, "MOST_NARROW_ENDS", 10)
    assert RandomNetwork(300, 3, 0.3, 0.4).generate(np.random.default_rng(0)).offsets.dtype == np.int64
    assert api.simulate("llama3.1", draws=16, **NETWORK).equals(narrow)


def test_voters_hear_a_broadcaster_as_on_the_general_path_and_keep_their_luck(view_fit, graph):
    events = [f"sweep={sweep} broadcast={share} opinion=unsure" for sweep, share in enumerate([1e-12, 0.6])]
    options = {"network": graph, "start": [5, 1, 3], "sweeps": 3, "draws": 16, "events": events}
    shared, apart = on_both_paths(classical(view_fit, "voter"), **options)
    assert not shared["difference"][:, :2].any()
    assert gap(shared["shares"], apart["shares"]) < 3.5 < gap(shared["shares"], shared["baseline_shares"])


def test_a_mix_of_unlike_laws_shares_its_luck_with_the_plain_forecast():
    voter = classical(api.load("llama3.1"), "voter")
    run = api.simulate(voter, mix={"llama3.1": 0}, agents=50, sweeps=3, draws=4)
    assert run["shares"].diff("sweep").any()
    assert not run["difference"].any()
