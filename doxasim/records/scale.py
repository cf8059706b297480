"""The debate scale and the step rule, for Python numbers, NumPy arrays and JAX arrays alike."""

from enum import IntEnum
from typing import Any

import numpy as np
from numpy.typing import NDArray

LEVELS = 7
TOP = LEVELS - 1
OPINIONS = np.arange(LEVELS)
OPINION_NAMES = (
    "strongly disagree",
    "disagree",
    "mildly disagree",
    "neutral",
    "mildly agree",
    "agree",
    "strongly agree",
)
PROTOCOLS = ("stubborn", "mutual")


class Outcome(IntEnum):
    """How a debate ends: the discussant's decision and, after a reject, the opponent's answer."""

    ACCEPT = 0
    IGNORE = 1
    REJECT = 2
    REJECT_OPPONENT_ACCEPTS = 3
    REJECT_OPPONENT_REJECTS = 4


def move(own: Any, other: Any, pull: Any) -> Any:
    """One step toward `other` (pull 1), away (-1) or none (0). Equals never move; the ends stop a step."""
    step = pull * ((other > own) * 1 - (other < own) * 1)
    return own + ((step > 0) & (own < TOP)) - ((step < 0) & (own > 0))


def settle(discussant: Any, opponent: Any, outcome: Any) -> tuple[Any, Any]:
    """Both agents' opinions after a debate with this outcome."""
    discussant_pull = (outcome == Outcome.ACCEPT) * 1 - (outcome >= Outcome.REJECT) * 1
    opponent_pull = (outcome == Outcome.REJECT_OPPONENT_ACCEPTS) * 1
    opponent_pull = opponent_pull - (outcome == Outcome.REJECT_OPPONENT_REJECTS) * 1
    return move(discussant, opponent, discussant_pull), move(opponent, discussant, opponent_pull)


# Opinions after a debate, by (discussant, opponent, outcome).
DISCUSSANT_AFTER, OPPONENT_AFTER = settle(*np.indices((LEVELS, LEVELS, len(Outcome))))


def distance(shares: NDArray, other: NDArray) -> NDArray:
    """Wasserstein-1 distance in scale steps between opinion distributions on the last axis."""
    return np.abs(np.cumsum(shares - other, axis=-1)[..., :-1]).sum(axis=-1)
