"""The conversation of a view: an agent is shown its last answers and its neighbours' opinions, and answers."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from doxasim.errors import InputError
from doxasim.llm import trials
from doxasim.llm.agents import Agent, Setting
from doxasim.llm.calls import TRIAL, Conversation, together
from doxasim.llm.meetings import Meeting, Party, Situation
from doxasim.llm.menu import Menu
from doxasim.llm.scripts.poll import Poll
from doxasim.records.answers import UNKNOWN
from doxasim.scales.scale import Scale

# A spread reaches from an agent with one neighbour to a hub.
_NEIGHBOURS = (1, 2, 3, 3, 4, 4, 5, 6, 8, 12, 20, 50)


class View(Poll):
    """A reader's past ends with its opinion, even where `memory` is 0 and it is not shown that."""

    options = ("memory", "unfollow")
    table = "opinions"
    usual_scale = Scale(5, low=1)
    first_sweep = 1

    def _question(self, agent: Agent, menu: Menu, situation: Situation, seat: int, now: Sequence[int]) -> str:
        own, heard = situation.parties[0].answers[-self.memory :], situation.heard or ()
        past = agent.prompt("view_past", answers=", then ".join(map(menu.shown, own))) if self.memory else ""
        counts = [agent.prompt("view_count", answer=menu.shown(x), number=heard[x]) for x in menu.in_order if heard[x]]
        told = agent.prompt("view_heard", counts=", ".join(counts)) if counts else agent.prompt("view_alone")
        return menu.question(agent, "view", past=past, heard=told)

    def ask_to_unfollow(self, meeting: Meeting, setting: Setting) -> Conversation[Meeting]:
        """Ask the first party whether it goes on following the second. Its answer is 0 for yes, and 1 for no."""
        agent, menu = self._agent(meeting.name, meeting, 0, setting), Menu(self.scale, setting)
        own, other = meeting.situation.opinions
        meeting.cell = f"holds {self.scale.labels[own]}, follows {self.scale.labels[other]}"
        question = agent.prompt("unfollow", own=menu.shown(own), other=menu.shown(other))
        if (answer := (yield from self._answer(agent, meeting, question, None))) != UNKNOWN:
            meeting.after, meeting.result = (answer,), "unfollowed" if answer else "went on following"
        return meeting

    def _cell(self, situation: Situation) -> str:
        heard = situation.heard or ()
        most = self.scale.labels[int(np.argmax(heard))] if any(heard) else "nobody"
        return f"holds {self.scale.labels[situation.opinions[0]]}, mostly hears {most}"

    def _result(self, situation: Situation, answers: Sequence[int]) -> str:
        if answers[0] == situation.opinions[0]:
            return "kept its opinion"
        return f"took an opinion that it {'heard' if (situation.heard or ())[answers[0]] else 'did not hear'}"

    def check(self, setting: Setting) -> Conversation[trials.Findings]:
        findings = yield from super().check(setting)
        if not (self.unfollow and findings.usable):
            return findings
        tried = (Meeting(f"{TRIAL}follows{x}", Situation((Party(0, (), 0), Party(x)))) for x in (0, self.scale.top))
        held = yield from together(self.ask_to_unfollow(meeting, setting) for meeting in tried)
        on_ties = trials.judge_answers([meeting.probes[0] for meeting in held])
        return on_ties._replace(summary=f"{findings.summary} On unfollowing, {on_ties.summary}")

    def name(self, situation: Situation) -> str:
        return str((situation.personas[0], situation.parties[0].answers, situation.heard))

    def _drawn(self, index: int, shares: NDArray, rng: np.random.Generator) -> Situation:
        size = self.scale.size
        own = [index % size]
        for _ in range(rng.integers(max(self.memory, 1))):
            own.insert(0, own[0] if rng.random() < 0.5 else int(rng.integers(size)))
        heard = rng.multinomial(_NEIGHBOURS[index // size % len(_NEIGHBOURS)], shares).tolist()
        return Situation((Party(own[-1], tuple(zip(own)), int(rng.integers(self.personas.size))),), tuple(heard))

    def _written(self, situation: Situation) -> str:
        return ",".join(str(self.scale.low + answer) for answer in situation.parties[0].answers)

    def read(self, text: str) -> Situation:
        """Read a user's situation: the agent's last answers and its neighbours at each opinion, as in "1,2:0,4,1"."""
        past, _, counts = text.rpartition(":")
        if not past or len(past.split(",")) > max(self.memory, 1):
            raise InputError(
                "A view's situation is the agent's opinion, after as many earlier ones as --memory allows, then a "
                f"colon, and then how many neighbours hold each of {self.scale}. It cannot be {text[:60]!r}."
            )
        own = [self._opinion(word, text) for word in past.split(",")]
        return Situation((Party(own[-1], tuple(zip(own))),), self._counts(counts, text))
