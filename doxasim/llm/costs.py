"""What a plan can cost, found by answering its conversations with filler."""

from collections.abc import Sequence
from contextlib import suppress
from typing import Any, NamedTuple

from doxasim.llm import check
from doxasim.llm.calls import Call, Conversation, Reply
from doxasim.llm.options import LLM
from doxasim.llm.plans import Plan

_CHARACTERS_PER_TOKEN = 4
_PATHS_TRIED = 300


class Cost(NamedTuple):
    calls: int
    written_tokens: int
    prompt_tokens: int


def of_plan(plan: Plan) -> Cost:
    """The most: as if every message ran to its limit and every meeting took its longest course."""
    return Cost(*(plan.meetings * part for part in _of_a_meeting(plan)))


def of_checks(plan: Plan, llm: LLM) -> Cost:
    scored, parts = not llm.read_replies, [Cost(0, 0, 0)]
    if llm.check:
        parts += [_of_calls(asked_by(plan.check(setting)), scored) for setting in plan.settings]
        parts += [_of_a_meeting(plan)]
    if llm.adapters is not None:
        parts.append(_of_calls(asked_by(check.of_adapters(scored)), scored))
    return Cost(*map(sum, zip(*parts, strict=True)))


def asked_by(conversation: Conversation[Any]) -> list[Call]:
    calls = []
    with suppress(StopIteration):
        ready = next(conversation)
        while True:
            calls += ready
            filler = "x" * _CHARACTERS_PER_TOKEN
            ready = conversation.send([Reply(filler * call.max_tokens, [1.0] * len(call.answers)) for call in ready])
    return calls


def _of_a_meeting(plan: Plan) -> Cost:
    setting = plan.settings[0]
    return max(_of_calls(asked_by(plan.example(str(path), setting)), setting.scored) for path in range(_PATHS_TRIED))


def _of_calls(calls: Sequence[Call], scored: bool) -> Cost:
    """A `scored` probe writes a single token."""
    written = sum(1 if call.answers and scored and not call.written else call.max_tokens for call in calls)
    characters = sum(len(message["content"]) for call in calls for message in call.messages)
    return Cost(len(calls), written, characters // _CHARACTERS_PER_TOKEN)
