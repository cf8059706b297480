"""Rows that a table holds twice, as when a job was resumed from a checkpoint.

One rule holds for every table. A row is dropped where an id, a time or its agents show that it is a copy. Rows that
contradict each other are refused, and so is a repetition that is too long for luck and that nothing explains.
"""

from collections.abc import Callable, Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from doxasim.errors import InputError
from doxasim.importers import headers, tables
from doxasim.notices import Notice
from doxasim.records.answers import UNKNOWN, Answers

# A copy is found by its first rows. Where rows are much alike, it takes more of them to tell one place from another.
_FIRST_ROWS = (1, 3, 12, 48)
_HASH_BASE = np.uint64(0x9E3779B97F4A7C15)
_ROWS_AROUND = 100
_FALSE_ALARMS = 1e-3
_FEWEST_DIFFERENT = 3
_MOST_TRIED = 5
Faults = Callable[[NDArray], int]
"""Counts the contradictions among some rows of one run."""


def listed_once(
    path: Path, table: pd.DataFrame, key: Sequence[str], values: Sequence[str]
) -> tuple[pd.DataFrame, list[Notice]]:
    """Keep one row for each `key`. Rows of one key must agree in `values`, unless one has no opinion."""
    key, values = [name for name in key if name in table], [name for name in values if name in table]
    if not key or not (shares_key := table.duplicated(key, keep=False)).any():
        return table, []
    rows = table[shares_key]
    if "opinion" in values:
        failed = rows["opinion"].isin(tables.MISSING)
        rows = rows[~failed | failed.groupby([rows[name] for name in key]).transform("all")]
    first = rows.index.to_series().groupby([rows[name] for name in key]).transform("first")
    for name in values:
        meant = tables.as_conditions(rows[name].str.casefold()).map(str)
        if (differs := meant != meant[first].to_numpy()).any():
            row = differs.idxmax()
            which = ", ".join(f"{name} {str(rows[name][row])[:40]}" for name in key)
            raise InputError(
                f"{path}, row {row}: {name} is {rows[name][row][:40]!r}, but an earlier row, {first[row]}, has "
                f"{rows[name][first[row]][:40]!r} for {which}. Each must be listed once, so keep the row that counted."
            )
    copy = shares_key & ~table.index.isin(first)
    return table[~copy], dropped(path, table.index[copy])


def dropped(path: Path, rows: pd.Index) -> list[Notice]:
    """Return the notice for the copies that have these row numbers, if there are any."""
    if rows.empty:
        return []
    text = f"{path.name}: repeated rows were dropped: {len(rows):,}, from row {rows.min()} to row {rows.max()}."
    return [Notice("repeated-rows", text)]


class Meetings(NamedTuple):
    """Integer codes and hashes of each row of a table of meetings, by which duplicated rows are found."""

    run: NDArray
    sweep: NDArray
    """The same for all meetings, if the table has no sweeps."""
    schedule: NDArray
    """Who met or, if the table names nobody, at which opinions."""
    situation: NDArray
    """All that was settled before the meeting, which includes the run and any sweep."""
    whole: NDArray
    """The situation together with the outcome."""

    def take(self, rows: NDArray) -> "Meetings":
        return Meetings(*(field[rows] for field in self))


def hashed(*columns: NDArray) -> NDArray:
    """Return a number for each row of these whole numbers, which is the same for equal rows."""
    table = pd.DataFrame(np.column_stack([column.astype(np.int64) for column in columns]))
    return pd.util.hash_pandas_object(table, index=False).to_numpy()


def among_answers(
    path: Path, others: pd.DataFrame, run: NDArray, answers: Answers, said: NDArray, faults: Faults | None = None
) -> NDArray:
    """Mark the answers that duplicate earlier rows. `said` has a code for each meeting's text."""
    situation = hashed(run, answers.sweep, answers.agent, answers.before, answers.neighbourhood)
    is_named = answers.names_agents
    schedule = hashed(answers.agent if is_named else answers.before)
    meetings = Meetings(run, answers.sweep, schedule, situation, hashed(situation, answers.after, said))
    turn = hashed(run, answers.sweep, answers.agent[:, 0]) if is_named and answers.sweep[0] != UNKNOWN else None
    # Without names, one or two rows are often like those before them by luck.
    return among_meetings(path, others, meetings, turn, faults, shortest=1 if is_named else 3)


def among_meetings(
    path: Path,
    others: pd.DataFrame,
    meetings: Meetings,
    turn: NDArray | None = None,
    faults: Faults | None = None,
    shortest: int = 1,
) -> NDArray:
    """Mark the rows that were written twice, in a table where different meetings may also have equal rows.

    `others` has the columns that are not read, of which one may hold an id or a time. `turn` numbers the pairs of a
    sweep and its discussant. `faults` show a copy only if it has at least `shortest` rows.
    """
    copy = np.zeros(len(others), bool)
    ids = [name for name in others if headers.is_id(name) and (others[name] != "").all()]
    times = [name for name in others if headers.is_time(name) and (others[name] != "").all()]
    are_all_meant = False
    for name in (*ids, *times):
        label = hashed(meetings.run, pd.factorize(others[name])[0])
        are_all_meant |= name in ids and not _again(label).any()
        copy |= _copies_by(label, meetings.whole)
        if name in ids and not copy.any():
            _refuse_second_outcomes(path, others[name], label, meetings)
    if turn is not None:
        copy |= _copies_by(turn, meetings.whole)

    rest = np.flatnonzero(~copy)
    rest = rest[np.argsort(meetings.run[rest], kind="stable")]
    runs, least_surprise = meetings.run[rest], np.log(len(rest) / _FALSE_ALARMS)
    starts, _ = _echoes(meetings.whole[rest], shortest)
    for run in np.unique(runs[starts]):
        rows = rest[slice(*np.searchsorted(runs, [run, run + 1]))]
        kept = rows if faults is None else _mended(rows, meetings.whole, faults, shortest)
        copy[rows], copy[kept] = True, False
        if not are_all_meant:
            _refuse_echoes(path, others.index[kept], meetings.take(kept), least_surprise)
    return copy


def _again(numbers: NDArray) -> NDArray:
    """Mark the numbers that have occurred before."""
    return pd.Series(numbers).duplicated().to_numpy()


def _copies_by(label: NDArray, whole: NDArray) -> NDArray:
    """Mark the rows that repeat an earlier row's label and content, if each label identifies just one meeting."""
    copy = _again(hashed(label, whole))
    if not copy.any() or _again(label[~copy]).any():
        return np.zeros_like(copy)
    # A label that most meetings share with two others numbers something else, such as a day's batch.
    return copy & (pd.Series(label).value_counts().median() <= 2)


def _refuse_second_outcomes(path: Path, ids: pd.Series, label: NDArray, meetings: Meetings) -> None:
    """Refuse a meeting that a resumed job held again under its old id, with another outcome."""
    again, same_meeting = _again(label), _again(hashed(label, meetings.schedule))
    held_again = same_meeting & ~_again(hashed(label, meetings.whole))
    # Ids that often recur, or mostly with other agents, are numbers that begin anew.
    if held_again.any() and again.mean() <= 1 / 3 and 2 * same_meeting.sum() > again.sum():
        row = ids.index[held_again.argmax()]
        raise InputError(
            f"{path}, row {row}: an earlier row has the same {ids.name}, {ids[row][:40]}, and another outcome. "
            f"Keep the row that counted or, if both are meant, give --ignore-column {ids.name}."
        )


def _echoes(rows: NDArray, shortest: int) -> tuple[NDArray, NDArray]:
    """Return the starts and lengths of stretches that repeat the stretch just before them, the longest first."""
    powers = np.cumprod(np.full(len(rows) + 1, _HASH_BASE))
    sums = np.concatenate([np.zeros(1, np.uint64), np.cumsum(rows * powers[:-1])])
    found = [np.empty((2, 0), int)]
    for count in _FIRST_ROWS:
        if 2 * count > len(rows):
            break
        # Every power is raised to the last, so that equal rows give an equal sum wherever they stand.
        beginning = (sums[count:] - sums[:-count]) * powers[::-1][: len(rows) - count + 1]
        order = np.flatnonzero(pd.Series(beginning).duplicated(keep=False))
        if not len(order):
            break
        order = order[np.argsort(beginning[order], kind="stable")]
        recurs = beginning[order[1:]] == beginning[order[:-1]]
        start, length = order[1:][recurs], np.diff(order)[recurs]
        start, length = (
            part[(start + length <= len(rows)) & (length >= max(count, shortest))] for part in (start, length)
        )
        is_echo = (sums[start] - sums[start - length]) * powers[length - 1] == sums[start + length] - sums[start]
        # Of the stretches that are one repetition seen from different rows, the first is enough.
        is_first = (start == length) | (rows[start - 1] != rows[start - length - 1])
        found.append(np.array([start, length])[:, is_echo & is_first])
    starts, lengths = np.unique(np.hstack(found), axis=1)
    longest_first = np.argsort(-lengths, kind="stable")
    return starts[longest_first], lengths[longest_first]


def _mended(rows: NDArray, whole: NDArray, faults: Faults, shortest: int) -> NDArray:
    """Drop a run's repeated stretches if that ends all its contradictions, and otherwise keep all its rows."""
    kept, left = rows, faults(rows)
    while left:
        starts, lengths = (part[:_MOST_TRIED].tolist() for part in _echoes(whole[kept], shortest))
        shorter = (np.delete(kept, slice(start, start + length)) for start, length in zip(starts, lengths, strict=True))
        better = next((fewer for fewer in shorter if faults(fewer) < left), None)
        if better is None:
            return rows
        kept, left = better, faults(better)
    return kept


def _refuse_echoes(path: Path, numbers: pd.Index, run: Meetings, least_surprise: float) -> None:
    """Refuse a run in which a stretch of rows repeats the one before it, beyond what luck explains."""
    for start, length in zip(*_echoes(run.whole, _FEWEST_DIFFERENT), strict=True):
        if _surprise(run, start, length) > least_surprise:
            first, last, again, last_again = numbers[[start - length, start - 1, start, start + length - 1]]
            raise InputError(
                f"{path}: rows {again}-{last_again} repeat rows {first}-{last} in order, as when a resumed job writes "
                "them twice. Delete them or, if all are meant, give each row its own number in a column `id`."
            )


def _surprise(run: Meetings, start: int, length: int) -> float:
    """Return minus the log of the chance that luck repeats this stretch, by how common its rows are around it."""
    end = start + length
    different, places = np.unique(run.whole[start:end], return_index=True)
    if len(different) < _FEWEST_DIFFERENT:
        return 0
    around = np.r_[max(0, start - length - _ROWS_AROUND) : start, end : min(len(run.whole), end + _ROWS_AROUND)]
    alike = _counts(different, run.whole[around])
    beside = run.schedule[end : end + length], run.schedule[max(0, start - 2 * length) : start - length]
    if any(np.array_equal(run.schedule[start:end], other) for other in beside):
        # The meetings follow a fixed schedule, so only their outcomes can be a surprise.
        return -np.log(alike / _counts(run.situation[start + places], run.situation[around])).sum()
    # Only a row of the same sweep can be alike.
    return -np.log(alike / _counts(run.sweep[start + places], run.sweep[around])).sum()


def _counts(values: NDArray, among: NDArray) -> NDArray:
    """Count how often each of the values occurs among the others."""
    among = np.sort(among)
    return np.searchsorted(among, values, "right") - np.searchsorted(among, values)
