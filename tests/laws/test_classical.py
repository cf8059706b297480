import networkx as nx
import numpy as np
import pytest
import synthetic_views
import textbook
from scipy import stats

from doxasim import InputError, api
from doxasim.laws.classical import bounded_confidence, degroot, friedkin_johnsen, majority, voter
from doxasim.netgen import named
from doxasim.protocols import STUBBORN, VIEW
from doxasim.scales.scale import Scale
from doxasim.society.scenario import Scenario
from doxasim.surrogate import engine

GRAPH = nx.barabasi_albert_graph(12, 2, seed=1)
NETWORK = named.build(named.from_networkx(GRAPH))[0]
LISTENS = nx.to_numpy_array(GRAPH) / NETWORK.degree[:, None]
pytestmark = pytest.mark.slow
QUICK = {"chains": 2, "warmup": 150, "draws": 100}


def history(rule, opinions, sweeps, order="synchronous"):
    scenario = Scenario(NETWORK, opinions=np.array(opinions), scale=rule.grid.scale)
    return engine.run(rule, scenario, engine.Schedule(sweeps, order, history=True), 0).opinions


@pytest.mark.parametrize(("protocol", "order"), [(VIEW, "synchronous"), (STUBBORN, "sequential")])
def test_a_voters_opinion_wins_with_its_degree_weighted_share(protocol, order):
    start = np.argsort(np.argsort(-NETWORK.degree)) < 3
    rule = textbook.rule(voter, protocol, Scale(2), 4000, rate=0.3)
    end = history(rule, start, 500, order)[:, -1]
    wins, weighted = int(end[:, 0].sum()), NETWORK.degree @ start / NETWORK.degree.sum()
    assert (end == end[:, :1]).all()
    assert stats.binomtest(wins, 4000, weighted).pvalue > 0.01
    assert stats.binomtest(wins, 4000, start.mean()).pvalue < 1e-9


@pytest.mark.parametrize(("update", "anchor"), [(degroot, 0), (friedkin_johnsen, 0.4)])
def test_the_mean_of_the_averaging_laws_is_their_matrix_power(update, anchor):
    start = np.random.default_rng(0).integers(21, size=12)
    held = history(textbook.rule(update, VIEW, Scale(21, low=-10), 2000, weight=0.6, anchor=anchor), start, 6)
    matrix, expected = 0.4 * np.eye(12) + 0.6 * LISTENS, start
    for sweep in range(1, 7):
        expected = anchor * start + (1 - anchor) * matrix @ expected
        np.testing.assert_allclose(held[:, sweep].mean(axis=0), expected, atol=0.06)
        # Each sweep's rounding moves an agent by less than a step.
        assert np.abs(held[:, sweep] - expected).max() < sweep


def test_the_majority_rule_follows_the_most_heard():
    start = np.arange(12) % 2
    after, heard = history(textbook.rule(majority, VIEW, Scale(2), 2000), start, 1)[:, 1], LISTENS @ start
    np.testing.assert_allclose(after.mean(axis=0), (1 + np.sign(heard.round(6) - 0.5)) / 2, atol=0.04)


@pytest.mark.parametrize(("confidence", "merges"), [(0.45, False), (0.75, True)])
def test_camps_merge_only_within_the_bound_of_confidence(confidence, merges):
    rule = textbook.rule(bounded_confidence, VIEW, Scale(11), 20, weight=0.5, confidence=confidence)
    end = history(rule, 2 + 6 * (np.arange(12) % 2), 300)[:, -1]
    assert (np.ptp(end, axis=1) == (0 if merges else 6)).all()


def test_a_voters_rate_and_noise_are_recovered():
    def lazy_voter(own, shares, temper, topic):
        return 0.9 * (0.4 * shares + 0.6 * np.eye(3)[own]) + 0.1 / 3

    data = api.import_data(synthetic_views.tables(range(24), law=lazy_voter), scale=synthetic_views.WORDS)
    mean = api.calibrate(data, "voter", **QUICK)["summary"]["mean"].to_series()
    assert mean.to_dict() == pytest.approx({"rate": 0.4, "noise": 0.1}, abs=0.03)


def test_averaging_needs_an_order_and_a_rate_must_be_a_share(game_data):
    with pytest.raises(InputError, match="have no order"):
        api.calibrate(game_data, "degroot")
    with pytest.raises(InputError, match="rate lies between 0 and 1"):
        api.calibrate(game_data, "voter", priors={"rate": "HalfNormal(1)"})
