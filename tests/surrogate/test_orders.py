import jax.numpy as jnp
import numpy as np
import pytest
import synthetic
from hypothesis import given
from hypothesis import strategies as st
from surrogate.known_laws import on_general_path, stepping

from doxasim.calibrate.law import Draws
from doxasim.forecast import rules
from doxasim.laws.table import open_fit
from doxasim.netgen import RandomNetwork
from doxasim.protocols import MUTUAL
from doxasim.scales.scale import DEBATE_SCALE
from doxasim.society.events import Event
from doxasim.society.scenario import Committed, Mixed, Scenario
from doxasim.surrogate import engine, general

pytestmark = pytest.mark.slow


@given(st.integers(0, 999))
def test_the_census_stays_true_when_writes_collide(seed):
    rng, agents = np.random.default_rng(seed), 10
    before, movers = rng.integers(7, size=agents + 1), rng.integers(agents + 1, size=(2, 12))
    after = before.copy()
    after[movers] = rng.integers(7, size=movers.shape)
    census = general.recount(*map(jnp.asarray, (np.bincount(before[:-1], minlength=7), before, after, movers)))
    assert census.tolist() == np.bincount(after[:-1], minlength=7).tolist()


def test_blocks_in_which_many_writes_collide_see_the_neighbourhoods_that_the_exact_order_sees():
    table = synthetic.table(synthetic.aware_law())
    rule, scenario = stepping([table], MUTUAL, DEBATE_SCALE, 60), Scenario(Mixed(2000), shares=(1,) * 7)

    def classes(order):
        tally = engine.run(rule, scenario, engine.Schedule(4, order, blocks=40, tally=True), 0).tally
        return tally.sum(axis=(0, 2, 3, 4)) / tally.sum()

    np.testing.assert_allclose(classes("blocked"), classes("sequential"), atol=0.02)


@pytest.mark.parametrize("name", ["llama3.1", "llama3.1-70b"])
def test_a_large_society_on_the_general_path_gets_exactly_one_meeting_after_another_by_default(name):
    fit = open_fit(name)
    scenario = Scenario(
        RandomNetwork(4200, 3, 0.01, 0), shares=(1,) * fit.scale.size, scale=fit.scale, committed=Committed(0.05, 0)
    )
    scenario = scenario.with_events([Event(0, "broadcast", 0.1, fit.scale.labels[0])], [None])
    rule, schedule = (
        rules.from_fit(fit, scenario, Draws(2, 0))[0],
        engine.Schedule(2, history=True, tally=fit.protocol.has_steps),
    )
    singly = engine.run(rule, scenario, schedule, 0)
    with on_general_path():
        by_default = engine.run(rule, scenario, schedule, 0)
    assert (singly.opinions[:, 0] != singly.opinions[:, -1]).any()
    for ours, exact in zip(by_default, singly, strict=True):
        np.testing.assert_array_equal(ours, exact)


def test_on_any_device_an_agent_keeps_the_write_that_a_cpu_makes_last():
    agents = np.random.default_rng(0).integers(9, size=(2, 20))
    in_order, backward = np.full(10, -1), np.full(10, -1)
    in_order[agents.ravel()] = np.arange(40)
    backward[np.asarray(general.only_last(agents, 9)).ravel()[::-1]] = np.arange(40)[::-1]
    np.testing.assert_array_equal(backward[:9], in_order[:9])
