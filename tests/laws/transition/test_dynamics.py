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

DEBATES = 20_000


def played(scale, law, pair):
    """Both agents' opinions after each of many debates, as the general path plays them."""
    landing, logits = synthetic.behaviour(synthetic.table(law), scale)

    def debate(chances):
        announced = [behaviour.SILENT]

        def decide(turn, view):
            view = view._replace(announced=announced[-1])
            choice = behaviour.choose(landing.predict(logits, view), chances[turn])
            announced.append(landing.announce(logits, view, choice, chances[2]))
            return choice

        _, after = behaviour.play(MUTUAL, jnp.asarray(scale.values), jnp.array(pair), [(), ()], decide)
        return jnp.array(after)

    return np.asarray(jax.jit(jax.vmap(debate))(jax.random.uniform(jax.random.key(0), (DEBATES, 3))))


def p_value(scale, law, pair, after):
    """Outcomes that leave the same opinions, as at the ends of a scale, count as one."""
    ends = np.array([settle(scale, *pair, outcome) for outcome in Outcome])
    distinct = np.unique(ends, axis=0)
    possible = (distinct[:, None] == ends).all(axis=-1)
    expected = np.exp(np.asarray(dynamics.log_prob(law, pair, possible), dtype=float))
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
        (Scale.of_choices("a,b,c"), (0, 2)),
    ],
    ids=str,
)
def test_landing_agrees_with_log_prob(scale, pair):
    law = synthetic.law(size=scale.size)
    assert p_value(scale, law, pair, played(scale, law, pair)) > 0.001


def test_the_comparison_notices_a_wrong_opponent():
    after = played(DEBATE_SCALE, synthetic.law(opponent_accept=0.42), (2, 5))
    assert p_value(DEBATE_SCALE, synthetic.law(), (2, 5), after) < 1e-6
