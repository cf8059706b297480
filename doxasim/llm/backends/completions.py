"""A server's chat completion, in the forms that real servers give it."""

import math
import re
from collections.abc import Sequence
from typing import Any

from pydantic import BaseModel

from doxasim.llm import thoughts
from doxasim.llm.replies import WORD_LETTERS, spelling

_HIDDEN = "(hidden by the server)"
# What may come before an answer, and is no part of it.
_BLANKS = " \n\t*_`\"'"
# What follows a letter that is a word, as in "I'm" or "A fair", and not what follows a label, as in "A is best".
_AS_A_WORD = re.compile(r"['\u2019]\w| +(?!(?:is|as|because|since|again)\b)[^\W\d]")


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
    prompt_tokens: int | None = None
    completion_tokens: int | None = None
    completion_tokens_details: _Details | None = None


class Completion(BaseModel):
    choices: list[_Choice] | None = None
    usage: _Usage | None = None
    error: Problem | str | None = None
    model: Any = None
    provider: Any = None
    system_fingerprint: Any = None

    @property
    def model_name(self) -> str:
        """llama-server gives the path of its file, which may be moved without harm."""
        name = str(self.model or "")
        return re.split(r"[/\\]", name)[-1] if name.startswith("/") or name.endswith(".gguf") else name

    @property
    def fingerprint(self) -> str:
        return str(self.system_fingerprint or "")

    @property
    def is_of_ollama(self) -> bool:
        return self.fingerprint == "fp_ollama"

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
    def cut_off(self) -> bool:
        return self._choice.finish_reason == "length"

    @property
    def tokens(self) -> int:
        return (self.usage and self.usage.completion_tokens) or 0

    @property
    def prompt_tokens(self) -> int:
        return (self.usage and self.usage.prompt_tokens) or 0

    @property
    def reasoning_tokens(self) -> int:
        details = self.usage and self.usage.completion_tokens_details
        return (details and details.reasoning_tokens) or 0

    @property
    def positions(self) -> list[_Position]:
        listed = (self._choice.logprobs and self._choice.logprobs.content) or []
        return listed if listed and listed[0].top_logprobs else []

    @property
    def _parts(self) -> list[_Part]:
        content = (self._choice.message or _Message()).content
        return content if isinstance(content, list) else [_Part(text=content)]

    @property
    def text(self) -> str:
        return "".join(part.text or "" for part in self._parts)

    @property
    def _stated_thoughts(self) -> str:
        message = self._choice.message or _Message()
        apart = [message.reasoning, message.reasoning_content, *(part.thinking for part in self._parts)]
        stated = next((str(one).strip() for one in apart if one and str(one).strip()), "")
        return stated or (_HIDDEN if self.reasoning_tokens else "")

    def separate_thoughts(self, limit: int, text: str) -> str:
        """The thoughts outside the text. A reply that is cut off far short of its limit spent the rest on them."""
        is_stump = self.cut_off and (len(text) < limit / 2 or 0 < self.tokens < limit - 1)
        return self._stated_thoughts or (_HIDDEN if is_stump else "")

    def thoughts_before_an_answer(self, text: str) -> str:
        first = self.positions[0].likeliest.token if self.positions else ""
        hidden = thoughts.begin(text) or thoughts.begin(first or "") or (self.cut_off and not (text or self.positions))
        return self._stated_thoughts or (_HIDDEN if hidden else "")

    @property
    def _up_to_the_answer(self) -> list[_Position]:
        """The first position and, while a blank token was both the likeliest and written, the next."""
        for number, position in enumerate(self.positions, start=1):
            if not (position.likeliest.is_blank and (position.token is None or position.is_blank)):
                return self.positions[:number]
        return self.positions

    @property
    def reaches_its_answer(self) -> bool:
        """It does not if the model mostly begins with a blank, and this sample happened to go another way."""
        return bool(self.positions) and not self._up_to_the_answer[-1].likeliest.is_blank

    def begins_with_a_word(self, answers: Sequence[str]) -> bool:
        """Whether the model wrote one of the answers as a word of a sentence, as in "A fair choice is B"."""
        from_the_answer = self.positions[len(self._up_to_the_answer) - 1 :]
        first, *rest = [one.token or one.likeliest.token or "" for one in from_the_answer] or [""]
        return spelling(first) in {*answers} & {*WORD_LETTERS} and bool(_AS_A_WORD.match("".join(rest)))

    def chances(self, answers: Sequence[str]) -> list[float]:
        """The chance of each answer, at the first token or after any blank ones that the reply begins with."""
        sums, reached = dict.fromkeys(answers, 0.0), 1.0
        for position in self._up_to_the_answer:
            candidates = position.top_logprobs or []
            for candidate in candidates:
                if (spelt := spelling(candidate.token or "")) in sums:
                    sums[spelt] += reached * candidate.chance
            # The blank that was written stands for all of them, since it was drawn by its chance.
            reached *= sum(candidate.chance for candidate in candidates if candidate.is_blank)
        return list(sums.values())
