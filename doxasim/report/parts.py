"""What a page is made of: sections that hold facts, notices, plots and tables, and the phrases that they share."""

import io
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import pandas as pd
from matplotlib.figure import Figure

from doxasim.notices import Notice
from doxasim.records import tidy
from doxasim.report import plot_numbers

_NARROW = 4.8


class Plot(NamedTuple):
    title: str
    caption: str
    figure: Figure
    live: dict[str, Any] | None = None
    """What `report.js` draws in a page, in place of the figure."""

    @property
    def span(self) -> str:
        """The part of the page's width that the plot takes, as a CSS class."""
        width = self.figure.get_figwidth()
        if width > 5:
            return "full"
        return "half" if width > 3.2 else "third"

    def image(self, form: str, dpi: int) -> bytes:
        """Return the figure as the content of an SVG or a PNG file, without a date, so that it is reproducible."""
        content = io.BytesIO()
        self.figure.savefig(content, format=form, dpi=dpi, metadata={"Date": None, "Creator": None})
        return content.getvalue()

    def narrow_image(self) -> bytes | None:
        """Return a wide plot of one panel as an SVG that is laid out for a phone. Other plots only shrink there."""
        figure, size = self.figure, self.figure.get_size_inches()
        legends = (legend.get_window_extent().width / figure.dpi for legend in figure.legends)
        if self.span != "full" or len(figure.axes) > 1 or max(legends, default=0) > _NARROW:
            return None
        figure.set_size_inches(_NARROW, size[1])
        try:
            return self.image("svg", 130)
        finally:
            figure.set_size_inches(*size)

    @property
    def numbers(self) -> "Table":
        """What the plot draws, as a table."""
        return Table(self.title, plot_numbers.table(self.figure))


class Table(NamedTuple):
    title: str
    rows: pd.DataFrame
    folded: bool = True
    """Whether the page hides the rows until the title is clicked."""

    def csv(self) -> bytes:
        """Return the rows as a CSV file in which no cell can be taken for a formula."""
        return tidy.defused(self.rows).to_csv(index=False).encode("utf-8-sig")


class Excerpt(NamedTuple):
    """Text of a user or a model, to be shown as it is. Each turn is a heading and its text."""

    title: str
    turns: Sequence[tuple[str, str]]


@dataclass
class Section:
    """The part of a page that is about one result, or about several that are compared."""

    lead: str = ""
    plots: list[Plot] = field(default_factory=list)
    tables: list[Table] = field(default_factory=list)
    facts: dict[str, str] = field(default_factory=dict)
    notices: list[Notice] = field(default_factory=list)
    excerpts: list[Excerpt] = field(default_factory=list)
    title: str = ""
    verdict: str = ""
    answers: bool = False
    """Whether the lead is an answer, with which a page may open."""
    question: str = ""
    origin: str = ""
    """Whether its plots show simulations, observations or both."""
    command: str = ""


def counted(count: int, thing: str) -> str:
    """Write a count with its noun, as in "1 run" or "1,200 runs"."""
    return f"1 {thing}" if count == 1 else f"{count:,} {thing}s"


def first_drawn(most: int, count: int, what: str) -> str:
    """Return a sentence to append if only the first `most` of `count` things are drawn, or else nothing."""
    return f" The first {most} {what} are drawn." if count > most else ""


def shortened(text: str, most: int) -> str:
    """Cut a label to at most so many letters."""
    return text if len(text) <= most else f"{text[: most - 1]}…"


def number(value: Any) -> str:
    """Format a table's cell for the page."""
    if pd.isna(value):
        return ""
    if isinstance(value, bool) or not isinstance(value, int | float):
        return str(value)
    return f"{value:,.0f}" if value % 1 == 0 or abs(value) >= 100 else f"{value:.3f}"
