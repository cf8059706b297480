import functools

import numpy as np
import pytest
import synthetic
from scipy import stats
from surrogate import reference
from surrogate.known_laws import on_general_path, stepping

from doxasim import InputError
from doxasim.netgen import Network, RandomNetwork
from doxasim.protocols import MUTUAL, STUBBORN
from doxasim.scales.scale import Scale
from doxasim.society.scenario import Mixed, Scenario
from doxasim.surrogate import engine

pytestmark = pytest.mark.slow
RATES = {"accept_up": 0.3, "accept_down": 0.2, "reject": 0.5, "opponent_accept": 0.6, "opponent_reject": 0.1}
SCENARIOS = {
    "hubs": Scenario(RandomNetwork(31, 2, 0.2, 0.05)),
    "mixed": Scenario(Mixed(23), shares=(3, 1, 1, 0, 1, 1, 2)),
    "five points": Scenario(RandomNetwork(19, 2, 0.3, 0.2), scale=Scale.parse("1..5")),
    "three choices": Scenario(Mixed(17), shares=(3, 1, 2), scale=Scale.from_choices("tea,coffee,milk")),
}
SWEEPS = 4


def table_of(scenario, **rates):
    return synthetic.table(synthetic.law(**RATES | rates, size=scenario.scale.size))


def run(scenario, order, protocol=MUTUAL, draws=3000, table=None, seed=0, sweeps=SWEEPS, **schedule):
    rule = stepping([table_of(scenario) if table is None else table], protocol, scenario.scale, draws)
    return engine.run(rule, scenario, engine.Schedule(sweeps, order, **schedule), seed)


@functools.cache
def plain(name, mutual, synchronous):
    """Agents at the end of the reference's runs, by (draw, group, opinion)."""
    scenario, rng = SCENARIOS[name], np.random.default_rng(1)
    table, ends = table_of(scenario), np.zeros((1500, 2, scenario.scale.size), int)
    for end in ends:
        society = scenario.realise(rng)
        list(
            reference.debates(table, society, SWEEPS, rng, mutual=mutual, synchronous=synchronous, scale=scenario.scale)
        )
        np.add.at(end, (society.group, society.opinions), 1)
    return ends


def least_p_value(counts, expected):
    """Over each group's count of each opinion, and the spread of the mean opinion."""
    ends, opinions = counts[:, -1], np.arange(counts.shape[-1])
    varying = expected.std(axis=0) > 0
    means = stats.ttest_ind(ends[:, varying], expected[:, varying], equal_var=False).pvalue
    spread = stats.levene(ends.sum(axis=1) @ opinions, expected.sum(axis=1) @ opinions).pvalue
    return min(*means, spread)


ORDERS = pytest.mark.parametrize(
    ("order", "protocol"),
    [("synchronous", STUBBORN), ("sequential", STUBBORN), ("sequential", MUTUAL)],
    ids=["synchronous", "sequential stubborn", "sequential mutual"],
)


@pytest.mark.parametrize("name", SCENARIOS)
@ORDERS
def test_each_order_matches_the_plain_reference_on_both_paths(name, order, protocol):
    counts = run(SCENARIOS[name], order, protocol).counts
    assert least_p_value(counts, plain(name, protocol.moves_others, order == "synchronous")) > 1e-4
    with on_general_path():
        np.testing.assert_array_equal(run(SCENARIOS[name], order, protocol, draws=200).counts, counts[:200])


def test_the_comparison_notices_a_wrong_protocol_or_law():
    scenario, right = SCENARIOS["hubs"], plain("hubs", True, False)
    assert least_p_value(run(scenario, "sequential", STUBBORN).counts, right) < 1e-6
    wrong = table_of(scenario, accept_up=0.26, accept_down=0.16)
    assert least_p_value(run(scenario, "sequential", table=wrong).counts, right) < 1e-6


def test_draws_differ_and_do_not_depend_on_how_many_are_asked_for():
    few, many, one = (run(SCENARIOS["hubs"], "sequential", draws=draws).counts for draws in (10, 450, 1))
    assert len(np.unique(few, axis=0)) == 10
    np.testing.assert_array_equal(few, many[:10])
    np.testing.assert_array_equal(one, many[:1])


@pytest.mark.parametrize(
    ("order", "protocol", "path"),
    [("synchronous", STUBBORN, "cpu"), ("sequential", MUTUAL, "cpu"), ("sequential", MUTUAL, "jax")],
)
def test_agents_without_neighbours_keep_their_opinion(order, protocol, path):
    network = Network.from_edges(np.array([1, 2]), np.array([2, 3]), np.array([1, 0, 1, 0, 1]))
    counts, history, *_ = run(Scenario(network), order, protocol, draws=20, history=True, engine=path)
    assert (history[:, :, [0, 4]] == 0).all()
    assert (history[:, -1] != history[:, 0]).any()
    np.testing.assert_array_equal(counts.sum(axis=2), (history[..., None] == np.arange(7)).sum(axis=2))


def test_moving_opponents_cannot_be_synchronous():
    with pytest.raises(InputError, match="cannot move opponents"):
        run(SCENARIOS["mixed"], "synchronous", draws=1)


def test_a_history_past_memory_is_refused_with_its_size():
    with pytest.raises(InputError, match=r"100,0\d\d\.\d GB"):
        run(Scenario(Mixed(10**6)), "sequential", draws=100, sweeps=10**6 - 1, history=True)
