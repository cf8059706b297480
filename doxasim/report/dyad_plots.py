"""Plots of discussions themselves: where pairs of opinions flow, and how sure the probes are."""

from typing import NamedTuple

import numpy as np
import pandas as pd
import xarray as xr
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from doxasim.records import dyads, entropy, files
from doxasim.report import flows, scale_styles
from doxasim.report.parts import GREY, INK, SERIES, canvas

MOST_TOPICS = 6
_BIT = np.log(2)


class _Panel(NamedTuple):
    axes: Axes
    topic: str
    framing: str
    discussions: xr.Dataset


def _panels(data: xr.Dataset) -> tuple[Figure, list[_Panel]]:
    """One panel for each topic (across) and framing (down). Only those that have discussions are listed."""
    topic_of, framing_of = dyads.labels(data, "topic"), data["framing"].values
    topics = sorted(set(topic_of))[:MOST_TOPICS]
    framings = [name for name in dyads.FRAMINGS if name in framing_of]
    width, height = min(8.4, 1.4 + 2.9 * len(topics)), 0.5 + 2.4 * len(framings)
    figure, grid = canvas(width, height, len(framings), len(topics), sharex=True, sharey=True, squeeze=False)
    panels = []
    for (row, column), axes in np.ndenumerate(grid):
        topic, framing = topics[column], framings[row]
        axes.set_title(f"{topic[:24]}, {framing}", size=9)
        chosen = (topic_of == topic) & (framing_of == framing)
        if chosen.any():
            panels.append(_Panel(axes, topic, framing, data.isel(discussion=chosen)))
    return figure, panels


def flow_fields(data: xr.Dataset) -> Figure:
    figure, panels = _panels(data)
    scale, priors = files.scale_of(data), dyads.topic_priors(data)
    grid, limits = flows.grid(scale), scale_styles.limits(scale)
    half_cell = (grid[1] - grid[0]) / 2
    edges = grid[0] - half_cell, grid[-1] + half_cell
    most_bits = np.ceil(np.log2(scale.size))
    shade = None
    for axes, topic, framing, discussions in panels:
        opinion = discussions["opinion"].values
        if discussions["entropy"].notnull().any():
            bits = discussions["entropy"].values.mean(axis=2) / _BIT
            local = flows.local_mean(scale, opinion.reshape(-1, 2), bits.ravel())
            shade = axes.imshow(local, "Oranges", vmin=0, vmax=most_bits, origin="lower", extent=(*edges, *edges))
        flow = flows.of_discussions(scale, opinion)
        if np.nansum(np.abs(flow)) > 0:
            # A line is at its thickest where a pair shifts by a quarter of the scale.
            speed = np.nan_to_num(np.hypot(*flow)) / (scale.length / 4)
            width = 0.4 + 1.2 * speed.clip(max=1)
            axes.streamplot(grid, grid, flow[0], flow[1], color=INK, density=0.6, linewidth=width, arrowsize=0.7)
        attractor = flows.attractor(scale, flow, opinion[:, -1])
        if attractor is not None:
            axes.plot(*attractor, "*", ms=15, color=SERIES[5], mec=INK, clip_on=False, zorder=9)
        prior = priors.get((topic, framing))
        if prior is not None:
            axes.plot(prior, prior, "X", ms=10, color=SERIES[2], mec=INK, clip_on=False, zorder=9)
    for axes in figure.axes:
        scale_styles.tick_opinions(axes.xaxis, scale)
        scale_styles.tick_opinions(axes.yaxis, scale)
        axes.set(xlim=limits, ylim=limits, aspect="equal")
    figure.supxlabel("Initiator's opinion", size=9)
    figure.supylabel("Responder's opinion", size=9)
    if shade is not None:
        figure.colorbar(shade, ax=figure.axes, shrink=0.6, label="Mean entropy (bits)")
    return figure


def entropy_by_opinion(data: xr.Dataset) -> Figure:
    figure, panels = _panels(data)
    scale = files.scale_of(data)
    opinions = np.linspace(scale.values[0], scale.values[-1], 100 * scale.length + 1)
    for axes, _, _, discussions in panels:
        probed, bits = discussions["opinion"].values.ravel(), discussions["entropy"].values.ravel() / _BIT
        axes.scatter(probed, bits, s=3, color=SERIES[0], alpha=0.25, linewidths=0, rasterized=True)
        axes.plot(opinions, entropy.greatest(scale, opinions) / _BIT, color=INK, linewidth=0.8)
        axes.plot(opinions, entropy.least(opinions) / _BIT, "--", color=INK, linewidth=0.8)
        scale_styles.tick_opinions(axes.xaxis, scale)
    figure.supxlabel("Opinion", size=9)
    figure.supylabel("Entropy (bits)", size=9)
    return figure


def variance_by_entropy(bins: pd.DataFrame) -> tuple[Figure, str]:
    """The figure, and a sentence that describes its regression line."""
    figure, axes = canvas(4.2, 2.8)
    bits = bins["entropy"] / _BIT
    slope, intercept = np.polyfit(bits, bins["variance"], 1)
    axes.vlines(bits, bins["low"], bins["high"], color=SERIES[0], linewidth=1)
    axes.plot(bits, bins["variance"], "o", color=SERIES[0], markersize=4)
    axes.plot(bits, intercept + slope * bits, color=GREY)
    axes.set(xlabel="Entropy (bits)", ylabel="Variance of the next shift")
    return figure, f"Slope {slope:.3f} a bit, r = {bits.corr(bins['variance']):.2f}."
