"""Runs that were read from society tables, which name every agent and say whom it met or read."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from doxasim.records.debates import UNKNOWN
from doxasim.records.meetings import Log
from doxasim.scales.scale import Scale

Table = Mapping[str, NDArray]
TABLES = ("person", "tie", "held")
TRAIT = "trait_"
# A column of `person` in the part of a run that a fit sees: 0 for the agents that are held out.
FITTED = "fitted"
# The condition of a run whose agents were given their pasts, so that only the last answer of each is its own.
SCRIPTED = "scripted"
# A run whose last words agree this far has stopped because they do, and would have stayed so.
_SETTLED = 0.8


@dataclass(frozen=True)
class Tables:
    """Each is a long table by its columns. Agents are numbered as in `person`, and opinions are indices."""

    person: Table
    """`name`, `start` and `committed`, each of the last two perhaps `UNKNOWN`, and any traits as text.

    In a scripted game, `chances` (agent, opinion) may be those of each agent's last word.
    """
    tie: Table | None = None
    """`source`, `target`, `directed`, perhaps `weight`, and `sweep`, which is `UNKNOWN` if the graph never changes."""
    held: Table | None = None
    """`sweep`, `agent`, `opinion` and perhaps `chances` and `heard` (row, opinion). A game has a log in its place."""

    @property
    def agents(self) -> int:
        return len(self.person["name"])

    def setting(self) -> list[NDArray]:
        """What identifies the run, beside what happened in it. Names and traits are labels, and do not."""
        ties = [self.tie[key] for key in ("sweep", "source", "target", "directed")] if self.tie else []
        if self.tie and (weight := np.nan_to_num(self.tie.get("weight", 1), nan=1)).std():
            ties.append((1e6 * weight / weight.max()).round())
        held_out = [self.person[FITTED]] if FITTED in self.person else []
        return [self.person["start"], self.person["committed"], *ties, *held_out]


def to_variables(by_run: Sequence[Tables]) -> dict[str, Any]:
    """Each table of all runs end to end. A trait or chance that a run lacks is left empty."""
    variables: dict[str, Any] = {}
    for table in TABLES:
        parts = {index: part for index, tables in enumerate(by_run) if (part := getattr(tables, table))}
        sizes = {index: len(next(iter(part.values()))) for index, part in parts.items()}
        for column, like in {key: values for part in parts.values() for key, values in part.items()}.items():
            empty = "" if column.startswith(TRAIT) else np.nan
            own = [part.get(column, np.full((sizes[index], *like.shape[1:]), empty)) for index, part in parts.items()]
            values = np.concatenate(own)
            values = values.astype(np.int32) if values.dtype.kind == "i" else values
            variables[f"{table}_{column}"] = (table, "opinion")[: values.ndim], values
        if parts:
            variables[f"{table}_run"] = table, np.repeat(list(sizes), list(sizes.values()))
    return variables


def shares_said(scale: Scale, log: Log, tables: Tables) -> NDArray:
    """A game by (sweep, opinion): the start, and then all that was said in each sweep of one meeting an agent.

    A last sweep that is cut short reaches back into the one before. An agent without a past counts for every opinion.
    """
    agents, meetings = tables.agents, len(log.after)
    person = tables.person
    first = np.where(person["committed"] != UNKNOWN, person["committed"], person["start"])
    start = np.bincount(first[first != UNKNOWN], minlength=scale.size) + (first == UNKNOWN).sum() / scale.size
    ends = [*range(agents, meetings, agents), meetings]
    said = [np.bincount(log.after[max(0, end - agents) : end].ravel(), minlength=scale.size) for end in ends]
    counts = np.array([start, *said])
    return counts / counts.sum(axis=1, keepdims=True)


def shares_held(scale: Scale, held: Table) -> NDArray:
    """By (sweep, opinion), among the agents who answered in that sweep."""
    counts = np.zeros((held["sweep"].max() + 1, scale.size))
    np.add.at(counts, (held["sweep"], held["opinion"]), 1)
    return counts / counts.sum(axis=1, keepdims=True)


def continued(shares: NDArray, length: int) -> NDArray:
    """A game's shares for up to `length` sweeps. If it stopped at a consensus, its last shares go on."""
    known = shares[np.isfinite(shares).all(axis=1)]
    if len(known) >= length or known[-1].max() < _SETTLED:
        return known[:length]
    return np.pad(known, ((0, length - len(known)), (0, 0)), mode="edge")
