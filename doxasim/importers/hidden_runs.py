"""Several societies or discussions under one name, which another column tells apart."""

from collections.abc import Callable, Collection, Iterator, Sequence
from pathlib import Path

import numpy as np
import pandas as pd

from doxasim.errors import InputError
from doxasim.importers import headers

_SOCIETIES = {"group", "room", "society", "session", "cohort", "world", "population", "community", "team"}


def refuse_by_key(path: Path, table: pd.DataFrame, key: Sequence[str], used: Collection[str]) -> None:
    """Refuse a table in which rows with the same `key` differ in an unused column that seems to name their runs."""
    unit, key = key[0], [name for name in key if name in table]
    if not table.duplicated(key).any():
        return
    rows = table.drop_duplicates()
    twice = rows[rows.duplicated(key, keep=False)]
    for name in _candidates(twice, unit, used):
        if not twice.duplicated([*key, name]).any() and twice[name].nunique() <= len(twice) / 3:
            raise _refusal(path, table, unit, name, f"rows of one {' and '.join(key[-2:])} differ in {name}")


def refuse_by_agents(
    path: Path,
    table: pd.DataFrame,
    seats: Sequence[str],
    used: Collection[str],
    is_timed: bool,
    mends: Callable[[pd.Series], bool] = lambda _: False,
) -> None:
    """Refuse a table in which an unused column seems to split one run's agents into separate societies.

    `seats` are the columns that name the agents, if any do. `is_timed` says that steps or sweeps show who can be one
    agent. `mends` says whether the agents' opinions follow on from each other only within each value of a column.
    """
    for name in _candidates(table, "run", used):
        runs = table.get("run", pd.Series("", table.index))
        is_named_so = may_name_societies(name) and not name.startswith(tuple(seats))
        if not seats:
            if is_named_so and headers.words(name)[0] in _SOCIETIES:
                raise _refusal(path, table, "run", name, f"{name} changes within a run")
            continue
        sat = pd.concat([pd.DataFrame({"run": runs, "part": table[name], "agent": table[seat]}) for seat in seats])
        meetings = sat.value_counts(sort=False)
        parts_of_agent = meetings.groupby(["run", "agent"]).size()
        if (parts_of_agent == 1).all():
            if meetings.median() > 1:
                raise _refusal(path, table, "run", name, f"agents meet only within their own {name}")
            continue
        # A column that follows from who the first agent is, such as its party, is a trait.
        if is_timed or not varies(table[name], runs, table[seats[0]]):
            continue
        rows_of_part = meetings.groupby(["run", "part"]).sum()
        is_even = (rows_of_part.groupby("run").nunique() == 1).all() and (parts_of_agent > 1).all()
        is_outcome = not varies(table[name], *(table[one] for one in used if one in table and "opinion" in one))
        if is_named_so or (is_even and meetings.median() > 1 and not is_outcome) or mends(table[name]):
            raise _refusal(path, table, "run", name, f"the same agents' names occur in more than one {name} of a run")


def may_name_societies(name: str) -> bool:
    """Say whether a column is called something like room or group_id."""
    return bool(_SOCIETIES.intersection(headers.words(name)[-2:]))


def _candidates(table: pd.DataFrame, unit: str, used: Collection[str]) -> Iterator[str]:
    """Yield the columns that are not `used`, and that part some unit into blocks of several rows."""
    units = table.get(unit, pd.Series("", table.index))
    for name in table.columns.difference([unit, *used], sort=False):
        if not headers.is_time(name) and varies(table[name], units):
            sizes = table[name].groupby([units, table[name]]).size()
            if np.median(sizes) > 1:
                yield name


def varies(column: pd.Series, *within: pd.Series) -> bool:
    """Say whether the column has several values within any group of rows that agree in the other columns."""
    return bool((column.groupby(list(within)).nunique() > 1).any())


def _refusal(path: Path, table: pd.DataFrame, unit: str, name: str, sign: str) -> InputError:
    joined = f"{unit}+{name}" if unit in table else name
    return InputError(
        f"In {path}, {sign}, so several {unit}s may share one name. If {name} tells them apart, give "
        f"--column {unit}={joined}. If not, give --ignore-column {name}."
    )
