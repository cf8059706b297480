"""What a page is made of: sections that hold facts, notices, plots and tables."""

import base64
import io
import math
import re
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from numpy.typing import NDArray

from doxasim.notices import Notice
from doxasim.records import tidy
from doxasim.report import figures
from doxasim.report.figures import GREY as GREY
from doxasim.report.figures import INK as INK

# Distinct under the common kinds of colour blindness (Okabe and Ito).
SERIES = ("#0072b2", "#d55e00", "#009e73", "#cc79a7", "#e69f00", "#56b4e9", "#000000")

_MOST_ROWS_SHOWN = 400


@dataclass(frozen=True)
class Plot:
    title: str
    caption: str
    figure: Figure
    live: dict[str, Any] | None = None
    """What `society.js` draws in a page, in place of the figure."""

    @property
    def span(self) -> str:
        """How much of the page's width the plot takes."""
        width = self.figure.get_figwidth()
        if width > 5:
            return "full"
        return "half" if width > 3.2 else "third"

    @property
    def uri(self) -> str:
        return _data_uri("image/svg+xml", self._saved("svg", 130, metadata={"Date": None, "Creator": None}))

    def files(self) -> dict[str, bytes]:
        return {".svg": self._saved("svg", 300), ".png": self._saved("png", 300)}

    def _saved(self, form: str, dpi: int, **options: Any) -> bytes:
        image = io.BytesIO()
        self.figure.savefig(image, format=form, dpi=dpi, **options)
        return image.getvalue()


@dataclass(frozen=True)
class Table:
    title: str
    rows: pd.DataFrame
    folded: bool = False

    @property
    def shown(self) -> pd.DataFrame:
        return self.rows[:_MOST_ROWS_SHOWN]

    @property
    def uri(self) -> str:
        return _data_uri("text/csv", self.files()[".csv"])

    def files(self) -> dict[str, bytes]:
        return {".csv": tidy.defused(self.rows).to_csv(index=False).encode("utf-8-sig")}


@dataclass(frozen=True)
class Excerpt:
    """Text of a user or a model, to be shown as it is."""

    title: str
    turns: Sequence[tuple[str, str]]
    """Each is a heading and its text."""


@dataclass
class Section:
    title: str
    lead: str = ""
    verdict: str = ""
    answers: bool = False
    """Whether the lead is an answer, which the top of the page repeats."""
    facts: dict[str, str] = field(default_factory=dict)
    notices: list[Notice] = field(default_factory=list)
    plots: list[Plot] = field(default_factory=list)
    tables: list[Table] = field(default_factory=list)
    excerpts: list[Excerpt] = field(default_factory=list)


def canvas(
    width: float = 3.4, height: float = 2.5, rows: int = 1, columns: int = 1, **shared: Any
) -> tuple[Figure, Any]:
    return figures.maker.get()((width, height), rows, columns, **shared)


def panels(count: int, columns: int, width: float, row_height: float, margin: float) -> tuple[Figure, list[Axes]]:
    """A figure with `count` panels, row by row. `margin` is the height that it needs beside its rows."""
    rows = math.ceil(count / columns)
    figure, grid = canvas(width, margin + row_height * rows, rows, columns, squeeze=False)
    for spare in grid.flat[count:]:
        spare.remove()
    return figure, list(grid.flat[:count])


def drawn_sweeps(count: int, most: int = 400) -> NDArray:
    """The indices of at most so many of `count` sweeps, evenly spread, with the first and the last."""
    return np.linspace(0, count - 1, min(count, most)).round().astype(int)


def counted(count: int, thing: str) -> str:
    return f"1 {thing}" if count == 1 else f"{count:,} {thing}s"


def first_drawn(most: int, count: int, what: str) -> str:
    """A sentence to append where only the first `most` of `count` things are drawn, or else nothing."""
    return f" The first {most} {what} are drawn." if count > most else ""


def shortened(text: str, most: int) -> str:
    return text if len(text) <= most else f"{text[: most - 1]}…"


def number(value: Any) -> str:
    """A cell as the page shows it."""
    if pd.isna(value):
        return ""
    if isinstance(value, bool) or not isinstance(value, int | float):
        return str(value)
    is_whole = value % 1 == 0
    return f"{value:,.0f}" if is_whole or abs(value) >= 100 else f"{value:.3f}"


def slug(title: str) -> str:
    return re.sub(r"\W+", "-", title.lower()).strip("-")[:80]


def _data_uri(kind: str, content: bytes) -> str:
    return f"data:{kind};base64,{base64.b64encode(content).decode()}"
