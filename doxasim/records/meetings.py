"""Single meetings in the order in which they happened, for any protocol."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from doxasim.protocols import steps
from doxasim.records.debates import UNKNOWN, Seen
from doxasim.scales.scale import Scale


class Log(NamedTuple):
    """The first axis of each field is the meeting. What the source does not list is `debates.UNKNOWN`."""

    sweep: NDArray
    neighbourhood: NDArray
    agent: NDArray
    """(meeting, role): who took part, numbered within the run."""
    before: NDArray
    """(meeting, role)"""
    after: NDArray
    """(meeting, role)"""

    @property
    def names_agents(self) -> bool:
        return bool((self.agent != UNKNOWN).all())

    def take(self, chosen: NDArray) -> "Log":
        return Log(*(field[chosen] for field in self))


def joined(logs: Sequence[Log]) -> Log:
    """One log after another, with each one's agents numbered apart from the others'."""
    renumbered, first_free = [], 0
    for log in logs:
        renumbered.append(log._replace(agent=np.where(log.agent == UNKNOWN, UNKNOWN, log.agent + first_free)))
        first_free += log.agent.max() + 1
    return Log(*map(np.concatenate, zip(*renumbered, strict=True)))


def of_tally(scale: Scale, tally: pd.DataFrame) -> Log:
    """The debates of a tally whose discussants' steps are observed. It has lost who met whom, and in which order."""
    rows = tally.loc[tally.index.repeat(tally["count"])]
    before = rows[["discussant", "opponent"]].to_numpy()
    seen = rows[["discussant_step", "opponent_step"]].to_numpy()
    pull = (seen == Seen.TOWARD) * 1 - (seen == Seen.AWAY) * 1
    after = np.where(seen == Seen.UNLISTED, UNKNOWN, steps.move(scale, before, before[:, ::-1], pull))
    return Log(rows["sweep"].to_numpy(), rows["neighbourhood"].to_numpy(), np.full_like(before, UNKNOWN), before, after)


def first_opinions(log: Log) -> NDArray:
    """Each agent's opinion when it first appears, in a log that names its agents."""
    present, first = np.unique(log.agent, return_index=True)
    opinions = np.zeros(present[-1] + 1, dtype=int)
    opinions[present] = log.before.ravel()[first]
    return opinions


def contradictions(log: Log) -> int:
    """How often an agent comes to a meeting with another opinion than it left its last one with."""
    left_with = pd.Series(log.after.ravel()).groupby(log.agent.ravel()).shift()
    return int((left_with.notna() & (left_with != log.before.ravel())).sum())


def shares_by_sweep(scale: Scale, log: Log) -> NDArray:
    """The population at the start of each sweep, (sweep, opinion).

    Where agents have no names, those who call a sweep's meetings stand for it.
    """
    sweeps = [log.take(np.flatnonzero(log.sweep == sweep)) for sweep in range(log.sweep.max() + 1)]
    if log.names_agents:
        held, opinions = [], first_opinions(log)
        for sweep in sweeps:
            present, first = np.unique(sweep.agent, return_index=True)
            opinions[present] = sweep.before.ravel()[first]
            held.append(opinions.copy())
            moved = (sweep.after != UNKNOWN) & (sweep.after != sweep.before)
            opinions[sweep.agent[moved]] = sweep.after[moved]
    else:
        held = [sweep.before[:, 0] for sweep in sweeps]
    return np.array([np.bincount(opinions, minlength=scale.size) / len(opinions) for opinions in held])
