import jax.numpy as jnp
import numpy as np
import synthetic
from hypothesis import given
from hypothesis import strategies as st

from doxasim.protocols import MUTUAL
from doxasim.scales.scale import DEBATE_SCALE
from doxasim.society.scenario import Mixed, Scenario
from doxasim.surrogate import engine, orders
from doxasim.surrogate.rules import Tabulated


@given(st.integers(0, 999))
def test_the_census_stays_true_when_writes_collide(seed):
    rng, agents = np.random.default_rng(seed), 10
    before, movers = rng.integers(7, size=agents + 1), rng.integers(agents + 1, size=(2, 12))
    after = before.copy()
    after[movers] = rng.integers(7, size=movers.shape)
    census = orders.recount(*map(jnp.asarray, (np.bincount(before[:-1], minlength=7), before, after, movers)))
    assert census.tolist() == np.bincount(after[:-1], minlength=7).tolist()


def test_blocks_in_which_many_writes_collide_see_the_neighbourhoods_that_the_exact_order_sees():
    table = synthetic.table(synthetic.aware_law())
    rules, scenario = Tabulated.of(np.stack([table] * 60), MUTUAL, DEBATE_SCALE), Scenario(Mixed(2000), shares=(1,) * 7)

    def classes(order):
        tally = engine.run(rules, scenario, engine.Schedule(4, order, blocks=40, tally=True), 0).tally
        return tally.sum(axis=(0, 2, 3, 4)) / tally.sum()

    np.testing.assert_allclose(classes("blocked"), classes("sequential"), atol=0.02)
