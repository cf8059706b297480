"""Plots of posteriors, for one fit or for several side by side."""

from collections.abc import Mapping, Sequence

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator
from numpy.typing import NDArray

from doxasim.calibrate import fit_files, priors
from doxasim.calibrate.fit import Fit
from doxasim.report import marks
from doxasim.report.figures import GREY, panels
from doxasim.report.parts import Plot, first_drawn, shortened

Fits = Mapping[str, Fit]
"""Fits by the names that the page shows."""
INTERVALS = "Means with 94% intervals."
_MOST_PANELS = 80


def entries(fit: Fit, variable: str) -> pd.DataFrame:
    """Return the mean and the HDI of each entry of a vector variable, by the entry's label."""
    rows = fit.parameters[["mean", "hdi_low", "hdi_high"]].filter(regex=rf"^{variable}\[", axis=0)
    return rows.rename(index=lambda name: name[len(variable) + 1 : -1])


def overview(fits: Fits) -> list[Plot]:
    """Plot each parameter that has a prior: its posteriors over that prior, and each fit's Markov chains."""
    scalars = {
        name: fit_files.scalars(fit.posterior[[key for key in fit.settings["priors"] if key in fit.posterior]])
        for name, fit in fits.items()
    }
    if not any(scalars.values()):
        return []
    sampled = [name for name, fit in fits.items() if fit.account["has_chains"]]
    return [_over_priors(fits, list(scalars.values())), *(_traces(name, scalars[name]) for name in sampled)]


def _panels(names: Sequence[str], height: float) -> tuple[Figure, dict[str, Axes], str]:
    """Make a titled panel for each parameter. The last result is a sentence for the caption, if they are too many."""
    figure, listed = panels(min(len(names), _MOST_PANELS), 4, height)
    for name, axes in zip(names, listed, strict=False):
        axes.set_title(shortened(name, 32), size=8)
        axes.tick_params(labelsize=7)
        axes.xaxis.set_major_locator(MaxNLocator(3))
    return figure, dict(zip(names, listed, strict=False)), first_drawn(_MOST_PANELS, len(names), "parameters")


def _over_priors(fits: Fits, scalars: list[dict[str, NDArray]]) -> Plot:
    """Scale each density to its own peak, so that a narrow posterior and a wide prior both show."""
    figure, by_name, cut = _panels(list(dict.fromkeys(name for of_fit in scalars for name in of_fit)), 1.25)
    for name, axes in by_name.items():
        prior_texts = set()
        for index, fit in enumerate(fits.values()):
            if name in scalars[index]:
                heights, edges = np.histogram(scalars[index][name], 24)
                axes.stairs(heights / heights.max(), edges, linewidth=1.2, **marks.line(index))
                prior_texts.add(fit.settings["priors"][name.partition("[")[0]])
        low, high = axes.get_xlim()
        span = np.linspace(low - (high - low) / 2, high + (high - low) / 2, 200)
        for prior in map(priors.parse, sorted(prior_texts)):
            bottom, top = priors.bounds(prior)
            inside = span[(bottom < span) & (span < top)]
            log_density = np.asarray(prior.log_prob(inside))
            axes.fill_between(inside, np.exp(log_density - log_density.max()), color=GREY, alpha=0.22, linewidth=0)
        axes.set(yticks=[], xlim=span[[0, -1]])
        axes.spines["left"].set_visible(False)
    marks.name_series(figure, fits)
    return Plot("Posteriors over priors", f"Priors are grey. Each is scaled to its peak.{cut}", figure)


def _traces(name: str, scalars: dict[str, NDArray]) -> Plot:
    figure, by_name, cut = _panels(list(scalars), 1.1)
    for parameter, axes in by_name.items():
        for chain, draws in enumerate(scalars[parameter]):
            axes.plot(draws, linewidth=0.4, alpha=0.6, rasterized=True, **marks.line(chain))
        axes.ticklabel_format(useOffset=False)
    return Plot(f"Traces: {name}", f"One colour for each chain.{cut}", figure)
