"""Plots of how many agents hold each opinion, in real runs or in forecasts: over time, or on average."""

from collections.abc import Mapping

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from numpy.typing import NDArray

from doxasim.report import marks, scale_styles
from doxasim.report.figures import BLUE, INK, WIDE, canvas, panels
from doxasim.report.marks import SWEEP, Curve, Measure
from doxasim.report.parts import shortened
from doxasim.scales.scale import Scale

STYLES = ("lines", "stacked", "panels")
OF_AGENTS = "Share of agents"
STRETCHES = 20


def over_time(
    axes: Axes, scale: Scale, shares: Curve, common: NDArray, what: str = OF_AGENTS, stacked: bool = False
) -> None:
    """Draw shares by (sweep, opinion) as lines. A long scale has too many opinions for that, so they are stacked.

    Of many choices, those that are highest in `common` are told apart, so that panels can share a legend.
    """
    if scale.is_slider:
        _draw_spread(axes, scale, shares)
        return
    if stacked or scale_styles.is_long(scale):
        _draw_stacked(axes, scale, shares)
        marks.label(axes, SWEEP, Measure(what, "percent", 0, 1))
        return
    named = scale_styles.named(scale, common)
    for opinion, style in enumerate(scale_styles.lines(scale, common)):
        marks.draw_curve(
            axes, (shares if opinion in named else Curve(shares.mean, times=shares.times)).at(opinion), **style
        )
    marks.label(axes, SWEEP, _share_axis(what, scale))


def _share_axis(what: str, scale: Scale) -> Measure:
    """Return an axis up to 100%, unless there are so many opinions that every share may be small."""
    return Measure(what, "percent", 0, 1.02 if scale.size <= scale_styles.MOST_NAMED else None)


def cuts(scale: Scale) -> list[int]:
    """List the opinions up to which a stacked forecast is compared with real shares: each quarter of the scale."""
    return [scale.size * quarter // 4 - 1 for quarter in (1, 2, 3)]


def _draw_spread(axes: Axes, scale: Scale, shares: Curve) -> None:
    """Draw the median of a slider's agents, within the ranges that hold the middle 50% and 80% of them."""
    rows = marks.spread_evenly(len(shares.mean))
    sweeps = rows if shares.times is None else shares.times[rows]

    def quantiles(values: NDArray, *levels: float) -> NDArray:
        return scale.values[(values[rows].cumsum(axis=1) < np.array(levels)[:, None, None] - 1e-9).sum(axis=-1)]

    for level, style in scale_styles.SPREADS.items():
        axes.fill_between(sweeps, *quantiles(shares.mean, 0.5 - level / 2, 0.5 + level / 2), **style)
    axes.plot(sweeps, quantiles(shares.mean, 0.5)[0], color=BLUE)
    for values, marker in zip(
        [] if shares.real is None else quantiles(shares.real, 0.25, 0.5, 0.75), "vo^", strict=False
    ):
        axes.plot(sweeps, values, marker, color=INK, mfc="white", markersize=4.5, clip_on=False)
        marks.name_marks(axes)
    axes.set(xmargin=0)
    marks.label(axes, SWEEP, Measure.opinion(scale_styles.titled("Opinion", scale), scale))


def distributions(scale: Scale, series: Mapping[str, Curve]) -> Figure:
    """Make a figure of how a slider's agents are spread, from shares by opinion that are summed in twenty stretches."""
    (figure, axes), edges = canvas(WIDE, 2.8), np.linspace(scale.values[0], scale.values[-1], STRETCHES + 1)
    for index, shares in enumerate(series.values()):
        style = marks.line(index)
        axes.stairs(shares.mean, edges, linewidth=1.6, **style)
        if shares.band is not None:
            axes.stairs(
                shares.band[1], edges, baseline=shares.band[0], fill=True, alpha=0.2, color=style["color"], lw=0
            )
    marks.label(axes, Measure.opinion(scale_styles.titled("Opinion", scale), scale), Measure(OF_AGENTS, "percent", 0))
    marks.name_series(figure, series)
    return figure


def _draw_stacked(axes: Axes, scale: Scale, shares: Curve) -> None:
    sweeps = marks.spread_evenly(len(shares.mean))
    axes.stackplot(sweeps, shares.mean[sweeps].T, colors=scale.colours, linewidth=0)
    axes.set(xmargin=0)
    if shares.real is not None:
        for cut, marker in zip(cuts(scale), "vo^", strict=True):
            axes.plot(sweeps, shares.mean.cumsum(axis=1)[sweeps, cut], color=INK, linewidth=0.8)
            axes.plot(sweeps, shares.real.cumsum(axis=1)[sweeps, cut], marker, color=INK, mfc="white", markersize=3.5)
        marks.name_marks(axes)


def by_opinion(scale: Scale, series: Mapping[str, Curve], what: str) -> Figure:
    """Make a figure with a panel for each opinion, which shows its share in one forecast or in several."""
    shown = scale_styles.named(scale, np.sum([shares.mean.mean(axis=0) for shares in series.values()], axis=0))
    columns = 5 if len(shown) <= 5 else 4
    figure, listed = panels(len(shown), columns, 1.8)
    top = min(1, max(np.nanmax(one.mean if one.band is None else one.band) for one in series.values()))
    for place, (opinion, axes) in enumerate(zip(shown, listed, strict=True)):
        for index, shares in enumerate(series.values()):
            style = marks.line(index) if len(series) > 1 else {"color": scale.colours[opinion]}
            marks.draw_curve(axes, shares.at(opinion), **style)
        is_first, is_lowest = not place % columns, place + columns >= len(shown)
        marks.label(axes, Measure("Sweep" * is_lowest, "whole"), Measure(what * is_first, "percent", 0, 1.02 * top))
        axes.set_title(shortened(scale_styles.described(scale, opinion), 24), size=8)
        axes.tick_params(labelleft=is_first)
    marks.name_series(figure, series)
    return figure


def one_run(scale: Scale, shares: Curve, what: str = OF_AGENTS) -> Figure:
    """Make a small figure of one run: by sweep or, if its shares have no time axis, as bars of their average."""
    figure, axes = canvas(3.0, 2.2)
    if shares.mean.ndim == 1:
        _draw_bars(axes, scale, shares)
        return figure
    over_time(axes, scale, shares, shares.mean.mean(axis=0), what)
    if scale.words:
        scale_styles.add_legend(figure, scale, shares.mean.mean(axis=0), below=True)
    return figure


def _draw_bars(axes: Axes, scale: Scale, shares: Curve) -> None:
    shown = scale_styles.named(scale, shares.mean)
    places, (mean, band, real, _) = scale.values[: len(shown)], shares.at(shown)
    axes.bar(places, mean, color=np.array(scale.colours)[shown])
    if band is not None:
        axes.vlines(places, *band, color=INK, linewidth=1)
    if real is not None:
        size = 2.5 if scale_styles.is_long(scale) else 5
        axes.plot(places, real, "D", color=INK, mfc="white", markersize=size, clip_on=False, zorder=3)
        axes.set_title("▮ forecast    ◇ real", loc="right", size=7)
    if len(shown) == scale.size:
        x = Measure(scale_styles.titled("Opinion", scale), scale)
    else:
        x = Measure(f"The {len(shown)} most common choices")
        scale_styles.set_ticks(axes.xaxis, places, [scale.labels[index] for index in shown])
    marks.label(axes, x, _share_axis("Average share", scale))
