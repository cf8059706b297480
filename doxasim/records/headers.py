"""Which of a table's first rows is its header. Titles and notes may stand above it."""

import re
from collections.abc import Collection, Sequence
from statistics import mode

ROWS_SEARCHED = 60
Row = Sequence[str]


def column_name(written: str) -> str:
    return re.sub(r"[\s-]+", "_", written.strip().lower())


def known_in(row: Row, known: Collection[str]) -> int:
    return len({column_name(cell) for cell in row}.intersection(known))


def find(rows: Sequence[Row], known: Collection[str]) -> int:
    """The row that names most of the `known` columns or, failing that, the first that is as full as the table."""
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
