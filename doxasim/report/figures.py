"""Matplotlib figures in doxasim's style, on which all plots are drawn."""

import io
import itertools
import math
from collections.abc import Iterator
from contextlib import AbstractContextManager
from contextvars import ContextVar
from pathlib import Path
from typing import Any

import matplotlib as mpl
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from doxasim.records import files

INK = "#22282e"
GREY = "#8a9199"
# Distinct under the common kinds of colour blindness (Okabe and Ito).
SERIES = ("#0072b2", "#d55e00", "#009e73", "#cc79a7", "#e69f00", "#56b4e9", "#000000")
BLUE, ORANGE = SERIES[:2]
WIDE, HALF = 8.4, 4.2
"""The inches of a plot that takes the page's whole width, and half of it."""
_STYLE: dict[Any, Any] = {
    "axes.edgecolor": GREY,
    "axes.labelcolor": INK,
    "axes.spines.right": False,
    "axes.spines.top": False,
    "axes.titlesize": 9,
    "figure.labelsize": 9,
    "font.family": "sans-serif",
    "font.sans-serif": ["DejaVu Sans", "Helvetica", "Arial"],
    "font.size": 9,
    "legend.frameon": False,
    "svg.fonttype": "none",
    "svg.hashsalt": "doxasim",
    "text.color": INK,
    "text.parse_math": False,
}
_SERIALS = itertools.count()
lent: ContextVar[Iterator[Any]] = ContextVar("lent")
"""The figures that the next plots take in place of new ones, by which `single_plot` draws on a user's axes."""


def styled() -> AbstractContextManager:
    """Return a context in which Matplotlib draws in doxasim's style."""
    return mpl.rc_context(_STYLE)


class StyledFigure(Figure):
    """A figure that keeps doxasim's style when a user shows it, which is when Matplotlib makes its ticks."""

    def __init__(self, size: tuple[float, float]) -> None:
        super().__init__(size, layout="constrained")
        self.serial = next(_SERIALS)

    def draw(self, renderer: Any) -> None:
        with styled():
            super().draw(renderer)

    def _repr_png_(self) -> bytes:
        image = io.BytesIO()
        self.savefig(image, format="png", dpi=110)
        return image.getvalue()


def canvas(width: float = HALF, height: float = 2.8, rows: int = 1, columns: int = 1, **shared: Any) -> Any:
    """Return the figure of this size in inches for the next plot, and its grid of axes."""
    figure = next(lent.get(iter(())), None) or StyledFigure((width, height))
    return figure, figure.subplots(rows, columns, **shared)


def panels(count: int, most_columns: int, row_height: float, width: float = WIDE) -> tuple[Figure, list[Axes]]:
    """Return a figure with `count` panels, which fill its grid row by row."""
    rows = math.ceil(count / most_columns)
    figure, grid = canvas(width, 0.5 + row_height * rows, rows, min(count, most_columns), squeeze=False)
    for spare in grid.flat[count:]:
        spare.remove()
    return figure, list(grid.flat[:count])


def save(figure: Figure, path: files.PathLike) -> None:
    """Write a figure in the format of the path's suffix, with text that stays editable."""
    with files.atomic(path) as scratch, mpl.rc_context({"svg.fonttype": "none", "pdf.fonttype": 42}):
        figure.savefig(scratch, format=Path(path).suffix[1:].lower(), dpi=300)
