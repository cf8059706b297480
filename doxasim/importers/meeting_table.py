"""A tidy table with one row for each meeting, in the columns that its protocol declares."""

from collections.abc import Callable, Collection, Sequence
from itertools import pairwise
from pathlib import Path
from statistics import multimode
from typing import Any, NamedTuple, TypeVar

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from doxasim import progress
from doxasim.errors import InputError
from doxasim.importers import copies, hidden_runs, tables, unpacking
from doxasim.importers.columns import Layout
from doxasim.importers.options import OTHER_SCALES, Options
from doxasim.notices import Notice
from doxasim.protocols import Protocol
from doxasim.records import chance, meetings
from doxasim.records.debates import NO_NEIGHBOURHOOD, NO_SWEEP, UNKNOWN
from doxasim.records.meetings import Log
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
    return runs_of(parts(path, table, log, protocol, layout(protocol).of_rows, options), run_of)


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
        names = np.column_stack([tables.ids(path, table[role]) for role in protocol.roles])
        agent = pd.factorize(names.ravel())[0].reshape(names.shape)
    return Log(sweep, np.full(len(table), NO_NEIGHBOURHOOD), agent, before, after)


def parts(
    path: Path, table: pd.DataFrame, log: Log, protocol: Protocol, used: Collection[str], options: Options
) -> list[Part]:
    """Each run. Columns that are not `used` for the meetings are its conditions, if they are constant within runs."""
    if "run" in table:
        tables.refuse_rows(path, table["run"], table["run"] == "", "the name of a run")
    names = table.get("run", pd.Series(unpacking.plain_name(path).stem, index=table.index, name="run"))
    others = table.drop(columns=[*used, "run", "sweep"], errors="ignore")
    states_chance = "chance" in others and others["chance"].str.lower().isin(chance.CHANCES).any()
    required = (*_KNOWN_CONDITIONS, "chance") if states_chance else _KNOWN_CONDITIONS
    shared = tables.constant_within(path, others, names, required)
    # A table may also keep each meeting's whole prompt under this name, and then most differ.
    if "prompt" in others and "prompt" not in shared[names.iloc[0]] and 2 * others["prompt"].nunique() <= len(table):
        joined = "run+prompt" if "run" in table else "prompt"
        raise InputError(
            f"In {path}, the prompt changes within a run. If it names the version of the prompt, give --column "
            f"run={joined}. If it is each meeting's own text, give --ignore-column prompt."
        )
    which, distinct = pd.factorize(names)
    seats = protocol.roles if log.names_agents else ()
    _refuse_hidden_runs(path, table, log, which, seats, used)
    copy = _copies(path, table, log, which, others)
    options.notices.extend(copies.dropped(path, table.index[copy]))
    order = np.lexsort((log.sweep, which))
    order = order[~copy[order]]
    found = _split(
        path, log.take(order), which[order], [(str(name), shared[name]) for name in distinct.tolist()], options
    )
    if log.names_agents:
        texts = table["text"].to_numpy()[order] if "text" in table else None
        found = _with_chance(path, found, texts, options)
    return found


def _refuse_hidden_runs(
    path: Path, table: pd.DataFrame, log: Log, run: NDArray, seats: Sequence[str], used: Collection[str]
) -> None:
    def mends(column: pd.Series) -> bool:
        parted = pd.factorize(copies.hashed(run, pd.factorize(column)[0]))[0]
        breaks, follow_ups = _breaks(log, parted)
        return not breaks and follow_ups >= len(run) and _breaks(log, run)[0] > 0

    if is_timed := bool(seats) and "sweep" in table:
        # Where agents are drawn at random, one may have two turns in a sweep, but then another has none.
        turns = pd.DataFrame({"run": run, "sweep": log.sweep, "agent": log.agent[:, 0]})
        crowded = turns.groupby(["run", "sweep"])["agent"].transform("size") > _named(run, log)[run]
        hidden_runs.refuse_by_key(path, table[crowded.to_numpy()], ("run", "sweep", seats[0]), used)
    hidden_runs.refuse_by_agents(path, table, seats, used, is_timed, mends)


def _named(run: NDArray, log: Log) -> NDArray:
    """How many agents each run names."""
    return pd.Series(log.agent.ravel()).groupby(run.repeat(log.agent.shape[1])).nunique().to_numpy()


def _breaks(log: Log, run: NDArray) -> tuple[int, int]:
    """How often an agent enters a meeting at another opinion than it left its last with, and how often it could."""
    agent = (run[:, None] * (log.agent.max() + 1) + log.agent).ravel()
    order = np.argsort(agent, kind="stable")
    left_with, enters_with = log.after.ravel()[order[:-1]], log.before.ravel()[order[1:]]
    follows = (np.diff(agent[order]) == 0) & (left_with != UNKNOWN)
    return int((follows & (left_with != enters_with)).sum()), int(follows.sum())


def _copies(path: Path, table: pd.DataFrame, log: Log, run: NDArray, others: pd.DataFrame) -> NDArray:
    """Which rows were written twice. Opinions that do not follow on show that, and so do sweeps that are too long."""

    def faults(rows: NDArray) -> int:
        if log.names_agents:
            return _breaks(log.take(rows), run[rows])[0]
        sizes = np.unique(log.sweep[rows], return_counts=True)[1]
        excess = sizes - min(multimode(sizes[:-1].tolist()) or sizes)
        return int(np.abs(excess[:-1]).sum() + max(0, excess[-1]))

    said = pd.factorize(table["text"])[0] if "text" in table else run
    situation = copies.hashed(run, log.sweep, log.agent, log.before, log.neighbourhood)
    whole = copies.hashed(situation, log.after, said)
    rows = copies.Meetings(
        run, log.sweep, copies.hashed(log.agent if log.names_agents else log.before), situation, whole
    )
    turn = copies.hashed(run, log.sweep, log.agent[:, 0]) if log.names_agents and "sweep" in table else None
    # Without names, one or two rows are often like those before them by luck.
    return copies.among_meetings(path, others, rows, turn, faults, shortest=1 if log.names_agents else 3)


def _refuse_long_sweeps(path: Path, name: str, log: Log, sizes: list[int], first: int) -> None:
    """The longest sweep gives a run's size, so rows that a resumed job held again would make the society grow."""
    longest, usual = int(np.argmax(sizes)), min(multimode(sizes))
    if log.names_agents:
        agents = int(log.agent.max()) + 1
        is_long = sizes[longest] > agents == len(np.unique(log.agent[log.sweep == longest, 0]))
    else:
        # Failed meetings shorten sweeps, and in a short run most sweeps may happen to lack as many.
        agents, alike = usual, sizes.count(usual)
        is_long = 2 * alike > len(sizes) and sizes[longest] > usual * (1 if alike > 3 else 1.2)
    if is_long:
        raise InputError(
            f"{path}: sweep {first + longest} of the run {name} has {sizes[longest]:,} rows for {agents:,} agents. If "
            "a resumed job wrote some again, keep those that counted. If all are meant, give the size with "
            "--set agents=N."
        )


def _split(path: Path, log: Log, run: NDArray, named: Sequence[tuple[str, dict]], options: Options) -> list[Part]:
    """`log` is in the order of its runs and sweeps. Each run gets its own numbers for sweeps and agents."""
    starts = np.flatnonzero(np.diff(run, prepend=-1))
    if log.names_agents:
        numbers = pd.factorize((run[:, None] * (log.agent.max() + 1) + log.agent).ravel())[0].reshape(log.agent.shape)
        log = log._replace(agent=numbers - numbers[starts, :1][run])
    first_sweeps = log.sweep[starts].tolist()
    if has_sweeps := log.sweep[0] != NO_SWEEP:
        log = log._replace(sweep=log.sweep - log.sweep[starts][run])
        if (gaps := np.diff(log.sweep) > 1).any():
            raise InputError(f"{path}: the sweeps of run {named[run[gaps.argmax()]][0]} must be numbered without gaps.")
    rows = np.column_stack(log).astype(np.int32)
    known: dict[bytes, tuple[Log, list[int], int]] = {}
    found, uneven, crowded = [], [], []
    spans = pairwise([*starts.tolist(), len(run)])
    for (name, stated), (start, end), first in zip(named, spans, first_sweeps, strict=True):
        if (content := rows[start:end].tobytes()) not in known:
            own = Log(*(field[start:end] for field in log))
            known[content] = own, np.bincount(own.sweep).tolist() if has_sweeps else [], int(own.agent.max()) + 1
        own, sizes, with_names = known[content]
        if not has_sweeps:
            found.append(Part(name, stated, own, 0))
            continue
        if not (agents := options.stated.get("agents") or stated.get("agents")):
            _refuse_long_sweeps(path, name, own, sizes, first)
            agents = max(sizes)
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


def _with_chance(path: Path, found: Sequence[Part], texts: NDArray | None, options: Options) -> list[Part]:
    """The runs after the test of chance, which leaves its notices and may record that chance was frozen."""
    repeats, start = [], 0
    for part in found:
        end = start + len(part.log.sweep)
        own = None if texts is None else texts[start:end]
        repeats.append(chance.Repeats.of(part.log, own) if end - start > 1 else chance.Repeats())
        start = end
    stated: list[Any] = [part.conditions | options.stated for part in found]
    shown = chance.shown_by(repeats, stated)
    options.notices.extend(chance.notices(path.name, repeats, [own | shown for own in stated]))
    return [part._replace(conditions=part.conditions | shown) for part in found]
