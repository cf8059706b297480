"""What describes a discussion beyond its probes: its framing, its agents' stances, and its model's own opinion.

An opinion measures agreement with the statement in the framing that was discussed, and may lie between the points of
the scale. An agent's *level* is the stance that it was assigned.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

FRAMINGS = {"plain": 1, "negated": -1}
LEVEL_KEYS = ("initiator_level", "responder_level")


class TopicPrior(NamedTuple):
    """The probability of each answer that a model gives on a topic when it has no persona."""

    model: str
    topic: str
    framing: str
    answers: NDArray


def nearest_stance(opinion: NDArray) -> NDArray:
    """Round opinions to the nearest point of their scale."""
    return np.rint(opinion).astype(int)
