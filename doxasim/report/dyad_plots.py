"""Plots of discussions themselves: where pairs of opinions flow, and how sure the probes are."""

from collections.abc import Iterator

import numpy as np
import pandas as pd
import xarray as xr
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from numpy.typing import NDArray

from doxasim.records import dyads, entropy
from doxasim.report.parts import GREY, INK, SERIES, canvas

MOST_TOPICS = 6
_GRID = np.linspace(-2, 2, 41)
_BANDWIDTH = 0.3
_LEAST_WEIGHT = 1.0
_TICKS = range(-2, 3)


def _panels(data: xr.Dataset) -> tuple[Figure, Iterator[tuple[Axes, tuple[str, str], xr.Dataset]]]:
    """One panel for each topic (across) and framing (down)."""
    topic, framing = dyads.labels(data, "topic"), data["framing"].values
    topics, framings = sorted(set(topic))[:MOST_TOPICS], [name for name in dyads.FRAMINGS if name in framing]
    size = min(8.4, 1.4 + 2.9 * len(topics)), 0.5 + 2.4 * len(framings)
    figure, grid = canvas(*size, len(framings), len(topics), sharex=True, sharey=True, squeeze=False)

    def panels() -> Iterator[tuple[Axes, tuple[str, str], xr.Dataset]]:
        for (row, column), axes in np.ndenumerate(grid):
            key = topics[column], framings[row]
            axes.set_title(f"{key[0][:24]}, {key[1]}", size=9)
            if (chosen := (topic == key[0]) & (framing == key[1])).any():
                yield axes, key, data.isel(discussion=chosen)

    return figure, panels()


def _nearness(points: NDArray) -> NDArray:
    """(role, grid, point): each point's kernel weight along each axis."""
    return np.exp(-((_GRID[:, None] - points.T[:, None]) ** 2) / (2 * _BANDWIDTH**2))


def _smoothed(points: NDArray, values: NDArray) -> NDArray:
    """Local means of `values` (point, ...) on the grid, as (..., responder, initiator); NaN far from data."""
    known = np.isfinite(points).all(axis=1) & np.isfinite(values).all(axis=1)
    across, up = _nearness(points[known])
    weight = up @ across.T
    return np.array([(up * v) @ across.T for v in values[known].T]) / np.where(weight > _LEAST_WEIGHT, weight, np.nan)


def _attractor(flow: NDArray, ends: NDArray) -> NDArray | None:
    """The slowest point of the flow among those where it converges and many discussions end."""
    converging = np.gradient(flow[0], axis=1) + np.gradient(flow[1], axis=0) < 0
    across, up = _nearness(ends[np.isfinite(ends).all(axis=1)])
    converging &= up @ across.T > (up @ across.T).max() / 4
    if not converging.any():
        return None
    row, column = np.unravel_index(np.where(converging, np.hypot(*flow), np.inf).argmin(), converging.shape)
    return _GRID[[column, row]]


def flow_fields(data: xr.Dataset) -> Figure:
    figure, panels = _panels(data)
    priors, shade = dyads.topic_priors(data), None
    for axes, key, part in panels:
        opinion = part["opinion"].values
        points = opinion[:, :-1].reshape(-1, 2)
        flow = _smoothed(points, np.diff(opinion, axis=1).reshape(-1, 2))
        if part["entropy"].notnull().any():
            local = _smoothed(opinion.reshape(-1, 2), part["entropy"].values.mean(axis=2).reshape(-1, 1))[0]
            shade = axes.imshow(local / np.log(2), "Oranges", vmin=0, vmax=3, origin="lower", extent=(-2.05, 2.05) * 2)
        if np.nansum(np.abs(flow)) > 0:
            width = 0.4 + 1.2 * np.nan_to_num(np.hypot(*flow)).clip(max=1)
            axes.streamplot(_GRID, _GRID, flow[0], flow[1], color=INK, density=0.6, linewidth=width, arrowsize=0.7)
        marks = {"*": (_attractor(flow, opinion[:, -1]), SERIES[5], 15), "X": (priors.get(key), SERIES[2], 10)}
        for marker, (at, colour, size) in marks.items():
            if at is not None:
                axes.plot(*np.broadcast_to(at, 2), marker, ms=size, color=colour, mec=INK, clip_on=False, zorder=9)
        axes.set(xlim=(-2.1, 2.1), ylim=(-2.1, 2.1), xticks=_TICKS, yticks=_TICKS, aspect="equal")
    figure.supxlabel("Initiator's opinion", size=9)
    figure.supylabel("Responder's opinion", size=9)
    if shade is not None:
        figure.colorbar(shade, ax=figure.axes, shrink=0.6, label="Mean entropy (bits)")
    return figure


def entropy_by_opinion(data: xr.Dataset) -> Figure:
    figure, panels = _panels(data)
    opinions = np.linspace(-2, 2, 401)
    for axes, _, part in panels:
        points = part["opinion"].values.ravel(), part["entropy"].values.ravel() / np.log(2)
        axes.scatter(*points, s=3, color=SERIES[0], alpha=0.25, linewidths=0, rasterized=True)
        axes.plot(opinions, entropy.greatest(opinions) / np.log(2), color=INK, linewidth=0.8)
        axes.plot(opinions, entropy.least(opinions) / np.log(2), "--", color=INK, linewidth=0.8)
        axes.set(xticks=_TICKS)
    figure.supxlabel("Opinion", size=9)
    figure.supylabel("Entropy (bits)", size=9)
    return figure


def variance_by_entropy(bins: pd.DataFrame) -> tuple[Figure, str]:
    """With the regression line in words."""
    figure, axes = canvas(4.2, 2.8)
    bits = bins["entropy"] / np.log(2)
    slope, intercept = np.polyfit(bits, bins["variance"], 1)
    axes.vlines(bits, bins["low"], bins["high"], color=SERIES[0], linewidth=1)
    axes.plot(bits, bins["variance"], "o", color=SERIES[0], markersize=4)
    axes.plot(bits, intercept + slope * bits, color=GREY)
    axes.set(xlabel="Entropy (bits)", ylabel="Variance of the next shift")
    return figure, f"Slope {slope:.3f} a bit, r = {bits.corr(bins['variance']):.2f}."
