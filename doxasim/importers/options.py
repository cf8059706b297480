"""What every importer is told, and where it leaves what it noticed."""

from collections import Counter
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import pandas as pd
from numpy.typing import NDArray

from doxasim.errors import InputError
from doxasim.importers import tables
from doxasim.notices import UNDERSTOOD, Notice
from doxasim.protocols import Protocol
from doxasim.records import conditions
from doxasim.records.runs import NamedGraph
from doxasim.scales.scale import Scale

OTHER_SCALES = " (give another with --scale A..B, --scale low,middle,high or --choices X,Y)"
_ENOUGH_TO_SHOW_A_SCALE = 100


@dataclass(frozen=True)
class Options:
    where: conditions.Filters = field(default_factory=dict)
    stated: dict[str, Any] = field(default_factory=dict)
    """Conditions that the user states. They replace what a source says."""
    scale: Scale | None = None
    """The scale that tidy tables are written on, where it is not their protocol's default."""
    protocol: Protocol | None = None
    topic: str | None = None
    """The topic of discussions that name none."""
    graph: NamedGraph | None = None
    """The graph that logs were run on."""
    edges: pd.DataFrame | None = None
    """The same, as the edges of society tables."""
    sheet: str | None = None

    notices: list[Notice] = field(default_factory=list)
    passed_over: list[pd.DataFrame] = field(default_factory=list)
    """The tables of which `where` keeps no row."""
    columns: dict[str, str] = field(default_factory=dict)
    """The user's name for a column, by doxasim's name for it."""
    ignored: tuple[str, ...] = ()
    """The columns that the user leaves out."""
    start_round: int = 0
    """The round in which a table of dyads has the opinions before the discussion."""
    columns_seen: set[str] = field(default_factory=set)
    """Those of all tables so far, under the user's names."""
    rows: list[int] = field(default_factory=list)
    """Of each table."""
    unused: list[str] = field(default_factory=list)
    """The columns that were not used."""
    _used: dict[Scale, Counter[int]] = field(default_factory=dict)

    def note_table(self, path: Path, table: pd.DataFrame) -> None:
        below = f", from row {table.index[0]:,} on" if table.index[0] > 2 else ""
        self.rows.append(len(table))
        self.notices.append(Notice(UNDERSTOOD, f"{path.name}: {len(table):,} rows{below}"))
        self.notices.extend(tables.header_notices(path, table))

    def scale_for(self, protocol: Protocol) -> Scale:
        """The scale that the user gave, or else the protocol's default."""
        return self.scale or protocol.default_scale

    def note_used(self, scale: Scale, opinions: NDArray) -> None:
        """Keep track of the opinions that tables hold, if the user gave no scale."""
        if self.scale is None:
            self._used.setdefault(scale, Counter()).update(opinions.ravel().tolist())

    def scale_notices(self) -> list[Notice]:
        """Data that never reach an end of the default scale may be on another one.

        Many opinions that fill a range with a higher start, such as 1..5, almost surely are, and are refused.
        """
        notices = []
        for scale, used in self._used.items():
            if used and (min(used) > 0 or max(used) < scale.top):
                low, high = scale.values[[min(used), max(used)]]
                theirs = Scale(max(2, high - low + 1), low)
                text = (
                    f"The opinions run only from {low} to {high}, but the default scale is {scale}. Say which scale "
                    f"they are on, as in {_as_option(theirs)}, or confirm the default with {_as_option(scale)}."
                )
                if min(used) > 0 and len(used) == theirs.size and used.total() >= _ENOUGH_TO_SHOW_A_SCALE:
                    raise InputError(text)
                notices.append(Notice("part-of-scale", text))
        return notices


def _as_option(scale: Scale) -> str:
    """A value that begins with a minus needs the equals sign."""
    return f"--scale{'=' if scale.low < 0 else ' '}{scale}"
