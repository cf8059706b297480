"""A server's *dialect*: the ways in which requests to it must depart from the plainest one that doxasim sends."""

import re
from collections.abc import Mapping, Sequence
from typing import Any, Self

from pydantic import BaseModel

OF_A_LEAD = {"continue_final_message": True, "add_generation_prompt": False}
LIMITS = ("max_tokens", "max_completion_tokens")
"""The older name comes first, since servers that dislike it say so, where some ignore the newer one."""
ROOMIEST = 256
# A request means the same without these, unless the user has set a temperature.
_DISPENSABLE = ("seed", "top_p", "temperature")
_OF_A_SMALL_LIMIT = r"output limit was reached|(max\w*_tokens).*(at least|minimum|>=|greater than)"
_OF_PREFILL, _OF_SYSTEM = r"prefill|prefix|(last|final) (role|message)|end with a user", r"\bsystem\b|developer instr"


class Dialect(BaseModel, frozen=True):
    """What a server takes. Each default is what a request tries first."""

    limit: str = LIMITS[0]
    least_limit: int = 0
    lead: bool = True
    system_role: bool = True
    top_logprobs: int = 20
    """0 if it gives no probabilities."""
    counts_logprobs: bool = False
    """Whether the field `logprobs` takes that number."""
    dropped: tuple[str, ...] = ()

    def but(self, **changes: Any) -> Self:
        return self.model_copy(update=changes)

    @property
    def with_other_limit(self) -> Self:
        return self.but(limit=LIMITS[1])

    def mended(self, refusal: str, request: Mapping[str, Any]) -> Self:
        """Return the dialect without what the text of a refusal objects to, or as it is if that names nothing."""
        named, changes = [name for name in request if re.search(rf"\b{name}\b", refusal)], dict[str, Any]()
        roles = [message["role"] for message in request["messages"]]
        if re.search(_OF_A_SMALL_LIMIT, refusal):
            changes["least_limit"] = min(4 * max(request.get(self.limit, 0), self.least_limit), ROOMIEST)
        elif LIMITS[0] in named:
            changes["limit"] = LIMITS[1]
        if roles[-1] == "assistant" and (OF_A_LEAD.keys() & named or re.search(_OF_PREFILL, refusal, re.IGNORECASE)):
            changes["lead"] = False
        if roles[0] == "system" and re.search(_OF_SYSTEM, refusal, re.IGNORECASE):
            changes["system_role"] = False
        if {"logprobs", "top_logprobs"} & {*named}:
            stated = [int(x) for x in re.findall(r"\b\d\d?\b", refusal) if 1 < int(x) < self.top_logprobs]
            changes["top_logprobs"] = max(stated, default=0)
        if "top_p" in named or request.get("temperature") != 1:
            named = [name for name in named if name != "temperature"]
        return self.but(**changes, dropped=(*self.dropped, *(name for name in _DISPENSABLE if name in named)))

    def remedies(self, temperature: float) -> list[dict[str, Any]]:
        """List all changes that may mend a refusal which names nothing, with the greatest loss first."""
        dropped = _DISPENSABLE if temperature == 1 else _DISPENSABLE[:-1]
        return [{"top_logprobs": 0}, {"system_role": False}, {"lead": False}, *({"dropped": x} for x in dropped)]

    def with_remedies(self, remedies: Sequence[Mapping[str, Any]]) -> Self:
        dropped = dict.fromkeys([*self.dropped, *(one["dropped"] for one in remedies if "dropped" in one)])
        return self.but(**{key: value for one in remedies for key, value in one.items()} | {"dropped": tuple(dropped)})

    @property
    def conditions(self) -> dict[str, Any]:
        """What can change the model's answers, under the names of the options that do the same."""
        stated = {key: False for key in ("lead", "system_role") if not getattr(self, key)}
        if self.top_logprobs != Dialect().top_logprobs:
            stated |= {"top_logprobs": self.top_logprobs} if self.top_logprobs else {"read_replies": True}  # type: ignore[dict-item]
        return stated

    def in_words(self) -> list[str]:
        told = {
            "no started reply": not self.lead,
            "no system message": not self.system_role,
            f"the limit as {self.limit}": self.limit != LIMITS[0],
            f"a limit of at least {self.least_limit} tokens": self.least_limit,
            f"no {' or '.join(self.dropped)}": self.dropped,
        }
        return [text for text, holds in told.items() if holds]
