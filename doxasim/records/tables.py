"""Users' CSV files: read as text, with errors that give the row."""

import io
import re
from collections.abc import Collection, Sequence
from pathlib import Path
from typing import Any

import pandas as pd

from doxasim.errors import InputError, require_memory
from doxasim.records import conditions
from doxasim.records.scale import Scale

_BYTES_IN_MEMORY_PER_BYTE = 40


def read_text(path: Path, spaced: bool = False) -> pd.DataFrame:
    """Every cell as stripped text, without empty rows, indexed by row number as a spreadsheet shows it.

    Commas, semicolons or tabs part the cells, whichever the first line has most of. In a `spaced` file any
    white space does, and # starts a comment.
    """
    if not path.is_file():
        raise InputError(f"There is no file {path}.")
    require_memory(f"Reading {path}", path.stat().st_size * _BYTES_IN_MEMORY_PER_BYTE)
    try:
        text = path.read_text(encoding="utf-8-sig")
        body = text.lstrip("\n")
        form = {"sep": r"\s+", "comment": "#"} if spaced else {"sep": max(",;\t", key=body.partition("\n")[0].count)}
        cells = pd.read_csv(
            io.StringIO(body), **form, header=None, dtype=str, keep_default_na=False, skip_blank_lines=spaced
        )
    except UnicodeError as error:
        raise InputError(f"{path} is not UTF-8 text. Save it as 'CSV UTF-8'.") from error
    except ValueError as error:
        raise InputError(
            f"{path} is not a table whose rows all have the columns of its first line ({str(error).strip()})."
        ) from error
    cells = cells.fillna("").apply(lambda column: column.str.strip())
    cells.index += 1 + len(text) - len(body)
    filled = cells != ""
    return cells.loc[filled.any(axis=1), filled.any(axis=0)]


def read(path: Path) -> pd.DataFrame:
    return headed(path, read_text(path))


def of_frame(name: Path, frame: pd.DataFrame) -> pd.DataFrame:
    """A DataFrame as `read` gives a file, with its rows numbered from 0. A named index is a column too."""
    frame = frame.reset_index(drop=not any(frame.index.names))
    cells = frame.convert_dtypes().astype("string").fillna("").astype(str)
    header = pd.DataFrame([frame.columns.map(str)], index=[-1], columns=frame.columns)
    return headed(name, pd.concat([header, cells]).apply(lambda column: column.str.strip()))


def column_name(written: str) -> str:
    return re.sub(r"[\s-]+", "_", written.strip().lower())


def headed(path: Path, cells: pd.DataFrame) -> pd.DataFrame:
    """A table whose first row names its columns, in any letter case."""
    if len(cells) < 2:
        raise InputError(f"{path} has no rows below its header.")
    names = cells.iloc[0].map(column_name)
    repeated = names[names.duplicated() & (names != "")]
    if len(repeated):
        raise InputError(f"{path} has two columns named {repeated.iloc[0]!r}. Its first line must be the header.")
    return cells.iloc[1:].set_axis(list(names), axis=1).drop(columns="", errors="ignore")


def require_columns(path: Path, table: pd.DataFrame, names: Sequence[str]) -> None:
    if missing := [name for name in names if name not in table]:
        noun = "columns" if len(missing) > 1 else "column"
        raise InputError(
            f"{path} lacks the {noun} {', '.join(missing)}. "
            f"Its first line must be the header, and reads: {', '.join(table.columns)[:120]}."
        )


def as_numbers(column: pd.Series) -> pd.Series:
    """Numbers with a decimal point or a decimal comma; NaN for anything else."""
    return pd.to_numeric(column.str.replace(",", ".").str.replace("\N{MINUS SIGN}", "-"), errors="coerce").astype(float)


def as_conditions(column: pd.Series) -> pd.Series:
    """Numbers where the cells are numbers, and text elsewhere. A column of names stays text throughout."""
    if conditions.are_names(str(column.name), column.unique()):
        return column.astype(object)
    parsed = as_numbers(column)
    return column.astype(object).where(parsed.isna(), parsed)


def refuse_rows(path: Path, column: pd.Series, bad: pd.Series, expected: str) -> None:
    if bad.any():
        row = bad.idxmax()
        raise InputError(f"{path}, row {row}: {column.name} is {column[row][:40]!r}, but must be {expected}.")


def whole_numbers(path: Path, column: pd.Series, span: tuple[int, int], expected: str) -> pd.Series:
    parsed = numbers(path, column, *span, expected)
    refuse_rows(path, column, parsed % 1 != 0, expected)
    return parsed.astype(int)


def numbers(path: Path, column: pd.Series, low: float, high: float, expected: str) -> pd.Series:
    parsed = as_numbers(column)
    refuse_rows(path, column, ~parsed.between(low, high), expected)
    return parsed


def opinions(path: Path, column: pd.Series, scale: Scale, hint: str = "") -> pd.Series:
    """The index of each cell's opinion. `hint` says how to give another scale."""
    indices = {}
    for text in dict.fromkeys(column):
        written = text if scale.words else as_numbers(pd.Series([text])).item()
        try:
            indices[text] = scale.index_of(written, "The opinion")
        except InputError:
            kind = "an opinion" if scale.words else "a whole number"
            refuse_rows(path, column, column.isin([text]), f"{kind} on the scale {scale}{hint}")
    return pd.Series([indices[text] for text in column], column.index, dtype=int, name=column.name)


def choices(path: Path, column: pd.Series, allowed: Collection[str]) -> pd.Series:
    refuse_rows(path, column, ~column.str.lower().isin(list(allowed)), " or ".join(allowed))
    return column.str.lower()


def constant_within(
    path: Path, table: pd.DataFrame, units: pd.Series, required: Collection[str]
) -> dict[str, dict[str, Any]]:
    """Each unit's conditions: the columns that are constant within every unit, as those in `required` must be."""
    shared: dict[str, dict[str, Any]] = {name: {} for name in units.unique()}
    for key, column in table.items():
        by_unit = column.groupby(units)
        varies = column != (first := by_unit.transform("first"))
        if key in required:
            refuse_rows(path, column, varies, f"{first[varies.idxmax()]!r}, as in the first row of its {units.name}")
        if not varies.any():
            for name, value in as_conditions(by_unit.first()).items():
                shared[name][key] = conditions.parse(value, key)
    return shared
