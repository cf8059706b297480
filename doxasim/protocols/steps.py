"""The step rule of debates. Its functions take indices of opinions, as numbers, NumPy arrays or JAX arrays alike."""

from enum import IntEnum
from functools import cache
from typing import Any

import numpy as np
from numpy.typing import NDArray

from doxasim.scales.scale import Scale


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


def tally_shape(scale: Scale) -> tuple[int, int, int, int]:
    """Return the shape of an array that counts debates by (neighbourhood, discussant, opponent, step)."""
    return len(Neighbourhood), scale.size, scale.size, len(STEPS)


def sign(number: Any) -> Any:
    return (number > 0) * 1 - (number < 0) * 1


def leaning(scale: Scale, discussant: Any, opponent: Any, neighbour: Any) -> Any:
    """1 if the neighbour's opinion is nearer to the opponent's, -1 if nearer to the discussant's, 0 if neither."""
    return sign(scale.gap(neighbour, discussant) - scale.gap(neighbour, opponent))


def neighbourhood_of(lean: Any) -> Any:
    """Return the `Neighbourhood` code for `lean`, which is the sum of `leaning` over the discussant's neighbours."""
    return (lean < 0) * 1 + (lean == 0) * 2


def seen_step(scale: Scale, own: Any, other: Any, after: Any) -> Any:
    """The move from `own` to `after` of an agent who faced `other`, as an index into `STEPS`.

    Among choices, toward is to adopt the other's choice, and away is to take a third one.
    """
    moved = after != own
    adopted = moved & (after == other)
    toward = (other - own) * (after - own) > 0 if scale.ordered else adopted
    return 2 - moved * 1 - toward * 1


def move(scale: Scale, own: Any, other: Any, pull: Any) -> Any:
    """The opinion after one step toward `other` (pull 1), away from it (-1) or none (0).

    Equals never move, and the ends of the scale stop a step. Choices have no direction to step away in.
    """
    if not scale.ordered:
        return own + (pull > 0) * (other - own)
    step = pull * ((other > own) * 1 - (other < own) * 1)
    return own + ((step > 0) & (own < scale.top)) - ((step < 0) & (own > 0))


def settle(scale: Scale, discussant: Any, opponent: Any, outcome: Any) -> tuple[Any, Any]:
    """Both agents' opinions after a debate with this outcome."""
    discussant_pull = (outcome == Outcome.ACCEPT) * 1 - (outcome >= Outcome.REJECT) * 1
    opponent_accepts = outcome == Outcome.REJECT_OPPONENT_ACCEPTS
    opponent_rejects = outcome == Outcome.REJECT_OPPONENT_REJECTS
    opponent_pull = opponent_accepts * 1 - opponent_rejects * 1
    return move(scale, discussant, opponent, discussant_pull), move(scale, opponent, discussant, opponent_pull)


@cache
def settled(scale: Scale) -> tuple[NDArray, NDArray]:
    """The discussant's and the opponent's opinion after a debate, by (discussant, opponent, outcome)."""
    return settle(scale, *np.indices((scale.size, scale.size, len(Outcome))))


@cache
def leanings(scale: Scale) -> NDArray:
    """Return a lookup table of `leaning`, by the opinions of (discussant, opponent, neighbour)."""
    return leaning(scale, *np.indices((scale.size,) * 3))
