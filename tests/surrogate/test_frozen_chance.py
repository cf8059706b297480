import functools

import numpy as np
import pytest
import synthetic
from scipy import stats
from surrogate import reference
from surrogate.known_laws import on_general_path, stepping

from doxasim import api
from doxasim.netgen import Network, RandomNetwork
from doxasim.protocols import MUTUAL, STUBBORN
from doxasim.records import files
from doxasim.scales.scale import DEBATE_SCALE
from doxasim.society.scenario import Mixed, Scenario
from doxasim.surrogate import engine

pytestmark = pytest.mark.slow
SWEEPS = 12
SCENARIOS = {
    "tree": Scenario(RandomNetwork(12, 1, 0.4, 0.2)),
    "mixed": Scenario(Mixed(4), shares=(1, 0, 0, 0, 0, 0, 1)),
}
PLAIN = synthetic.law(0.3, 0.2, reject=0.2)
TABLES = {
    "plain": synthetic.table(PLAIN),
    "aware": synthetic.table(PLAIN._replace(accept=PLAIN.accept + np.array([0.2, -0.1, 0])[:, None, None])),
}


def history(scenario, table, order, frozen=True, draws=2000):
    rule = stepping([table], STUBBORN if order == "synchronous" else MUTUAL, DEBATE_SCALE, draws, frozen)
    return engine.run(rule, scenario, engine.Schedule(SWEEPS, order, history=True), 0).opinions


@functools.cache
def plain_ends(name, law, synchronous):
    rng, ends = np.random.default_rng(1), []
    for _ in range(700):
        society = SCENARIOS[name].realise(rng)
        options = {"mutual": not synchronous, "synchronous": synchronous, "frozen": True}
        list(reference.debates(TABLES[law], society, SWEEPS, rng, **options))
        ends.append(society.opinions)
    return np.array(ends)


def least_p_value(ends, expected):
    return min(stats.ttest_ind(of(ends, axis=1), of(expected, axis=1)).pvalue for of in (np.mean, np.std))


@pytest.mark.parametrize(("name", "law"), [("tree", "plain"), ("tree", "aware"), ("mixed", "aware")])
@pytest.mark.parametrize("order", ["synchronous", "sequential"])
def test_both_paths_match_a_reference_that_remembers_every_debate(name, law, order):
    opinions = history(SCENARIOS[name], TABLES[law], order)
    assert least_p_value(opinions[:, -1], plain_ends(name, law, order == "synchronous")) > 1e-4
    with on_general_path():
        np.testing.assert_array_equal(history(SCENARIOS[name], TABLES[law], order, draws=200), opinions[:200])


@pytest.mark.parametrize("law", TABLES)
def test_the_comparison_notices_fresh_chance(law):
    ends = history(SCENARIOS["tree"], TABLES[law], "sequential", frozen=False)[:, -1]
    assert least_p_value(ends, plain_ends("tree", law, False)) < 1e-6


@pytest.mark.parametrize("order", ["synchronous", "sequential"])
def test_two_agents_who_once_stood_still_never_move_again(order):
    pair = Scenario(Network.from_edges(np.array([0]), np.array([1]), np.array([0, 1])))
    table = synthetic.table(synthetic.law(0.5, 0.5, reject=0.0))
    moved = np.diff(history(pair, table, order, draws=200), axis=1).any(axis=2)
    assert 0.65 < moved[:, 0].mean() < 0.85
    assert not (moved[:, 1:] & ~moved[:, :-1]).any()


@pytest.mark.parametrize(("fit", "own", "other"), [("llama3.1", "frozen", "fresh"), ("gpt-4o-mini", "fresh", "frozen")])
def test_a_forecast_follows_its_fit_and_another_chance_is_a_what_if(fit, own, other):
    options = {"agents": 50, "homophily": 0.5, "sweeps": 10, "draws": 3}
    plain, same, changed = (api.simulate(fit, chance=chance, **options) for chance in (None, own, other))
    assert (plain.attrs["chance"], changed.attrs["chance"]) == (own, other)
    assert same.equals(plain)
    assert files.get(changed, "what_if") == [f"{other} chance"]
    np.testing.assert_array_equal(changed["baseline_shares"], plain["shares"])
    assert changed["difference"].any()
