"""Reads a user's file of questions that have a right answer."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import pandas as pd

from doxasim.errors import InputError
from doxasim.importers import questions, tables
from doxasim.importers.tables import Sheet

_MOST_OPTIONS = 20
_OTHER_NAMES = {"answer": "truth", "choices": "options", "topic": "id"}


class Question(NamedTuple):
    name: str
    text: str
    options: Sequence[str]
    """Empty if the answer is free."""
    truth: str
    lure: str = ""
    """The answer of agents who are committed to a wrong one, if the user names it."""


def read(source: Any) -> list[Question]:
    """Read a table with the columns question and truth, and perhaps options, id and lure."""
    path, rows = tables.from_file_or_frame(source, "the questions", ["question", "truth", "options", *_OTHER_NAMES])
    rows = rows.rename(columns={theirs: ours for theirs, ours in _OTHER_NAMES.items() if ours not in rows})
    tables.require_columns(path, rows, ["question", "truth"])
    sheet, names = Sheet(path, rows), rows.get("id", pd.Series([f"q{n + 1}" for n in range(len(rows))], rows.index))
    for column, expected in {"question": "a question", "truth": "the right answer"}.items():
        sheet.refuse(column, rows[column] == "", expected)
    sheet.refuse("id", names.duplicated() | (names == ""), "a name that no other question has")
    lettered, listed = [key for key in rows if len(key.removeprefix("option_")) == 1], []
    for row, cells in rows.iterrows():
        options = questions.listed_options(cells.get("options", "")) or list(filter(None, cells[lettered]))
        spelt = list(map(questions.plain, options))
        if (cells.get("options") or options) and not 2 <= len(set(spelt)) == len(options) <= _MOST_OPTIONS:
            raise InputError(f"{path}, row {row}: give 2 to {_MOST_OPTIONS} different options, with | between them.")
        truth, lure = (_meant(cells.get(key, ""), options, f"{path}, row {row}: {key}") for key in ("truth", "lure"))
        listed.append(Question(names[row], cells["question"], options, truth, lure))
    return listed


def _meant(written: str, options: Sequence[str], place: str) -> str:
    """Return the option that a cell spells out or, failing that, names by its letter."""
    if not (written and options):
        return written
    by_letter = {chr(ord("a") + number): option for number, option in enumerate(options)}
    known = by_letter | {questions.plain(option): option for option in options}
    if questions.plain(written) not in known:
        raise InputError(f"{place} is {written[:40]!r}, but must be one of the options or its letter.")
    return known[questions.plain(written)]
