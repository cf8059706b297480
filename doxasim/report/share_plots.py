"""A forecast's shares over time, in each style: lines with bands, stacked, or a panel for each opinion."""

from collections.abc import Mapping
from typing import NamedTuple

import xarray as xr
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator, PercentFormatter
from numpy.typing import NDArray

from doxasim import protocols
from doxasim.forecast.bands import Band
from doxasim.records import files
from doxasim.report import opinion_plots, scale_styles
from doxasim.report.parts import canvas, panels, shortened
from doxasim.scales.scale import Scale

STYLES = ("lines", "stacked", "panels")


class Drawn(NamedTuple):
    figure: Figure
    axes: list[Axes]
    caption: str
    has_lines: bool
    """Whether it has a line for each opinion, in one panel."""


def commonness(run: xr.Dataset) -> NDArray:
    return run["shares"].mean(("draw", "sweep")).values


def of(run: xr.Dataset, shares: xr.DataArray, style: str, size: tuple[float, float], keyed: bool = True) -> Drawn:
    """`shares` are some of the run's, by (draw, sweep, opinion). `keyed` adds a legend."""
    scale, common, band = files.scale_of(run), commonness(run), Band.from_run(run)
    what = "Share of words said" if protocols.from_result(run).is_game else "Share of agents"
    if style == "panels" and not scale_styles.is_long(scale):
        figure, grid = by_opinion(scale, common, what)
        for opinion, axes in grid.items():
            opinion_plots.with_band(axes, shares.isel(opinion=opinion), band, color=scale.colours[opinion])
        label_panels(grid)
        return Drawn(figure, list(grid.values()), f"Means over draws, with their {band.name}s.", False)
    figure, axes = canvas(*size)
    stacked = style == "stacked" or scale_styles.is_long(scale)
    bounds = None if stacked else band.bounds(shares)
    opinion_plots.shares_over_time(axes, scale, shares.mean("draw").values, bounds, commonness=common, stacked=stacked)
    axes.set(ylabel=what)
    if keyed:
        scale_styles.add_legend(figure, scale, common, filled=stacked)
    if stacked:
        return Drawn(figure, [axes], "Means over draws, stacked from the first opinion up.", False)
    caption = f"Lines are means over draws. The {band.name}s hold both parameter uncertainty and chance."
    return Drawn(figure, [axes], caption, True)


def _columns(count: int) -> int:
    return count if count <= 5 else 4


def by_opinion(scale: Scale, common: NDArray, what: str) -> tuple[Figure, dict[int, Axes]]:
    """An empty panel for each opinion that a plot tells apart."""
    shown = scale_styles.named(scale, common).tolist()
    columns = _columns(len(shown))
    figure, grid = panels(len(shown), columns, 8.4, 1.7, 0.7)
    for index, (opinion, axes) in enumerate(zip(shown, grid, strict=True)):
        axes.set_title(shortened(scale_styles.described(scale, opinion), 24), fontsize=8)
        axes.set(ylabel="" if index % columns else what)
        axes.tick_params(labelleft=not index % columns)
    return figure, dict(zip(shown, grid, strict=True))


def label_panels(grid: Mapping[int, Axes]) -> None:
    """Once they are drawn, give them one range."""
    top = min(1.02, max(axes.get_ylim()[1] for axes in grid.values()))
    for index, axes in enumerate(grid.values()):
        axes.set(ylim=(0, top), xlabel="Sweep" if index + _columns(len(grid)) >= len(grid) else "")
        axes.xaxis.set_major_locator(MaxNLocator(3, integer=True))
        axes.yaxis.set_major_formatter(PercentFormatter(1, decimals=0))
