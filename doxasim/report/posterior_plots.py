"""Plots of posteriors, for one fit or several side by side. `fits` maps a name to its fit."""

from collections.abc import Mapping, Sequence

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.ticker import MaxNLocator
from numpy.typing import NDArray

from doxasim.calibrate import fit_files, priors
from doxasim.calibrate.fit import Fit
from doxasim.report.parts import GREY, SERIES, Plot, canvas, first_drawn, panels, shortened

Fits = Mapping[str, Fit]
_MARKERS = "osD^vP*"
_COLUMNS = 4
_MOST_PANELS = 80


def style(index: int) -> dict:
    """The colour and marker of the fit at this place in `fits`."""
    return {"color": SERIES[index % len(SERIES)], "marker": _MARKERS[index % len(_MARKERS)], "markersize": 5}


def offset(index: int, count: int) -> float:
    """How far to shift one of `count` marks that share a row, so that none hides another."""
    return (index - (count - 1) / 2) * 0.7 / count


def add_legend(figure: Figure, fits: Fits) -> None:
    if len(fits) > 1:
        handles = [Line2D([], [], **style(index)) for index in range(len(fits))]
        labels = [shortened(name, 28) for name in fits]
        figure.legend(handles, labels, loc="outside upper center", ncols=max(1, int(figure.get_figwidth() / 2)))


def intervals(fits: Fits, variable: str, unit: str, width: float = 4.2) -> tuple[Figure, Axes, list[str]]:
    """The mean and HDI of each entry of a vector variable, one row for each. It also returns the rows' labels."""
    tables = [fit.parameters.filter(regex=rf"^{variable}\[", axis=0) for fit in fits.values()]
    rows = list(dict.fromkeys(name for table in tables for name in table.index))
    figure, axes = canvas(width, 1.0 + len(rows) * (0.16 + 0.12 * len(fits)) + 0.2 * (len(fits) // 2))
    for index, table in enumerate(tables):
        heights = [rows.index(name) + offset(index, len(fits)) for name in table.index]
        axes.hlines(heights, table["hdi_low"], table["hdi_high"], color=style(index)["color"])
        axes.plot(table["mean"], heights, linestyle="", **style(index))
    labels = [name.removeprefix(f"{variable}[").removesuffix("]") for name in rows]
    axes.set_yticks(range(len(rows)), [label[-36:] for label in labels])
    axes.set(ylim=(len(rows) - 0.5, -0.5), xlabel=unit)
    add_legend(figure, fits)
    return figure, axes, labels


def with_priors(fit: Fit) -> dict[str, NDArray]:
    """The draws (chain, draw) of each scalar that has a prior."""
    posterior = fit.posterior
    return fit_files.scalars(posterior[[name for name in fit.settings["priors"] if name in posterior]])


def _panels(names: Sequence[str], height: float) -> tuple[Figure, dict[str, Axes]]:
    names = names[:_MOST_PANELS]
    figure, listed = panels(len(names), _COLUMNS, 8.4, height, margin=0.3)
    for name, axes in zip(names, listed, strict=True):
        axes.set_title(shortened(name, 32), size=8)
        axes.tick_params(labelsize=7)
        axes.xaxis.set_major_locator(MaxNLocator(3))
    return figure, dict(zip(names, listed, strict=True))


def over_priors(fits: Fits) -> Plot:
    """Each density is scaled to its own peak, so that a narrow posterior and a wide prior both show."""
    scalars = [with_priors(fit) for fit in fits.values()]
    names = list(dict.fromkeys(name for of_fit in scalars for name in of_fit))
    figure, by_name = _panels(names, 1.25)
    for name, axes in by_name.items():
        variable, prior_texts = name.partition("[")[0], set()
        for index, fit in enumerate(fits.values()):
            if name in scalars[index]:
                heights, edges = np.histogram(scalars[index][name], 24)
                axes.stairs(heights / heights.max(), edges, color=style(index)["color"], linewidth=1.2)
                prior_texts.add(fit.settings["priors"][variable])
        low, high = axes.get_xlim()
        span = np.linspace(low - (high - low) / 2, high + (high - low) / 2, 200)
        for text in sorted(prior_texts):
            prior = priors.parse(text)
            bottom, top = priors.bounds(prior)
            inside = span[(bottom < span) & (span < top)]
            log_density = np.asarray(prior.log_prob(inside))
            axes.fill_between(inside, np.exp(log_density - log_density.max()), color=GREY, alpha=0.22, linewidth=0)
        axes.set(yticks=[], xlim=span[[0, -1]])
        axes.spines["left"].set_visible(False)
    add_legend(figure, fits)
    caption = "Priors are grey. Each is scaled to its peak." + first_drawn(_MOST_PANELS, len(names), "parameters")
    return Plot("Posteriors over priors", caption, figure)


def traces(name: str, fit: Fit) -> Plot:
    scalars = with_priors(fit)
    figure, by_name = _panels(list(scalars), 1.1)
    for parameter, axes in by_name.items():
        for chain, draws in enumerate(scalars[parameter]):
            axes.plot(draws, color=style(chain)["color"], linewidth=0.4, alpha=0.6, rasterized=True)
        axes.ticklabel_format(useOffset=False)
    caption = "One colour for each chain." + first_drawn(_MOST_PANELS, len(scalars), "parameters")
    return Plot(f"Traces: {name}", caption, figure)
