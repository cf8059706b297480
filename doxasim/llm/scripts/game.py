"""The conversation of a game: both players are shown their last meetings, and choose at once."""

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from doxasim.llm.agents import Agent
from doxasim.llm.meetings import Party, Played, Situation
from doxasim.llm.menu import Menu
from doxasim.llm.prompts import Topic
from doxasim.llm.scripts.recall import NO_PAST, Recall
from doxasim.records.answers import UNKNOWN
from doxasim.scales.scale import Scale


class Game(Recall):
    """The script of games, in which a player's situation is its past alone."""

    usual_topic = Topic("game", "")
    usual_scale = Scale.from_choices("A,B")
    usual_sweeps = 20

    def _question(self, agent: Agent, menu: Menu, situation: Situation, seat: int, now: Sequence[int]) -> str:
        rounds = [
            agent.prompt("game_round", number=number, said=menu.shown(said), heard=menu.shown(heard))
            for number, (said, heard) in enumerate(situation.parties[seat].past, start=1)
        ]
        subject = [agent.prompt("game_subject")] if agent.statement else []
        return menu.question(agent, "game", past="\n".join(subject + (rounds or [agent.prompt("game_first")])))

    def _cell(self, situation: Situation) -> str:
        past = situation.parties[0].past
        return "said {}, heard {}".format(*(self.scale.labels[x] for x in past[-1])) if past else "no past"

    def _result(self, situation: Situation, answers: Sequence[int]) -> str:
        if len(answers) > 1:
            return "agreed" if answers[0] == answers[1] else "disagreed"
        past = situation.parties[0].past
        return "repeated its last choice" if past and past[-1][0] == answers[0] else "made a new choice"

    def name(self, situation: Situation) -> str:
        return str((situation.personas[0], situation.parties[0].past))

    def _drawn(self, index: int, shares: NDArray, rng: np.random.Generator) -> Situation:
        length = index if index < self.memory else min(self.memory, int(rng.integers(1, 2 * self.memory + 1)))
        past = rng.choice(self.scale.size, (length, 2), p=shares).tolist()
        return Situation((Party(past=tuple(map(tuple, past)), persona=0),))

    def _form(self) -> str:
        example = "/".join(self.scale.labels[:2])
        return f"up to {self.memory} meetings as SAID/HEARD, such as {example},{example}, or {NO_PAST}"

    def _tables(self, run: Played, agents: pd.DataFrame) -> dict[str, pd.DataFrame]:
        labels, roster = self.scale.labels, run.roster
        agents["start"] = self._labels[np.where(roster.committed == UNKNOWN, roster.start, UNKNOWN)]
        voices = pd.DataFrame({"agent": [f"says {label}" for label in labels], "committed": labels})
        meetings = pd.DataFrame(self._meetings(run)).rename_axis("step").reset_index()
        return {"meetings": meetings, "agents": agents if run.sweeps else pd.concat([agents, voices])}

    def _meetings(self, run: Played) -> Iterator[dict[str, Any]]:
        """Yield a table row for each meeting. A lone player's past is written as meetings with dummy partners."""
        labels = self.scale.labels
        for meeting in run.completed:
            agent, *partner = run.roster.name[list(meeting.agents)]
            rows = [
                {"agent": agent, "partner": partner[0] if partner else f"says {labels[heard]}"}
                | {"opinion": labels[said], "partner_opinion": labels[heard]}
                for said, heard in (
                    [meeting.after] if partner else [*meeting.situation.parties[0].past, meeting.after * 2]
                )
            ]
            yield from [*rows[:-1], rows[-1] | ({} if partner else self._by_opinion("p", meeting.chances))]
