"""One debate on the 0..6 scale, under the mutual or the stubborn protocol."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, field

import numpy as np
from numpy.typing import NDArray

from doxasim.llm.agents import Agent, Setting
from doxasim.llm.calls import Conversation
from doxasim.records.debates import NO_NEIGHBOURHOOD
from doxasim.records.scale import DEBATE_SCALE
from doxasim.records.steps import Outcome, leanings, neighbourhood_of, settle

DECISIONS = ("accept", "reject", "ignore")
_STUBBORN_ROUNDS = 3
_AFTER_REJECT = {
    "accept": Outcome.REJECT_OPPONENT_ACCEPTS,
    "reject": Outcome.REJECT_OPPONENT_REJECTS,
    "ignore": Outcome.REJECT,
}


class _Unreadable(Exception):
    """An empty message or a failed decision, which fails the debate."""


@dataclass
class Debate:
    opinions: tuple[int, int]
    """The discussant's and the opponent's opinions before the debate."""
    neighbours: Sequence[int] | None = None
    """How many of the discussant's neighbours hold each opinion before the debate."""
    outcome: Outcome | None = None
    """None if the debate failed."""
    probabilities: NDArray = field(default_factory=lambda: np.full((2, len(DECISIONS)), np.nan))
    """(agent, decision): the chances of each agent's last decision. NaN if it made none or the backend gives none."""
    said: list[tuple[str, str]] = field(default_factory=list)

    @property
    def neighbourhood(self) -> int:
        if self.neighbours is None:
            return NO_NEIGHBOURHOOD
        return int(neighbourhood_of(leanings(DEBATE_SCALE)[self.opinions] @ self.neighbours))

    @property
    def after(self) -> tuple[int, int]:
        return self.opinions if self.outcome is None else settle(DEBATE_SCALE, *self.opinions, self.outcome)


def create(name: str, statement: str, opinion: int, setting: Setting) -> Agent:
    agent = Agent(name, statement, setting, adapter=setting.adapter_at(opinion / DEBATE_SCALE.top))
    stance = DEBATE_SCALE.names[opinion].replace("neutral", "are neutral")
    agent.system = agent.prompt("persona", top=DEBATE_SCALE.size, number=opinion + 1, stance=stance)
    return agent


def hold(
    name: str, statement: str, debate: Debate, mutual: bool, aware: bool, setting: Setting
) -> Conversation[Debate]:
    """Fill in `debate`. Equals move nobody whatever they say, so their debate costs no call."""
    if debate.opinions[0] == debate.opinions[1]:
        debate.outcome = Outcome.IGNORE
        return debate
    roles = "discussant", "opponent"
    agents = [create(f"{name}/{role}", statement, x, setting) for role, x in zip(roles, debate.opinions, strict=True)]
    if aware and debate.neighbours is not None:
        shares = zip(DEBATE_SCALE.names, np.divide(debate.neighbours, sum(debate.neighbours)), strict=True)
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
        debate.probabilities[listener] = np.nan if np.isnan(probe.mass) else probe.probabilities
        decision = DECISIONS[setting.rng(f"{name}/{len(debate.said)}").choice(len(DECISIONS), p=probe.probabilities)]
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
        conversation = mutual_outcome() if mutual else stubborn_outcome()
        debate.outcome = yield from conversation
    return debate
