"""A server's chat completion, in the forms that real servers give it."""

import math
from collections.abc import Sequence
from typing import Any

from pydantic import BaseModel

from doxasim.llm.replies import THOUGHT_MARKS, spelling, thoughts_apart

_HIDDEN = "(hidden by the server)"
# What may come before an answer, and is no part of it.
_BLANKS = " \n\t*_`\"'"


class _Candidate(BaseModel):
    token: str | None = None
    logprob: float | None = None

    @property
    def chance(self) -> float:
        return 0.0 if self.logprob is None or math.isnan(self.logprob) else math.exp(min(self.logprob, 0))

    @property
    def is_blank(self) -> bool:
        return bool(self.token) and not str(self.token).strip(_BLANKS)


class _Position(_Candidate):
    top_logprobs: list[_Candidate] | None = None

    @property
    def likeliest(self) -> _Candidate:
        return max(self.top_logprobs or [self], key=lambda candidate: candidate.chance)


class _Logprobs(BaseModel):
    content: list[_Position] | None = None


class _Part(BaseModel):
    text: str | None = None
    thinking: Any = None


class _Message(BaseModel):
    content: str | list[_Part] | None = None
    reasoning: str | None = None
    reasoning_content: str | None = None
    refusal: str | None = None


class Problem(BaseModel):
    code: Any = None
    message: str | None = None


class _Choice(BaseModel):
    message: _Message | None = None
    logprobs: _Logprobs | None = None
    finish_reason: str | None = None
    error: Problem | None = None


class _Details(BaseModel):
    reasoning_tokens: int | None = None


class _Usage(BaseModel):
    completion_tokens: int | None = None
    completion_tokens_details: _Details | None = None


class Completion(BaseModel):
    choices: list[_Choice] | None = None
    usage: _Usage | None = None
    error: Problem | str | None = None

    @property
    def _choice(self) -> _Choice:
        return self.choices[0] if self.choices else _Choice()

    @property
    def problem(self) -> Problem | None:
        """An error that came with the status 200, as OpenRouter sends those of its providers."""
        if error := self.error or self._choice.error:
            return Problem(message=error) if isinstance(error, str) else error
        return Problem(message="the reply ended in an error") if self._choice.finish_reason == "error" else None

    @property
    def filtered(self) -> bool:
        message = self._choice.message
        return self._choice.finish_reason == "content_filter" or bool(message and message.refusal)

    @property
    def ended(self) -> bool:
        return self._choice.finish_reason == "stop"

    @property
    def tokens(self) -> int:
        return (self.usage and self.usage.completion_tokens) or 0

    @property
    def positions(self) -> list[_Position]:
        listed = (self._choice.logprobs and self._choice.logprobs.content) or []
        return listed if listed and listed[0].top_logprobs else []

    def thoughts_and_text(self) -> tuple[str, str]:
        message = self._choice.message or _Message()
        parts = message.content if isinstance(message.content, list) else [_Part(text=message.content)]
        inline, text = thoughts_apart("".join(part.text or "" for part in parts))
        apart = [message.reasoning, message.reasoning_content, *(part.thinking for part in parts), inline]
        thoughts = next((str(one).strip() for one in apart if one and str(one).strip()), "")
        return thoughts or (_HIDDEN if self._hides_thoughts(text) else ""), text

    def _hides_thoughts(self, text: str) -> bool:
        details = self.usage and self.usage.completion_tokens_details
        if details and details.reasoning_tokens:
            return True
        if self.positions:
            return self.positions[0].likeliest.token in (*THOUGHT_MARKS, "<|channel|>")
        return not text and self._choice.finish_reason == "length"

    def chances(self, answers: Sequence[str]) -> list[float]:
        """Of each answer, at the first token or after any blank ones that the reply begins with."""
        sums, reached = dict.fromkeys(answers, 0.0), 1.0
        for position in self.positions:
            for candidate in position.top_logprobs or ():
                if (spelt := spelling(candidate.token or "")) in sums:
                    sums[spelt] += reached * candidate.chance
            if not position.likeliest.is_blank or position.token not in (None, position.likeliest.token):
                break
            reached *= position.likeliest.chance
        return list(sums.values())
