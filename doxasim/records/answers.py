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

    @property
    def names_agents(self) -> bool:
        return bool((self.agent != UNKNOWN).all())

    def take(self, chosen: NDArray | slice) -> "Answers":
        """Return the chosen meetings."""
        return Answers._make(None if field is None else field[chosen] for field in self)

    @classmethod
    def joined(cls, runs: Sequence["Answers"], sizes: Sequence[int]) -> "Answers":
        """Put runs of so many agents end to end, and number each one's agents after those of the runs before it."""
        firsts = np.cumsum([0, *sizes[:-1]])
        numbered = [
            one._replace(agent=np.where(one.agent == UNKNOWN, UNKNOWN, one.agent + first))
            for one, first in zip(runs, firsts, strict=True)
        ]
        lengths = [len(one.sweep) for one in runs]
        return cls._make(_concatenated(parts, lengths) for parts in zip(*numbered, strict=True))


def _concatenated(parts: Sequence[NDArray | None], lengths: Sequence[int]) -> NDArray | None:
    """Join one field of several runs. A run that lacks the field gets NaN."""
    like = next((part for part in parts if part is not None), None)
    if like is None:
        return None
    lacking = (np.full((length, *like.shape[1:]), np.nan, np.float32) for length in lengths)
    return np.concatenate([empty if part is None else part for part, empty in zip(parts, lacking, strict=True)])


class Probes(NamedTuple):
    """The exact opinions in a discussion, which `Answers` round to the grid. Each array is by (round, seat).

    Round 0 is before the discussion, and NaN marks a failed probe.
    """

    opinion: NDArray
    """A value on the scale, or between its points."""
    entropy: NDArray
    """In nats, or NaN."""


States = Literal["exact", "discussants", "average", "said", "none"]


class Tallies(NamedTuple):
    """What is known of a run by counts. Where it has `Answers` too, these follow from them."""

    shares: NDArray
    """(sweep, point): the population at the start and after each sweep. Without a time axis, it is the start alone."""
    states: States = "none"
    """How the shares are known: from every agent's state, from the callers of each sweep, on average only, by what was
    said in each sweep, or not at all."""
    average: NDArray | None = None
    """(point): the population's mean over time."""
    moves: pd.DataFrame | None = None
    """Under a protocol with steps, how many meetings had each pair of opinions and steps, as in `debates.count`."""
