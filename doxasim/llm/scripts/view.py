"""The conversation of a view: an agent is shown its last answers and its neighbours' opinions, and answers."""

from collections.abc import Iterator, Sequence
from typing import Any, ClassVar

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from doxasim.llm import trials
from doxasim.llm.agents import Agent, Setting
from doxasim.llm.calls import TRIAL, Conversation, together
from doxasim.llm.meetings import Meeting, Party, Played, Situation
from doxasim.llm.menu import Menu
from doxasim.llm.scripts.recall import Recall
from doxasim.llm.scripts.script import Rewiring
from doxasim.records.answers import UNKNOWN
from doxasim.records.ties import Ties
from doxasim.scales.scale import Scale

# A spread reaches from an agent with one neighbour to a hub.
_NEIGHBOURS = (1, 2, 3, 3, 4, 4, 5, 6, 8, 12, 20, 50)


class View(Recall):
    """The script of the view protocol, in which an agent sees its neighbours' opinions and then answers."""

    options: ClassVar[tuple[str, ...]] = ("memory", "unfollow")
    usual_scale = Scale(5, low=1)
    usual_sweeps = 10
    first_sweep = 1

    def _question(self, agent: Agent, menu: Menu, situation: Situation, seat: int, now: Sequence[int]) -> str:
        own, heard = self._own_answers(menu, situation.parties[0]), situation.heard or ()
        past = agent.prompt("view_past", answers=own) if self.memory else ""
        counts = [agent.prompt("view_count", answer=menu.shown(x), number=heard[x]) for x in menu.in_order if heard[x]]
        told = agent.prompt("view_heard", counts=", ".join(counts)) if counts else agent.prompt("view_alone")
        return menu.question(agent, "view", past=past, heard=told)

    def rewire(self, name: str, ties: Ties, parties: Sequence[Party], setting: Setting) -> Rewiring:
        """Ask each listener about each of its speakers, and replace one that it drops by a stranger drawn at random."""
        asking = (
            Meeting(
                f"{name}/{own}/follows{other}",
                Situation((parties[own], parties[other])),
                wording=setting.wording,
                agents=(own, other),
            )
            for other, own in zip(ties.speaker.tolist(), ties.listener.tolist(), strict=True)
        )
        asked = yield from together(self._ask_to_unfollow(meeting, setting) for meeting in asking)
        rng, speakers = setting.rng(f"{name}/strangers"), ties.speaker.copy()
        for tie in np.flatnonzero([meeting.after == (1,) for meeting in asked]):
            mine = ties.listener == ties.listener[tie]
            strangers = np.setdiff1d(range(len(parties)), [ties.listener[tie], *ties.speaker[mine], *speakers[mine]])
            speakers[tie] = rng.choice(strangers) if len(strangers) else speakers[tie]
        return ties._replace(speaker=speakers), asked

    def _ask_to_unfollow(self, meeting: Meeting, setting: Setting) -> Conversation[Meeting]:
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
        held = yield from together(self._ask_to_unfollow(meeting, setting) for meeting in tried)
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

    def _form(self) -> str:
        return "the agent's opinion, after as many earlier ones as --memory allows"

    def _tables(self, run: Played, agents: pd.DataFrame) -> dict[str, pd.DataFrame]:
        rows = pd.DataFrame(self._opinions(run)).sort_values("sweep", kind="stable")
        # A run ends before any in which every answer failed.
        return {"opinions": rows[rows["sweep"].rank(method="dense") == rows["sweep"] + 1], "agents": agents}

    def _opinions(self, run: Played) -> Iterator[dict[str, Any]]:
        """Yield a table row for each agent and sweep. A lone agent's past opinions are written as earlier sweeps."""
        names, labels = run.roster.name, self.scale.labels
        for name, start, committed in zip(names, run.roster.start, run.roster.committed, strict=True):
            unasked = 0 if not run.sweeps else 1 if committed == UNKNOWN else run.sweeps + 1
            yield from ({"sweep": sweep, "agent": name, "opinion": labels[start]} for sweep in range(unasked))
        for meeting in sorted(run.completed, key=lambda meeting: meeting.agents):
            name, past = names[meeting.agents[0]], () if run.sweeps else meeting.situation.parties[0].answers
            yield from ({"sweep": sweep, "agent": name, "opinion": labels[x]} for sweep, x in enumerate(past))
            answer = {"sweep": len(past) or meeting.sweep + 1, "agent": name, "opinion": labels[meeting.after[0]]}
            yield answer | self._by_opinion("p", meeting.chances) | self._by_opinion("heard", meeting.situation.heard)
