"""The debate scale and the step rule, for Python numbers, NumPy arrays and JAX arrays alike."""

from enum import IntEnum
from typing import Any

import numpy as np
from numpy.typing import NDArray

LEVELS = 7
HIGH = 4
"""The least opinion that counts as high; the others are low."""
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


class Neighbourhood(IntEnum):
    """Whether more of the discussant's neighbours are nearer to the opponent's opinion or to its own, or as many."""

    ALIGNED = 0
    MISALIGNED = 1
    MIXED = 2


NEIGHBOURHOODS = [member.name.lower() for member in Neighbourhood]
STEPS = ("toward", "away", "stayed")
# Simulated debates between unequal opinions are counted by (neighbourhood, discussant, opponent, step).
TALLY_SHAPE = len(Neighbourhood), LEVELS, LEVELS, len(STEPS)


def leaning(discussant: Any, opponent: Any, neighbour: Any) -> Any:
    """1 if the neighbour's opinion is nearer to the opponent's, -1 if nearer to the discussant's, 0 if neither."""
    gain = abs(neighbour - discussant) - abs(neighbour - opponent)
    return (gain > 0) * 1 - (gain < 0) * 1


def neighbourhood_of(lean: Any) -> Any:
    """The `Neighbourhood` whose neighbours' leanings have this sum."""
    return (lean < 0) * 1 + (lean == 0) * 2


def seen_step(own: Any, other: Any, step: Any) -> Any:
    """A signed step of an agent at `own` who faced `other`, as an index into `STEPS`."""
    pull = (other - own) * step
    return (pull < 0) * 1 + (pull == 0) * 2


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
# By (discussant, opponent, neighbour).
LEANING = leaning(*np.indices((LEVELS,) * 3))


def distance(shares: NDArray, other: NDArray) -> NDArray:
    """Wasserstein-1 distance in scale steps between opinion distributions on the last axis."""
    return np.abs(np.cumsum(shares - other, axis=-1)[..., :-1]).sum(axis=-1)
