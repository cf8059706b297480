"""A server's chat completion, in the forms that real servers give it."""

import math
import re
import threading
from collections import OrderedDict
from collections.abc import Sequence
from typing import Annotated, Any

from pydantic import AliasPath, BaseModel, BeforeValidator, Field

from doxasim.llm import thoughts
from doxasim.llm.calls import Call
from doxasim.llm.replies import WORD_LETTERS, spelling

_HIDDEN = "(hidden by the server)"
# What may come before an answer, and is no part of it.
_BLANKS = " \n\t*_`\"'"
# What follows a letter that is a word, as in "I'm" or "A fair", and not what follows a label, as in "A is best".
_AS_A_WORD = re.compile(r"['\u2019]\w| +(?!(?:is|as|because|since|again)\b)[^\W\d]")
# Every word takes at least one token. This leaves a margin below that.
_LEAST_TOKENS_PER_WORD = 0.8
# No context is this small. A lower count is that of a server which does not count, or leaves out what it has cached.
_LEAST_TOKENS = 128
_THREADS_REMEMBERED = 20_000
_NO_CHANCE = -9999
_CHOICE, _MESSAGE = ("choices", 0), ("choices", 0, "message")
# Servers send null for what they leave out.
Text = Annotated[str, BeforeValidator(lambda value: str(value or ""))]
Count = Annotated[int, BeforeValidator(lambda value: value or 0)]


def _at(*path: Any) -> Any:
    """Declare a field that is read from this place in the reply, and is empty if the reply has no such place."""
    return Field(None, validation_alias=AliasPath(*path), validate_default=True)


class _Candidate(BaseModel):
    """A token with its log-probability, as a server lists it."""

    token: str | None = None
    logprob: float | None = None

    @property
    def chance(self) -> float:
        return 0.0 if self.logprob is None or math.isnan(self.logprob) else math.exp(min(self.logprob, 0))

    @property
    def is_blank(self) -> bool:
        return bool(self.token) and not str(self.token).strip(_BLANKS)


class _Position(_Candidate):
    """One generated token, with the likeliest tokens at its position."""

    top_logprobs: list[_Candidate] | None = None

    @property
    def likeliest(self) -> _Candidate:
        return max(self.top_logprobs or [self], key=lambda candidate: candidate.chance)


class _Part(BaseModel):
    """One block of a message whose content is a list: either text or reasoning."""

    text: str | None = None
    thinking: Any = None


class Problem(BaseModel):
    """An error that a server reports in the body of its reply."""

    code: Any = None
    message: str | None = None


class Completion(BaseModel):
    """What a server's reply says of its first choice, of the model and of the tokens used."""

    choice: dict | None = _at(*_CHOICE)
    content: str | list[_Part] | None = _at(*_MESSAGE, "content")
    reasoning: Text = _at(*_MESSAGE, "reasoning")
    reasoning_content: Text = _at(*_MESSAGE, "reasoning_content")
    refusal: Text = _at(*_MESSAGE, "refusal")
    logprobs: list[_Position] | None = _at(*_CHOICE, "logprobs", "content")
    listed_tokens: list[str | None] | None = _at(*_CHOICE, "logprobs", "tokens")
    listed_rivals: list[dict[str, float | None] | None] | None = _at(*_CHOICE, "logprobs", "top_logprobs")
    """With `listed_tokens`, the form that Together gives in place of `logprobs`."""
    finish_reason: Text = _at(*_CHOICE, "finish_reason")
    error: Problem | str | None = _at("error")
    error_of_choice: Problem | None = _at(*_CHOICE, "error")
    tokens: Count = _at("usage", "completion_tokens")
    prompt_tokens: Count = _at("usage", "prompt_tokens")
    total_tokens: Count = _at("usage", "total_tokens")
    reasoning_tokens: Count = _at("usage", "completion_tokens_details", "reasoning_tokens")
    model: Text = _at("model")
    provider: Text = _at("provider")
    fingerprint: Text = _at("system_fingerprint")

    @property
    def model_name(self) -> str:
        """The model's name without any folder, since llama-server gives the path of a file that may be moved."""
        is_path = self.model.startswith("/") or self.model.endswith(".gguf")
        return re.split(r"[/\\]", self.model)[-1] if is_path else self.model

    @property
    def problem(self) -> Problem | None:
        """An error that came with the status 200, as OpenRouter sends those of its providers."""
        if error := self.error or self.error_of_choice:
            return Problem(message=error) if isinstance(error, str) else error
        return Problem(message="the reply ended in an error") if self.finish_reason == "error" else None

    @property
    def cut_off(self) -> bool:
        return self.finish_reason == "length"

    @property
    def positions(self) -> list[_Position]:
        """Each written token with its likeliest rivals, if the server lists those."""
        if self.listed_rivals and not self.logprobs:
            rivals = ([_Candidate(token=x, logprob=own[x]) for x in own or ()] for own in self.listed_rivals if own)
            return [
                _Position(token=x, top_logprobs=own) for x, own in zip(self.listed_tokens or (), rivals, strict=False)
            ]
        return self.logprobs if self.logprobs and self.logprobs[0].top_logprobs else []

    @property
    def lists_no_rival(self) -> bool:
        """Whether it lists only each token that was written, in the form whose field `logprobs` takes a number."""
        return self.listed_tokens is not None and all(len(own or ()) < 2 for own in self.listed_rivals or ())

    @property
    def has_stand_ins(self) -> bool:
        """Whether its first token has the log-probability 0, and all rivals the number that stands for none."""
        listed = {one.logprob for one in self.positions[0].top_logprobs or ()} if self.positions else set()
        return listed == {0, _NO_CHANCE}

    @property
    def written_tokens(self) -> int:
        """The tokens that are paid for as written. Some servers count hidden thoughts only in the total."""
        return max(self.tokens, self.total_tokens - self.prompt_tokens)

    @property
    def _parts(self) -> list[_Part]:
        return self.content if isinstance(self.content, list) else [_Part(text=self.content)]

    @property
    def text(self) -> str:
        return "".join(part.text or "" for part in self._parts)

    @property
    def _stated_thoughts(self) -> str:
        """The reasoning that the server returned apart from the text, or a placeholder if it only counted it."""
        apart = [self.reasoning, self.reasoning_content, *(part.thinking for part in self._parts)]
        stated = next((str(one).strip() for one in apart if one and str(one).strip()), "")
        return stated or (_HIDDEN if self.reasoning_tokens else "")

    def separate_thoughts(self, limit: int, text: str) -> str:
        """Return the thoughts outside the text. A reply cut off far short of its limit spent the rest on them."""
        is_stump = self.cut_off and (len(text) < limit / 2 or 0 < self.tokens < limit - 1)
        return self._stated_thoughts or (_HIDDEN if is_stump else "")

    def thoughts_before_an_answer(self, text: str) -> str:
        """Return the thoughts with which the model began, where it should have answered at once."""
        first = self.positions[0].likeliest.token if self.positions else ""
        hidden = thoughts.begin(text) or thoughts.begin(first or "") or (self.cut_off and not (text or self.positions))
        return self._stated_thoughts or (_HIDDEN if hidden else "")

    @property
    def _up_to_the_answer(self) -> list[_Position]:
        """The token positions up to and including the first that is not leading whitespace or emphasis."""
        for number, position in enumerate(self.positions, start=1):
            if not (position.likeliest.is_blank and (position.token is None or position.is_blank)):
                return self.positions[:number]
        return self.positions

    @property
    def reaches_its_answer(self) -> bool:
        """Whether the reply got past any leading whitespace or emphasis, to a token that could be the answer."""
        return bool(self.positions) and not self._up_to_the_answer[-1].likeliest.is_blank

    def begins_with_a_word(self, answers: Sequence[str]) -> bool:
        """Say whether the model wrote one of the answers as a word of a sentence, as in "A fair choice is B"."""
        from_the_answer = self.positions[len(self._up_to_the_answer) - 1 :]
        first, *rest = [one.token or one.likeliest.token or "" for one in from_the_answer] or [""]
        return spelling(first) in {*answers} & {*WORD_LETTERS} and bool(_AS_A_WORD.match("".join(rest)))

    def chances(self, answers: Sequence[str]) -> list[float]:
        """Return the chance of each answer, at the first token or after any blank ones that the reply begins with."""
        sums, reached = dict.fromkeys(answers, 0.0), 1.0
        for position in self._up_to_the_answer:
            candidates = position.top_logprobs or []
            for candidate in candidates:
                if (spelt := spelling(candidate.token or "")) in sums:
                    sums[spelt] += reached * candidate.chance
            # The blank that was written stands for all of them, since it was drawn by its chance.
            reached *= sum(candidate.chance for candidate in candidates if candidate.is_blank)
        return list(sums.values())


class DroppedTurns:
    """Notices when a server drops old turns, as Ollama does past its context. Only its count of tokens shows that."""

    def __init__(self) -> None:
        self._last: OrderedDict[str, tuple[int, int, int]] = OrderedDict()
        """For each thread, the turns, words and tokens of its last prompt for a message. Longer prompts begin so."""
        self._lock = threading.Lock()

    def shown_by(self, call: Call, completion: Completion) -> bool:
        """Say whether the server's count of prompt tokens is so low that it must have dropped earlier turns."""
        words, tokens = sum(len(message["content"].split()) for message in call.messages), completion.prompt_tokens
        with self._lock:
            turns, words_before, tokens_before = self._last.get(call.thread, (0, 0, 0))
            too_few = tokens < _LEAST_TOKENS_PER_WORD * words or (
                len(call.messages) > turns and tokens - tokens_before < _LEAST_TOKENS_PER_WORD * (words - words_before)
            )
            if not (call.answers or too_few):
                self._last[call.thread] = len(call.messages), words, tokens
                self._last.move_to_end(call.thread)
                if len(self._last) > _THREADS_REMEMBERED:
                    self._last.popitem(last=False)
        return too_few and tokens >= _LEAST_TOKENS
