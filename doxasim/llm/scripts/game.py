"""The conversation of a game: both players are shown their last meetings, and choose at once."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from doxasim.errors import InputError
from doxasim.llm.agents import Agent
from doxasim.llm.meetings import Party, Situation
from doxasim.llm.menu import Menu
from doxasim.llm.prompts import Topic
from doxasim.llm.scripts.poll import Poll
from doxasim.scales.scale import Scale

_NO_PAST = "none"


class Game(Poll):
    """A player's situation is its past. Outside any society it has no partner, so its meeting has one party."""

    options = ("memory",)
    usual_topic = Topic("game", "")
    table = "meetings"
    usual_scale = Scale.of_choices("A,B")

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

    def _written(self, situation: Situation) -> str:
        low = self.scale.low
        return ",".join(f"{low + said}/{low + heard}" for said, heard in situation.parties[0].past) or _NO_PAST

    def read(self, text: str) -> Situation:
        """Read a user's situation: what the player said and heard, from its oldest meeting on, as in "A/B,B/B"."""
        pairs = [] if text.strip().lower() == _NO_PAST else [part.split("/") for part in text.split(",")]
        if len(pairs) > self.memory or any(len(pair) != 2 for pair in pairs):
            example = f"{self.scale.labels[0]}/{self.scale.labels[1]}"
            raise InputError(
                f"A game's situation is up to {self.memory} meetings as SAID/HEARD, such as {example},{example}, or "
                f"{_NO_PAST}. It cannot be {text[:60]!r}."
            )
        return Situation((Party(past=tuple(tuple(self._opinion(word, text) for word in pair) for pair in pairs)),))
