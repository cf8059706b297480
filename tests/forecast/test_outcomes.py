import numpy as np
import pytest

from doxasim.forecast import outcomes
from doxasim.records.scale import DEBATE_SCALE


@pytest.mark.parametrize(
    ("shares", "outcome"),
    [
        ([0, 0, 0, 0, 0.02, 0.3, 0.68], "consensus"),
        ([0.3, 0.1, 0, 0.1, 0, 0, 0.5], "polarisation"),
        ([0.2, 0, 0.2, 0.2, 0.2, 0, 0.2], "fragmentation"),
    ],
)
def test_outcomes_follow_their_definitions(shares, outcome):
    assert outcomes.OUTCOMES[outcomes.classify(DEBATE_SCALE, np.array(shares))] == outcome
