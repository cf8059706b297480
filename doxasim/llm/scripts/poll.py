"""The general conversation: each mover is told what its protocol lets it hear, and answers on the scale."""

from collections.abc import Sequence
from typing import Any, ClassVar

import numpy as np

from doxasim import protocols
from doxasim.llm import trials
from doxasim.llm.agents import Agent, Setting
from doxasim.llm.calls import TRIAL, Conversation, together
from doxasim.llm.meetings import Meeting, Party, Situation
from doxasim.llm.menu import Menu
from doxasim.llm.scripts.script import Script
from doxasim.records.answers import UNKNOWN

_TRIALS = 6


class Poll(Script):
    """A script in which agents write no messages, and each only answers one multiple-choice question."""

    options: ClassVar[tuple[str, ...]] = ("memory",)
    writes_messages = False

    def hold(self, meeting: Meeting, setting: Setting) -> Conversation[Meeting]:
        """Ask each free mover in the order of the roles. One failed question fails the meeting."""
        parties = meeting.situation.parties
        meeting.cell, meeting.chances = self._cell(meeting.situation), np.full((len(parties), self.scale.size), np.nan)
        now = [party.opinion if party.committed == UNKNOWN else party.committed for party in parties]
        asked = [seat for seat in self.protocol.mover_seats[: len(parties)] if parties[seat].committed == UNKNOWN]
        # Movers who hear no earlier answer can share a batch.
        in_turn = np.tril(self.protocol.exposure.audible(self.protocol.seats)).any()
        for seats in [[seat] for seat in asked] if in_turn else [asked]:
            answers = yield from together(self._ask(meeting, seat, now, setting) for seat in seats)
            if UNKNOWN in answers:
                return meeting
            for seat, answer in zip(seats, answers, strict=True):
                now[seat] = answer
        meeting.end(now, self._result(meeting.situation, now))
        return meeting

    def _ask(self, meeting: Meeting, seat: int, now: Sequence[int], setting: Setting) -> Conversation[int]:
        """Put its question to one seat, and return the answer drawn for it, or `UNKNOWN` if the question failed."""
        own = meeting.agents[seat] if meeting.agents else seat
        name = meeting.name if len(now) == 1 else f"{meeting.name}/{own}"
        agent, menu = self._agent(name, meeting, seat, setting), Menu(self.scale, setting)
        question = self._question(agent, menu, meeting.situation, seat, now)
        answer = yield from self._answer(agent, meeting, question, menu)
        assert meeting.chances is not None
        meeting.chances[seat] = meeting.probes[-1].stated
        return answer

    def _agent(self, name: str, meeting: Meeting, seat: int, setting: Setting) -> Agent:
        agent = Agent(name, self.topic.plain, setting, meeting=meeting.name)
        return self.personas.introduce(agent, meeting.situation.personas[seat])

    def _answer(self, agent: Agent, meeting: Meeting, question: str, menu: Menu | None) -> Conversation[int]:
        """Draw an answer from the menu or, without one, from yes and no, and add the exchange to the transcript."""
        meanings = ["yes", "no"] if menu is None else list(map(menu.shown, range(self.scale.size)))
        probe = yield from agent.answer(question, meanings) if menu is None else menu.ask(agent, question)
        meeting.probes.append(probe)
        meeting.said += [("persona", agent.system)] * bool(agent.system) + [("prompt", question)]
        if probe.failed:
            return UNKNOWN
        answer = probe.drawn(agent.setting.rng(agent.name))
        chance = "" if np.isnan(probe.mass) else f", drawn at a chance of {probe.probabilities[answer]:.0%}"
        meeting.said.append(("answer", meanings[answer] + chance))
        return answer

    def _question(self, agent: Agent, menu: Menu, situation: Situation, seat: int, now: Sequence[int]) -> str:
        """Write one seat's question. `now` has each seat's answer or, if it has given none, its opinion."""
        roles = [role.replace("_", " ") for role in self.protocol.roles]
        audible = np.flatnonzero(self.protocol.exposure.audible(len(now))[seat]).tolist()
        lines = [agent.prompt("meeting_heard", role=roles[other], answer=menu.shown(now[other])) for other in audible]
        heard = "\n".join(lines) or agent.prompt("meeting_unheard")
        own = self._own_answers(menu, situation.parties[seat])
        return menu.question(agent, "meeting", number=len(now), role=roles[seat], own=own, heard=heard)

    def _own_answers(self, menu: Menu, party: Party) -> str:
        return ", then ".join(map(menu.shown, party.answers[-self.memory :]))

    def _cell(self, situation: Situation) -> str:
        """Return the class of situations under which a failure of this one is counted."""
        return ",".join(self.scale.labels[opinion] for opinion in situation.opinions)

    def _result(self, situation: Situation, answers: Sequence[int]) -> str:
        """Say in words how a meeting ended, by which the examples in a report are grouped."""
        return f"{np.not_equal(situation.opinions, answers).sum()} of {len(answers)} moved"

    def _trials(self) -> list[Situation]:
        """Return the situations that are asked in the check."""
        return self.spread(_TRIALS + self.memory, seed=0)[-_TRIALS:]

    def check(self, setting: Setting) -> Conversation[trials.Findings]:
        tried = (Meeting(f"{TRIAL}{number}", situation) for number, situation in enumerate(self._trials()))
        held = yield from together(self.hold(meeting, setting) for meeting in tried)
        return trials.judge_answers([probe for meeting in held for probe in meeting.probes])

    def example(self) -> Situation:
        longest = max(self._trials(), key=lambda situation: len(situation.parties[0].past))
        return longest._replace(parties=longest.parties[:1] * self.protocol.seats)

    def conditions(self) -> dict[str, Any]:
        return {"memory": self.memory} | ({"topic": self.topic.name} if self.topic.plain else {})

    def design(self, collection: dict[str, Any]) -> dict[str, Any]:
        return super().design(collection) | protocols.attributes(self.protocol) | {"memory": self.memory}
