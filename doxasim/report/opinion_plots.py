"""Plots of how many agents hold each opinion: over time, or on average."""

import numpy as np
import xarray as xr
from matplotlib.axes import Axes
from matplotlib.ticker import MaxNLocator, PercentFormatter
from numpy.typing import NDArray

from doxasim.forecast.bands import Band
from doxasim.report import scale_styles
from doxasim.report.parts import INK, drawn_sweeps
from doxasim.scales.scale import Scale


def shares_over_time(
    axes: Axes,
    scale: Scale,
    mean: NDArray,
    band: NDArray | None = None,
    real: NDArray | None = None,
    commonness: NDArray | None = None,
    stacked: bool = False,
) -> None:
    """One line for each opinion. A long scale has too many for that, so its shares are stacked, with no band.

    `mean` and `real` are (sweep, opinion), and `band` is (low or high, sweep, opinion). Panels that share a legend
    need one `commonness`, which decides the choices that are named; by default it is the average of `mean`.
    """
    if stacked or scale_styles.is_long(scale):
        _stacked(axes, scale, mean, real)
        axes.set(ylim=(0, 1))
    else:
        _lines(axes, scale, mean, band, real, mean.mean(axis=0) if commonness is None else commonness)
        axes.set(ylim=(0, _top(scale)))
    axes.set(xlabel="Sweep", ylabel="Share of agents", xlim=(0, max(1, len(mean) - 1)))
    axes.xaxis.set_major_locator(MaxNLocator(5, integer=True))
    axes.yaxis.set_major_formatter(PercentFormatter(1))


def with_band(axes: Axes, values: xr.DataArray, band: Band, **style: object) -> None:
    """`values` is by (draw, sweep)."""
    values = values.isel(sweep=drawn_sweeps(values.sizes["sweep"]))
    low, high = band.bounds(values)
    (line,) = axes.plot(values["sweep"], values.mean("draw"), **style)  # type: ignore[arg-type]
    axes.fill_between(values["sweep"], low, high, color=line.get_color(), alpha=0.2, linewidth=0)
    axes.set(xlabel="Sweep", xmargin=0)
    axes.xaxis.set_major_locator(MaxNLocator(integer=True))


def _top(scale: Scale) -> float | None:
    """The top of an axis of shares. Among many opinions every share may be small, so the data decide it."""
    return 1.02 if scale.size <= scale_styles.MOST_NAMED else None


def _lines(
    axes: Axes, scale: Scale, mean: NDArray, band: NDArray | None, real: NDArray | None, commonness: NDArray
) -> None:
    sweeps, styles = drawn_sweeps(len(mean)), scale_styles.lines(scale, commonness)
    for opinion, style in enumerate(styles):
        axes.plot(sweeps, mean[sweeps, opinion], **style)
    for opinion in scale_styles.named(scale, commonness):
        colour = styles[opinion]["color"]
        if band is not None:
            axes.fill_between(sweeps, *band[:, sweeps, opinion], color=colour, alpha=0.2, linewidth=0)
        if real is not None:
            axes.plot(sweeps, real[sweeps, opinion], "o", color=colour, markersize=2.2, zorder=3)


def cuts(scale: Scale) -> list[int]:
    """The indices at which a stacked forecast is compared with real shares: after each quarter of the scale."""
    return [scale.size * quarter // 4 - 1 for quarter in (1, 2, 3)]


def _stacked(axes: Axes, scale: Scale, mean: NDArray, real: NDArray | None) -> None:
    sweeps = drawn_sweeps(len(mean))
    axes.stackplot(sweeps, mean[sweeps].T, colors=scale.colours, linewidth=0)
    if real is not None:
        for cut, marker in zip(cuts(scale), "vo^", strict=True):
            axes.plot(sweeps, mean.cumsum(axis=1)[sweeps, cut], color=INK, linewidth=0.8)
            axes.plot(
                sweeps, real.cumsum(axis=1)[sweeps, cut], marker, color=INK, markerfacecolor="white", markersize=3.5
            )


def time_average(
    axes: Axes, scale: Scale, mean: NDArray, band: NDArray | None = None, real: NDArray | None = None
) -> None:
    """One bar for each opinion, or for the most common of many choices."""
    shown = scale_styles.named(scale, mean)
    if scale.ordered:
        places = scale.values
        scale_styles.tick_opinions(axes.xaxis, scale)
    else:
        places = np.arange(len(shown))
        scale_styles.set_ticks(axes.xaxis, places, [scale.labels[index] for index in shown])
    axes.bar(places, mean[shown], color=np.array(scale.colours)[shown])
    if band is not None:
        axes.vlines(places, *band[:, shown], color=INK, linewidth=1)
    if real is not None:
        size = 2.5 if scale_styles.is_long(scale) else 5
        axes.plot(places, real[shown], "D", color=INK, mfc="white", markersize=size, clip_on=False, zorder=3)
    label = (
        scale_styles.titled("Opinion", scale) if len(shown) == scale.size else f"The {len(shown)} most common choices"
    )
    axes.set(xlabel=label, ylabel="Average share", ylim=(0, _top(scale)))
    axes.yaxis.set_major_formatter(PercentFormatter(1))
