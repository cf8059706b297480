"""Users' tables: columns of text under their names, and checks that give the row."""

import re
import shlex
from collections.abc import Collection, Sequence
from decimal import Decimal
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from doxasim.errors import InputError
from doxasim.importers import cells, headers, unpacking
from doxasim.importers.headers import column_name
from doxasim.notices import Notice
from doxasim.records import conditions
from doxasim.records.answers import UNKNOWN
from doxasim.scales.scale import Scale

MISSING = ("", "NA", "NaN", "nan", "<NA>", "#N/A")
_MORE_HEADERS = "more_headers"
_AS_FLOAT = r"-?\d([.,]\d+)?[eE]\+\d{2,3}|-?\d[.,]\d+E\d{1,3}|-?\d{16,}[.,]0"
# As in "4 - Agree" and "Agree (4)".
_LABELLED = re.compile(r"([-+\N{MINUS SIGN}]?\d+)(?:\s*[-=:.)(\N{EN DASH}]\s*|\s+)[^\W\d]\D*|[^\W\d]\D*\((-?\d+)\)")
_EXCEL_ERRORS = ("#REF!", "#VALUE!", "#NAME?", "#DIV/0!", "#NUM!")


class Sheet(NamedTuple):
    """A table or some of its rows, with what to call it in a message. An absent column counts as empty."""

    path: Path
    rows: pd.DataFrame

    @property
    def stem(self) -> str:
        """The name of the table's only run, if it has no column that names one."""
        return unpacking.plain_name(self.path).stem

    def take(self, chosen: NDArray) -> "Sheet":
        return Sheet(self.path, self.rows.iloc[chosen])

    def refuse(self, column: str, bad: Any, expected: str) -> None:
        """Refuse the first row that is marked as bad, and say what was expected in its column."""
        if np.any(bad):
            refuse_rows(self.path, self.rows[column], pd.Series(np.asarray(bad), self.rows.index), expected)

    def with_ids(self, *columns: str) -> "Sheet":
        """Return the table with the agents' or runs' names in these columns normalised, as 2.0 is to 2."""
        named = {column: ids(self.path, self.rows[column]) for column in self.rows.columns.intersection(columns)}
        return Sheet(self.path, self.rows.assign(**named))

    def counts(self, column: str) -> NDArray:
        """Read a column of whole numbers from 0, such as sweeps."""
        return whole_numbers(self.path, self.rows[column], (0, 10**9), "a whole number from 0").to_numpy()

    def numbers(self, column: str, low: float, high: float, expected: str) -> NDArray:
        """Read a column of numbers, refusing any outside the range. An empty cell or absent column gives NaN."""
        values = np.full(len(self.rows), np.nan)
        if column in self.rows:
            given = ~self.rows[column].isin(MISSING).to_numpy()
            values[given] = numbers(self.path, self.rows[column][given], low, high, expected)
        return values

    def opinions(self, column: str, scale: Scale, hint: str, optional: bool = False) -> NDArray:
        """Read the indices of opinions. If they are `optional`, an empty cell or R's NA gives `UNKNOWN`."""
        indices, words = np.full(len(self.rows), UNKNOWN), {word.casefold() for word in scale.words}
        if column in self.rows:
            given = ~self.rows[column].isin([x for x in MISSING if optional and x.casefold() not in words]).to_numpy()
            indices[given] = opinions(self.path, self.rows[column][given], scale, hint)
        return indices

    def exact(self, columns: Sequence[str], scale: Scale) -> NDArray | None:
        """Return the opinions in these columns as written, by (row, column), if any lies between a slider's points."""
        if not (scale.is_slider and columns):
            return None
        values = self.rows.reindex(columns=list(columns), fill_value="").apply(unlabelled).to_numpy(float)
        return None if (np.isnan(values) | np.isin(values, scale.values)).all() else values


def read(path: Path, known: Collection[str] = ()) -> pd.DataFrame:
    """Read a file as a table of text. `known` has the columns that are expected, by which the header is found."""
    return headed(path, cells.read(path, known), known)


def from_file_or_frame(source: Any, name: str, known: Collection[str] = ()) -> tuple[Path, pd.DataFrame]:
    """Read a file's table or a DataFrame's, and say what to call it in a message. A DataFrame's rows count from 0."""
    if isinstance(source, pd.DataFrame):
        return Path(name), named_by_header(Path(name), cells.from_frame(source))
    return Path(source), read(Path(source), known)


def headed(path: Path, rows: pd.DataFrame, known: Collection[str]) -> pd.DataFrame:
    """Find the header row among raw cells, and return the rows below it as a table with named columns."""
    return named_by_header(path, from_header(rows, known))


def from_header(rows: pd.DataFrame, known: Collection[str]) -> pd.DataFrame:
    """Return the cells from the header on."""
    if rows.empty or rows.index[0] < 0:
        return rows
    rows = rows.iloc[headers.find(rows[: headers.ROWS_SEARCHED].to_numpy().tolist(), known) :]
    return rows.loc[:, (rows != "").any(axis=0)]


def named_by_header(path: Path, rows: pd.DataFrame) -> pd.DataFrame:
    """Name the columns by the first row, in any letter case. The row names of R and pandas are dropped."""
    if len(rows) < 2 or (body := below_header(rows)).empty:
        raise InputError(f"{path} has no rows below its header.")
    named = rows.iloc[0].map(column_name).str.replace(r"^(unnamed:_\d+|\.\.\.\d+)$", "", regex=True)
    repeated = named[named.duplicated() & (named != "")]
    if len(repeated):
        raise InputError(f"{path} has two columns named {repeated.iloc[0]!r} in its header, row {rows.index[0]}.")
    table = body.set_axis(list(named), axis=1).drop(columns="", errors="ignore").apply(_without_missing)
    table.attrs = rows.attrs | {_MORE_HEADERS: rows.index[1:].difference(body.index).tolist()}
    return table


def below_header(rows: pd.DataFrame) -> pd.DataFrame:
    """Return the rows of data, without a survey tool's further header rows or a header that was written again."""
    header, *first = rows[: headers.ROWS_SEARCHED].to_numpy().tolist()
    if all(re.fullmatch(r"\d*", cell) for cell in header):
        return rows.iloc[1:]
    body = rows.iloc[1 + headers.rows_of_labels(header, first) :]
    begins_alike = body.iloc[:, 0].to_numpy() == header[0]
    again = np.flatnonzero(begins_alike)[(body[begins_alike] == header).all(axis=1)]
    return body.iloc[np.delete(np.arange(len(body)), again)] if len(again) else body


def header_notices(path: Path, table: pd.DataFrame) -> list[Notice]:
    """Return the notice of any rows that `below_header` skipped as a part of the header, or of a cut-off line."""
    if line := table.attrs.get(cells.CUT_OFF):
        return [Notice("cut-off-log", f"{path.name}: line {line:,}, the last, is cut off. The others are read.")]
    rows = [str(row) for row in table.attrs.get(_MORE_HEADERS, [])]
    listed = (
        f"row {rows[0]} was" if len(rows) == 1 else f"rows {', '.join(rows[:-1][:9])} and {''.join(rows[-1:])} were"
    )
    return [Notice("header-rows", f"{path.name}: {listed} passed over, as a part of the header.")] if rows else []


def _without_missing(column: pd.Series) -> pd.Series:
    """Empty the cells that say NA among numbers. Among words, NA may be one of them."""
    missing = column.isin(MISSING[1:])
    if missing.any() and as_numbers(column[~column.isin(MISSING)]).notna().all():
        return column.mask(missing, "")
    return column


def names(column: pd.Series) -> pd.Series:
    """Normalise names: 2.0 becomes 2, 1e+05 becomes 100000, and accents take their composed Unicode form."""
    if (as_float := column.str.fullmatch(_AS_FLOAT)).any():
        column = column.mask(as_float, column[as_float].map(_in_digits))
    if column.str.fullmatch(r"(-?\d{1,15}([.,]0)?|-?\d+)?").all():
        return column.str.replace(r"[.,]0$", "", regex=True)
    return column if column.str.contains(r"^[ -~]*$").all() else column.str.normalize("NFC")


def _in_digits(written: str) -> str:
    """Spell out in digits a whole number that was written as a float, unless it may have been rounded."""
    number = Decimal(written.replace(",", "."))
    # R shortens only round numbers. Excel writes E+, and rounds any large number to do so.
    is_whole = len(number.as_tuple().digits) > min(number.adjusted(), 15) or len(number.as_tuple().digits) < 6
    is_exact = is_whole and abs(number) < (2**24 if "E+" in written else 10**15) and number == int(number)
    return str(int(number)) if is_exact else written


def ids(path: Path, column: pd.Series) -> pd.Series:
    """Read the names of agents or runs. Those that lost digits are refused, as two may have become one."""
    named = names(column)
    expected = "a name with all its digits. Save the names as text, since a float rounds long numbers"
    refuse_rows(path, column, named.str.fullmatch(_AS_FLOAT), expected)
    refuse_rows(path, column, named.isin(_EXCEL_ERRORS), "a name, and not the error of a formula")
    return named


def weights(path: Path, column: pd.Series) -> pd.Series:
    """Read the weights of edges. An empty cell is a weight of 1."""
    column = column.mask(column.isin(MISSING), "1")
    comma, point = (column.str.contains(mark, regex=False) for mark in ",.")
    like_thousands = column.str.fullmatch(r"[1-9]\d{0,2}[.,]\d{3}")
    if comma.any() and (point.any() or like_thousands[comma].all()):
        refuse_rows(path, column, like_thousands, "written so that its mark cannot be a separator of thousands")
    return numbers(path, column, 0, float(np.finfo(np.float32).max), "a number that is not negative")


def require_columns(path: Path, table: pd.DataFrame, names: Sequence[str], advice: str = "") -> None:
    """Refuse a table that lacks any of these columns."""
    if missing := [name for name in names if name not in table]:
        noun = "columns" if len(missing) > 1 else "column"
        raise InputError(
            f"{path} lacks the {noun} {', '.join(missing)}. Its header reads: {', '.join(table.columns)[:120]}.{advice}"
        )


def as_numbers(column: pd.Series) -> pd.Series:
    """Read numbers with a decimal point or a decimal comma. Anything else gives NaN."""
    if column.dtype.kind == "i":
        return column.astype(float)
    which, distinct = pd.factorize(column, use_na_sentinel=False)
    plain = pd.Series(distinct, dtype=str).str.replace(",", ".").str.replace("\N{MINUS SIGN}", "-")
    return pd.Series(pd.to_numeric(plain, errors="coerce").to_numpy(float)[which], column.index, name=column.name)


def as_conditions(column: pd.Series) -> pd.Series:
    """Read the cells that are numbers as such, and leave the others. A column of names stays text throughout."""
    if conditions.are_names(str(column.name), column.unique()):
        return column.astype(object)
    parsed = as_numbers(column)
    return column.astype(object).where(parsed.isna(), parsed)


def refuse_rows(path: Path, column: pd.Series, bad: pd.Series, expected: str) -> None:
    """Refuse the first row that is marked as bad, naming its cell and what was expected there."""
    if bad.any():
        row = bad.idxmax()
        raise InputError(f"{path}, row {row}: {column.name} is {str(column[row])[:40]!r}, but must be {expected}.")


def whole_numbers(path: Path, column: pd.Series, span: tuple[int, int], expected: str) -> pd.Series:
    """Read a column of whole numbers, refusing any cell outside the span."""
    parsed = numbers(path, column, *span, expected)
    refuse_rows(path, column, parsed % 1 != 0, expected)
    return parsed.astype(int)


def numbers(path: Path, column: pd.Series, low: float, high: float, expected: str) -> pd.Series:
    """Read a column of numbers, refusing any cell that is empty or outside the range."""
    parsed = as_numbers(column)
    refuse_rows(path, column, ~parsed.between(low, high), expected)
    return parsed


def opinions(path: Path, column: pd.Series, scale: Scale, hint: str = "") -> pd.Series:
    """Return the index of each cell's opinion. `hint` says how to give another scale."""
    which, distinct = pd.factorize(column)
    indices = []
    for text, written in zip(distinct, distinct if scale.words else unlabelled(pd.Series(distinct)), strict=True):
        try:
            indices.append(scale.index_of(written, "The opinion"))
        except InputError:
            advice = hint.replace(" CODE", f"={shlex.quote(str(text)[:40])}")
            number = as_numbers(pd.Series([text]))[0]
            if not (scale.words or scale.is_slider) and scale.values[0] < number < scale.values[-1]:
                wanted = f"{'=' if scale.low < 0 else ' '}{scale.values[0]:.1f}..{scale.values[-1]:.1f}"
                advice = f" (for fractions, give --scale{wanted})"
            kind = "an opinion" if scale.words else "a number" if scale.is_slider else "a whole number"
            refuse_rows(path, column, column.isin([text]), f"{kind} on the scale {scale}{advice}")
    return pd.Series(np.array(indices, int)[which], column.index, name=column.name)


def unlabelled(column: pd.Series) -> pd.Series:
    """Read numbers that may have a label beside them."""
    plain = {text: found[1] or found[2] for text in column.unique() if (found := _LABELLED.fullmatch(text))}
    return as_numbers(column.replace(plain) if plain else column)


def choices(path: Path, column: pd.Series, allowed: Collection[str]) -> pd.Series:
    """Read a column of words in lower case, refusing any that is not allowed."""
    refuse_rows(path, column, ~column.str.lower().isin(list(allowed)), " or ".join(allowed))
    return column.str.lower()


def constant_within(
    path: Path, table: pd.DataFrame, units: pd.Series, required: Collection[str]
) -> dict[str, dict[str, Any]]:
    """Return each unit's values in the columns that are constant within every unit, as `required` ones must be."""
    which, named = pd.factorize(units)
    first_row = np.unique(which, return_index=True)[1]
    shared: list[dict[str, Any]] = [{} for _ in named]
    for key, column in table.items():
        codes, texts = pd.factorize(column)
        usual = codes[first_row][which]
        varies = pd.Series(codes != usual, column.index)
        if key in required:
            first = texts[usual[varies.argmax()]]
            refuse_rows(path, column, varies, f"{first!r}, as in the first row of its {units.name}")
        if not varies.any():
            values = [conditions.parse(value, key) for value in as_conditions(pd.Series(texts, name=key))]
            for own, code in zip(shared, codes[first_row].tolist(), strict=True):
                own[key] = values[code]
    return dict(zip(named.tolist(), shared, strict=True))
