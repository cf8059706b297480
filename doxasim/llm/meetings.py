"""Meetings of LLM agents under any protocol: how each begins and what comes of it. Opinions are indices."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from doxasim.llm.replies import Probe
from doxasim.protocols.steps import Outcome
from doxasim.records.answers import UNKNOWN, Probes
from doxasim.records.experiments import Roster, Run
from doxasim.records.joiners import Joiners
from doxasim.records.ties import Ties


class Party(NamedTuple):
    """One participant's state at the start of a meeting: its opinion, memory, persona and any commitment."""

    opinion: int = UNKNOWN
    past: tuple[tuple[int, ...], ...] = ()
    """Its last meetings, the oldest first. Each is its own answer, followed by those of its partners."""
    persona: int = UNKNOWN
    """Its row among the personas. If that is `UNKNOWN`, one is drawn."""
    committed: int = UNKNOWN
    """The opinion that it always gives, if any."""

    @property
    def answers(self) -> tuple[int, ...]:
        """Its own last answers, or its opinion if it has no past."""
        return tuple(own for own, *_ in self.past) or (self.opinion,)


class Situation(NamedTuple):
    """All that the agents of one meeting are shown, so that the meeting can be held outside any society."""

    parties: tuple[Party, ...]
    """One for each seat."""
    heard: tuple[int, ...] | None = None
    """How many of the caller's neighbours hold each opinion, if it is told."""
    subject: int = 0
    """Which of the topics and framings is discussed, where a collection has several."""

    @property
    def opinions(self) -> tuple[int, ...]:
        return tuple(party.opinion for party in self.parties)

    @property
    def personas(self) -> tuple[int, ...]:
        return tuple(party.persona for party in self.parties)

    def with_personas(self, personas: Iterable[int]) -> "Situation":
        """Return the situation with these personas in its seats."""
        seated = zip(self.parties, personas, strict=False)
        return self._replace(parties=tuple(party._replace(persona=int(persona)) for party, persona in seated))


@dataclass
class Meeting:
    """One meeting, which its script fills in while it is held."""

    name: str
    situation: Situation
    after: tuple[int, ...] = ()
    """Each seat's answer. It stays empty if the meeting fails."""
    chances: NDArray | None = None
    """(seat, opinion): the model's probability of each answer, or NaN."""
    wording: str = ""
    repeat: int = 0
    sweep: int = UNKNOWN
    agents: tuple[int, ...] = ()
    """Who took each seat, as rows of the run's roster."""
    caller: int = UNKNOWN
    cell: str = ""
    """The class of situations by which failures are counted."""
    result: str = ""
    """How it ended, in words."""
    said: list[tuple[str, str]] = field(default_factory=list)
    probes: list[Probe] = field(default_factory=list)
    """The model's replies to the questions of a poll."""
    outcome: Outcome | None = None
    """How a debate ended."""
    decisions: NDArray | None = None
    """(seat, decision): in a debate, the probabilities of each agent's last decision, or NaN."""
    course: Probes | None = None
    """A discussion's opinions, round by round."""

    def end(self, answers: Sequence[int], result: str) -> None:
        """Record the answers and the result. A committed agent keeps its opinion, whatever it was led to."""
        fixed = (party.committed for party in self.situation.parties)
        self.after = tuple(int(x if own == UNKNOWN else own) for x, own in zip(answers, fixed, strict=True))
        self.result = result


@dataclass
class Played:
    """One run as it was played: a society's finished sweeps, or a batch of meetings that belong to no society."""

    name: str
    conditions: dict[str, Any]
    roster: Roster
    meetings: list[Meeting] = field(default_factory=list)
    sweeps: int = 0
    ties: list[Ties] = field(default_factory=list)
    """The ties at the start and, if they change, those of each sweep."""
    unfollowing: list[Meeting] = field(default_factory=list)
    """The questions on whether to keep a tie."""
    joiners: Joiners | None = None

    @property
    def completed(self) -> list[Meeting]:
        return [meeting for meeting in self.meetings if meeting.after]


@dataclass
class Crowds:
    """The runs that were played from one table of a model's answers, and the meetings that filled that table."""

    runs: list[Run] = field(default_factory=list)
    asked: list[Meeting] = field(default_factory=list)
    answers: int = 0
    """How many answers the runs drew from the table."""
    failed: int = 0
    """How many of their meetings failed."""

    @property
    def exact(self) -> bool:
        """Whether the table holds the model's own probabilities, and no shares of sampled answers."""
        return not any(np.isnan(meeting.probes[0].mass) for meeting in self.asked if meeting.after)
