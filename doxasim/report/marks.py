"""The marks that plots are made of: labelled axes, curves over sweeps, intervals, and tables of coloured cells."""

from collections.abc import Mapping, Sequence
from typing import Any, Literal, NamedTuple, Self

import numpy as np
import pandas as pd
import xarray as xr
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.image import AxesImage
from matplotlib.lines import Line2D
from matplotlib.ticker import MaxNLocator, PercentFormatter
from numpy.typing import NDArray

from doxasim.forecast.bands import Band
from doxasim.report import scale_styles
from doxasim.report.figures import GREY, INK, SERIES, WIDE, canvas
from doxasim.report.parts import shortened
from doxasim.scales.scale import Scale

_DASHES = ("-", "--", ":")
_MARKERS = "osD^vP*"
MOST_SERIES = len(SERIES) * len(_DASHES)
# From this share of a colour range up, a cell is too dark for dark text.
_DARK = 0.6


class Measure(NamedTuple):
    """What an axis shows: its label, the kind of its ticks, and its range. A scale puts a tick at its opinions."""

    label: str
    ticks: Literal["plain", "whole", "percent", "symlog"] | Scale = "plain"
    low: float | None = None
    high: float | None = None

    @classmethod
    def share(cls, label: str) -> Self:
        """Return an axis from 0% to 100%."""
        return cls(label, "percent", -0.02, 1.02)

    @classmethod
    def opinion(cls, label: str, scale: Scale) -> Self:
        """Return an axis that spans an ordered scale."""
        room = scale.length / 40
        return cls(label, scale, scale.values[0] - room, scale.values[-1] + room)


SWEEP = Measure("Sweep", "whole")


def label(axes: Axes, x: Measure | str, y: Measure | str) -> None:
    """Give both axes their label, ticks and range. An open end of a range follows what has been drawn."""
    for name, axis, given in ("x", axes.xaxis, x), ("y", axes.yaxis, y):
        text, ticks, low, high = Measure(given) if isinstance(given, str) else given
        axis.set_label_text(text)
        if isinstance(ticks, Scale):
            scale_styles.tick_opinions(axis, ticks)
        elif ticks == "whole":
            axis.set_major_locator(MaxNLocator("auto", integer=True, steps=[1, 2, 5, 10], min_n_ticks=1))
        elif ticks == "percent":
            axis.set_major_formatter(PercentFormatter(1))
        elif ticks == "symlog":
            getattr(axes, f"set_{name}scale")("symlog", linthresh=10)
            axis.set_major_formatter("{x:,.0f}")
        if (low, high) != (None, None):
            axes.set(**{f"{name}lim": (low, high)})


def line(index: int) -> dict[str, Any]:
    """Return the colour and the dashes of one of several series that are drawn as lines."""
    return {"color": SERIES[index % len(SERIES)], "linestyle": _DASHES[index // len(SERIES) % len(_DASHES)]}


def dot(index: int) -> dict[str, Any]:
    """Return the colour and the marker of one of several series that are drawn as points."""
    return line(index) | {"linestyle": "", "marker": _MARKERS[index % len(_MARKERS)], "markersize": 4.5}


def name_series(figure: Figure, series: Mapping[str, Any], style: Any = line) -> None:
    """Add a legend above the figure, if it has several series. `style` is `line` or `dot`."""
    if len(series) > 1:
        names = [shortened(name, 28) for name in series]
        keys = [Line2D([], [], **style(index)) for index in range(len(names))]
        columns = int(12 * figure.get_figwidth() / (5 + np.mean([len(name) for name in names])))
        figure.legend(keys, names, loc="outside upper center", ncols=max(1, columns))


class Curve(NamedTuple):
    """A forecast's mean, perhaps with its band and the real values. Each is by sweep, by opinion, or by both."""

    mean: NDArray
    band: NDArray | None = None
    """The low and the high bound lie along a further first axis."""
    real: NDArray | None = None
    times: NDArray | None = None
    """The sweep of each row, if those are not 0, 1, 2 and so on."""

    @classmethod
    def from_draws(cls, values: xr.DataArray, run: xr.Dataset) -> Self:
        """Summarise values by draw, with the band that the draws of this forecast can give."""
        return cls(values.mean("draw").values, Band.from_run(run).bounds(values))

    def at(self, index: Any) -> "Curve":
        """Select along the last axis."""
        return Curve._make([*(None if field is None else field[..., index] for field in self[:3]), self.times])


def spread_evenly(count: int, most: int = 400) -> NDArray:
    """Choose at most so many of `count` indices, evenly spread, with the first and the last."""
    return np.linspace(0, count - 1, min(count, most)).round().astype(int)


def name_marks(axes: Axes) -> None:
    """Say above a plot which of its marks are forecast and which are real."""
    axes.set_title("— forecast    ○ real", loc="right", size=7, color=INK)


def draw_curve(axes: Axes, curve: Curve, first: int = 0, **style: Any) -> None:
    """Draw a line with its band, and real values as rings, over the sweeps from `first` on."""
    sweeps = spread_evenly(len(curve.mean))
    mean, band, real, times = curve.at(sweeps)
    sweeps = sweeps if times is None else times[sweeps]
    axes.plot(first + sweeps, mean, **style)
    if band is not None:
        axes.fill_between(first + sweeps, *band, color=style["color"], alpha=0.2, linewidth=0)
    if real is not None:
        axes.plot(first + sweeps, real, "o", color=style["color"], mfc="white", markersize=3.2, zorder=3, clip_on=False)
        name_marks(axes)
    axes.set(xmargin=0)


def curves(named: Mapping[str, Curve], y: Measure | str, width: float = WIDE, first: int = 0) -> Figure:
    """Make a figure of one or more curves over the sweeps."""
    figure, axes = canvas(width)
    for index, curve in enumerate(named.values()):
        draw_curve(axes, curve, first, **line(index))
    label(axes, SWEEP, y)
    name_series(figure, named)
    return figure


def offset(index: int, count: int) -> float:
    """Return how far to shift one of `count` marks that share a row, so that none hides another."""
    return (index - (count - 1) / 2) * 0.7 / count


def draw_intervals(axes: Axes, tables: list[pd.DataFrame], x: Measure | str, mark: float | None = None) -> None:
    """Draw a dot with its interval for each row. A table is a series, and begins with the columns mean, low and high.

    A dotted line stands at `mark`.
    """
    rows = row_names(tables)
    for index, table in enumerate(tables):
        heights = [rows.index(name) + offset(index, len(tables)) for name in table.index]
        axes.hlines(heights, table.iloc[:, 1], table.iloc[:, 2], color=dot(index)["color"])
        axes.plot(table.iloc[:, 0], heights, **dot(index))
    if mark is not None:
        axes.axvline(mark, color=GREY, linestyle=":", zorder=0)
    label(axes, x, "")
    name_rows(axes, rows)


def intervals(tables: Mapping[str, pd.DataFrame], x: Measure | str, width: float, mark: float | None = None) -> Figure:
    """Make a figure of `draw_intervals` that is as high as its rows need."""
    rows = row_names(list(tables.values()))
    figure, axes = canvas(width, 1.0 + len(rows) * (0.14 + 0.12 * len(tables)) + 0.2 * (len(tables) // 2))
    draw_intervals(axes, list(tables.values()), x, mark)
    name_series(figure, tables, dot)
    return figure


def with_errors(mean: pd.Series, error: pd.Series) -> pd.DataFrame:
    """Make a table for `intervals`, whose whiskers reach one error to either side."""
    return pd.DataFrame({"mean": mean, "low": mean - error, "high": mean + error})


def row_names(tables: list[pd.DataFrame]) -> list[str]:
    """List the rows of all tables, each once, in the order in which they are drawn."""
    return list(dict.fromkeys(name for table in tables for name in table.index))


def name_rows(axes: Axes, names: list[str]) -> None:
    """Label the rows 0, 1, ... of a plot from the top down."""
    axes.set(yticks=range(len(names)), yticklabels=[shortened(x, 44) for x in names], ylim=(len(names) - 0.5, -0.5))


def draw_cells(axes: Axes, values: NDArray, texts: NDArray | None, colours: str, top: float, size: float) -> AxesImage:
    """Colour a table's cells by their values from 0 to `top`, and write `texts` into them, if given."""
    for (row, column), text in np.ndenumerate([] if texts is None else texts):
        colour = "white" if values[row, column] > _DARK * top else INK
        axes.text(column, row, str(text), ha="center", va="center", size=size, color=colour)
    return axes.imshow(values, cmap=colours, vmin=0, vmax=top, interpolation="none", aspect="auto")


def written(values: NDArray, form: str, unsure: NDArray | bool = False, missing: str = "") -> NDArray:
    """Format the numbers of a table of cells. Those that are `unsure` get brackets."""
    texts = np.vectorize(lambda value: f"{value:{form}}".replace("0.", "."))(values)
    return np.where(np.isnan(values), missing, np.where(unsure, np.vectorize("({})".format)(texts), texts))


def pair_table(
    scale: Scale, roles: Sequence[str], values: NDArray, meetings: NDArray, unsure: Any = False, colours: str = "Blues"
) -> Figure:
    """Draw chances or counts by the opinions of the two `roles`, and mark the `unsure` ones as `unsure_marks` says.

    NaN cells are blank. Of many choices, those with the most `meetings` are shown. On a long scale, a colour bar takes
    the place of the numbers.
    """
    shown, is_long = scale_styles.named(scale, meetings.sum(axis=0) + meetings.sum(axis=1)), scale_styles.is_long(scale)
    cells, is_small = np.ix_(shown, shown), len(shown) <= 7
    figure, axes = canvas(3.9, 3.4) if is_small else canvas(4.8, 4.2)
    top, form = (1, ".2f") if np.nanmax(values, initial=0) <= 1 else (np.nanmax(values), ".0f")
    texts = None if is_long else written(values, form, unsure)[cells]
    image = draw_cells(axes, values[cells], texts, colours, top, 7.5 if is_small else 6.5)
    if is_long:
        figure.colorbar(image, shrink=0.7)
        axes.scatter(*np.nonzero(unsure & ~np.isnan(values))[::-1], s=1, color=INK, linewidths=0)
    ticks = scale_styles.ticked(scale) if is_long else np.arange(len(shown))
    for axis, role in zip((axes.yaxis, axes.xaxis), roles, strict=True):
        scale_styles.set_ticks(axis, ticks, [scale.labels[index] for index in shown[ticks]])
        axis.set_label_text(f"{role.capitalize()}'s opinion")
    if len(shown) < scale.size:
        axes.set_title(f"The {len(shown)} most common of {scale.size} choices", size=8)
    axes.spines[:].set_visible(False)
    return figure


def unsure_marks(scale: Scale) -> str:
    """Name what marks the unsure cells of a table on this scale, as the first word of a sentence."""
    return "Dots" if scale_styles.is_long(scale) else "Brackets"
