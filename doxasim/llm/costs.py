"""What conversations can cost, found by answering their calls with filler."""

import math
from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from functools import reduce
from typing import Any, NamedTuple

from doxasim.llm import method, purse
from doxasim.llm.calls import SHARED, Call, Conversation, Reply, together
from doxasim.llm.options import LLM

CHARACTERS_PER_TOKEN = 4
_FILLER = "x" * CHARACTERS_PER_TOKEN
_USUAL_MESSAGE, _USUAL_ANSWER = 90, 2
# Finding the dialect may take so many more tries of a call.
_TRIES_OF_A_DIALECT = 3


class Cost(NamedTuple):
    """Upper bounds on calls and tokens, as if each message ran to its limit and each meeting to its last turn."""

    calls: int = 0
    written_tokens_without_thinking: int = 0
    """This holds where the model does not think, and no reply is asked for again."""
    written_tokens: int = 0
    """This holds whatever the model does."""
    prompt_tokens: int = 0
    most_prompt_tokens: int = 0
    """This holds for any tokenizer, with all retries."""
    usual_prompt_tokens: int = 0
    usual_written_tokens: int = 0
    """These two are for messages of a usual length, without thoughts."""

    def usual_money(self, llm: LLM) -> float:
        return purse.money(llm, self.usual_prompt_tokens, self.usual_written_tokens)

    def most_money(self, llm: LLM) -> float:
        return purse.money(llm, self.most_prompt_tokens, self.written_tokens)

    def plus(self, other: "Cost", times: int = 1) -> "Cost":
        return Cost(*(own + times * added for own, added in zip(self, other, strict=True)))


def estimate(conversations: Iterable[Conversation[Any]], llm: LLM) -> Cost:
    """Return the most that these conversations can cost."""
    return reduce(Cost.plus, (_call_cost(call, llm) for call in asked_by(together(conversations))), Cost())


def asked_by(conversation: Conversation[Any]) -> list[Call]:
    """Return the calls that a conversation makes in its longest course, with every message as long as it may be."""
    calls = []
    with suppress(StopIteration):
        ready = next(conversation)
        while True:
            calls += ready
            ready = conversation.send(list(map(_filler, ready)))
    return calls


def _filler(call: Call) -> Reply:
    """Return a dummy reply of the greatest length, with the answer that makes the meeting last longest."""
    chances = [float(answer == call.prolonging) for answer in range(len(call.answers))]
    return Reply(_FILLER * call.max_tokens, chances)


def _call_cost(call: Call, llm: LLM) -> Cost:
    read = sum(len(message["content"]) for message in call.messages) // CHARACTERS_PER_TOKEN
    filler = sum(message["content"].count(_FILLER) for message in call.messages)
    usual_length = min(_USUAL_MESSAGE, llm.max_tokens)
    usual = round(read - filler * (1 - usual_length / llm.max_tokens)), _USUAL_ANSWER if call.answers else usual_length
    scored, with_thoughts = call.is_scored(llm.read_replies), call.max_tokens + llm.thinking_tokens
    if llm.backend != "openai":
        written = (1, 1) if scored else (call.max_tokens, call.max_tokens + with_thoughts)
        return Cost(1, *written, read, purse.most_read(call.messages), *usual)
    plain = method.TOKENS_OF_A_PROBE if scored else call.max_tokens
    tries = len(method.SWITCHES) * (method.TRIES_OF_A_PROBE if scored else method.TRIES_OF_A_TEXT) + _TRIES_OF_A_DIALECT
    most = tries * call.max_tokens + method.TRIES_OF_A_TEXT * with_thoughts
    # A written message is read back with about as many tokens, and not with one for each byte.
    most_read = (tries + method.TRIES_OF_A_TEXT) * (
        purse.most_read(call.messages) - filler * (CHARACTERS_PER_TOKEN - 2)
    )
    # The first answers that are written after thoughts cannot be shared between agents, so each then asks for its own.
    times = 2 if call.id.startswith(SHARED) else 1
    return Cost(1, plain, most * times, read, most_read * times, *usual)


class Quote(NamedTuple):
    """What a collection will have cost in all, with what its folder has spent already."""

    expected_money: float
    most_money: float
    spent: float
    pilot_meetings: int
    """The meetings in the folder by which the expected cost goes. Without any, it assumes no thoughts."""

    def in_words(self) -> str:
        basis = "if the model does not think and no prompt repeats"
        if self.pilot_meetings:
            basis = f"by the {self.pilot_meetings:,} meetings so far"
        spent = f" Of that, {purse.shown(self.spent)} is spent." if self.spent else ""
        if self.expected_money > self.most_money:
            expected, budget = purse.shown(self.expected_money), purse.shown(self.most_money)
            return f"The cost is expected to be {expected}, {basis}. The budget of {budget} may stop the run first."
        return (
            f"The cost is expected to be {purse.shown(self.expected_money)}, {basis}, and is at most "
            f"{purse.shown(self.most_money)}.{spent}"
        )


def quote(llm: LLM, most: Cost, spent: float, paid: Sequence[Mapping[str, Reply]] = (), meetings: int = 0) -> Quote:
    """Price a collection of so many meetings, of which some have `paid` for their replies already."""
    expected = max(most.usual_money(llm), spent)
    if paid:
        # Later meetings share more of their prompts, and do not pay for finding the dialect.
        later = paid[len(paid) // 2 :]
        each = sum(purse.money(llm, x.read, x.tokens + x.discarded) for own in later for x in own.values()) / len(later)
        expected = spent + each * max(meetings - len(paid), 0)
    greatest = max(min(most.most_money(llm), llm.budget or math.inf), spent)
    return Quote(expected, greatest, spent, len(paid))
