"""What was observed in an experiment: single `Answers` or, where those were not kept, `Tallies`."""

from collections.abc import Sequence
from typing import Literal, NamedTuple

import numpy as np
import pandas as pd
from numpy.typing import NDArray

UNKNOWN = -1
"""Stands for a sweep, an agent or an opinion that the source does not list."""


class Answers(NamedTuple):
    """The answers of one run under any protocol, one row for each meeting, in the order in which they were given.

    A meeting has one column for each seat. An agent who reads its neighbours is alone in its meeting, and each round
    of a discussion is a meeting. Opinions are indices of the points of the protocol's grid.
    """

    sweep: NDArray
    """(meeting): sweep t leads from the state t to the state t + 1. It is `UNKNOWN` outside any society."""
    agent: NDArray
    """(meeting, seat): who took part, as a row of the run's roster."""
    before: NDArray
    """(meeting, seat): the opinion that the agent came with. In a game that is its start, or `UNKNOWN`."""
    after: NDArray
    """(meeting, seat): its answer or, if its role does not move, the opinion that it came with."""
    evidence: NDArray
    """(meeting, seat): whether a law may be fitted to the answer.

    It may not if it is unlisted, scripted, held out, a committed agent's, or a repeat under frozen chance.
    """
    neighbourhood: NDArray
    """(meeting): the caller's `steps.Neighbourhood`, if it was shown its neighbours, or else `UNKNOWN`."""
    heard: NDArray | None = None
    """(meeting, opinion): how many neighbours at each opinion the agent read, if it read any."""
    chances: NDArray | None = None
    """(meeting, seat, opinion): the model's probability of each answer, or NaN."""
    times: NDArray | None = None
    """(meeting): how many like answers a row stands for, if they were only counted. NaN stands for one."""
    exact_before: NDArray | None = None
    exact_after: NDArray | None = None
    """(meeting, seat): the values as they were written, if any lies between the points of a slider, or else NaN."""

    @classmethod
    def listed(
        cls,
        sweep: NDArray,
        agent: NDArray,
        before: NDArray,
        after: NDArray,
        neighbourhood: NDArray | None = None,
        heard: NDArray | None = None,
        chances: NDArray | None = None,
        exact_before: NDArray | None = None,
        exact_after: NDArray | None = None,
    ) -> "Answers":
        """Make answers from what a source lists. An `Experiment` works out which of them are evidence."""
        neighbourhood = np.full(len(sweep), UNKNOWN) if neighbourhood is None else neighbourhood
        made = cls(sweep, agent, before, after, after != UNKNOWN, neighbourhood, heard, chances)
        return made._replace(exact_before=exact_before, exact_after=exact_after)

    @property
    def weight(self) -> NDArray:
        """How many answers each row stands for."""
        return np.ones(len(self.sweep)) if self.times is None else np.nan_to_num(self.times, nan=1)

    @property
    def names_agents(self) -> bool:
        """Whether the source says who took part in every meeting."""
        return bool((self.agent != UNKNOWN).all())

    def first_opinions(self, agents: int) -> NDArray:
        """Return the opinion with which each agent came to its first meeting, or `UNKNOWN` if it had none."""
        present, first = np.unique(self.agent, return_index=True)
        opinions = np.full(agents, UNKNOWN)
        opinions[present] = self.before.ravel()[first]
        return opinions

    def contradictions(self) -> int:
        """Count how often an agent comes to a meeting with another opinion than it left its last one with."""
        order = np.argsort(self.agent.ravel(), kind="stable")
        left_with, comes_with = self.after.ravel()[order[:-1]], self.before.ravel()[order[1:]]
        follows = (np.diff(self.agent.ravel()[order]) == 0) & (left_with != UNKNOWN)
        return int((follows & (left_with != comes_with)).sum())

    def take(self, chosen: NDArray | slice) -> "Answers":
        """Return the chosen meetings."""
        return Answers._make(None if field is None else field[chosen] for field in self)

    @classmethod
    def joined(cls, runs: Sequence["Answers"], sizes: Sequence[int]) -> "Answers":
        """Concatenate the answers of runs with `sizes` agents each, and renumber the agents to keep them apart."""
        firsts = np.cumsum([0, *sizes[:-1]])
        numbered = [
            one._replace(agent=np.where(one.agent == UNKNOWN, UNKNOWN, one.agent + first))
            for one, first in zip(runs, firsts, strict=True)
        ]
        lengths = [len(one.sweep) for one in runs]
        return cls._make(concatenated(parts, lengths) for parts in zip(*numbered, strict=True))


def concatenated(parts: Sequence[NDArray | None], lengths: Sequence[int]) -> NDArray | None:
    """Join one column of several runs. A run that lacks the column gets NaN, or empty text."""
    like = next((part for part in parts if part is not None), None)
    if like is None:
        return None
    empty = "" if like.dtype.kind in "OU" else np.float32(np.nan)
    shapes = ((length, *like.shape[1:]) for length in lengths)
    return np.concatenate(
        [np.full(shape, empty) if part is None else part for part, shape in zip(parts, shapes, strict=True)]
    )


class Counts(NamedTuple):
    """How often single agents gave each answer, when they were asked in some situations outside any society."""

    own: NDArray
    """(situation): the agent's own opinion, or `UNKNOWN` if it was not shown one."""
    heard: NDArray
    """(situation, opinion)"""
    chose: NDArray
    """(situation, opinion)"""

    def spelt_out(self) -> Answers:
        """Return a row for each answer that was given in each situation, each by an agent of its own.

        An answer that was given without an own opinion holds for any, and so is shared out among them.
        """
        holds = np.where(self.own[:, None] == UNKNOWN, 1, np.eye(self.chose.shape[1])[self.own])
        times = (holds / holds.sum(axis=1, keepdims=True))[:, :, None] * self.chose[:, None]
        situation, own, answer = cells = np.nonzero(times)
        agent, heard = np.arange(len(own))[:, None], self.heard[situation].astype(np.float32)
        listed = Answers.listed(0 * own, agent, own[:, None], answer[:, None], heard=heard)
        return listed._replace(times=times[cells])


class Probes(NamedTuple):
    """The exact opinions in a discussion, which `Answers` round to the grid. Each array is by (round, seat).

    Round 0 is before the discussion, and NaN marks a failed probe.
    """

    opinion: NDArray
    """A value on the scale, or between its points."""
    entropy: NDArray | None = None
    """The entropy of the answer's probabilities in nats, or NaN."""
    chances: NDArray | None = None
    """(round, seat, opinion): the probability of each answer, where the source has them."""
    mass: NDArray | None = None
    """What those probabilities summed to before they were renormalised."""


States = Literal["exact", "discussants", "average", "said", "none"]


class Tallies(NamedTuple):
    """A run's aggregate data: opinion shares by sweep and counts of moves, derived from its `Answers` if any."""

    shares: NDArray
    """(sweep, point): the population at the start and after each sweep. Without a time axis, it is the start alone."""
    states: States = "none"
    """How the shares are known: from every agent's state, from the callers of each sweep, on average only, by what was
    said in each sweep, or not at all."""
    average: NDArray | None = None
    """(point): the population's mean over time."""
    moves: pd.DataFrame | None = None
    """Under a protocol with steps, how many meetings had each pair of opinions and steps, as in `debates.count`."""
    only_counted: bool = False
    """Whether the source lists no single meeting. Any answers of the run are then its `moves`, spelt out."""
    meetings: int = 0
    """How many meetings the run has. Where agents read their neighbours, this counts their opinions, starts too."""
    discussant_steps: str = ""
    """What `moves` say of the first agent's steps: "observed", "toward only" or "labels"."""
    opponent_steps: str = ""
    """What they say of the second agent's steps: "observed" or "unlisted"."""
    times: NDArray | None = None
    """The time of each row of `shares`, in sweeps, if the source has nothing but shares at times of its own."""
    surveyed: NDArray | None = None
    """Marks the rows of `shares` that were seen, if not all were. The others are interpolated, and never stored."""

    def with_shares(self, shares: NDArray) -> "Tallies":
        """Return the tallies with these shares, which are NaN in any sweep without a survey, and past the last."""
        seen = np.flatnonzero(np.isfinite(shares[:, 0]))
        if not len(seen) or len(seen) > seen[-1]:
            return self._replace(shares=shares[seen])
        sweeps = np.arange(seen[-1] + 1)
        filled = np.column_stack([np.interp(sweeps, seen, column) for column in shares[seen].T])
        return self._replace(shares=filled, surveyed=np.isin(sweeps, seen))

    @property
    def marks_repeats(self) -> bool:
        """Whether `moves` tell which meetings repeat the agents and opinions of an earlier one."""
        return self.moves is not None and bool((self.moves["repeated"] != UNKNOWN).all())

    @property
    def has_neighbourhoods(self) -> bool:
        """Whether `moves` give the neighbourhood of every meeting between unequal opinions."""
        return self.moves is not None and bool(self.moves.eval("neighbourhood >= 0 or discussant == opponent").all())


NO_TALLIES = Tallies(np.empty((0, 0)))
"""Stands for tallies that an `Experiment` is to work out from the answers."""
