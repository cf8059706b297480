import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from doxasim.forecast import outcomes
from doxasim.scales.scale import DEBATE_SCALE


@pytest.mark.parametrize(
    ("shares", "outcome"),
    [
        ([0, 0, 0, 0, 0.02, 0.3, 0.68], "consensus"),
        ([0.3, 0.1, 0, 0.1, 0, 0, 0.5], "polarisation"),
        ([0.2, 0, 0.2, 0.2, 0.2, 0, 0.2], "fragmentation"),
        ([0.06, 0, 0, 0, 0, 0, 0.94], "dominance"),
        ([0.19, 0.01, 0, 0, 0, 0, 0.8], "polarisation"),
        ([0.19, 0, 0.19, 0, 0, 0, 0.62], "dominance"),
    ],
)
def test_outcomes_follow_their_definitions(shares, outcome):
    assert outcomes.OUTCOMES[outcomes.classify(DEBATE_SCALE, np.array(shares))] == outcome


@settings(derandomize=True, deadline=None)
@given(st.integers(0, 50), st.integers(0, 20))
def test_two_camps_that_hold_most_agents_are_never_fragmented(smaller, between):
    shares = np.array([smaller, 0, 0, between, 0, 0, 100 - smaller - between]) / 100
    assert outcomes.OUTCOMES[outcomes.classify(DEBATE_SCALE, shares)] != "fragmentation"
