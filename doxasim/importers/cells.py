"""The cells of a table in any format, as stripped text, by row number as a spreadsheet shows it."""

import csv
import io
import json
import re
import zipfile
from collections import Counter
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
JSON_LINES = (".jsonl", ".ndjson")
STATISTICS = {".dta": pd.read_stata, ".sav": pd.read_spss}
SUFFIXES = (".csv", ".tsv", ".txt", *WORKBOOKS, *PARQUET, *JSON_LINES, *STATISTICS)
CUT_OFF = "cut_off"
"""The attribute of a table that has the number of a last line which was cut off."""
_SPACES = r"\s+"
# No workbook can hold this character, so it marks a formula without a value.
_NO_VALUE = "\x01"
_HEAD = 100_000
_BYTES_PER_CELL = 100
# R quotes text and leaves a missing value bare, so there "NA" in quotes is a name.
_BARE_NA = re.compile(r'("[^"]*")|(?<![^,;\s])NA(?![^,;\s])')


def read(path: Path, known: Collection[str] = (), sheet: str | None = None) -> pd.DataFrame:
    """Read a file's filled rows and columns. `known` has the expected columns, which show the separator or sheet."""
    suffix = unpacking.plain_name(path).suffix
    if suffix in WORKBOOKS:
        return chosen(path, sheets(path), known, sheet)
    if suffix in PARQUET or path.is_dir():
        return from_frame(_parquet(path))
    if suffix in JSON_LINES:
        return _json_lines(path)
    if suffix in STATISTICS:
        try:
            return from_frame(STATISTICS[suffix](path, convert_categoricals=False))
        except Exception as error:  # The libraries raise many kinds, of which some have no common base.
            raise InputError(f"{path} is not a whole {suffix} file: {error}") from error
    if suffix in (".xls", ".ods", ".numbers"):
        raise InputError(f"{path} is a kind of workbook that is not read. Save it as .xlsx or as 'CSV UTF-8'.")
    return from_text(path, unpacking.text(path), known)


def from_frame(frame: pd.DataFrame) -> pd.DataFrame:
    """Write a DataFrame as cells, with its header as row -1. A named index is a column too."""
    frame = frame.reset_index(drop=not any(frame.index.names), allow_duplicates=True)
    header = pd.DataFrame([frame.columns.map(str)], index=[-1])
    body = pd.DataFrame({place: _as_text(column) for place, (_, column) in enumerate(frame.items())})
    return _filled(pd.concat([header, body]))


def _as_text(column: pd.Series) -> pd.Series:
    """Write a column as text. A float that is too large to be exact gets an exponent, so it is not taken for an id."""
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


def from_text(path: Path, text: str, known: Collection[str]) -> pd.DataFrame:
    """Split text into cells, as a spreadsheet, R or pandas wrote it."""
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
    """Split the first lines into cells, to look for the header among them."""
    lines = io.StringIO(text.replace("\0", ""))
    if separator == _SPACES:
        rows = csv.reader((" ".join(line.split()) for line in lines), delimiter=" ")
    else:
        rows = csv.reader(lines, delimiter=separator, skipinitialspace=True)
    return list(islice(rows, headers.ROWS_SEARCHED))


def _separator(text: str, known: Collection[str]) -> str:
    """Return the separator that shows most of the known columns or else gives most rows one number of cells."""

    def merit(separator: str) -> tuple[int, int]:
        rows = _head(text, separator)
        # One known word, such as "to", may as well be a part of a name, unless it is the whole header.
        named = [count for row in rows if (count := headers.known_in(row, known)) >= min(2, len(row))]
        return max(named, default=0), max(Counter(len(row) for row in rows if len(row) > 1).values(), default=0)

    has_decimal_commas = re.search(r"(?m)^[^,\s]+ [^,\s]+ \d+,\d+$", text)
    merits = {one: merit(one) for one in ["\t", ";", *([_SPACES, ","] if has_decimal_commas else [",", _SPACES]), "|"]}
    best = max(merits, key=merits.__getitem__)
    return "," if merits[best][0] == 1 or not any(merits[best]) else best


def _filled(cells: pd.DataFrame) -> pd.DataFrame:
    """Strip the cells, and drop the rows and columns that are empty."""
    cells = cells.fillna("").astype(str).apply(lambda column: column.str.strip())
    filled = cells != ""
    return cells.loc[filled.any(axis=1), filled.any(axis=0)]


def sheets(path: Path) -> dict[str, pd.DataFrame]:
    """Read the cells of each sheet of a workbook that holds anything."""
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
    """Return a row's filled cells. A library that writes a formula stores no value for it, or an uncomputed 0."""
    shown = {}
    for place, (cell, source) in enumerate(zip(stored, written, strict=True)):
        is_absent = cell.value is None and cell.data_type != "str"
        if source.data_type == "f" and (is_absent or (is_uncomputed and cell.value == 0)):
            shown[place] = _NO_VALUE + source.coordinate
        elif cell.value is not None:
            shown[place] = _shown(cell.value)
    return shown


def computed(path: Path, sheet: pd.DataFrame) -> pd.DataFrame:
    """Return the sheet, or refuse it if it has a formula whose value is not stored."""
    for cell in sheet.to_numpy().ravel():
        if cell.startswith(_NO_VALUE):
            raise InputError(
                f"{path}: the cell {cell.removeprefix(_NO_VALUE)} has a formula whose value is not stored. Open the "
                "workbook in Excel or LibreOffice, recalculate it and save it, or write values in place of formulas."
            )
    return sheet


def _shown(value: object) -> str:
    """Write a cell as text. Excel keeps 15 digits of a number, so a longer one is written as the float that it is."""
    if isinstance(value, int | float) and abs(value) >= 10**15:
        return f"{value:.14E}"
    return str(int(value)) if isinstance(value, float) and value.is_integer() else str(value)


def chosen(path: Path, found: dict[str, pd.DataFrame], known: Collection[str], name: str | None) -> pd.DataFrame:
    """Return the sheet of that name, or else the only one that has known columns."""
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


def _json_lines(path: Path) -> pd.DataFrame:
    """Read one object from each line. A nested key becomes a column such as agent.id, and a list of objects rows."""
    records, lines, cut_off = dict[Any, Any](), unpacking.text(path).split("\n"), 0
    for number, line in enumerate(lines, start=1):
        try:
            records |= {number: json.loads(line, parse_float=str, parse_int=str)} if line.strip() else {}
        except ValueError as error:
            if not (cut_off := number * (number == len(lines) > 1)):
                raise InputError(f"{path}, line {number} is not JSON: {error}.") from error
    if not records or not all(isinstance(record, dict) for record in records.values()):
        raise InputError(f"{path} needs one JSON object in each line.")
    table = pd.json_normalize(list(records.values()))
    nested = table.columns[table.map(lambda x: isinstance(x, list) and bool(x) and isinstance(x[0], dict)).all()]
    if len(nested) == 1 and nested[0] != "messages":
        table = table.explode(nested[0], ignore_index=True)
        inner = pd.json_normalize(table.pop(nested[0]).tolist())
        table = table.join(inner.rename(columns=lambda key: f"{nested[0]}.{key}" if key in (*table, "id") else key))
    else:
        table.index = pd.Index(records)
    made = from_frame(table.map(lambda x: json.dumps(x) if isinstance(x, list) else x))
    made.attrs[CUT_OFF] = cut_off
    return made.rename(index=dict(enumerate(table.index)))


def _parquet(path: Path) -> pd.DataFrame:
    """Read a Parquet file, or a folder of its parts."""
    import pyarrow.parquet

    packed = path if path.is_dir() else io.BytesIO(unpacking.content(path))
    try:
        parts = pyarrow.parquet.ParquetDataset(packed)
        rows = sum(part.count_rows() for part in parts.fragments)
        require_memory(f"Reading {path}", rows * len(parts.schema) * _BYTES_PER_CELL)
        table = pd.read_parquet(packed, dtype_backend="pyarrow")
        # pandas cannot convert a column of categories, such as one that names the parts.
        coded = [field.name for field in parts.schema if pyarrow.types.is_dictionary(field.type)]
        return table.astype(dict.fromkeys(table.columns.intersection(coded), object))
    except (pyarrow.ArrowException, OSError) as error:
        raise InputError(f"{path} is not a whole Parquet file: {error}") from error
