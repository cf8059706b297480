"""The tidy CSV of debates: one row for each debate."""

from collections import Counter
from pathlib import Path
from typing import Any

import pandas as pd

from doxasim.errors import InputError, require_choice
from doxasim.records import tables
from doxasim.records.debates import NO_NEIGHBOURHOOD, NO_SWEEP, TALLY_KEYS, DebateRun, count, shares_of_discussants
from doxasim.records.importers import steps
from doxasim.records.importers.options import Options
from doxasim.records.scale import LEVELS, NEIGHBOURHOODS

REQUIRED = ("discussant_opinion", "opponent_opinion", "discussant_step")
_SCALES = {"0..6": 0, "1..7": 1}
_PER_DEBATE = {*REQUIRED, "opponent_step", "neighbourhood", "run", "sweep", "discussant", "opponent"}
_KNOWN = {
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
}


def read(path: Path, table: pd.DataFrame, options: Options) -> list[DebateRun]:
    tables.require_columns(path, table, REQUIRED)
    debates = _debates(path, table, options)
    if "run" in table:
        tables.refuse_rows(path, table["run"], table["run"] == "", "the name of a run")
    names = table.get("run", pd.Series(path.stem, index=table.index, name="run"))
    shared = tables.constant_within(path, table.drop(columns=_PER_DEBATE, errors="ignore"), names, _KNOWN)
    return [_run(path, str(name), rows, shared[name], options) for name, rows in debates.groupby(names, sort=False)]


def _debates(path: Path, table: pd.DataFrame, options: Options) -> pd.DataFrame:
    scale = options.scale or "0..6"
    require_choice("debate scale", scale, _SCALES)
    low = _SCALES[scale]
    on_scale = f"a whole number on the scale {scale} (--scale takes {' or '.join(_SCALES)})"
    columns = [
        tables.whole_numbers(path, table[name], (low, low + LEVELS - 1), on_scale) - low for name in REQUIRED[:2]
    ]
    for name in ("discussant_step", "opponent_step"):
        listed = name in table and (name in REQUIRED or (table[name] != "").any())
        columns.append(
            tables.whole_numbers(path, table[name], (-1, 1), "-1, 0 or 1") if listed else [None] * len(table)
        )
    sweeps = (
        tables.whole_numbers(path, table["sweep"], (0, 10**9), "a whole number from 0")
        if "sweep" in table
        else [NO_SWEEP] * len(table)
    )
    rows, oddities = [], Counter[str]()
    for row, sweep, discussant, opponent, *moves in zip(table.index, sweeps, *columns, strict=True):
        try:
            seen = steps.classify(discussant, opponent, moves[0], moves[1], oddities)
        except ValueError as error:
            raise InputError(f"{path}, row {row}: {error}. Opinions are those before the debate.") from error
        rows.append((sweep, discussant, opponent, *seen))
    options.notices.extend(steps.notices(path.name, oddities))
    return pd.DataFrame(rows, columns=TALLY_KEYS[:-1], index=table.index).assign(
        neighbourhood=_neighbourhoods(path, table)
    )


def _neighbourhoods(path: Path, table: pd.DataFrame) -> pd.Series | int:
    if "neighbourhood" not in table:
        return NO_NEIGHBOURHOOD
    stated = table["neighbourhood"][table["neighbourhood"] != ""]
    classes = tables.choices(path, stated, NEIGHBOURHOODS).map(NEIGHBOURHOODS.index)
    return classes.reindex(table.index, fill_value=NO_NEIGHBOURHOOD)


def _run(path: Path, name: str, rows: pd.DataFrame, shared: dict[str, Any], options: Options) -> DebateRun:
    if rows["sweep"].iloc[0] == NO_SWEEP:
        return DebateRun(name, shared, count(rows))
    sizes = rows["sweep"].value_counts().sort_index()
    if len(sizes) != sizes.index[-1] - sizes.index[0] + 1:
        raise InputError(f"{path}: the sweeps of run {name} must be numbered without gaps.")
    tally = count(rows.assign(sweep=rows["sweep"] - sizes.index[0]))
    agents = options.stated.get("agents") or shared.get("agents") or int(sizes.max())
    if (sizes != agents).any():
        options.notices.append(f"Run {name}: {(sizes != agents).sum()} sweeps do not have one row for each agent.")
    whole = len(sizes) - int(len(sizes) > 1 and sizes.iloc[-1] < agents)
    return DebateRun(name, shared | {"agents": agents}, tally, "discussants", shares_of_discussants(tally)[:whole])
