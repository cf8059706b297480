"""Tables with one cell for each pair of opinions. Where numbers would not fit, a colour bar takes their place."""

from collections.abc import Callable

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from numpy.typing import NDArray

from doxasim.report import scale_styles
from doxasim.report.parts import INK, canvas
from doxasim.scales.scale import Scale

# From this share of the colour range up, a cell is too dark for dark text.
_DARK = 0.6


def probabilities(scale: Scale, values: NDArray, faint: NDArray, debates: NDArray, inferred: bool = False) -> Figure:
    """Each array is by (discussant, opponent). NaN cells are blank, and `faint` ones are marked as `marks` says.

    Measured values are blue, and `inferred` ones orange.
    """

    def text(row: int, column: int) -> str:
        number = f"{values[row, column]:.2f}".removeprefix("0")
        return f"({number})" if faint[row, column] else number

    figure, axes = _table(scale, values, 1, text, debates, "Oranges" if inferred else "Blues")
    if scale_styles.is_long(scale):
        rows, columns = np.nonzero(faint & ~np.isnan(values))
        axes.scatter(columns, rows, s=1, color=INK, linewidths=0)
    axes.set(xlabel="Opponent's opinion", ylabel="Discussant's opinion")
    return figure


def counts(scale: Scale, meetings: NDArray) -> Figure:
    """`meetings` is by (first agent's opinion, second agent's), and NaN where that pair cannot be counted."""

    def text(row: int, column: int) -> str:
        return f"{meetings[row, column]:.0f}"

    figure, axes = _table(scale, meetings, np.nanmax(meetings), text, np.nan_to_num(meetings))
    axes.set(xlabel="Second agent's opinion", ylabel="First agent's opinion")
    return figure


def marks(scale: Scale) -> str:
    """What marks a faint cell, as the first word of a sentence."""
    return "Dots" if scale_styles.is_long(scale) else "Brackets"


def _table(
    scale: Scale,
    values: NDArray,
    greatest: float,
    text: Callable[[int, int], str],
    meetings: NDArray,
    colours: str = "Blues",
) -> tuple[Figure, Axes]:
    shown = scale_styles.named(scale, meetings.sum(axis=0) + meetings.sum(axis=1))
    cells = values[np.ix_(shown, shown)]
    figure, axes = canvas(3.9, 3.4) if len(shown) <= 7 else canvas(4.8, 4.2)
    image = axes.imshow(cells, cmap=colours, vmin=0, vmax=greatest, interpolation="none")
    if scale_styles.is_long(scale):
        figure.colorbar(image, shrink=0.7)
        ticks = scale_styles.ticked(scale)
    else:
        size = 7.5 if len(shown) <= 7 else 6.5
        for row, column in np.argwhere(~np.isnan(cells)):
            colour = "white" if cells[row, column] > _DARK * greatest else INK
            axes.text(column, row, text(shown[row], shown[column]), ha="center", va="center", size=size, color=colour)
        ticks = np.arange(len(shown))
    for axis in (axes.xaxis, axes.yaxis):
        scale_styles.set_ticks(axis, ticks, [scale.labels[index] for index in shown[ticks]])
    if len(shown) < scale.size:
        axes.set_title(f"The {len(shown)} most common of {scale.size} choices", size=8)
    axes.spines[:].set_visible(False)
    return figure, axes
