"""The conversation of a dyad: two monologues, then rounds of messages, with a probe before the first and after each."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from doxasim.errors import InputError
from doxasim.libraries import special
from doxasim.llm import assembly, trials
from doxasim.llm.agents import Agent, Setting
from doxasim.llm.calls import TRIAL, Conversation, together
from doxasim.llm.meetings import Meeting, Party, Played, Situation
from doxasim.llm.prompts import Topic
from doxasim.llm.replies import Probe
from doxasim.llm.scripts.script import Script
from doxasim.records.answers import UNKNOWN, Probes
from doxasim.records.dyads import FRAMINGS, LEVEL_KEYS, TopicPrior, nearest_stance
from doxasim.records.experiments import Experiment, Place, Roster, Run
from doxasim.scales.scale import DYAD_SCALE

_STANCES = ("strongly disagree", "disagree", "are neutral", "agree", "strongly agree")
_DIGITS = tuple("12345")
# The least change in the gap between two opinions that a transcript calls a move, in steps of the scale.
_A_MOVE = 0.25


def stance(opinion: int) -> dict[str, object]:
    """Return the fields by which a prompt names one of the five opinions."""
    return {"number": opinion + 1, "stance": _STANCES[opinion]}


@dataclass(frozen=True)
class Discussion(Script):
    """The script of dyads: two agents talk for several rounds, and each one's opinion is its mean answer."""

    options = ("rounds",)

    def __post_init__(self) -> None:
        if not (self.scale.ordered and self.scale.size == len(_STANCES)):
            raise InputError(f"Dyads need an ordered scale of five points, not {self.scale}. For others, use debates.")

    @property
    def subjects(self) -> list[tuple[Topic, str]]:
        """Each topic in each framing. A user's topic may have no negation."""
        return [(topic, framing) for topic in self.topics for framing in FRAMINGS if getattr(topic, framing)]

    def hold(self, meeting: Meeting, setting: Setting) -> Conversation[Meeting]:
        """Hold one discussion. An empty message or a failed probe ends it, and its later probes count as failed."""
        roles, (parties, _, subject) = self.protocol.roles, meeting.situation
        meeting.cell = ",".join(map(str, self._stated(meeting.situation).values()))
        created = yield from together(
            self._agent(f"{meeting.name}/{role}", party, subject, setting, meeting.name)
            for role, party in zip(roles, parties, strict=True)
        )
        initiator, responder = agents = [agent for agent, _ in created]
        meeting.said += [(f"{role}'s thoughts", thoughts) for role, (_, thoughts) in zip(roles, created, strict=True)]
        answers, mass = np.full((self.rounds + 1, 2, len(_DIGITS)), np.nan), np.full((self.rounds + 1, 2), np.nan)
        for round_ in range(self.rounds + 1):
            if round_:
                opening = yield from initiator.say(initiator.prompt("answer" if round_ > 1 else "opening"))
                responder.hear(opening)
                answer = yield from responder.say(responder.prompt("answer"))
                initiator.hear(answer)
                meeting.said += zip(roles, (opening, answer), strict=True)
            if not all(text for _, text in meeting.said):
                break
            probes = yield from together(map(_probe, agents))
            answers[round_], mass[round_] = zip(*probes, strict=True)
            if any(probe.failed for probe in probes):
                break
        meeting.course = Probes(answers @ self.scale.values, special.entr(answers).sum(axis=-1), answers, mass)
        if not np.isnan(answers).any():
            first, last = np.ptp(meeting.course.opinion[[0, -1]], axis=1)
            moved = "drew closer" if last < first else "drew apart"
            result = moved if abs(last - first) > _A_MOVE else "kept their gap"
            meeting.end(nearest_stance(answers[-1] @ DYAD_SCALE.values) - DYAD_SCALE.low, result)
        return meeting

    def _agent(
        self, name: str, party: Party, subject: int, setting: Setting, meeting: str
    ) -> Conversation[tuple[Agent, str]]:
        """Have the model write a monologue for a stance. Return a new agent primed with it, and the monologue."""
        statement, fields = getattr(*self.subjects[subject]), stance(party.opinion)
        adapter = setting.adapter_at(party.opinion / self.scale.top)
        writer = Agent(f"{name}/monologue", statement, setting, adapter=adapter, meeting=meeting)
        writer.system = writer.prompt("persona", top=len(_DIGITS), **fields)
        thoughts = yield from self.personas.introduce(writer, party.persona).say(writer.prompt("monologue", **fields))
        agent = Agent(name, statement, setting, writer.prompt("thinker", thoughts=thoughts, **fields), adapter, meeting)
        return self.personas.introduce(agent, party.persona), thoughts

    def prior(self, subject: int, setting: Setting) -> Conversation[TopicPrior]:
        """Ask the model for its own opinion, with no stance assigned."""
        topic, framing = self.subjects[subject]
        probe = yield from _probe(Agent(f"{topic.name}/{framing}/prior", getattr(topic, framing), setting))
        return TopicPrior("", topic.name, framing, probe.probabilities)

    def check(self, setting: Setting) -> Conversation[trials.Findings]:
        names = [f"{TRIAL}{level}" for level in DYAD_SCALE.values]
        created = yield from together(self._agent(x, Party(i, persona=0), 0, setting, x) for i, x in enumerate(names))
        probes = yield from together(_probe(agent) for agent, _ in created)
        return trials.judge_stances(DYAD_SCALE, probes, probes, [thoughts for _, thoughts in created])

    def example(self) -> Situation:
        return Situation((Party(self.scale.size // 2, persona=0),) * 2)

    def conditions(self) -> dict[str, Any]:
        return {}

    def seated(self, groups: list[tuple[int, ...]], rng: np.random.Generator) -> list[tuple[int, ...]]:
        """Let each caller take a random role."""
        roles = rng.integers(2, size=len(groups))
        return [pair[::-1] if role else pair for pair, role in zip(groups, roles, strict=True)]

    def name(self, situation: Situation) -> str:
        topic, framing = self.subjects[situation.subject]
        levels = tuple(party._replace(opinion=party.opinion + DYAD_SCALE.low) for party in situation.parties)
        return f"{topic.name}/{framing}/{super().name(Situation(levels))}"

    def _stated(self, situation: Situation) -> dict[str, Any]:
        """Return the conditions of one discussion."""
        topic, framing = self.subjects[situation.subject]
        levels = {key: self.scale.low + opinion for key, opinion in zip(LEVEL_KEYS, situation.opinions, strict=True)}
        return levels | {"topic": topic.name, "framing": framing}

    def record(self, played: Sequence[Played], priors: Sequence[TopicPrior] = ()) -> assembly.Recorded:
        """Make a run of each discussion, and keep beside them the societies in which they were held."""
        runs, societies = [], []
        for number, one in enumerate(played):
            for meeting in one.meetings:
                stated = {"repeat": meeting.repeat} | one.conditions | self._stated(meeting.situation)
                roster = Roster.numbered(np.array(meeting.situation.opinions))._replace(
                    committed=one.roster.committed[list(meeting.agents)],
                    traits=self.personas.traits_of(list(meeting.situation.personas)),
                )
                told_apart = roster if self.personas or (roster.committed != UNKNOWN).any() else None
                run = Run("", self.protocol, self.scale, stated, roster=told_apart, probes=meeting.course)
                place = Place(number, meeting.sweep, meeting.caller, sum(meeting.agents) - meeting.caller)
                runs.append(replace(run, place=place) if one.sweeps else run)
            if one.sweeps:
                societies.append(replace(assembly.society(self.protocol, self.scale, one), probes=self._states(one)))
        return assembly.Recorded(Experiment.from_runs(runs, societies=societies, priors=priors))

    def _states(self, played: Played) -> Probes:
        """Return each agent's mean opinion at the start and after each sweep. A discussion moves only its caller."""
        states: NDArray = np.tile(self.scale.values[played.roster.start].astype(float), (played.sweeps + 1, 1))
        for meeting in played.completed:
            assert meeting.course is not None
            seat = meeting.agents.index(meeting.caller)
            states[meeting.sweep + 1 :, meeting.caller] = meeting.course.opinion[-1, seat]
        return Probes(states)


def _probe(agent: Agent) -> Conversation[Probe]:
    return agent.probe("probe", "probe_lead", _DIGITS)
