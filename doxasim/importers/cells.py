"""The cells of a table in any format, as stripped text, by row number as a spreadsheet shows it."""

import csv
import io
import re
import zipfile
from collections.abc import Collection, Sequence
from itertools import islice
from pathlib import Path
from typing import Any
from xml.etree.ElementTree import ParseError

import numpy as np
import pandas as pd

from doxasim.errors import InputError, require_choice, require_memory
from doxasim.importers import headers, unpacking

WORKBOOKS = (".xlsx", ".xlsm")
PARQUET = (".parquet", ".pq")
SUFFIXES = (".csv", ".tsv", ".txt", *WORKBOOKS, *PARQUET)
_SPACES = r"\s+"
# No workbook can hold this character, so it marks a formula without a value.
_NO_VALUE = "\x01"
_HEAD = 100_000
_BYTES_PER_CELL = 100
_NUMBER = re.compile(r"-?\d+([.,]\d+)?")
# R quotes text and leaves a missing value bare, so there "NA" in quotes is a name.
_BARE_NA = re.compile(r'("[^"]*")|(?<![^,;\s])NA(?![^,;\s])')


def read(path: Path, known: Collection[str] = (), sheet: str | None = None) -> pd.DataFrame:
    """Without empty rows and columns. `known` has the columns that are expected, which show the separator or sheet."""
    suffix = unpacking.plain_name(path).suffix
    if suffix in WORKBOOKS:
        return chosen(path, sheets(path), known, sheet)
    if suffix in PARQUET:
        return of_frame(_parquet(path))
    if suffix in (".xls", ".ods", ".numbers"):
        raise InputError(f"{path} is a kind of workbook that is not read. Save it as .xlsx or as 'CSV UTF-8'.")
    return of_text(path, unpacking.text(path), known)


def of_frame(frame: pd.DataFrame) -> pd.DataFrame:
    """The header is row -1. A named index is a column too."""
    frame = frame.reset_index(drop=not any(frame.index.names), allow_duplicates=True)
    header = pd.DataFrame([frame.columns.map(str)], index=[-1])
    body = pd.DataFrame({place: _as_text(column) for place, (_, column) in enumerate(frame.items())})
    return _filled(pd.concat([header, body]))


def _as_text(column: pd.Series) -> pd.Series:
    """A float that is too large to be exact is written with an exponent, so that it is not taken for a whole id."""
    if column.dtype == object and pd.api.types.infer_dtype(column) == "integer":
        # Beside an empty cell, pandas would take these through floats.
        return column.map(str).mask(column.isna(), "")
    column = column.infer_objects()
    text = column.convert_dtypes().astype("string").fillna("").astype(str)
    if column.dtype.kind != "f":
        return text
    numbers = column.to_numpy(float, na_value=np.nan)
    rounded = np.abs(numbers) >= 2 ** (24 if column.dtype.itemsize == 4 else 53)
    text[rounded] = [f"{number:.16E}" for number in numbers[rounded]]
    return text


def of_text(path: Path, text: str, known: Collection[str]) -> pd.DataFrame:
    # A table that is copied from a chat or a README brings its code fence.
    if text.lstrip().startswith("```"):
        text = re.sub(r"(?m)^```\w*$", "", text)
    if stated := re.match(r'"?sep=(.)"?[,;\t]*(?=\n)', text):
        separator, text = stated[1], text[stated.end() :]
    else:
        separator = _separator(text[:_HEAD], known)
    is_from_r = text.startswith('"')
    if is_from_r and "NA" in text:
        text = _BARE_NA.sub(r"\1" if separator != _SPACES else lambda found: found[1] or '""', text)
    head = _head(text[:_HEAD], separator)
    if not any(map(any, head)):
        raise InputError(f"{path} is empty.")
    try:
        cells = pd.read_csv(
            io.BytesIO(text.encode()),
            sep=separator,
            names=range(max(map(len, head))),
            dtype=str,
            na_filter=False,
            skip_blank_lines=False,
            skipinitialspace=True,
        )
    except ValueError as error:
        raise InputError(
            f"{path} has a row with more cells than its header, or an open quote: {error}".strip()
        ) from error
    cells.index += 1

    place = headers.find(head, known)
    header, surplus = head[place], cells.iloc[place + 1 :, len(head[place]) :].map(str.strip) != ""
    if is_from_r and surplus.shape[1] == 1 and all(len(row) == len(header) + 1 for row in head[place + 1 :] if row):
        # R's write.table puts no cell above the row names.
        cells.iloc[place] = ["", *header]
    elif surplus.any(axis=None) and (headers.known_in(header, known) or len(header) == 1):
        raise InputError(
            f"{path}, row {surplus.any(axis=1).idxmax()} has more cells than the header in row {place + 1}. "
            "Put quotes around a cell that holds the separator."
        )
    return _filled(cells)


def _head(text: str, separator: str) -> list[list[str]]:
    lines = io.StringIO(text.replace("\0", ""))
    if separator == _SPACES:
        rows = csv.reader((" ".join(line.split()) for line in lines), delimiter=" ")
    else:
        rows = csv.reader(lines, delimiter=separator, skipinitialspace=True)
    return list(islice(rows, headers.ROWS_SEARCHED))


def _separator(text: str, known: Collection[str]) -> str:
    """The one that shows most of the known columns, and gives most rows as many cells as the header."""

    def merit(separator: str) -> tuple[int, int, bool]:
        rows = _head(text, separator) or [[]]
        place = headers.find(rows, known)
        header, body = rows[place], rows[place + 1 :]
        if len(header) < 2:
            return headers.known_in(header, known), 0, separator == ","
        # One known word, such as "to", may as well be a part of a name.
        named = count if (count := headers.known_in(header, known)) > 1 else 0
        alike = sum(len(row) == len(header) for row in rows[place:])
        return named, alike, all(_NUMBER.fullmatch(cell) for row in body for cell in row)

    has_decimal_commas = re.search(r"(?m)^[^,\s]+ [^,\s]+ \d+,\d+$", text)
    return max(["\t", ";", *([_SPACES, ","] if has_decimal_commas else [",", _SPACES]), "|"], key=merit)


def _filled(cells: pd.DataFrame) -> pd.DataFrame:
    cells = cells.fillna("").astype(str).apply(lambda column: column.str.strip())
    filled = cells != ""
    return cells.loc[filled.any(axis=1), filled.any(axis=0)]


def sheets(path: Path) -> dict[str, pd.DataFrame]:
    """Those of a workbook that hold anything."""
    import openpyxl

    try:
        packed = io.BytesIO(unpacking.content(path))
        with zipfile.ZipFile(packed) as archive:
            unpacking.require_size(path, sum(part.file_size for part in archive.infolist()))
            is_uncomputed = b'fullCalcOnLoad="1"' in archive.read("xl/workbook.xml")
        formulas = openpyxl.load_workbook(packed, read_only=True)
        book, found = openpyxl.load_workbook(packed, read_only=True, data_only=True), {}
        for sheet in book.worksheets:
            # pandas would fill in every cell up to the last one that is formatted, which may be billions.
            sheet.reset_dimensions()
            formulas[sheet.title].reset_dimensions()
            rows = {
                number: shown
                for number, both in enumerate(zip(sheet.rows, formulas[sheet.title].rows, strict=True), start=1)
                if (shown := _shown_in(*both, is_uncomputed))
            }
            places = sorted({place for row in rows.values() for place in row})
            require_memory(f"Reading {path}", len(rows) * len(places) * _BYTES_PER_CELL)
            if rows:
                found[sheet.title] = _filled(pd.DataFrame(list(rows.values()), list(rows), places, dtype=object))
    except (zipfile.BadZipFile, KeyError, ParseError, EOFError) as error:
        raise InputError(f"{path} is not a whole .xlsx workbook: {error}.") from error
    if not found:
        raise InputError(f"{path} is empty.")
    return found


def _shown_in(stored: Sequence[Any], written: Sequence[Any], is_uncomputed: bool) -> dict[int, str]:
    """A row's filled cells. A library that writes a formula stores no value for it, or 0 in an uncomputed workbook."""
    shown = {}
    for place, (cell, source) in enumerate(zip(stored, written, strict=True)):
        is_absent = cell.value is None and cell.data_type != "str"
        if source.data_type == "f" and (is_absent or (is_uncomputed and cell.value == 0)):
            shown[place] = _NO_VALUE + source.coordinate
        elif cell.value is not None:
            shown[place] = _shown(cell.value)
    return shown


def computed(path: Path, sheet: pd.DataFrame) -> pd.DataFrame:
    """The sheet, unless it has a formula whose value is not stored."""
    for cell in sheet.to_numpy().ravel():
        if cell.startswith(_NO_VALUE):
            raise InputError(
                f"{path}: the cell {cell.removeprefix(_NO_VALUE)} has a formula whose value is not stored. Open the "
                "workbook in Excel or LibreOffice, recalculate it and save it, or write values in place of formulas."
            )
    return sheet


def _shown(value: object) -> str:
    """Excel keeps 15 digits of a number, so a longer one is written as the float that it is."""
    if isinstance(value, int | float) and abs(value) >= 10**15:
        return f"{value:.14E}"
    return str(int(value)) if isinstance(value, float) and value.is_integer() else str(value)


def chosen(path: Path, found: dict[str, pd.DataFrame], known: Collection[str], name: str | None) -> pd.DataFrame:
    """The sheet of that name, or else the only one that has known columns."""
    if name is not None:
        require_choice("sheet", name, found)
        return computed(path, found[name])
    suited = [
        title
        for title, cells in found.items()
        if any(headers.known_in(row, known) > 1 for row in cells[: headers.ROWS_SEARCHED].to_numpy())
    ]
    if len(suited := suited or list(found)) > 1:
        raise InputError(
            f"{path} has several sheets that could be meant: {', '.join(suited)}. "
            "For `import`, choose one with --sheet. For anything else, save it as a file of its own."
        )
    return computed(path, found[suited[0]])


def _parquet(path: Path) -> pd.DataFrame:
    import pyarrow.parquet

    packed = io.BytesIO(unpacking.content(path))
    try:
        stated = pyarrow.parquet.read_metadata(packed)
        require_memory(f"Reading {path}", stated.num_rows * stated.num_columns * _BYTES_PER_CELL)
        return pd.read_parquet(packed, dtype_backend="pyarrow")
    except (pyarrow.ArrowException, OSError) as error:
        raise InputError(f"{path} is not a whole Parquet file: {error}") from error
