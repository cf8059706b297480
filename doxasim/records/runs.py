"""Runs of debates or of other meetings, and what identifies each."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, Literal, NamedTuple, Self

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from doxasim import protocols
from doxasim.errors import InputError
from doxasim.protocols import Protocol
from doxasim.records import conditions, files, meetings, societies
from doxasim.records.counted import Counted, hash_of
from doxasim.records.debates import NO_NEIGHBOURHOOD, NO_SWEEP, UNKNOWN, Seen
from doxasim.records.meetings import Log
from doxasim.records.origins import Origin
from doxasim.scales.scale import DEBATE_SCALE, Scale

# How a run's population is known: from logged states, from each sweep's discussants, on average only, or by what
# was said in each sweep.
States = Literal["exact", "discussants", "average", "said", "none"]
# Chance does not repeat a run that holds so many different things.
_DISTINCTIVE = 10


class Graph(NamedTuple):
    edges: NDArray
    """(2, edge)"""
    group: NDArray
    opinions: NDArray
    """At the start."""


class NamedGraph(NamedTuple):
    names: list[str]
    edges: tuple[NDArray, NDArray]
    group: NDArray


@dataclass(frozen=True)
class Run:
    """One LLM society from start to end, or one batch of meetings that belong to no society."""

    name: str
    conditions: dict[str, Any]
    states: States = "none"
    shares: NDArray = field(default_factory=lambda: np.empty((0, 0)))
    """(sweep, opinion): the population at the start of each sweep. A run without a time axis has its start alone."""
    graph: Graph | None = None
    scale: Scale = DEBATE_SCALE
    log: Log | None = None
    """Each meeting, where the source lists them."""
    origin: Origin = field(default_factory=Origin)

    @property
    def meetings(self) -> int:
        return len(self.listed().sweep)

    @property
    def sweeps(self) -> int:
        """The sweeps whose start is known, singly or on average."""
        if self.states == "average":
            return max(1, round(self.meetings / self.conditions["agents"]))
        return len(self.shares)

    @cached_property
    def fingerprint(self) -> str:
        """A hash of all that the run holds, of its prompt and of its collection. No name enters it."""
        stated = self.scale.to_json(), conditions.show(self.conditions.get("prompt"))
        shares = self.shares.round(9).astype("<f8").ravel() if len(self.shares) else ""
        described = repr((*stated, self.origin.collection, self.origin.wording))
        return files.fingerprint(described, self._content_hash(), shares)

    def relabelled(self, name: str, stated: dict[str, Any], batch: str) -> Self:
        """Far quicker than `dataclasses.replace`, and it keeps the fingerprint unless the prompt changes."""
        copy, origin = object.__new__(type(self)), Origin(batch, *self.origin[1:])
        vars(copy).update(vars(self), name=name, conditions=stated, origin=origin, fingerprint=self.fingerprint)
        if repr(stated.get("prompt")) != repr(self.conditions.get("prompt")):
            del vars(copy)["fingerprint"]
        return copy

    def _content_hash(self) -> str:
        return hash_of(*(self.log or ()), *(self.graph or ()))

    @property
    def pattern(self) -> str:
        """The same for the same meetings, whatever the run is called and however it was imported."""
        log = self.listed()
        return files.fingerprint(*(part.astype("<i8") for part in (log.sweep, log.before, log.after)))

    @property
    def moves_hash(self) -> str:
        """Hashes of the moves that the pattern leaves out, joined by "/". One is empty if its moves are not listed."""
        return ""

    @property
    def distinctive(self) -> bool:
        """Whether another run could have this pattern only by being a copy."""
        log = self.listed()
        moves = np.column_stack([log.sweep, log.before, log.after])[(log.before != log.after).any(axis=1)]
        return len(np.unique(moves, axis=0)) >= _DISTINCTIVE

    @property
    def average_shares(self) -> NDArray:
        """The time-averaged population: every agent calls one meeting a sweep."""
        return np.bincount(self.listed().before[:, 0], minlength=self.scale.size) / self.meetings

    def listed(self) -> Log:
        """Each single meeting."""
        assert self.log is not None
        return self.log


@dataclass(frozen=True, kw_only=True)
class DebateRun(Run):
    """A run of debates. Some sources only count theirs, so every such run has a tally, and some have no log."""

    tally: pd.DataFrame
    counted: Counted = field(default=None, repr=False, compare=False)  # type: ignore[assignment]
    """Made from the tally and the log, unless a copy of the run brings it along."""

    def __post_init__(self) -> None:
        if self.counted is None or self.counted.tally is not self.tally or self.counted.log is not self.log:
            object.__setattr__(self, "counted", Counted(self.tally, self.log))

    def _content_hash(self) -> str:
        return hash_of(*self.counted.content, *self.graph) if self.graph else self.counted.content_hash

    @property
    def meetings(self) -> int:
        return self.counted.debates

    @property
    def pattern(self) -> str:
        return self.counted.pattern

    @property
    def moves_hash(self) -> str:
        return self.counted.moves_hash

    @property
    def distinctive(self) -> bool:
        rows = self.counted.by()
        unequal = rows[rows[:, 1] != rows[:, 2]]
        # Which opinions meet is the design of a batch without sweeps, so there only uneven counts are telling.
        telling = unequal[:, 3:] if (rows[:, 0] == NO_SWEEP).all() else unequal[:, 1:]
        return len(np.unique(telling, axis=0)) >= _DISTINCTIVE

    @property
    def average_shares(self) -> NDArray:
        return np.bincount(self.tally["discussant"], self.tally["count"], self.scale.size) / self.meetings

    @property
    def discussant_steps(self) -> str:
        return self.counted.discussant_steps

    @property
    def opponent_steps(self) -> str:
        return self.counted.opponent_steps

    @property
    def opponents_moved(self) -> bool:
        if self.log is None:
            return bool(self.tally["opponent_step"].isin([Seen.TOWARD, Seen.AWAY]).any())
        before, after = self.log.before[:, 1], self.log.after[:, 1]
        return bool(((after != UNKNOWN) & (after != before)).any())

    @property
    def marks_repeats(self) -> bool:
        return bool((self.counted.columns["repeated"] != UNKNOWN).all())

    @property
    def has_neighbourhoods(self) -> bool:
        return bool(self.tally.eval(f"neighbourhood != {NO_NEIGHBOURHOOD} or discussant == opponent").all())

    def listed(self) -> Log:
        if self.log is not None:
            return self.log
        if self.discussant_steps != "observed":
            raise InputError(f"This law needs data that list each step, and {self.name} has labels or counts.")
        return meetings.of_tally(self.scale, self.tally)


@dataclass(frozen=True, kw_only=True)
class SocietyRun(Run):
    """A game, which has a log, or a run in which every agent answers in every sweep."""

    tables: societies.Tables

    @property
    def protocol(self) -> Protocol:
        return protocols.VIEW if self.log is None else protocols.GAME

    @property
    def scripted(self) -> bool:
        return self.conditions.get(societies.SCRIPTED) is True

    @property
    def spoke_freely(self) -> NDArray:
        """In a game, by (meeting, seat): whether the word was the agent's own."""
        speaker = self.listed().agent
        free = self.tables.person["committed"][speaker] == UNKNOWN
        if self.scripted:
            free &= ~pd.Series(speaker.ravel()).duplicated(keep="last").to_numpy().reshape(speaker.shape)
        return free

    @property
    def meetings(self) -> int:
        return len(self._happened()[0])

    def _happened(self) -> list[NDArray]:
        held = self.tables.held
        return (
            [held[key] for key in ("sweep", "agent", "opinion")] if held else [self.listed().agent, self.listed().after]
        )

    def _content_hash(self) -> str:
        return hash_of(*self._happened(), *self.tables.setting(), *(self.graph or ()))

    @property
    def pattern(self) -> str:
        return hash_of(*self._happened())

    @property
    def distinctive(self) -> bool:
        """Who meets whom is drawn by chance. Where all agents answer, only their changes can be."""
        if self.tables.held is None:
            return self.meetings >= _DISTINCTIVE
        _, agent, opinion = self._happened()
        return bool((pd.Series(opinion).groupby(agent).diff().abs() > 0).sum() >= _DISTINCTIVE)

    @property
    def average_shares(self) -> NDArray:
        return self.shares.mean(axis=0)


def protocol_of_debates(runs: Sequence[DebateRun]) -> Protocol:
    """As the runs state it, or else as far as they can show it. Opponents whose steps are unlisted may have moved."""
    stated = {protocols.named(run.conditions["protocol"]) for run in runs if "protocol" in run.conditions}
    moved = any(run.opponents_moved for run in runs)
    if protocols.STUBBORN in stated and moved:
        raise InputError("The data state the stubborn protocol, but opponents move in them.")
    if stated:
        mutual = protocols.MUTUAL in stated
    else:
        mutual = moved or any(run.opponent_steps == "unlisted" and run.states != "none" for run in runs)
    return protocols.MUTUAL if mutual else protocols.STUBBORN
