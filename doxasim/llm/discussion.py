"""The dyad protocol: two monologues, then rounds of messages, with a probe before the first and after each."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from doxasim.llm.agents import Agent, Setting
from doxasim.llm.calls import Conversation, together
from doxasim.llm.replies import Probe
from doxasim.records import entropy
from doxasim.records.dyads import ROLES, Discussion
from doxasim.scales.scale import DYAD_SCALE, Scale

_STANCES = ("strongly disagree", "disagree", "are neutral", "agree", "strongly agree")
_DIGITS = tuple("12345")


class Held(NamedTuple):
    answers: NDArray
    """(round, role, answer)"""
    mass: NDArray
    said: list[tuple[str, str]]
    name: str

    def record(self, conditions: dict, scale: Scale) -> Discussion:
        opinions = self.answers @ scale.values
        return Discussion(conditions, opinions, entropy.of(self.answers), self.answers, self.mass, scale)


def stance(level: int) -> dict[str, object]:
    return {"number": level - DYAD_SCALE.low + 1, "stance": _STANCES[level - DYAD_SCALE.low]}


def create(
    name: str, statement: str, level: int, setting: Setting, meeting: str = ""
) -> Conversation[tuple[Agent, str]]:
    """One context writes a monologue for the stance, and the agent is a fresh one that has those thoughts."""
    adapter = setting.adapter_at((level - DYAD_SCALE.low) / DYAD_SCALE.top)
    writer = Agent(f"{name}/monologue", statement, setting, adapter=adapter, meeting=meeting)
    writer.system = writer.prompt("persona", top=len(_DIGITS), **stance(level))
    thoughts = yield from writer.say(writer.prompt("monologue", **stance(level)))
    system = writer.prompt("thinker", thoughts=thoughts, **stance(level))
    return Agent(name, statement, setting, system, adapter, meeting), thoughts


def probe(agent: Agent) -> Conversation[Probe]:
    return agent.probe("probe", "probe_lead", _DIGITS)


def hold(name: str, statement: str, levels: tuple[int, int], rounds: int, setting: Setting) -> Conversation[Held]:
    """An empty message or a failed probe ends the discussion, and its later probes count as failed."""
    created = yield from together(
        create(f"{name}/{role}", statement, level, setting, name) for role, level in zip(ROLES, levels, strict=True)
    )
    agents = [agent for agent, _ in created]
    initiator, responder = agents
    said = [(f"{role}'s thoughts", thoughts) for role, (_, thoughts) in zip(ROLES, created, strict=True)]
    unknown = np.full((rounds + 1, 2, len(_DIGITS)), np.nan)
    held = Held(unknown, unknown[..., 0].copy(), said, setting.own(name))
    for round_ in range(rounds + 1):
        if round_:
            opening = yield from initiator.say(initiator.prompt("answer" if round_ > 1 else "opening"))
            responder.hear(opening)
            answer = yield from responder.say(responder.prompt("answer"))
            initiator.hear(answer)
            said += zip(ROLES, (opening, answer), strict=True)
        if not all(text for _, text in said):
            break
        probes = yield from together(map(probe, agents))
        held.answers[round_] = [one.probabilities for one in probes]
        held.mass[round_] = [one.mass for one in probes]
        if any(one.failed for one in probes):
            break
    return held
