"""A user's own law of debates, which is fitted with the transition law's likelihood."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any

from doxasim.errors import InputError, require_choice

_RATES = ("accept", "reject", "opponent_accept", "opponent_reject")


@dataclass(frozen=True)
class Law:
    """A law of debates with parameters of your choice. Pass it to `calibrate` or `crossval` as the law.

    Agents move by the step rule. The fit stores the resulting table, so it is simulated and validated like any other,
    without this object. For larger moves, a memory or another protocol, write an `AgentLaw`.

    Args:
        name: What to call the law.
        priors: The prior of each parameter, such as {"reach": "HalfNormal(3)"}.
        rates: `rates(params, discussant, opponent)` gets a JAX scalar for each prior and two arrays of unequal
            opinions. It returns probabilities under the keys `accept`, `reject` and, given a reject,
            `opponent_accept` and `opponent_reject`. A key that is left out means never.

    Example:
        >>> def rates(params, discussant, opponent):
        ...     return {"accept": params["openness"] / abs(opponent - discussant)}
        >>> fit = api.calibrate("data.nc", api.Law("nearness", {"openness": "Beta(2, 2)"}, rates))
    """

    name: str
    priors: Mapping[str, str]
    rates: Callable[[Mapping[str, Any], Any, Any], Mapping[str, Any]]

    def __post_init__(self) -> None:
        if taken := [name for name in self.priors if name.startswith((*_RATES, "spread", "slack", "label"))]:
            raise InputError(f"The fit uses the name {taken[0]!r} itself. Give that parameter another.")

    def evaluate(self, params: Mapping[str, Any], discussant: Any, opponent: Any) -> list[Any]:
        """Return the four rates for these pairs of opinions, with 0 for any that the law leaves out."""
        given = self.rates(params, discussant, opponent)
        for name in given:
            require_choice("rate", name, _RATES)
        return [given.get(name, 0.0) + 0.0 * discussant for name in _RATES]
