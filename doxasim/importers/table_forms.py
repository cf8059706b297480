"""A user's table, handed to the reader of its form."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import pandas as pd

from doxasim import protocols
from doxasim.errors import InputError
from doxasim.importers import (
    cells,
    columns,
    debate_table,
    dyad_shifts,
    dyad_table,
    meeting_table,
    society_tables,
    tables,
    unpacking,
)
from doxasim.importers.options import Options
from doxasim.records import conditions

# Each module has the `COLUMNS` that mark its form of table, the `LAYOUT` of all that it takes, and
# `read(path, table, options)`.
FORMS: list[Any] = [debate_table, dyad_table, dyad_shifts]


def _known(options: Options) -> set[str]:
    """The columns by which a header is told from a title."""
    own = options.protocol.columns if options.protocol else ()
    of_forms = (name for form in FORMS for name in form.LAYOUT.known)
    return {*of_forms, *society_tables.COLUMNS, *own, *options.columns.values()}


def read_file(path: Path, options: Options) -> Sequence[Any]:
    """A workbook may hold society tables, each in a sheet of its name."""
    known = _known(options)
    if unpacking.plain_name(path).suffix not in cells.WORKBOOKS:
        if options.sheet is not None:
            raise InputError(f"--sheet is for .xlsx files, and {path} is none.")
        return read(path, tables.read(path, known), options)
    found = cells.sheets(path)
    titles = {title.strip().lower(): title for title in found}
    if options.sheet is not None or len(found) == 1 or not titles.keys() & society_tables.MAIN:
        return read(path, tables.headed(path, cells.chosen(path, found, known, options.sheet), known), options)
    options.notices.extend(society_tables.not_read(path, [x for x in titles if x not in society_tables.NAMES], titles))
    sheets = {}
    for name in filter(titles.__contains__, society_tables.NAMES):
        shown = path.with_name(f"{path.name} [{titles[name]}]")
        sheets[name] = _sheet(shown, tables.headed(shown, cells.computed(shown, found[titles[name]]), known), options)
    return society_tables.read(sheets, options)


def read_society(sources: Mapping[str, Path | pd.DataFrame], options: Options) -> Sequence[Any]:
    """Society tables by their names."""
    sheets = {name: _sheet(*tables.of_any(source, name, _known(options)), options) for name, source in sources.items()}
    return society_tables.read(sheets, options)


def _sheet(path: Path, table: pd.DataFrame, options: Options) -> society_tables.Sheet:
    return society_tables.Sheet(path, columns.renamed(path, table, options))


def read(path: Path, table: pd.DataFrame, options: Options) -> Sequence[Any]:
    table = columns.renamed(path, table, options)
    own_protocol = options.protocol is not None and options.protocol.name not in protocols.BUILT_IN
    of_other_form = any(table.columns.isin(form.COLUMNS).sum() > 1 for form in FORMS)
    if (main := society_tables.main_table(table)) and not (own_protocol or of_other_form):
        return society_tables.read({main: society_tables.Sheet(path, table)}, options)
    table = _selected(table, options)
    if table.empty:
        return []
    if options.protocol is not None and own_protocol:
        columns.account_for(path, table, meeting_table.layout(options.protocol), options)
        return meeting_table.read(path, table, options, options.protocol)
    # The form whose columns it has most of. That reader names any that are missing.
    form = max(FORMS, key=lambda form: table.columns.isin(form.COLUMNS).sum())
    columns.account_for(path, table, form.LAYOUT, options)
    return form.read(path, table, options)


def _selected(table: pd.DataFrame, options: Options) -> pd.DataFrame:
    """The rows that the filters keep. One table may hold experiments on several scales, so this comes first."""
    kept = table
    for key, wanted in options.where.items():
        if key in table and key not in options.stated:
            texts = pd.Series(table[key].unique(), name=key)
            shown = dict(zip(texts, map(conditions.show, tables.as_conditions(texts)), strict=True))
            kept = kept[conditions.is_among(table[key].map(shown)[kept.index], wanted, key)]
    if kept.empty:
        options.passed_over.append(table)
    return kept
