"""The tidy CSV of debates: one row for each debate, with each agent's move as a step or as its opinion afterwards."""

from pathlib import Path

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from doxasim.errors import InputError
from doxasim.importers import meeting_table, tables
from doxasim.importers.options import OTHER_SCALES, Options
from doxasim.protocols import MUTUAL
from doxasim.protocols.steps import NEIGHBOURHOODS
from doxasim.records import chance, debates
from doxasim.records.debates import NO_NEIGHBOURHOOD, UNKNOWN
from doxasim.records.runs import DebateRun
from doxasim.scales.scale import Scale

COLUMNS = (*MUTUAL.columns, "discussant_step", "opponent_step")
LAYOUT = meeting_table.layout(MUTUAL, ("discussant_step", "opponent_step", "neighbourhood"))


def read(path: Path, table: pd.DataFrame, options: Options) -> list[DebateRun]:
    move = "discussant_after" if "discussant_after" in table else "discussant_step"
    tables.require_columns(path, table, ["discussant_opinion", "opponent_opinion", move])
    scale = options.scale_for(MUTUAL)
    before = [tables.opinions(path, table[f"{role}_opinion"], scale, OTHER_SCALES) for role in MUTUAL.roles]
    after = [_after(path, table, role, own, scale) for role, own in zip(MUTUAL.roles, before, strict=True)]
    tables.refuse_rows(path, table[move], after[0] == UNKNOWN, "filled in")

    log = meeting_table.log_of(path, table, MUTUAL, np.column_stack(before), np.column_stack(after))
    log = log._replace(neighbourhood=_neighbourhoods(path, table))
    options.note_used(scale, np.append(log.before, log.after[log.after != UNKNOWN]))
    parts = meeting_table.parts(path, table, log, MUTUAL, LAYOUT.of_rows, options)
    return meeting_table.runs_of(parts, lambda part: _run(part, scale))


def _after(path: Path, table: pd.DataFrame, role: str, before: pd.Series, scale: Scale) -> pd.Series:
    """One role's opinions after the debates. A column that is empty throughout lists nothing."""
    listed = [name for name in (f"{role}_after", f"{role}_step") if name in table and (table[name] != "").any()]
    if not listed:
        return pd.Series(UNKNOWN, table.index)
    if f"{role}_after" not in listed:
        return _stepped(path, table[f"{role}_step"], before, scale)
    after = tables.opinions(path, table[f"{role}_after"], scale, OTHER_SCALES)
    if f"{role}_step" in listed and scale.ordered:
        steps = table[f"{role}_step"]
        tables.refuse_rows(path, steps, tables.as_numbers(steps) != after - before, f"{role}_after less {role}_opinion")
    return after


def _stepped(path: Path, steps: pd.Series, before: pd.Series, scale: Scale) -> pd.Series:
    if not scale.ordered:
        column = str(steps.name).replace("_step", "_after")
        raise InputError(f"{path}: the choices {scale} have no steps. Give {column} in place of {steps.name}.")
    after = before + tables.whole_numbers(path, steps, (-(10**6), 10**6), "a whole number of steps")
    outside = ~after.between(0, scale.top)
    if outside.any():
        raise InputError(
            f"{path}, row {outside.idxmax()}: a step leaves the scale {scale}. Opinions are those before the debate."
        )
    return after


def _neighbourhoods(path: Path, table: pd.DataFrame) -> NDArray:
    if "neighbourhood" not in table:
        return np.full(len(table), NO_NEIGHBOURHOOD)
    stated = table["neighbourhood"][table["neighbourhood"] != ""]
    classes = tables.choices(path, stated, NEIGHBOURHOODS).map(NEIGHBOURHOODS.index).astype(int)
    return classes.reindex(table.index, fill_value=NO_NEIGHBOURHOOD).to_numpy()


def _run(part: meeting_table.Part, scale: Scale) -> DebateRun:
    log = part.log
    seen = debates.classify(scale, log.before, log.after)
    tally = debates.count(debates.rows(log.sweep, log.before, seen, log.neighbourhood, chance.repeated(log)))
    if not part.sweeps:
        return DebateRun(part.name, part.conditions, scale=scale, log=log, tally=tally)
    shares = debates.shares_of_discussants(scale, tally)[: part.sweeps]
    return DebateRun(part.name, part.conditions, "discussants", shares, scale=scale, log=log, tally=tally)
