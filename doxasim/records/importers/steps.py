"""Debates whose signed steps are listed, checked against the step rule."""

from collections import Counter

from doxasim.records.debates import Seen
from doxasim.records.scale import TOP

_MOVES = {1: Seen.TOWARD, -1: Seen.AWAY, 0: Seen.STAYED}


def classify(
    discussant: int, opponent: int, discussant_step: int, opponent_step: int | None, oddities: Counter[str]
) -> tuple[Seen, Seen]:
    """Both steps as toward, away or stayed. What the rule cannot explain is counted in `oddities`."""
    for own, step in (discussant, discussant_step), (opponent, opponent_step or 0):
        if not 0 <= own + step <= TOP:
            raise ValueError("a step leaves the scale")
    direction = (opponent > discussant) - (opponent < discussant)
    if direction == 0 and (discussant_step or opponent_step):
        oddities["debates between equals moved an agent, which no law here does; they count as no step"] += 1
    first = _MOVES[direction * discussant_step]
    if opponent_step is None:
        return first, Seen.UNLISTED
    second = _MOVES[-direction * opponent_step]
    may_have_rejected = first == Seen.AWAY or (first == Seen.STAYED and discussant in (0, TOP))
    if second != Seen.STAYED and not may_have_rejected:
        oddities["opponents moved without a reject, which no law here does; they count as no step"] += 1
        return first, Seen.STAYED
    return first, second


def notices(source: object, oddities: Counter[str]) -> list[str]:
    return [f"{source}: {number:,} {what}." for what, number in oddities.items()]
