"""What conversations can cost, found by answering their calls with filler."""

import math
from collections.abc import Iterable, Sequence
from contextlib import suppress
from functools import reduce
from typing import Any, NamedTuple

from doxasim.llm import check, method
from doxasim.llm.agents import SHARED
from doxasim.llm.calls import Call, Conversation, Reply, together
from doxasim.llm.options import LLM
from doxasim.llm.plans import Plan

_CHARACTERS_PER_TOKEN = 4
_PATHS_TRIED = 300


class Cost(NamedTuple):
    """An upper bound, as if every message ran to its limit and every meeting took its longest course."""

    calls: int = 0
    written_tokens_without_thinking: int = 0
    """This holds where the model does not think, and no reply is asked for again."""
    written_tokens: int = 0
    """This holds whatever the model does."""
    prompt_tokens: int = 0

    def plus(self, other: "Cost", times: int = 1) -> "Cost":
        return Cost(*(own + times * added for own, added in zip(self, other, strict=True)))


def estimate(conversations: Iterable[Conversation[Any]], llm: LLM) -> Cost:
    """Return the cost of these conversations, in the course that filler replies give them."""
    return reduce(Cost.plus, (_of_a_call(call, llm) for call in asked_by(together(conversations))), Cost())


def asked_by(conversation: Conversation[Any]) -> list[Call]:
    """Return the calls that a conversation makes if every message is as long as it may be."""
    calls, filler = [], "x" * _CHARACTERS_PER_TOKEN
    with suppress(StopIteration):
        ready = next(conversation)
        while True:
            calls += ready
            ready = conversation.send([Reply(filler * call.max_tokens, [1.0] * len(call.answers)) for call in ready])
    return calls


def _of_a_call(call: Call, llm: LLM) -> Cost:
    read = sum(len(message["content"]) for message in call.messages) // _CHARACTERS_PER_TOKEN
    scored, with_thoughts = call.is_scored(llm.read_replies), call.max_tokens + llm.thinking_tokens
    if llm.backend != "openai":
        return Cost(1, 1, 1, read) if scored else Cost(1, call.max_tokens, call.max_tokens + with_thoughts, read)
    plain = method.TOKENS_OF_A_PROBE if scored else call.max_tokens
    tries = method.TRIES_OF_A_PROBE if scored else method.TRIES_OF_A_TEXT
    most = len(method.SWITCHES) * tries * plain + method.TRIES_OF_A_TEXT * with_thoughts
    # An answer that is written after thoughts cannot be shared between agents, so each then asks for its own.
    return Cost(1, plain, most * (2 if call.id.startswith(SHARED) else 1), read)


def of_plan(plan: Plan, llm: LLM) -> Cost:
    """A job beyond the meetings is a topic's prior. It is one call, and costs at most one call's share of a meeting."""
    meeting, priors = _of_a_meeting(plan, llm), max(0, len(plan.jobs) - plan.meetings)
    return Cost(*(plan.meetings * part + math.ceil(priors * part / meeting.calls) for part in meeting))


def of_checks(plan: Plan, llm: LLM) -> Cost:
    parts = []
    if llm.check:
        parts += [_of_calls(asked_by(plan.check(setting)), llm) for setting in plan.settings]
        parts += [_of_a_meeting(plan, llm)]
    if llm.adapters is not None:
        parts.append(_of_calls(asked_by(check.of_adapters(not llm.read_replies)), llm))
    return reduce(Cost.plus, parts, Cost(0, 0, 0, 0))


def _of_a_meeting(plan: Plan, llm: LLM) -> Cost:
    return max(_of_calls(asked_by(plan.example(str(path), plan.settings[0])), llm) for path in range(_PATHS_TRIED))


def _of_calls(calls: Sequence[Call], llm: LLM) -> Cost:
    return reduce(Cost.plus, (_of_a_call(call, llm) for call in calls), Cost())
