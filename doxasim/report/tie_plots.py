"""Ties under the view protocol: who drops whom in a fit, and how a network changes in a forecast."""

import numpy as np
import xarray as xr
from matplotlib.ticker import MaxNLocator, PercentFormatter

from doxasim.calibrate.fit import Fit
from doxasim.forecast.bands import Band
from doxasim.records.ties import Age
from doxasim.report import opinion_plots, scale_styles
from doxasim.report.parts import GREY, INK, SERIES, Plot, canvas

_KEEPERS = {"speaker": "Speakers drop listeners", "listener": "Listeners drop speakers", "either": "Agents drop ties"}
_AGES = {Age.NEW: "A new tie", Age.SETTLED: "A settled tie"}


def in_words(fit: Fit) -> str:
    """Sentences to append, or nothing where no tie changed."""
    if not fit.rewires:
        return ""
    mean = fit.parameters["mean"]
    return (
        f" {_KEEPERS[fit.tree.attrs['keeper']]}: in a sweep, {mean['drops_other_side']:.1%} of those on another side "
        f"and {mean['drops_same_side']:.1%} of those on their own. They replace {mean['replaces']:.0%} of them."
    )


def of_fit(fit: Fit) -> list[Plot]:
    if not fit.rewires:
        return []
    drops, scale = fit.posterior["drops"].mean(("chain", "draw")).values[list(_AGES)], fit.scale
    figure, panels = canvas(8.4, 3.2, 1, 2, sharey=True)
    low, high = scale.values[0] - 0.5, scale.values[-1] + 0.5
    for axes, title, table in zip(panels, _AGES.values(), drops, strict=True):
        image = axes.imshow(
            table, cmap="Blues", vmin=0, vmax=drops.max(), origin="lower", extent=(low, high, low, high)
        )
        for axis in axes.xaxis, axes.yaxis:
            scale_styles.tick_opinions(axis, scale)
        axes.set(title=title, xlabel="Listener's opinion")
    panels[0].set(ylabel="Speaker's opinion")
    figure.colorbar(image, ax=panels, format=PercentFormatter(1), label="Chance of a drop in a sweep")
    return [Plot("Who drops whom", "Posterior means. A tie is new for one sweep after it is made.", figure)]


def of_run(run: xr.Dataset) -> list[Plot]:
    if "same_side" not in run or run["same_side"].isnull().all():
        return []
    figure, axes = canvas(4.2, 2.6)
    band = Band.from_run(run)
    opinion_plots.with_band(axes, run["same_side"], band, color=SERIES[0])
    caption = f"Ties whose two ends are on the same side of the scale, with the {band.name}."
    if "baseline_same_side" in run:
        axes.plot(run["baseline_same_side"].mean("draw"), "--", color=GREY, label="without the what-if")
        axes.legend(loc="lower right")
    axes.set(ylabel="Share of ties", ylim=(0, 1.02))
    axes.yaxis.set_major_formatter(PercentFormatter(1))
    changes = run["sd_neighbours"].diff("sweep").any() or run["mean_neighbours"].diff("sweep").any()
    return [Plot("Ties within one side", caption, figure), *([_degrees(run, band)] if changes else [])]


def _degrees(run: xr.Dataset, band: Band) -> Plot:
    figure, axes = canvas(4.2, 2.6)
    names = {"most_neighbours": "most", "mean_neighbours": "mean", "sd_neighbours": "standard deviation"}
    for colour, (key, label) in zip(SERIES, names.items(), strict=False):
        opinion_plots.with_band(axes, run[key], band, color=colour, label=label)
    # Hubs would flatten the other two lines.
    if run["most_neighbours"].max() > 25 * run["mean_neighbours"].max():
        axes.set_yscale("symlog", linthresh=10)
        axes.yaxis.set_major_formatter("{x:,.0f}")
    axes.set(ylabel="Neighbours", ylim=(0, None))
    figure.legend(loc="outside upper center", ncols=3)
    alone = run["share_alone"].mean("draw").values
    caption = f"How many each agent listens to. At the start {alone[0]:.1%} have none, and at the end {alone[-1]:.1%}."
    return Plot("Degree over time", caption, figure)


def of_validation(validation: xr.Dataset) -> list[Plot]:
    """The mean over the held-out runs that have a network, in the sweeps that all of those reach."""
    if "real_same_side" not in validation:
        return []
    mean = validation[["real_same_side", "forecast_same_side", "same_side_band"]]
    mean = mean.dropna("run", how="all").dropna("sweep").mean("run")
    sweeps = mean["sweep"] + int(validation["first_sweep"].min())
    figure, axes = canvas(4.2, 2.4)
    axes.plot(sweeps, mean["forecast_same_side"], color=SERIES[0])
    axes.fill_between(sweeps, *mean["same_side_band"].values, color=SERIES[0], alpha=0.2, linewidth=0)
    axes.plot(sweeps, mean["real_same_side"], "o", color=INK, markersize=2.5)
    axes.set(xlabel="Sweep", ylabel="Share of ties", ylim=(0, 1.02), xmargin=0)
    axes.xaxis.set_major_locator(MaxNLocator(integer=True))
    axes.yaxis.set_major_formatter(PercentFormatter(1))
    averaged = ", each averaged over the runs" if np.size(validation["run"]) > 1 else ""
    return [Plot("Ties within one side", f"Line: forecast with 90% band. Dots: the LLMs{averaged}.", figure)]
