import jax
import jax.numpy as jnp
import numpy as np
import pytest
import synthetic
from scipy import stats

from doxasim.laws.transition import dynamics
from doxasim.protocols import MUTUAL
from doxasim.protocols.steps import Outcome, settle
from doxasim.scales.scale import DEBATE_SCALE, Scale
from doxasim.surrogate import behaviour

pytestmark = pytest.mark.slow
DEBATES = 20_000


def played(scale, law, pair, announces=True):
    """Both agents' opinions after each of many debates, as the general path plays them."""
    stepping, table = dynamics.Stepping(scale), dynamics.table(law)[None]

    def debate(chances):
        announced = [behaviour.SILENT]

        def decide(turn, view):
            view = view._replace(announced=announced[-1] if announces else behaviour.SILENT)
            choice = behaviour.choose(stepping.predict(table, view), chances[turn])
            announced.append(behaviour.choose(jnp.log(stepping.intent(table, view, choice)), chances[2]))
            return choice

        _, after = behaviour.play(MUTUAL, jnp.asarray(scale.values), jnp.array(pair), [(), ()], decide)
        return jnp.array(after)

    return np.asarray(jax.jit(jax.vmap(debate))(jax.random.uniform(jax.random.key(0), (DEBATES, 3))))


def p_value(scale, law, pair, after):
    """Outcomes that leave the same opinions, as at the ends of a scale, count as one."""
    ends = np.array([settle(scale, *pair, outcome) for outcome in Outcome])
    distinct = np.unique(ends, axis=0)
    possible = (distinct[:, None] == ends).all(axis=-1)
    expected = possible @ synthetic.table(law)[pair]
    assert expected.sum() == pytest.approx(1, abs=1e-6)
    counts = [(after == end).all(axis=1).sum() for end in distinct]
    assert sum(counts) == DEBATES
    return stats.chisquare(counts, DEBATES * expected / expected.sum()).pvalue


@pytest.mark.parametrize(
    ("scale", "pair"),
    [
        (DEBATE_SCALE, (2, 5)),
        (DEBATE_SCALE, (6, 1)),
        (Scale.parse("1..5"), (3, 0)),
        (Scale.from_choices("a,b,c"), (0, 2)),
    ],
    ids=str,
)
@pytest.mark.parametrize("announces", [True, False])
def test_the_behaviour_agrees_with_the_table_of_outcomes(scale, pair, announces):
    law = synthetic.law(size=scale.size)
    assert p_value(scale, law, pair, played(scale, law, pair, announces)) > 0.001


def test_the_comparison_notices_a_wrong_opponent():
    after = played(DEBATE_SCALE, synthetic.law(opponent_accept=0.42), (2, 5))
    assert p_value(DEBATE_SCALE, synthetic.law(), (2, 5), after) < 1e-6
