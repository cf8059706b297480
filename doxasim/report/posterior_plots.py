"""Plots of posteriors, for one fit or several side by side. `fits` maps a name to its fit."""

from collections.abc import Mapping, Sequence

import numpy as np
import xarray as xr
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.ticker import MaxNLocator
from numpy.typing import NDArray

from doxasim.calibrate import fits as fit_files
from doxasim.calibrate import priors
from doxasim.records import files
from doxasim.report.parts import GREY, SERIES, canvas

Fits = Mapping[str, xr.DataTree]
_MARKERS = "osD^vP*"
_COLUMNS = 4


def style(index: int) -> dict:
    return {"color": SERIES[index % len(SERIES)], "marker": _MARKERS[index % len(_MARKERS)], "markersize": 5}


def add_legend(figure: Figure, fits: Fits) -> None:
    if len(fits) > 1:
        handles = [Line2D([], [], label=name[:28], **style(index)) for index, name in enumerate(fits)]
        figure.legend(handles=handles, loc="outside upper center", ncols=max(1, int(figure.get_figwidth() / 2)))


def intervals(fits: Fits, variable: str, unit: str, width: float = 4.2) -> tuple[Figure, Axes, list[str]]:
    """Mean and HDI of each entry of a vector variable, one row for each; with the rows' labels."""
    tables = [fit_files.parameters(fit).filter(regex=rf"^{variable}\[", axis=0) for fit in fits.values()]
    rows = list(dict.fromkeys(name for table in tables for name in table.index))
    figure, axes = canvas(width, 1.0 + len(rows) * (0.16 + 0.12 * len(fits)) + 0.2 * (len(fits) // 2))
    for index, table in enumerate(tables):
        heights = [rows.index(name) + offset(index, len(fits)) for name in table.index]
        axes.hlines(heights, table["hdi_low"], table["hdi_high"], color=style(index)["color"])
        axes.plot(table["mean"], heights, linestyle="", **style(index))
    labels = [name[len(variable) + 1 : -1] for name in rows]
    axes.axvline(0, color=GREY, linewidth=0.6, zorder=0)
    axes.set(
        yticks=range(len(rows)),
        yticklabels=[label[-36:] for label in labels],
        ylim=(len(rows) - 0.5, -0.5),
        xlabel=unit,
    )
    add_legend(figure, fits)
    return figure, axes, labels


def offset(index: int, count: int) -> float:
    return (index - (count - 1) / 2) * 0.7 / count


def _scalars(fit: xr.DataTree) -> dict[str, NDArray]:
    """The draws (chain, draw) of each scalar that has a prior."""
    return fit_files.scalars(fit["posterior"].to_dataset()[list(files.get(fit, "settings")["priors"])])


def _grid(names: Sequence[str], height: float) -> tuple[Figure, dict[str, Axes]]:
    rows = -(-len(names) // _COLUMNS)
    figure, grid = canvas(8.4, 0.3 + height * rows, rows, _COLUMNS, squeeze=False)
    for spare in grid.flat[len(names) :]:
        spare.remove()
    for name, axes in zip(names, grid.flat, strict=False):
        axes.set_title(name[:32], size=8)
        axes.tick_params(labelsize=7)
        axes.xaxis.set_major_locator(MaxNLocator(3))
    return figure, dict(zip(names, grid.flat, strict=False))


def over_priors(fits: Fits) -> Figure:
    """Each density is scaled to its own peak, so that a narrow posterior and a wide prior both show."""
    scalars = [_scalars(fit) for fit in fits.values()]
    figure, panels = _grid(list(dict.fromkeys(name for one in scalars for name in one)), 1.25)
    for name, axes in panels.items():
        present = [(index, one[name].ravel()) for index, one in enumerate(scalars) if name in one]
        for index, draws in present:
            heights, edges = np.histogram(draws, 24)
            axes.stairs(heights / heights.max(), edges, color=style(index)["color"], linewidth=1.2)
        low, high = axes.get_xlim()
        span = np.linspace(low - (high - low) / 2, high + (high - low) / 2, 200)
        settings = [files.get(list(fits.values())[index], "settings") for index, _ in present]
        for text in {one["priors"][name.partition("[")[0]] for one in settings}:
            log_density = np.asarray(priors.log_prob(priors.parse(text), span))
            axes.fill_between(span, np.exp(log_density - log_density.max()), color=GREY, alpha=0.22, linewidth=0)
        axes.set(yticks=[], xlim=span[[0, -1]])
        axes.spines["left"].set_visible(False)
    add_legend(figure, fits)
    return figure


def traces(fit: xr.DataTree) -> Figure:
    scalars = _scalars(fit)
    figure, panels = _grid(list(scalars), 1.1)
    for name, axes in panels.items():
        for chain, draws in enumerate(scalars[name]):
            axes.plot(draws, color=style(chain)["color"], linewidth=0.4, alpha=0.6, rasterized=True)
        axes.ticklabel_format(useOffset=False)
    return figure
