"""What conversations can cost, found by answering their calls with filler."""

from collections.abc import Iterable
from contextlib import suppress
from functools import reduce
from typing import Any, NamedTuple

from doxasim.llm import method
from doxasim.llm.calls import SHARED, Call, Conversation, Reply, together
from doxasim.llm.options import LLM

_CHARACTERS_PER_TOKEN = 4


class Cost(NamedTuple):
    """Upper bounds on calls and tokens, as if each message ran to its limit and each meeting to its last turn."""

    calls: int = 0
    written_tokens_without_thinking: int = 0
    """This holds where the model does not think, and no reply is asked for again."""
    written_tokens: int = 0
    """This holds whatever the model does."""
    prompt_tokens: int = 0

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
    return Reply("x" * _CHARACTERS_PER_TOKEN * call.max_tokens, chances)


def _call_cost(call: Call, llm: LLM) -> Cost:
    read = sum(len(message["content"]) for message in call.messages) // _CHARACTERS_PER_TOKEN
    scored, with_thoughts = call.is_scored(llm.read_replies), call.max_tokens + llm.thinking_tokens
    if llm.backend != "openai":
        return Cost(1, 1, 1, read) if scored else Cost(1, call.max_tokens, call.max_tokens + with_thoughts, read)
    plain = method.TOKENS_OF_A_PROBE if scored else call.max_tokens
    tries = method.TRIES_OF_A_PROBE if scored else method.TRIES_OF_A_TEXT
    most = len(method.SWITCHES) * tries * plain + method.TRIES_OF_A_TEXT * with_thoughts
    # An answer that is written after thoughts cannot be shared between agents, so each then asks for its own.
    return Cost(1, plain, most * (2 if call.id.startswith(SHARED) else 1), read)
