"""A tidy table with one row for each meeting, in the columns that its protocol declares."""

from collections.abc import Collection, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from doxasim.errors import InputError
from doxasim.notices import Notice
from doxasim.records import chance, meetings, tables, unpacking
from doxasim.records.debates import NO_NEIGHBOURHOOD, NO_SWEEP, UNKNOWN
from doxasim.records.importers.columns import Layout
from doxasim.records.importers.options import OTHER_SCALES, Options
from doxasim.records.meetings import Log
from doxasim.records.protocols import Protocol
from doxasim.records.runs import Run

# Conditions that mean something to doxasim, and so may not change within a run.
_KNOWN_CONDITIONS = (
    "model",
    "aware",
    "reverse",
    "start",
    "repeat",
    "statement",
    "agents",
    "links",
    "minority",
    "homophily",
    "protocol",
)


class Part(NamedTuple):
    """The rows of one run."""

    name: str
    conditions: dict[str, Any]
    log: Log
    sweeps: int
    """How many of its sweeps are whole. A batch of meetings has none."""


def layout(protocol: Protocol, more: Sequence[str] = ()) -> Layout:
    """The columns of a protocol's table, with `more` that describe its meetings."""
    # The size and the start are seen in the rows. A law that needs debaters' names refuses data without them.
    dispensable = ("agents", "start", "chance", "text", *(protocol.roles if protocol.is_debate else ()))
    of_rows = ("sweep", *protocol.columns, *protocol.roles, "text", *more)
    return Layout("run", of_rows, (*_KNOWN_CONDITIONS, "prompt", "chance"), dispensable)


def read(path: Path, table: pd.DataFrame, options: Options, protocol: Protocol) -> list[Run]:
    tables.require_columns(path, table, protocol.columns)
    written, scale = options.scales(protocol)
    before = np.column_stack(
        [tables.opinions(path, table[f"{role}_opinion"], written, OTHER_SCALES) for role in protocol.roles]
    )
    after = before.copy()
    for seat, role in zip(protocol.mover_seats, protocol.movers, strict=True):
        after[:, seat] = tables.opinions(path, table[f"{role}_after"], written, OTHER_SCALES)
    options.note_used(scale, np.hstack([before, after]), protocol)

    runs = []
    log = log_of(path, table, protocol, before, after)
    for part in parts(path, table, log, [*protocol.columns, *protocol.roles], options):
        if part.sweeps:
            shares = meetings.shares_by_sweep(scale, part.log)[: part.sweeps]
            known: Any = "exact" if part.log.names_agents else "discussants"
            runs.append(Run(part.name, part.conditions, known, shares, scale=scale, log=part.log))
        else:
            runs.append(Run(part.name, part.conditions, scale=scale, log=part.log))
    return runs


def log_of(path: Path, table: pd.DataFrame, protocol: Protocol, before: NDArray, after: NDArray) -> Log:
    """Of the whole table. Agents are known only if every role has a column of names without gaps."""
    sweep = np.full(len(table), NO_SWEEP)
    if "sweep" in table:
        sweep = tables.whole_numbers(path, table["sweep"], (0, 10**9), "a whole number from 0").to_numpy()
    agent = np.full(before.shape, UNKNOWN)
    if all(role in table and (table[role] != "").all() for role in protocol.roles):
        names = table[list(protocol.roles)].apply(tables.names).to_numpy()
        agent = pd.factorize(names.ravel())[0].reshape(names.shape)
    return Log(sweep, np.full(len(table), NO_NEIGHBOURHOOD), agent, before, after)


def parts(path: Path, table: pd.DataFrame, log: Log, used: Collection[str], options: Options) -> list[Part]:
    """Each run. Columns that are not `used` for the meetings are its conditions, if they are constant within runs."""
    if "run" in table:
        tables.refuse_rows(path, table["run"], table["run"] == "", "the name of a run")
    names = table.get("run", pd.Series(unpacking.plain_name(path).stem, index=table.index, name="run"))
    others = table.drop(columns=[*used, "run", "sweep"], errors="ignore")
    states_chance = "chance" in others and others["chance"].str.lower().isin(chance.CHANCES).any()
    required = (*_KNOWN_CONDITIONS, "chance") if states_chance else _KNOWN_CONDITIONS
    shared = tables.constant_within(path, others, names, required)
    # Not refused, as a table may keep each meeting's whole prompt under this name.
    if "prompt" in others and not any("prompt" in stated for stated in shared.values()) and others["prompt"].any():
        text = (
            f"{path.name}: the prompt changes within runs, so all prompts are pooled. If runs under different prompts "
            "share a name, give each its own."
        )
        options.notices.append(Notice("pooled-prompts", text))
    rows_of = names.groupby(names).indices
    found, repeats = [], []
    for name in names.unique():
        rows = rows_of[name]
        in_order = rows[np.argsort(log.sweep[rows], kind="stable")]
        found.append(_part(path, str(name), shared[name], log.take(in_order), options))
        if log.names_agents:
            texts = table["text"].to_numpy()[in_order] if "text" in table else None
            repeats.append(chance.Repeats.of(found[-1].log, texts))
    if repeats:
        options.notices.extend(chance.notices(path.name, repeats, [part.conditions | options.stated for part in found]))
    return found


def _part(path: Path, name: str, conditions: dict[str, Any], log: Log, options: Options) -> Part:
    if log.names_agents:
        log = log._replace(agent=pd.factorize(log.agent.ravel())[0].reshape(log.agent.shape))
    if log.sweep[0] == NO_SWEEP:
        return Part(name, conditions, log, 0)
    numbers, sizes = np.unique(log.sweep, return_counts=True)
    if len(numbers) != numbers[-1] - numbers[0] + 1:
        raise InputError(f"{path}: the sweeps of run {name} must be numbered without gaps.")
    agents = options.stated.get("agents") or conditions.get("agents") or int(sizes.max())
    if uneven := (sizes != agents).sum():
        text = f"Run {name}: {uneven} sweeps do not have one row for each agent."
        options.notices.append(Notice("uneven-sweeps", text))
    if log.names_agents and log.agent.max() >= agents:
        text = (
            f"Run {name} names {log.agent.max() + 1:,} agents, but a sweep has {agents:,}. "
            "Two spellings of one name count as two agents."
        )
        options.notices.append(Notice("more-names-than-agents", text))
    cut_short = len(sizes) > 1 and sizes[-1] < agents
    whole = len(sizes) - 1 if cut_short else len(sizes)
    return Part(name, conditions | {"agents": agents}, log._replace(sweep=log.sweep - numbers[0]), whole)
