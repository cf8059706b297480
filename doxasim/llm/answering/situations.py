"""One question to one agent. A *situation* is all that the agent is shown, so it can be asked outside any society."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from doxasim.errors import require_count
from doxasim.llm.agents import Agent, Setting
from doxasim.llm.calls import Conversation
from doxasim.llm.menu import Menu
from doxasim.llm.personas import Personas
from doxasim.llm.prompts import Topic
from doxasim.llm.replies import Probe
from doxasim.protocols import Protocol
from doxasim.scales.scale import Scale

_LONGEST_MEMORY = 10


class Terms(NamedTuple):
    """What all agents of a collection share."""

    statement: str
    scale: Scale
    memory: int
    """How many of its last meetings, or of its own last answers, an agent is shown."""
    personas: Personas

    @classmethod
    def of(cls, protocol: Protocol, topic: Topic, scale: Scale, memory: int, personas: Personas) -> "Terms":
        memory = require_count("memory", memory, least=1 if protocol.is_game else 0, most=_LONGEST_MEMORY)
        return cls(topic.plain, scale, memory, personas)


class Round(NamedTuple):
    """A game's player. Opinions are indices, and the oldest meeting comes first."""

    persona: int
    met: tuple[tuple[int, int], ...]
    """What it said and what it heard."""


class Feed(NamedTuple):
    """An agent who reads its neighbours."""

    persona: int
    own: tuple[int, ...]
    """Its last answers, the oldest first. The last is its opinion, even where it is not shown."""
    heard: tuple[int, ...]
    """How many neighbours hold each opinion."""


Situation = Round | Feed


class Answer(NamedTuple):
    opinion: int | None
    """None if the question failed."""
    probe: Probe
    said: list[tuple[str, str]]


def ask(name: str, meeting: str, situation: Situation, terms: Terms, setting: Setting) -> Conversation[Answer]:
    agent = _agent(name, meeting, situation.persona, terms, setting)
    menu = Menu(terms.scale, setting)
    if isinstance(situation, Round):
        question = menu.question(agent, "game", past=_rounds(agent, menu, situation.met))
    else:
        shown = ", then ".join(map(menu.shown, situation.own[-terms.memory :]))
        past = agent.prompt("view_past", answers=shown) if terms.memory else ""
        question = menu.question(agent, "view", past=past, heard=_heard(agent, menu, situation.heard))
    probe = yield from menu.ask(agent, question)
    return _answer(agent, question, probe, list(map(menu.shown, range(terms.scale.size))))


def ask_to_keep(name: str, persona: int, own: int, other: int, terms: Terms, setting: Setting) -> Conversation[Answer]:
    """Whether a listener goes on following a speaker: 0 for yes, and 1 for no."""
    agent, menu, answers = _agent(name, name, persona, terms, setting), Menu(terms.scale, setting), ["yes", "no"]
    question = agent.prompt("unfollow", own=menu.shown(own), other=menu.shown(other))
    return _answer(agent, question, (yield from agent.answer(question, answers)), answers)


def cell_of(situation: Situation, scale: Scale) -> str:
    """The class of situations by which failures are counted."""
    if isinstance(situation, Feed):
        most = scale.labels[int(np.argmax(situation.heard))] if any(situation.heard) else "nobody"
        return f"holds {scale.labels[situation.own[-1]]}, mostly hears {most}"
    if not situation.met:
        return "no past"
    said, heard = situation.met[-1]
    return f"said {scale.labels[said]}, heard {scale.labels[heard]}"


def transcript(meeting: str, cell: str, result: str, answers: Sequence[Answer]) -> dict[str, Any]:
    failed = any(answer.opinion is None for answer in answers)
    said = [turn for answer in answers for turn in answer.said]
    return {"meeting": meeting, "cell": cell, "result": "" if failed else result, "failed": failed, "said": said}


def _agent(name: str, meeting: str, persona: int, terms: Terms, setting: Setting) -> Agent:
    return terms.personas.introduce(Agent(name, terms.statement, setting, meeting=meeting), persona)


def _answer(agent: Agent, question: str, probe: Probe, meanings: Sequence[str]) -> Answer:
    said = [("persona", agent.system)] if agent.system else []
    said.append(("prompt", question))
    if probe.failed:
        return Answer(None, probe, said)
    opinion = probe.drawn(agent.setting.rng(agent.name))
    chance = "" if np.isnan(probe.mass) else f", drawn at a chance of {probe.probabilities[opinion]:.0%}"
    return Answer(opinion, probe, [*said, ("answer", meanings[opinion] + chance)])


def _rounds(agent: Agent, menu: Menu, met: Sequence[tuple[int, int]]) -> str:
    lines = [
        agent.prompt("game_round", number=number, said=menu.shown(said), heard=menu.shown(heard))
        for number, (said, heard) in enumerate(met, start=1)
    ]
    subject = [agent.prompt("game_subject")] if agent.statement else []
    return "\n".join(subject + (lines or [agent.prompt("game_first")]))


def _heard(agent: Agent, menu: Menu, heard: Sequence[int]) -> str:
    counts = [agent.prompt("view_count", answer=menu.shown(x), number=heard[x]) for x in menu.in_order if heard[x]]
    return agent.prompt("view_heard", counts=", ".join(counts)) if counts else agent.prompt("view_alone")
