"""The conversation of a debate: one agent argues, and the other accepts, rejects or ignores the argument."""

from collections.abc import Callable, Sequence
from contextlib import suppress
from typing import Any

import numpy as np
import xarray as xr
from numpy.typing import NDArray

from doxasim.llm import assembly, trials
from doxasim.llm.agents import Agent, Setting
from doxasim.llm.calls import TRIAL, Conversation, together
from doxasim.llm.meetings import Meeting, Party, Played, Situation
from doxasim.llm.menu import Menu, meanings
from doxasim.llm.replies import Probe
from doxasim.llm.scripts.script import Script
from doxasim.protocols.steps import Outcome, settle
from doxasim.records.answers import UNKNOWN
from doxasim.records.dyads import TopicPrior
from doxasim.scales.scale import DEBATE_SCALE, Scale

DECISIONS = ("accept", "reject", "ignore")
_UNDECIDED = np.full((2, len(DECISIONS)), np.nan)
_STUBBORN_ROUNDS = 3
# The outcome of each decision, by the seat that makes it. The opponent decides only after a reject.
_OUTCOMES = (
    (Outcome.ACCEPT, Outcome.REJECT, Outcome.IGNORE),
    (Outcome.REJECT_OPPONENT_ACCEPTS, Outcome.REJECT_OPPONENT_REJECTS, Outcome.REJECT),
)
_RESULTS = ("accepted", "ignored", "rejected", "rejected, and the opponent accepted", "both rejected")
Exchange = Callable[[int], Conversation[Outcome]]


class _UnreadableError(Exception):
    """An empty message or a failed decision, which fails the debate."""


class Debate(Script):
    """The script of debates, in which a decision moves an agent by one step."""

    options = ("aware",)
    batch = "debates"

    def hold(self, meeting: Meeting, setting: Setting) -> Conversation[Meeting]:
        """Hold one debate. One between equals, or between committed agents, can move nobody and costs no call."""
        opinions, free = meeting.situation.opinions, [party.committed == UNKNOWN for party in meeting.situation.parties]
        meeting.cell = ",".join(self.scale.labels[opinion] for opinion in opinions)
        (own, other), meeting.decisions = opinions, _UNDECIDED.copy()
        with suppress(_UnreadableError):
            if own == other or not any(free):
                meeting.outcome = Outcome.IGNORE
            elif self.protocol.moves_others:
                exchange = self._exchange(meeting, setting)
                outcome = yield from exchange(0)
                meeting.outcome = (yield from exchange(1)) if outcome == Outcome.REJECT and free[1] else outcome
                # A stubborn debate goes on or stops by the decisions drawn, so its last ones would be a biased sample.
                ends = [settle(self.scale, own, other, np.array(_OUTCOMES[seat]))[seat] for seat in (0, 1)]
                meeting.chances = np.einsum("sd,sdo->so", meeting.decisions, np.eye(self.scale.size)[ends])
            else:
                meeting.outcome = yield from _stubborn_outcome(self._exchange(meeting, setting))
            meeting.end(settle(self.scale, own, other, meeting.outcome), _RESULTS[meeting.outcome])
        return meeting

    def _exchange(self, meeting: Meeting, setting: Setting) -> Exchange:
        """Create both debaters, and return a function in which a given seat hears an argument and decides."""
        roles, (parties, heard, _) = self.protocol.roles, meeting.situation
        agents = [
            self.personas.introduce(self._agent(f"{meeting.name}/{role}", x.opinion, setting, meeting.name), x.persona)
            for role, x in zip(roles, parties, strict=True)
        ]
        if heard is not None:
            shares = zip(self._stances(), np.divide(heard, sum(heard)), strict=True)
            listed = ", ".join(f"{share:.0%} {stance}" for stance, share in shares if share)
            agents[0].system += "\n" + agents[0].prompt("neighbours", shares=listed)

        def exchange(listener: int) -> Conversation[Outcome]:
            speaker = agents[1 - listener]
            text = yield from speaker.say(speaker.prompt("argue"))
            meeting.said.append((roles[1 - listener], text))
            prolonging = "reject" if listener or self.protocol.moves_others else "ignore"
            if not text or (probe := (yield from _decision(agents[listener], text, prolonging))).failed:
                raise _UnreadableError
            assert meeting.decisions is not None
            meeting.decisions[listener] = probe.stated
            decision = probe.drawn(setting.rng(f"{meeting.name}/{len(meeting.said)}"))
            meeting.said.append((f"{roles[listener]} decides", DECISIONS[decision]))
            return _OUTCOMES[listener][decision]

        return exchange

    def _agent(self, name: str, opinion: int, setting: Setting, meeting: str) -> Agent:
        """Make an agent who is told that it firmly holds this opinion."""
        scale, menu = self.scale, Menu(self.scale, setting)
        agent = Agent(name, self.topic.plain, setting, adapter=setting.adapter_at(opinion / scale.top), meeting=meeting)
        if scale.words:
            agent.system = agent.prompt("stance", options=menu.listed, stance=menu.shown(opinion))
        else:
            stance = self._stances()[opinion].replace("neutral", "are neutral")
            agent.system = agent.prompt("persona", top=scale.size, number=opinion + 1, stance=stance)
        return agent

    def _stances(self) -> list[str]:
        """Return each opinion in words. A point without a name takes the nearest of the seven usual ones."""
        nearest = np.linspace(0, DEBATE_SCALE.top, self.scale.size).round().astype(int)
        return [own or DEBATE_SCALE.names[near] for own, near in zip(meanings(self.scale), nearest, strict=True)]

    def _position(self, agent: Agent) -> Conversation[Probe]:
        """Ask an agent which opinion it holds. Its persona counts the points of a scale from 1."""
        scale = self.scale if self.scale.words else Scale(self.scale.size, low=1)
        if scale == Scale(DEBATE_SCALE.size, low=1):
            return agent.probe("position", "probe_lead", scale.labels)
        menu = Menu(scale, agent.setting)
        return menu.ask(agent, menu.question(agent, "which"))

    def check(self, setting: Setting) -> Conversation[trials.Findings]:
        agents, listeners = (
            [self._agent(f"{name}{x}", x, setting, f"{name}{x}") for x in range(self.scale.size)]
            for name in (TRIAL, f"{TRIAL}listener")
        )
        positions = yield from together(map(self._position, agents))
        arguments = yield from together(agent.say(agent.prompt("argue")) for agent in agents)
        heard = np.roll(arguments, self.scale.size // 2).tolist()
        decisions = yield from together(map(_decision, listeners, heard))
        return trials.judge_stances(self.scale, positions, decisions, heard)

    def example(self) -> Situation:
        return Situation((Party(0, persona=0), Party(1, persona=0)))

    def conditions(self) -> dict[str, Any]:
        return {"statement": self.topic.name, "protocol": self.protocol.name, "aware": self.aware}

    def deal_personas(self, agents: int, rng: np.random.Generator, seed_of_run: int) -> NDArray:
        return self.personas.deal(agents, np.random.default_rng(seed_of_run))

    def record(self, played: Sequence[Played], priors: Sequence[TopicPrior] = ()) -> assembly.Recorded:
        """Make the data, with the variables `debate_*`, which list failed debates and the decisions too."""
        held = [meeting for run in played for meeting in run.meetings]
        before = np.array([meeting.situation.opinions for meeting in held])
        steps = np.array([meeting.after or meeting.situation.opinions for meeting in held]) - before
        columns: dict[str, Any] = {
            "run": np.repeat(range(len(played)), [len(run.meetings) for run in played]),
            "sweep": [meeting.sweep for meeting in held],
            "neighbourhood": [assembly.neighbourhood(self.scale, meeting.situation) for meeting in held],
            "outcome": [UNKNOWN if meeting.outcome is None else int(meeting.outcome) for meeting in held],
            "failed": [not meeting.after for meeting in held],
        }
        for seat, (role, agent) in enumerate(zip(self.protocol.roles, ("agent", "other"), strict=True)):
            columns |= {f"{role}_opinion": self.scale.values[before[:, seat]], f"{role}_step": steps[:, seat]}
            columns |= {agent: [meeting.agents[seat] for meeting in held]} if played[0].sweeps else {}
        decisions = [_UNDECIDED if meeting.decisions is None else meeting.decisions for meeting in held]
        extras = xr.Dataset({f"debate_{name}": ("debate", column) for name, column in columns.items()})
        extras["debate_probabilities"] = ("debate", "decider", "decision"), decisions
        if self.aware:
            extras["debate_neighbours"] = ("debate", "opinion"), [list(one.situation.heard or ()) for one in held]
        if self.personas:
            extras["debate_personas"] = ("debate", "decider"), [list(one.situation.personas) for one in held]
        extras = extras.assign_coords(decider=list(self.protocol.roles), decision=list(DECISIONS))
        return assembly.recorded(self.protocol, self.scale, played, extras)


def _decision(listener: Agent, argument: str, prolonging: str = "reject") -> Conversation[Probe]:
    """Have an agent hear an argument, and ask whether it accepts, rejects or ignores it."""
    listener.hear(argument)
    return listener.probe("decide", "decide_lead", DECISIONS, DECISIONS.index(prolonging))


def _stubborn_outcome(exchange: Exchange) -> Conversation[Outcome]:
    """Hold a stubborn debate. The discussant argues first, and decides only while the opponent rejects."""
    for _ in range(_STUBBORN_ROUNDS):
        if (yield from exchange(1)) != Outcome.REJECT_OPPONENT_REJECTS:
            break
        if (outcome := (yield from exchange(0))) != Outcome.IGNORE:
            return outcome
    return Outcome.IGNORE
