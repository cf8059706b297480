"""Which of a table's first rows is its header. Titles may stand above it, and a survey's questions below it."""

import re
from collections.abc import Collection, Sequence
from statistics import mode

ROWS_SEARCHED = 60
Row = Sequence[str]
_TIMES = {"t", "ts", "time", "times", "timestamp", "datetime", "date", "day", "week", "month", "year", "created"}
_ID = re.compile(r"(debate|meeting|interaction|encounter|conversation|event|record|request|row)?_?(u{0,2}id|no|number)")
# SurveyMonkey writes these under its questions.
_ANSWER_TYPES = ("Response", "Open-Ended Response")
_NUMBER_OR_TIME = re.compile(r"[-+\N{MINUS SIGN}]?\d[\d\s.,:/TZ+-]*")


def column_name(written: str) -> str:
    """Spell a column's name in lower case, with underscores between its words."""
    return re.sub(r"[\s-]+", "_", written.strip().lower())


def words(name: str) -> list[str]:
    return re.findall(r"[^\W_]+", name)


def is_time(name: str) -> bool:
    """Say whether a column's name says that it holds times or dates."""
    return not _TIMES.isdisjoint(words(name))


def is_id(name: str) -> bool:
    """Say whether a column is named as the id of a row's meeting, and not of an agent or a cell of a design."""
    return bool(_ID.fullmatch(name))


def known_in(row: Row, known: Collection[str]) -> int:
    """Count the known columns that a row names."""
    return len({column_name(cell) for cell in row}.intersection(known))


def find(rows: Sequence[Row], known: Collection[str]) -> int:
    """Find the row that names most of the `known` columns or, failing that, the first that is as full as the rest."""
    filled = {place: count for place, row in enumerate(rows) if (count := sum(bool(cell.strip()) for cell in row))}
    if not filled:
        return 0
    first, usual = min(filled), mode(reversed(filled.values()))
    best = max(filled, key=lambda place: known_in(rows[place], known))
    if known_in(rows[best], known) >= (1 if best == first else min(2, usual)):
        return best
    for place, count in filled.items():
        row = rows[place]
        # R and pandas leave the cell above the row names empty.
        is_full = count + (not row[0].strip()) >= usual
        # Any other short line may be the true header of rows that have a stray separator.
        is_set_off = (
            len(row) >= usual
            or row[0].startswith(("#", "```"))
            or any(later not in filled for later in range(place, min(place + 6, max(filled))))
        )
        if is_full or not is_set_off:
            return place
    return first


def rows_of_labels(header: Row, rows: Sequence[Row]) -> int:
    """Count the rows below a header that belong to it. Survey tools put their questions and their own ids there."""
    for place, row in enumerate(rows[:2]):
        if any(re.match(r"""\{\s*["']ImportId["']""", cell) for cell in row):
            return place + 1
    if len(rows) < 2:
        return 0
    signs, later = 0, {cell for row in rows[1:] for cell in row} - {"", "NA"}
    for name, cell, *below in zip(header, *rows, strict=True):
        below = [other for other in below if other not in ("", "NA")]
        if _NUMBER_OR_TIME.fullmatch(cell) or cell in later:
            return 0
        if cell in ("", "NA"):
            continue
        if cell in _ANSWER_TYPES or words(cell.lower()) == words(name.lower()) or cell.replace(" ", "") == name:
            signs += 2
        if below and all(map(_NUMBER_OR_TIME.fullmatch, below)):
            signs += 1 + (len(words(cell)) > 2)
        signs += cell.endswith("?") and not any("?" in other for other in below)
    # One sign alone may be a slip in the first row of data, which is then refused with its row.
    return int(signs > 1)
