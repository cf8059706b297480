"""One debate, under the mutual or the stubborn protocol."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from doxasim.llm.agents import Agent, Setting
from doxasim.llm.calls import Conversation
from doxasim.llm.menu import Menu, meanings
from doxasim.llm.personas import Personas
from doxasim.llm.replies import Probe
from doxasim.protocols.steps import Outcome, leanings, neighbourhood_of, settle
from doxasim.records.debates import NO_NEIGHBOURHOOD
from doxasim.scales.scale import DEBATE_SCALE, Scale

DECISIONS = ("accept", "reject", "ignore")
_STUBBORN_ROUNDS = 3
_AFTER_REJECT = {
    "accept": Outcome.REJECT_OPPONENT_ACCEPTS,
    "reject": Outcome.REJECT_OPPONENT_REJECTS,
    "ignore": Outcome.REJECT,
}


class _Unreadable(Exception):
    """An empty message or a failed decision, which fails the debate."""


class Terms(NamedTuple):
    """What all debates of a collection share."""

    statement: str
    mutual: bool
    scale: Scale = DEBATE_SCALE
    personas: Personas = Personas.read(None)


@dataclass
class Debate:
    scale: Scale
    opinions: tuple[int, int]
    """The discussant's and the opponent's opinions before the debate."""
    neighbours: Sequence[int] | None = None
    """How many of the discussant's neighbours hold each opinion before the debate."""
    personas: tuple[int, int] = (0, 0)
    name: str = ""
    outcome: Outcome | None = None
    """None if the debate failed."""
    probabilities: NDArray = field(default_factory=lambda: np.full((2, len(DECISIONS)), np.nan))
    """(agent, decision): the chances of each agent's last decision. NaN if it made none or the backend gives none."""
    said: list[tuple[str, str]] = field(default_factory=list)

    @property
    def neighbourhood(self) -> int:
        if self.neighbours is None:
            return NO_NEIGHBOURHOOD
        return int(neighbourhood_of(leanings(self.scale)[self.opinions] @ self.neighbours))

    @property
    def after(self) -> tuple[int, int]:
        return self.opinions if self.outcome is None else settle(self.scale, *self.opinions, self.outcome)


def create(name: str, terms: Terms, opinion: int, setting: Setting, meeting: str = "") -> Agent:
    scale, menu = terms.scale, Menu(terms.scale, setting)
    agent = Agent(name, terms.statement, setting, adapter=setting.adapter_at(opinion / scale.top), meeting=meeting)
    if scale.words:
        agent.system = agent.prompt("stance", options=menu.listed, stance=menu.shown(opinion))
    else:
        stance = _stances(scale)[opinion].replace("neutral", "are neutral")
        agent.system = agent.prompt("persona", top=scale.size, number=opinion + 1, stance=stance)
    return agent


def _stances(scale: Scale) -> list[str]:
    """A point without a name takes the nearest of the seven."""
    nearest = np.linspace(0, DEBATE_SCALE.top, scale.size).round().astype(int)
    return [own or DEBATE_SCALE.names[near] for own, near in zip(meanings(scale), nearest, strict=True)]


def position(agent: Agent, scale: Scale) -> Conversation[Probe]:
    if scale.size == DEBATE_SCALE.size and not scale.words:
        return (yield from agent.probe("position", "probe_lead", [str(number + 1) for number in range(scale.size)]))
    # The persona counts the points of a scale from 1.
    menu = Menu(scale if scale.words else Scale(scale.size, low=1), agent.setting)
    return (yield from menu.ask(agent, menu.question(agent, "which")))


def hold(name: str, terms: Terms, debate: Debate, setting: Setting) -> Conversation[Debate]:
    """Fill in `debate`. Equals move nobody whatever they say, so their debate costs no call."""
    debate.name = setting.own(name)
    if debate.opinions[0] == debate.opinions[1]:
        debate.outcome = Outcome.IGNORE
        return debate
    roles = "discussant", "opponent"
    agents = [
        terms.personas.introduce(create(f"{name}/{role}", terms, opinion, setting, name), persona)
        for role, opinion, persona in zip(roles, debate.opinions, debate.personas, strict=True)
    ]
    if debate.neighbours is not None:
        shares = zip(_stances(terms.scale), np.divide(debate.neighbours, sum(debate.neighbours)), strict=True)
        listed = ", ".join(f"{share:.0%} {stance}" for stance, share in shares if share)
        agents[0].system += "\n" + agents[0].prompt("neighbours", shares=listed)

    def exchange(listener: int) -> Conversation[str]:
        """The other agent argues, and the listener's decision is drawn from its probabilities."""
        speaker = agents[1 - listener]
        text = yield from speaker.say(speaker.prompt("argue"))
        debate.said.append((roles[1 - listener], text))
        if not text:
            raise _Unreadable
        agents[listener].hear(text)
        probe = yield from agents[listener].probe("decide", "decide_lead", DECISIONS)
        if probe.failed:
            raise _Unreadable
        debate.probabilities[listener] = probe.stated
        decision = DECISIONS[probe.drawn(setting.rng(f"{name}/{len(debate.said)}"))]
        debate.said.append((f"{roles[listener]} decides", decision))
        return decision

    def mutual_outcome() -> Conversation[Outcome]:
        decision = yield from exchange(listener=0)
        if decision != "reject":
            return Outcome[decision.upper()]
        opponent_decision = yield from exchange(listener=1)
        return _AFTER_REJECT[opponent_decision]

    def stubborn_outcome() -> Conversation[Outcome]:
        for _ in range(_STUBBORN_ROUNDS):
            opponent_decision = yield from exchange(listener=1)
            if opponent_decision != "reject":
                break
            decision = yield from exchange(listener=0)
            if decision != "ignore":
                return Outcome[decision.upper()]
        return Outcome.IGNORE

    with suppress(_Unreadable):
        conversation = mutual_outcome() if terms.mutual else stubborn_outcome()
        debate.outcome = yield from conversation
    return debate
