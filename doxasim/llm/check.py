"""A few calls before the long run: does the model take the stances it is given, and answer in the asked form?"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from doxasim.llm import debate, discussion
from doxasim.llm.adapters import NAMES
from doxasim.llm.agents import Agent, Setting
from doxasim.llm.calls import Call, Conversation, together
from doxasim.llm.replies import Probe
from doxasim.scales.scale import DYAD_SCALE, Scale

# The slope of the answered position on the assigned one: 1 for a model that does as it is told.
_LEAST_SLOPE = 0.5


class Findings(NamedTuple):
    usable: bool
    takes_stances: bool
    summary: str


def of_dyads(statement: str, setting: Setting) -> Conversation[Findings]:
    created = yield from together(
        discussion.create(f"check/{x}", statement, x, setting, f"check/{x}") for x in DYAD_SCALE.values.tolist()
    )
    probes = yield from together(discussion.probe(agent) for agent, _ in created)
    return _findings(DYAD_SCALE, probes, _after(probes, [thoughts for _, thoughts in created]))


def of_debates(terms: debate.Terms, setting: Setting) -> Conversation[Findings]:
    scale = terms.scale

    def at_each_opinion(name: str) -> list[Agent]:
        return [debate.create(f"{name}{x}", terms, x, setting, f"{name}{x}") for x in range(scale.size)]

    agents, listeners = at_each_opinion("check/"), at_each_opinion("check/listener")
    positions = yield from together(debate.position(agent, scale) for agent in agents)
    arguments = yield from together(agent.say(agent.prompt("argue")) for agent in agents)
    for listener, argument in zip(listeners, np.roll(arguments, scale.size // 2), strict=True):
        listener.hear(str(argument))
    decisions = yield from together(listener.probe("decide", "decide_lead", debate.DECISIONS) for listener in listeners)
    return _findings(scale, positions, _after(decisions, np.roll(arguments, scale.size // 2).tolist()))


def _after(probes: Sequence[Probe], messages: Sequence[str]) -> list[Probe]:
    """An answer to a message that never came has failed, as its meeting would."""
    failed = Probe(np.array([np.nan]), np.nan)
    return [probe if message else failed for probe, message in zip(probes, messages, strict=True)]


def of_answers(probes: Sequence[Probe]) -> Findings:
    """For agents who are assigned no stance to keep."""
    readable = sum(not probe.failed for probe in probes)
    masses = [probe.mass for probe in probes if not np.isnan(probe.mass)]
    ending = f", and the allowed answers hold a median {np.median(masses):.0%} of the probability." if masses else "."
    return Findings(
        2 * readable > len(probes), True, f"{readable} of {len(probes)} trial answers could be read{ending}"
    )


def of_adapters(scored: bool) -> Conversation[list[str]]:
    """The adapters that answer just as the base model does."""
    question = ({"role": "user", "content": "How sure are you of your views? Answer from 1 to 5, and say why."},)
    asking: dict = {"answers": tuple("12345"), "lead": "My answer is: "} if scored else {}
    calls = [Call(f"check/{name}", f"check/{name}", question, 0, 60, adapter=name, **asking) for name in ("", *NAMES)]
    # The base goes alone: vLLM's CPU build gives a row without an adapter that of another row.
    (base,) = yield calls[:1]
    tuned = yield calls[1:]
    return [
        name
        for name, reply in zip(NAMES, tuned, strict=True)
        if reply.text == base.text and np.allclose(reply.probabilities or 0, base.probabilities or 0, rtol=2e-5, atol=0)
    ]


def _findings(scale: Scale, positions: list[Probe], answers: list[Probe]) -> Findings:
    """Judge the model by the `positions` that it reports, and by `answers` of the kind that the collection needs."""
    assigned, chances = np.arange(1, scale.size + 1), np.array([probe.probabilities for probe in positions])
    known = ~np.isnan(chances).any(axis=1)
    if scale.ordered:
        held = chances @ assigned
        takes_stances = known.sum() > 1 and np.polyfit(assigned[known], held[known], 1)[0] >= _LEAST_SLOPE
        answered = ", ".join("nothing" if np.isnan(position) else f"{position:.1f}" for position in held)
        evidence = f"given 1 to {scale.size}, it answers {answered}"
    else:
        named = np.nan_to_num(chances.diagonal()).mean()
        takes_stances = (named * scale.size - 1) / scale.top >= _LEAST_SLOPE
        evidence = f"it names its own choice {named:.0%} of the time"
    verb, readable = "takes" if takes_stances else "does not reliably take", of_answers(answers)
    summary = f"The model {verb} its assigned stances: {evidence}. {readable.summary}"
    return Findings(readable.usable, bool(takes_stances), summary)
