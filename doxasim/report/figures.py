"""Where plots are drawn: on new figures in doxasim's style, or on a user's own axes."""

import io
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from pathlib import Path
from typing import Any

import matplotlib as mpl
import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from doxasim.errors import InputError
from doxasim.records import files

INK = "#22282e"
GREY = "#8a9199"
_STYLE: dict[Any, Any] = {
    "axes.edgecolor": GREY,
    "axes.labelcolor": INK,
    "axes.spines.right": False,
    "axes.spines.top": False,
    "axes.titlesize": 10,
    "font.family": "sans-serif",
    "font.sans-serif": ["DejaVu Sans", "Helvetica", "Arial"],
    "font.size": 9,
    "legend.frameon": False,
    "svg.fonttype": "none",
    "svg.hashsalt": "doxasim",
    "text.color": INK,
    "text.parse_math": False,
}
_GAP = 0.3


@contextmanager
def styled() -> Iterator[None]:
    with mpl.rc_context(_STYLE):
        yield


class StyledFigure(Figure):
    """Matplotlib makes ticks only as it draws, so a figure that is handed to a user must bring its style along."""

    def draw(self, renderer: Any) -> None:
        with styled():
            super().draw(renderer)

    def _repr_png_(self) -> bytes:
        image = io.BytesIO()
        self.savefig(image, format="png", dpi=110)
        return image.getvalue()


def new(size: tuple[float, float], rows: int, columns: int, **shared: Any) -> tuple[Figure, Any]:
    figure = StyledFigure(size, layout="constrained")
    return figure, figure.subplots(rows, columns, **shared)


maker: ContextVar[Callable[..., tuple[Figure, Any]]] = ContextVar("maker", default=new)
"""What gives each plot its figure and axes."""


def save(figure: Figure, path: files.PathLike) -> None:
    with files.atomic(path) as scratch, mpl.rc_context({"svg.fonttype": "none", "pdf.fonttype": 42}):
        figure.savefig(scratch, format=Path(path).suffix[1:].lower(), dpi=300)


class Borrowed:
    """Stands in for a plot's figure. What belongs to the whole figure goes beside the user's axes instead."""

    def __init__(self, given: Sequence[Axes], needed: int) -> None:
        if len(given) not in (1, needed):
            raise InputError(f"This figure has {needed} panels. Give one axes or {needed}, not {len(given)}.")
        self._given, self._is_divided = list(given), len(given) < needed
        self.axes = self._given

    def subplots(self, rows: int, columns: int, squeeze: bool = True, **shared: bool) -> Any:
        host = self._given[0]
        if self._is_divided:
            host.set_axis_off()
            width, height = 1 / (columns + _GAP * (columns - 1)), 1 / (rows + 2 * _GAP * (rows - 1))
            corners = [(x, y) for y in np.linspace(1 - height, 0, rows) for x in np.linspace(0, 1 - width, columns)]
            self.axes = [host.inset_axes((x, y, width, height)) for x, y in corners]
        # A plot removes the last panels of a grid that it does not fill.
        spare = [host.inset_axes((0, 0, 1, 1)) for _ in range(rows * columns - len(self.axes))]
        for axes in self.axes[1:]:
            for name in ("sharex", "sharey"):
                if shared.get(name) and not getattr(axes, f"get_shared_{name[-1]}_axes")().get_siblings(axes)[1:]:
                    getattr(axes, name)(self.axes[0])
        grid = np.array([*self.axes, *spare], dtype=object).reshape(rows, columns)
        return grid.squeeze()[()] if squeeze else grid

    def legend(self, *entries: Any, **_: Any) -> None:
        entries = entries or self.axes[0].get_legend_handles_labels()
        last = self._given[-1]
        if (earlier := last.get_legend()) is not None:
            last.add_artist(earlier)
        last.legend(*entries, loc="center left", bbox_to_anchor=(1, 0.5), fontsize="small", frameon=False)

    def colorbar(self, colours: Any, **options: Any) -> Any:
        options["ax"] = self._given
        return self._given[0].figure.colorbar(colours, **options)

    def supxlabel(self, label: str, **_: Any) -> None:
        self.axes[-1].set_xlabel(label)

    def supylabel(self, label: str, **_: Any) -> None:
        self.axes[0].set_ylabel(label)

    def get_figwidth(self) -> float:
        return 6.0

    get_figheight = get_figwidth

    def set_figheight(self, _: float) -> None:
        """The user's figure keeps its size."""
