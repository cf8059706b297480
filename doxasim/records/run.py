"""One run of an experiment under any protocol: its agents, their ties and what was observed of them."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import lru_cache
from typing import Any, NamedTuple, Self

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from doxasim.errors import InputError, require_count
from doxasim.protocols import Protocol
from doxasim.records import chance, conditions, ties
from doxasim.records.answers import NO_TALLIES, UNKNOWN, Answers, Counts, Probes, Tallies
from doxasim.records.joiners import Joiners
from doxasim.records.origins import NO_ORIGIN, Origin
from doxasim.records.ties import Table, Ties
from doxasim.scales.grid import Grid
from doxasim.scales.scale import Scale


class Roster(NamedTuple):
    """The agents of one run. Each field has one entry for each agent, and opinions are indices on the scale."""

    name: NDArray
    start: NDArray
    """The opinion that it started with or was assigned. It is `UNKNOWN` for an agent without a past."""
    committed: NDArray
    """The opinion that it always gives, or `UNKNOWN`."""
    group: NDArray
    traits: pd.DataFrame
    """One column of text for each trait."""
    held_out: NDArray | None = None
    """Marks the agents whose answers a fit may not see. The others still hear them."""
    exact: NDArray | None = None
    """Its start as it was written, if any lies between the points of a slider, or else NaN."""

    @classmethod
    def numbered(cls, start: NDArray, group: NDArray | None = None) -> "Roster":
        """Make a roster of uncommitted agents without traits, who are named 0, 1, 2 and so on."""
        agents = np.arange(len(start))
        group = 0 * agents if group is None else group
        return cls(agents.astype(str), start, np.full(len(start), UNKNOWN), group, no_traits(len(start)))

    def take(self, agents: Sequence[int]) -> "Roster":
        """Return the roster of these agents."""
        name, start, committed, group = (column[agents] for column in self[:4])
        return Roster(name, start, committed, group, self.traits.take(agents).reset_index(drop=True))

    @property
    def first_opinions(self) -> NDArray:
        """The opinion that each agent shows at the start, which for a committed agent is its commitment."""
        return np.where(self.committed == UNKNOWN, self.start, self.committed)


@lru_cache(maxsize=64)
def no_traits(agents: int) -> pd.DataFrame:
    """Return an empty table of traits. Runs share it, since making one takes longer than reading a short run."""
    return pd.DataFrame(index=range(agents))


class Place(NamedTuple):
    """Where in a society a discussion was held."""

    society: int
    """The society's position among those of the experiment."""
    sweep: int
    agent: int
    """The agent who called the discussion, as a row of the society's roster."""
    other: int


class Crowd(NamedTuple):
    """What a run keeps of a society that is too large to list its answers."""

    groups: Sequence[str]
    shares: NDArray
    """(sweep, group, opinion)"""
    recipe: str
    """The society, as `real_runs.recipe_of` writes it. It is empty if the run lists its agents and ties."""


@dataclass(frozen=True)
class Run:
    """One society from start to end, one discussion, or one batch of meetings that belong to no society."""

    name: str
    protocol: Protocol
    scale: Scale
    conditions: dict[str, Any]
    tallies: Tallies = NO_TALLIES
    answers: Answers | None = None
    """None if the source only counts them, or if a fit kept only the run's shares."""
    roster: Roster | None = None
    """None if the source does not tell the agents apart."""
    ties: Table | None = None
    """None if no graph is listed."""
    probes: Probes | None = None
    """A discussion's exact opinions. In a society of discussions, they are by (sweep, agent)."""
    origin: Origin = NO_ORIGIN
    pattern: str = ""
    """A hash of what happened in it, which also seeds its forecasts."""
    fingerprint: str = ""
    """A hash of all that it holds, of its prompt and of its collection. No name enters it."""
    place: Place | None = None
    crowd: Crowd | None = None
    counts: Counts | None = None
    """The answers to situations that were asked directly, if the source only counts them."""
    joiners: Joiners | None = None
    exposures: Table | None = None
    """The posts that were shown, by `sweep`, `agent`, `source` and `opinion`. Either of the last two is enough."""

    @property
    def grid(self) -> Grid:
        return self.protocol.grid(self.scale)

    @property
    def scripted(self) -> bool:
        """Whether its agents were given their pasts, so that the run did not take its own course."""
        return self.conditions.get(conditions.SCRIPTED) is True

    @property
    def frozen(self) -> bool:
        """Whether the same agents at the same opinions gave the same meeting every time."""
        return chance.from_conditions(self.conditions) == chance.FROZEN

    @property
    def reads(self) -> int | None:
        """The most neighbours that an agent was shown, if the run states that."""
        stated = self.conditions.get("reads")
        return None if stated is None else require_count("reads", stated)

    @property
    def meetings(self) -> int:
        return self.tallies.meetings

    @property
    def sweeps(self) -> int:
        """The number of rows of shares or, if only their mean over time is known, the meetings for each agent."""
        if self.tallies.states == "average":
            return max(1, round(self.meetings / self.conditions["agents"]))
        return len(self.tallies.shares)

    @property
    def times(self) -> NDArray:
        """The time of each row of its shares, in sweeps."""
        return np.arange(len(self.tallies.shares)) if self.tallies.times is None else self.tallies.times

    @property
    def surveyed(self) -> NDArray:
        """Marks the sweeps after which opinions were seen, from the start on."""
        return np.ones(len(self.tallies.shares), bool) if self.tallies.surveyed is None else self.tallies.surveyed

    @property
    def is_sampled(self) -> bool:
        """Whether nothing is known of it but the shares at some times, between which agents answered in turn."""
        return self.tallies.times is not None

    def opinions(self, states: int | None = None) -> NDArray:
        """Return each agent's latest answer by (sweep, agent), from the start on. It is `UNKNOWN` before its first.

        There are so many `states`, or by default as many as the run has shares for.
        """
        if self.probes is not None:
            known = np.isfinite(self.probes.opinion)
            axis = self.grid.to_axis(np.where(known, self.probes.opinion, self.scale.low))
            return np.where(known, self.grid.point_of(axis), UNKNOWN)
        assert self.roster is not None
        held = np.full((states or max(len(self.tallies.shares), 1), len(self.roster.name)), UNKNOWN)
        held[0] = self.roster.first_opinions
        if (answers := self.answers) is not None and answers.names_agents:
            seats = list(self.protocol.mover_seats) if self.protocol.moves_others else [0]
            agent, after = answers.agent[:, seats], answers.after[:, seats]
            given = (after != UNKNOWN) & ((answers.sweep >= 0) & (answers.sweep < len(held) - 1))[:, None]
            held[answers.sweep[np.nonzero(given)[0]] + 1, agent[given]] = after[given]
        latest = np.maximum.accumulate(np.arange(len(held))[:, None] * (held != UNKNOWN))
        return np.take_along_axis(held, latest, axis=0)

    def ties_by_sweep(self) -> list[Ties] | None:
        """Return the ties at the start, and those along which each sweep's answers were given."""
        return None if self.ties is None else ties.by_sweep(self.ties, max(len(self.tallies.shares), 1))

    def until(self, sweep: int) -> Self:
        """Return the run cut off after its first `sweep` sweeps."""
        tallies, answers, listed = self.tallies, self.answers, self.ties
        moves = None if tallies.moves is None else tallies.moves[tallies.moves["sweep"] < sweep].reset_index(drop=True)
        if listed is not None:
            early = listed["sweep"] <= sweep
            listed = {key: column[early] for key, column in listed.items()} if early.any() else None
        seen, posts = self.times <= sweep, self.exposures
        if not self.surveyed[seen][-1:].all():
            raise InputError(f"The run {self.name} has no survey in sweep {sweep}. Hold out after one that has.")
        tallies = tallies if tallies.surveyed is None else tallies._replace(surveyed=tallies.surveyed[seen])
        times = None if tallies.times is None else tallies.times[seen]
        return replace(
            self,
            tallies=tallies._replace(shares=tallies.shares[seen], average=None, moves=moves, times=times),
            answers=answers and answers.take(answers.sweep < sweep),
            ties=listed,
            exposures=posts and {key: column[posts["sweep"] < sweep] for key, column in posts.items()},
            probes=self.probes and Probes._make(part if part is None else part[: sweep + 1] for part in self.probes),
            pattern="",
            crowd=self.crowd and self.crowd._replace(shares=self.crowd.shares[: sweep + 1]),
        )

    def stated_opinions(self) -> tuple[NDArray, NDArray, NDArray]:
        """Return the sweep, agent and opinion of each start and each caller's answer. Answers count from sweep 1."""
        assert self.roster is not None
        assert self.answers is not None
        starting, answers = np.flatnonzero(self.roster.start != UNKNOWN), self.answers
        starts = 0 * starting, starting, self.roster.start[starting]
        given = answers.sweep + 1, answers.agent[:, 0], answers.after[:, 0]
        return tuple(map(np.concatenate, zip(starts, given, strict=True)))  # type: ignore[return-value]
