import jax
import jax.numpy as jnp
import numpy as np
import pytest
import synthetic
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats

from doxasim.records.scale import Outcome, settle
from doxasim.surrogate import transition

opinions = st.integers(0, 6)


@given(opinions, opinions, st.sampled_from(Outcome))
def test_steps_stay_on_the_scale_and_equals_never_move(discussant, opponent, outcome):
    after = settle(discussant, opponent, outcome)
    for before, now in zip((discussant, opponent), after, strict=True):
        assert 0 <= now <= 6
        assert abs(now - before) <= (discussant != opponent)


@pytest.mark.parametrize(
    ("pair", "afters"),
    [((2, 5), [(3, 5), (2, 5), (1, 5), (1, 4), (1, 6)]), ((6, 0), [(5, 0), (6, 0), (6, 0), (6, 1), (6, 0)])],
)
def test_each_outcome_moves_whom_it_should(pair, afters):
    assert [settle(*pair, outcome) for outcome in Outcome] == afters


def test_sample_agrees_with_log_prob():
    law, draws = synthetic.law(), 20_000
    after = np.stack(transition.sample(law, jax.random.key(0), jnp.full(draws, 2), jnp.full(draws, 5)), axis=1)
    counts = [(after == settle(2, 5, outcome)).all(axis=1).sum() for outcome in Outcome]
    expected = np.exp(np.asarray(transition.log_prob(law, (2, 5), np.eye(5)), dtype=float))
    assert expected.sum() == pytest.approx(1, abs=1e-6)
    assert stats.chisquare(counts, draws * expected / expected.sum()).pvalue > 0.001
