"""Brings tables into the usual shape: a row for each sweep, empty cells for missing answers, and whole sweeps."""

import re
from collections.abc import Mapping

import numpy as np
import pandas as pd

from doxasim.errors import InputError
from doxasim.importers import tables
from doxasim.importers.options import Options
from doxasim.importers.tables import Sheet
from doxasim.notices import UNDERSTOOD, Notice

_NUMBERED = re.compile(r"(\D*?)(\d{4}_\d\d_\d\d|\d{1,9})(\D*)")
_OPINIONS = re.compile(r"(.*_)?(opinion|after|step)|answer|start")
_DATE, _DAY = r"\d{4}-\d\d-\d\d.*", pd.Timedelta(days=1)


def tidied(sheets: Mapping[str, Sheet], main: str, options: Options) -> dict[str, Sheet]:
    """Apply the options `wide`, `missing` and `sweep_length`, and read dates as sweeps."""
    made = {**sheets, main: _long(sheets[main])} if options.wide else dict(sheets)
    made = {name: _without_codes(sheet, options) for name, sheet in made.items()} if options.missing else made
    has_dates = "sweep" in made[main].rows and made[main].rows["sweep"].str.fullmatch(_DATE).any()
    return _in_sweeps(made, main, has_dates, options) if has_dates or options.sweep_length else made


def rounds_in(table: pd.DataFrame) -> list[dict[str, str]]:
    """List each family of columns whose names differ only by a number or a date, with that of each column."""
    families: dict[tuple, dict[str, str]] = {}
    for name in table:
        if (found := _NUMBERED.fullmatch(name)) and not name.startswith(("p_", "heard_")):
            families.setdefault((found[1], found[3]), {})[name] = found[2].replace("_", "-")
    return [family for family in families.values() if len(family) > 1]


def _long(sheet: Sheet) -> Sheet:
    """Turn a column for each round into the columns sweep and opinion. A row keeps its number, for messages."""
    path, rows = sheet
    if len(families := rounds_in(rows)) != 1 or {"sweep", "opinion"} & {*rows}:
        listed = " and ".join(f"{', '.join(list(family)[:2])}, ..." for family in families)
        raise InputError(
            f"--wide needs one set of columns such as round_0, round_1, and no sweep or opinion. {path} has "
            f"{listed or 'no such set'}. Leave out any others with --ignore-column."
        )
    long = rows.melt(
        rows.columns.difference(list(families[0])), list(families[0]), "sweep", "opinion", ignore_index=False
    )
    # Each further column of a row adds a fraction to its number, since a row must have a label of its own.
    within = long.groupby(level=0).cumcount().to_numpy() / 10 ** len(str(len(families[0])))
    return Sheet(path, long.assign(sweep=long["sweep"].map(families[0])).set_axis(long.index + within))


def _without_codes(sheet: Sheet, options: Options) -> Sheet:
    """Empty the cells of opinions that hold a code for a missing answer, in any letter case or spelling of a number."""
    codes, rows = pd.Series(options.missing).str.strip().str.casefold(), sheet.rows.copy()
    for name in filter(_OPINIONS.fullmatch, rows.columns.difference(["step"])):
        is_code = rows[name].str.casefold().isin(codes) | tables.as_numbers(rows[name]).isin(
            tables.as_numbers(codes).dropna()
        )
        rows[name] = rows[name].mask(is_code, "")
    return Sheet(sheet.path, rows)


def _in_sweeps(sheets: dict[str, Sheet], main: str, has_dates: bool, options: Options) -> dict[str, Sheet]:
    """Count the sweeps of all tables from their run's first time. A time between two counts toward the later."""
    tables.require_columns(*sheets[main], ["sweep"], " --sweep-length goes by that column.")
    timed = {name: sheet for name, sheet in sheets.items() if "sweep" in sheet.rows and name != "runs"}
    times = {name: (_days if has_dates else _numbers)(sheet) for name, sheet in timed.items()}
    length = _length(options.sweep_length, has_dates)
    if length is None and any((own % 1).any() for own in times.values()):
        raise InputError(
            f"{sheets[main].path} has times of day. Say how long a sweep is, as in --sweep-length '1 day'."
        )
    times = {name: own // 1 for name, own in times.items()} if has_dates and not (length or 1) % 1 else times
    firsts = times[main].groupby(sheets[main].rows.get("run", 0 * times[main])).min()
    since = {
        name: own
        - (
            timed[name].rows["run"].map(firsts)
            if "run" in timed[name].rows and "run" in sheets[main].rows
            else firsts.min()
        )
        for name, own in times.items()
    }
    if length is None:
        length = max(1, int(np.gcd.reduce(pd.concat(since).dropna().to_numpy(int))))
        options.notices.append(Notice(UNDERSTOOD, f"a sweep as {length} day{'s' * (length > 1)}"))
    for name, (path, rows) in timed.items():
        sweeps = np.ceil((since[name] / length).round(4)).clip(lower=0).astype("Int64").astype("string").fillna("")
        sheets[name] = Sheet(path, rows.assign(sweep=sweeps.astype(str)))
    return sheets


def _days(sheet: Sheet) -> pd.Series:
    """Read the dates of a table's sweeps, as days since 1970."""
    dates = pd.to_datetime(sheet.rows["sweep"], format="ISO8601", utc=True, errors="coerce")
    sheet.refuse("sweep", dates.isna() | ~sheet.rows["sweep"].str.fullmatch(_DATE), "a date such as 2026-03-31")
    return (dates - pd.Timestamp(0, tz="UTC")) / _DAY


def _numbers(sheet: Sheet) -> pd.Series:
    return tables.numbers(sheet.path, sheet.rows["sweep"], 0, 1e18, "a number from 0, or a date such as 2026-03-31")


def _length(written: str | float | None, has_dates: bool) -> float | None:
    """Read --sweep-length: a number or, for dates, a span such as "6 hours", which is returned in days."""
    if written is None:
        return None
    number = tables.as_numbers(pd.Series([str(written)])).item()
    if has_dates and np.isnan(number):
        spelt = re.sub(r"(?i)weeks?", "W", str(written))
        number = pd.to_timedelta(spelt, errors="coerce") / _DAY
    if not number > 0:
        raise InputError(
            f"--sweep-length is {written}, but must be {'such as 1 day or 6 hours' if has_dates else 'above 0'}."
        )
    return number
