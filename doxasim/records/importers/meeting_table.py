"""A tidy table with one row for each meeting, in the columns that its protocol declares."""

from collections.abc import Callable, Collection, Sequence
from itertools import pairwise
from pathlib import Path
from typing import Any, NamedTuple, TypeVar

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from doxasim import progress
from doxasim.errors import InputError
from doxasim.notices import Notice
from doxasim.records import chance, meetings, tables, unpacking
from doxasim.records.debates import NO_NEIGHBOURHOOD, NO_SWEEP, UNKNOWN
from doxasim.records.importers.columns import Layout
from doxasim.records.importers.options import OTHER_SCALES, Options
from doxasim.records.meetings import Log
from doxasim.records.protocols import Protocol
from doxasim.records.runs import Run

RunT = TypeVar("RunT", bound=Run)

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
    scale = options.scale_for(protocol)
    before = np.column_stack(
        [tables.opinions(path, table[f"{role}_opinion"], scale, OTHER_SCALES) for role in protocol.roles]
    )
    after = before.copy()
    for seat, role in zip(protocol.mover_seats, protocol.movers, strict=True):
        after[:, seat] = tables.opinions(path, table[f"{role}_after"], scale, OTHER_SCALES)
    options.note_used(scale, np.hstack([before, after]))

    def run_of(part: Part) -> Run:
        if not part.sweeps:
            return Run(part.name, part.conditions, scale=scale, log=part.log)
        shares = meetings.shares_by_sweep(scale, part.log)[: part.sweeps]
        known: Any = "exact" if part.log.names_agents else "discussants"
        return Run(part.name, part.conditions, known, shares, scale=scale, log=part.log)

    log = log_of(path, table, protocol, before, after)
    return runs_of(parts(path, table, log, [*protocol.columns, *protocol.roles], options), run_of)


def runs_of(found: Sequence[Part], run_of: Callable[[Part], RunT]) -> list[RunT]:
    """Very short runs are often alike. Those that share a log are worked out once."""
    first: dict[tuple[int, int], RunT] = {}
    runs = []
    for part in progress.each("Counting the runs", found):
        if (twin := first.get(key := (id(part.log), part.sweeps))) is None:
            runs.append(first.setdefault(key, run_of(part)))
        else:
            runs.append(twin.relabelled(part.name, part.conditions, twin.origin.batch))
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
    which, distinct = pd.factorize(names)
    order = np.lexsort((log.sweep, which))
    found = _split(
        path, log.take(order), which[order], [(str(name), shared[name]) for name in distinct.tolist()], options
    )
    if log.names_agents:
        texts = table["text"].to_numpy()[order] if "text" in table else None
        options.notices.extend(_repeats(path, found, texts, options))
    return found


def _split(path: Path, log: Log, run: NDArray, named: Sequence[tuple[str, dict]], options: Options) -> list[Part]:
    """`log` is in the order of its runs and sweeps. Each run gets its own numbers for sweeps and agents."""
    starts = np.flatnonzero(np.diff(run, prepend=-1))
    if log.names_agents:
        numbers = pd.factorize((run[:, None] * (log.agent.max() + 1) + log.agent).ravel())[0].reshape(log.agent.shape)
        log = log._replace(agent=numbers - numbers[starts, :1][run])
    if has_sweeps := log.sweep[0] != NO_SWEEP:
        log = log._replace(sweep=log.sweep - log.sweep[starts][run])
        if (gaps := np.diff(log.sweep) > 1).any():
            raise InputError(f"{path}: the sweeps of run {named[run[gaps.argmax()]][0]} must be numbered without gaps.")
    rows = np.column_stack(log).astype(np.int32)
    known: dict[bytes, tuple[Log, list[int], int]] = {}
    found, uneven, crowded = [], [], []
    for (name, stated), (start, end) in zip(named, pairwise([*starts.tolist(), len(run)]), strict=True):
        if (content := rows[start:end].tobytes()) not in known:
            own = Log(*(field[start:end] for field in log))
            known[content] = own, np.bincount(own.sweep).tolist() if has_sweeps else [], int(own.agent.max()) + 1
        own, sizes, with_names = known[content]
        if not has_sweeps:
            found.append(Part(name, stated, own, 0))
            continue
        agents = options.stated.get("agents") or stated.get("agents") or max(sizes)
        if isinstance(agents, str):
            raise InputError(f"Run {name}: agents must be a whole number, not {agents!r}.")
        if count := len(sizes) - sizes.count(agents):
            uneven.append(f"Run {name}: {count} sweeps do not have one row for each agent.")
        if with_names > agents:
            crowded.append(
                f"Run {name} names {with_names:,} agents, but a sweep has {agents:,}. "
                "Two spellings of one name count as two agents."
            )
        cut_short = len(sizes) > 1 and sizes[-1] < agents
        found.append(Part(name, stated | {"agents": agents}, own, len(sizes) - cut_short))
    for code, texts in ("uneven-sweeps", uneven), ("more-names-than-agents", crowded):
        if texts:
            others = f" The like holds for {len(texts) - 1:,} more runs." if len(texts) > 1 else ""
            options.notices.append(Notice(code, texts[0] + others))
    return found


def _repeats(path: Path, found: Sequence[Part], texts: NDArray | None, options: Options) -> list[Notice]:
    repeats, start = [], 0
    for part in found:
        end = start + len(part.log.sweep)
        own = None if texts is None else texts[start:end]
        repeats.append(chance.Repeats.of(part.log, own) if end - start > 1 else chance.Repeats())
        start = end
    return chance.notices(path.name, repeats, [part.conditions | options.stated for part in found])
