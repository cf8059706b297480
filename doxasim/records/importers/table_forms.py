"""A user's table, handed to the reader of its form."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import pandas as pd

from doxasim.records import conditions, protocols, tables
from doxasim.records.importers import columns, debate_table, dyad_shifts, dyad_table, meeting_table, society_tables
from doxasim.records.importers.options import Options

# Each module has the `COLUMNS` that mark its form of table, the `LAYOUT` of all that it takes, and
# `read(path, table, options)`.
FORMS: list[Any] = [debate_table, dyad_table, dyad_shifts]


def read_society(sources: Mapping[str, Path | pd.DataFrame], options: Options) -> Sequence[Any]:
    """Society tables by their names."""
    sheets = {}
    for name, source in sources.items():
        path = source if isinstance(source, Path) else Path(name)
        table = tables.read(path) if isinstance(source, Path) else tables.of_frame(path, source)
        sheets[name] = society_tables.Sheet(path, columns.renamed(path, table, options))
    return society_tables.read(sheets, options)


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
