"""The section on a validation: how the forecast did on LLM runs or discussions that its fit never saw."""

import textwrap

import numpy as np
import pandas as pd
import xarray as xr
from matplotlib.ticker import MaxNLocator

from doxasim.forecast import trust
from doxasim.records import files
from doxasim.report import held_out_plots, marks, scale_styles
from doxasim.report.figures import BLUE, INK, ORANGE, WIDE, canvas
from doxasim.report.parts import Plot, Section, Table, number
from doxasim.scales.scale import Scale
from doxasim.validate import checks
from doxasim.validate.scores import FURTHER

_ERRORS = {
    "crps": "This forecast",
    "crps_plain_replay": "Plain replay",
    "crps_matched_replay": "Replay from the same start",
    "crps_no_change": "No change",
}


def section(validation: xr.Dataset) -> Section:
    """Give the verdict with its figures, and plot what the validation holds."""
    attrs, told = validation.attrs, trust.of_validation(validation)
    unit, plots = told["unit"], held_out_plots.outcomes(validation)
    errors = validation[list(_ERRORS)].to_dataframe()[list(_ERRORS)].rename(columns=_ERRORS).agg(["mean", "sem"]).T
    if len(known := errors.dropna(subset="mean")):
        plots.append(errors_plot("Error beside the baselines", known, files.scale_of(validation), f"the {unit}s' mean"))
    plots += [_checks(validation), *held_out_plots.ties(validation)]
    if "pit" in validation:
        plots.append(_pit(validation))
    elif "win_chance" not in validation:
        plots += held_out_plots.single_runs(validation)
    facts = {words: number(attrs[name]) or "none" for name, words in _ERRORS.items()}
    for name in filter(attrs.__contains__, FURTHER):
        facts[FURTHER[name].capitalize()] = f"{attrs[name]:.3f} (no change: {attrs[f'{name}_no_change']:.3f})"
    facts |= {"90% band holds": f"{attrs['coverage_90']:.0%}", "Band's width": number(attrs["width_90"])}
    facts["Tested on"] = trust.tested_on(attrs["units"], unit, attrs["method"])
    pooled = [name for name in validation.data_vars if name in attrs]
    table = Table(f"Scores by {unit}", validation[pooled].reset_coords(drop=True).to_dataframe().reset_index())
    return Section(" ".join([attrs["reason"], *trust.caveats(told)]), plots, [table], facts)


def errors_plot(title: str, errors: pd.DataFrame, scale: Scale, whisker: str) -> Plot:
    """Plot the errors of forecasts and baselines, from a table with the columns `mean` and `sem`."""
    unit = scale_styles.titled("steps", scale) if scale.ordered else "shares of the agents"
    table = marks.with_errors(errors["mean"], errors["sem"])
    figure, _ = marks.intervals({"": table}, marks.Measure(f"Held-out CRPS, in {unit}", low=0), WIDE)
    return Plot(title, f"Less is better. A whisker is one standard error of {whisker}.", figure)


def _checks(validation: xr.Dataset) -> Plot:
    validation, never = checks.without_idle(validation), checks.never_agreed(validation)
    shown = validation["check_real"].notnull().values
    shown[checks.CONSENSUS] |= never
    figure, panels = canvas(WIDE, 1.9, 1, shown.sum())
    for axes, index in zip(panels, np.flatnonzero(shown), strict=True):
        one = validation.isel(check=index)
        name = checks.WITHOUT_CONSENSUS if index == checks.CONSENSUS else one["check"].item()
        if one["check_real"].isnull():
            axes.text(0.5, 0.5, "not reached", ha="center", transform=axes.transAxes)
            axes.set(xticks=[])
            name = "consensus"
        else:
            axes.hist(one["check_forecast"].astype(float).round(5), 20, color=BLUE, alpha=0.4)
            axes.axvline(one["check_real"].item(), color=ORANGE if one["check_p"] < checks.FLAGGED else INK)
            axes.set(xlabel=f"p = {one['check_p']:.3f}" if one["check_p"].notnull() else "as in every draw")
            axes.xaxis.set_major_locator(MaxNLocator(3 if len(panels) <= 5 else 2))
        axes.set(title=textwrap.fill(name.capitalize(), 85 // len(panels)), yticks=[])
        axes.spines["left"].set_visible(False)
    caption = "Each is a mean over the held-out units: the forecast's distribution, and the real value as a line."
    caption += " An orange line is one that the forecast gets wrong."
    caption += " In the held-out units, a consensus was not reached." if never else ""
    return Plot("Posterior-predictive checks", caption, figure)


def _pit(validation: xr.Dataset) -> Plot:
    (figure, axes), ranks = canvas(height=2.4), validation["pit"].values
    axes.hist(ranks[np.isfinite(ranks)], np.linspace(0, 1, 21), density=True, color=BLUE, alpha=0.4)
    axes.axhline(1, color=INK, linestyle=":")
    marks.label(axes, "Rank of the real opinion in its forecast", "Density")
    return Plot("Randomised PIT", "Flat is right. High ends mean bands that are too narrow.", figure)
