import pytest
from hypothesis import given
from hypothesis import strategies as st

from doxasim.protocols.steps import Outcome, settle
from doxasim.scales.scale import DEBATE_SCALE

opinions = st.integers(0, 6)


@given(opinions, opinions, st.sampled_from(Outcome))
def test_steps_stay_on_the_scale_and_equals_never_move(discussant, opponent, outcome):
    after = settle(DEBATE_SCALE, discussant, opponent, outcome)
    for before, now in zip((discussant, opponent), after, strict=True):
        assert 0 <= now <= 6
        assert abs(now - before) <= (discussant != opponent)


@pytest.mark.parametrize(
    ("pair", "afters"),
    [((2, 5), [(3, 5), (2, 5), (1, 5), (1, 4), (1, 6)]), ((6, 0), [(5, 0), (6, 0), (6, 0), (6, 1), (6, 0)])],
)
def test_each_outcome_moves_whom_it_should(pair, afters):
    assert [settle(DEBATE_SCALE, *pair, outcome) for outcome in Outcome] == afters
