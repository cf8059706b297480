"""What the loop may spend. It plans with each meeting's dearest course, so it cannot overspend."""

import math
from typing import NamedTuple

from doxasim.errors import InputError


class Cost(NamedTuple):
    """Amounts spent or allowed. Tokens are those that the model writes."""

    calls: float = 0
    tokens: float = 0

    def plus(self, other: "Cost", times: float = 1) -> "Cost":
        return Cost(*(own + times * more for own, more in zip(self, other, strict=True)))


def affordable(budget: Cost, spent: Cost, price: Cost) -> tuple[float, str]:
    """Count the meetings that the rest of the budget surely buys, and name the limit that allows no more."""
    left = ((limit - used) / each for limit, used, each in zip(budget, spent, price, strict=True))
    meetings, name = min(zip(left, Cost._fields, strict=True))
    return meetings if math.isinf(meetings) else max(0, math.floor(meetings)), name


def require_enough(budget: Cost, needed: Cost) -> None:
    """Refuse a budget that is below what the first round and the audit may need."""
    for name, limit, least in zip(Cost._fields, budget, needed, strict=True):
        if limit < least:
            raise InputError(
                f"A budget of {limit:,.0f} {name} cannot cover the first round and the audit. The least that would "
                f"do is {least:,.0f} {name}; a smaller [audit] needs less."
            )
