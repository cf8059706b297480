"""A few calls before the long run: does the model take the stances it is given, and answer in the asked form?"""

from typing import NamedTuple

import numpy as np

from doxasim.llm import debate, discussion
from doxasim.llm.adapters import NAMES
from doxasim.llm.agents import Probe, Setting
from doxasim.llm.calls import Call, Conversation, together
from doxasim.records.scale import DEBATE_SCALE, DYAD_SCALE

# The slope of the answered position on the assigned one: 1 for a model that does as it is told.
_LEAST_SLOPE = 0.5


class Findings(NamedTuple):
    usable: bool
    takes_stances: bool
    summary: str


def of_dyads(statement: str, setting: Setting) -> Conversation[Findings]:
    created = yield from together(
        discussion.create(f"check/{x}", statement, x, setting) for x in DYAD_SCALE.values.tolist()
    )
    probes = yield from together(discussion.probe(agent) for agent, _ in created)
    return _findings(probes, probes)


def of_debates(statement: str, setting: Setting) -> Conversation[Findings]:
    agents = [debate.create(f"check/{opinion}", statement, opinion, setting) for opinion in range(DEBATE_SCALE.size)]
    positions = yield from together(
        agent.probe("position", "probe_lead", [str(x + 1) for x in DEBATE_SCALE.values]) for agent in agents
    )
    arguments = yield from together(agent.say(agent.prompt("argue")) for agent in agents)
    listeners = [
        debate.create(f"check/listener{opinion}", statement, opinion, setting) for opinion in range(DEBATE_SCALE.size)
    ]
    for listener, argument in zip(listeners, np.roll(arguments, DEBATE_SCALE.size // 2), strict=True):
        listener.hear(str(argument))
    decisions = yield from together(listener.probe("decide", "decide_lead", debate.DECISIONS) for listener in listeners)
    return _findings(positions, decisions)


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


def _findings(positions: list[Probe], answers: list[Probe]) -> Findings:
    """Judge the model by the `positions` that it reports, and by `answers` of the kind that the collection needs."""
    assigned = np.arange(1, len(positions) + 1)
    held = np.array([probe.probabilities @ assigned for probe in positions])
    known = ~np.isnan(held)
    takes_stances = known.sum() > 1 and np.polyfit(assigned[known], held[known], 1)[0] >= _LEAST_SLOPE
    readable = sum(not probe.failed for probe in answers)
    mass = np.median([probe.mass for probe in answers])
    verb = "takes" if takes_stances else "does not reliably take"
    answered = ", ".join("nothing" if np.isnan(position) else f"{position:.1f}" for position in held)
    ending = "." if np.isnan(mass) else f", and the allowed answers hold a median {mass:.0%} of the probability."
    summary = (
        f"The model {verb} its assigned stances: given 1 to {len(assigned)}, it answers {answered}. "
        f"{readable} of {len(answers)} trial answers could be read{ending}"
    )
    return Findings(2 * readable > len(answers), bool(takes_stances), summary)
