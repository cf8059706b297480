import functools

import jax
import numpy as np
import pytest
import synthetic
from scipy import stats

from doxasim import InputError
from doxasim.netgen import Homophily, Network
from doxasim.surrogate import engine, reference, transition
from doxasim.surrogate.rules import Sampled, Tabulated
from doxasim.surrogate.scenario import Mixed, Scenario

LAW = synthetic.law(accept_up=0.3, accept_down=0.2, reject=0.5, opponent_accept=0.6, opponent_reject=0.1)
SCENARIOS = {"hubs": Scenario(Homophily(31, 2, 0.2, 0.05)), "mixed": Scenario(Mixed(23), shares=(3, 1, 1, 0, 1, 1, 2))}
SWEEPS = 4


def run(scenario, order, mutual=True, draws=3000, law=LAW, generic=False, seed=0, **schedule):
    if generic:
        rules = Sampled(jax.tree.map(lambda rate: np.stack([rate] * draws), law), transition.sample, mutual)
    else:
        rules = Tabulated.of(np.stack([synthetic.table(law)] * draws), mutual)
    return engine.run(rules, scenario, engine.Schedule(schedule.pop("sweeps", SWEEPS), order, **schedule), seed)


@functools.cache
def plain(name, mutual, synchronous):
    rng, ends = np.random.default_rng(1), []
    for _ in range(1500):
        society = SCENARIOS[name].realise(rng)
        list(reference.debates(synthetic.table(LAW), society, SWEEPS, rng, mutual=mutual, synchronous=synchronous))
        ends.append(np.bincount(society.group * 7 + society.opinions, minlength=14))
    return np.array(ends)


def least_p_value(counts, expected):
    """Over each group's count of each opinion, and the spread of the mean opinion."""
    ends = counts[:, -1].reshape(len(counts), -1)
    varying = expected.std(axis=0) > 0
    means = stats.ttest_ind(ends[:, varying], expected[:, varying], equal_var=False).pvalue
    return min(*means, stats.levene(*(end @ (np.arange(14) % 7) for end in (ends, expected))).pvalue)


@pytest.mark.parametrize("name", SCENARIOS)
@pytest.mark.parametrize(
    ("order", "mutual", "generic"),
    [
        ("synchronous", False, False),
        ("synchronous", False, True),
        ("sequential", False, False),
        ("sequential", True, False),
        ("sequential", True, True),
        ("blocked", True, False),
    ],
)
def test_each_order_matches_the_plain_reference(name, order, mutual, generic):
    counts = run(SCENARIOS[name], order, mutual, generic=generic).counts
    assert least_p_value(counts, plain(name, mutual, order == "synchronous")) > 1e-4


def test_the_comparison_notices_a_wrong_order_or_law():
    scenario, right = SCENARIOS["hubs"], plain("hubs", True, False)
    assert least_p_value(run(scenario, "blocked", blocks=1).counts, right) < 1e-6
    assert least_p_value(run(scenario, "sequential", law=LAW._replace(accept=LAW.accept - 0.04)).counts, right) < 1e-6


def test_blocked_matches_sequential_where_hubs_meet_many_in_a_block():
    scenario = Scenario(Homophily(8000, 3, 0.1, 0.0), reverse=True)
    exact = run(scenario, "sequential", draws=120, seed=1).counts[:, -1].reshape(120, -1)
    assert least_p_value(run(scenario, "blocked", draws=120, blocks=1024).counts, exact) > 1e-4


def test_draws_differ_and_do_not_depend_on_how_many_are_asked_for():
    few, many, one = (run(SCENARIOS["hubs"], "sequential", draws=draws).counts for draws in (10, 450, 1))
    assert len(np.unique(few, axis=0)) == 10
    np.testing.assert_array_equal(few, many[:10])
    np.testing.assert_array_equal(one, many[:1])


@pytest.mark.parametrize(("order", "mutual"), [("synchronous", False), ("sequential", True), ("blocked", True)])
def test_agents_without_neighbours_keep_their_opinion(order, mutual):
    network = Network.from_edges(np.array([1, 2]), np.array([2, 3]), np.array([1, 0, 1, 0, 1]))
    counts, history, _ = run(Scenario(network), order, mutual, draws=20, history=True, blocks=2)
    assert (history[:, :, [0, 4]] == 0).all()
    assert (history[:, -1] != history[:, 0]).any()
    np.testing.assert_array_equal(counts.sum(axis=2), (history[..., None] == np.arange(7)).sum(axis=2))


def test_moving_opponents_cannot_be_synchronous():
    with pytest.raises(InputError, match="cannot move opponents"):
        run(SCENARIOS["mixed"], "synchronous", draws=1)


def test_a_history_past_memory_is_refused_with_its_size():
    with pytest.raises(InputError, match=r"100,0\d\d\.\d GB"):
        run(Scenario(Mixed(10**6)), "blocked", draws=100, sweeps=10**6 - 1, history=True)
