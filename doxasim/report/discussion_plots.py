"""Plots of discussions themselves: where pairs of opinions flow, and how sure the probes are."""

from collections.abc import Iterator

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from numpy.typing import NDArray

from doxasim.records import dyads, entropy
from doxasim.records.experiments import Experiment
from doxasim.report import marks
from doxasim.report.figures import BLUE, GREY, INK, SERIES, WIDE, canvas
from doxasim.report.marks import Measure
from doxasim.report.parts import Plot, Section, Table, first_drawn
from doxasim.scales.scale import Scale

_MOST_TOPICS = 6
_LEAST_BINS = 3
_BIT = np.log(2)
_POINTS = 41
# The kernel's width is this share of the scale's length, but on a short scale it still reaches toward the next opinion.
_BANDWIDTH = 0.075
_LEAST_BANDWIDTH = 0.3
_LEAST_WEIGHT = 1.0


def add_to(section: Section, every: Experiment) -> None:
    """Give a section the count and the plots of those discussions in which no probe failed."""
    topics = sorted(set(every.conditions["topic"]))
    section.lead = f"{every.observations:,} opinion shifts in {every.complete.sum():,} discussions of "
    section.lead += f"{', '.join(topics)}.{first_drawn(_MOST_TOPICS, len(topics), 'topics')}"
    if not every.complete.any():
        return
    data = every.take(every.complete)
    section.plots.append(_plot_flows(data))
    if np.isfinite(_concatenated([run.probes for run in data.runs], "entropy")).any():
        section.plots.append(_plot_entropies(data))
        if len(bins := entropy.next_shift_variance(data)) >= _LEAST_BINS:
            section.plots.append(_plot_variance_by_entropy(bins))
            section.tables.append(Table("Variance of the next shift by entropy in nats", bins))


def _panels(data: Experiment, x: str, y: str) -> tuple[Figure, Iterator[tuple[Axes, tuple[str, str], list]]]:
    """Make a panel for each topic (across) and framing (down). List each with its subject and its probes, if any."""
    subjects = data.conditions.groupby(["topic", "framing"]).indices
    topics = sorted({topic for topic, _ in subjects})[:_MOST_TOPICS]
    framings = [name for name in dyads.FRAMINGS if name in {framing for _, framing in subjects}]
    size = min(WIDE, 1.4 + 2.9 * len(topics)), 0.5 + 2.4 * len(framings)
    figure, grid = canvas(*size, len(framings), len(topics), sharex=True, sharey=True, squeeze=False)
    figure.supxlabel(x)
    figure.supylabel(y)
    placed = {(topics[column], framings[row]): axes for (row, column), axes in np.ndenumerate(grid)}
    for (topic, framing), axes in placed.items():
        axes.set_title(f"{topic[:24]}, {framing}")
    return figure, ((placed[x], x, [data.runs[row].probes for row in subjects[x]]) for x in subjects if x in placed)


def _plot_flows(data: Experiment) -> Plot:
    """Plot the mean shift of a pair's two opinions in one round as streamlines, for each topic and framing."""
    figure, panels = _panels(data, "Initiator's opinion", "Responder's opinion")
    scale, priors, shade = data.scale, data.topic_priors, None
    grid = _side(scale)
    for axes, subject, probes in panels:
        pairs, bits = _concatenated(probes, "opinion"), _concatenated(probes, "entropy").mean(axis=1) / _BIT
        if np.isfinite(bits).any():
            local, most = _local_mean(scale, pairs, bits), np.ceil(np.log2(scale.size))
            shade = axes.pcolormesh(grid, grid, local, cmap="Oranges", vmin=0, vmax=most, rasterized=True)
        flow = _mean_shifts(scale, [one.opinion for one in probes])
        if np.nansum(np.abs(flow)) > 0:
            # A line is at its thickest where a pair shifts by a quarter of the scale.
            width = 0.4 + 1.2 * np.nan_to_num(np.hypot(*flow) / (scale.length / 4)).clip(max=1)
            axes.streamplot(grid, grid, flow[0], flow[1], color=INK, density=0.6, linewidth=width, arrowsize=0.7)
        if (attractor := _attractor(scale, flow, np.array([one.opinion[-1] for one in probes]))) is not None:
            axes.plot(*attractor, "*", ms=15, color=SERIES[5], mec=INK, clip_on=False, zorder=9)
        if subject in priors:
            axes.plot(priors[subject], priors[subject], "X", ms=10, color=SERIES[2], mec=INK, clip_on=False, zorder=9)
        marks.label(axes, Measure.opinion("", scale), Measure.opinion("", scale))
        axes.set(aspect="equal")
    if shade is not None:
        figure.colorbar(shade, ax=figure.axes, shrink=0.6, label="Mean entropy (bits)")
    caption = (
        "The mean shift of a pair of opinions in one round, smoothed; blank where there are no data. The star is the "
        "attractor, the slowest point at which the flow converges and many discussions end."
    )
    caption += " The cross is the topic prior, the model's opinion without a persona." if priors else ""
    return Plot("Where discussions flow", caption, figure)


def _concatenated(probes: list, field: str) -> NDArray:
    return np.concatenate([getattr(one, field) for one in probes])


def _plot_entropies(data: Experiment) -> Plot:
    (figure, panels), scale = _panels(data, "Opinion", "Entropy (bits)"), data.scale
    opinions = np.linspace(scale.values[0], scale.values[-1], 100 * min(scale.top, 10) + 1)
    for axes, _, probes in panels:
        probed, bits = _concatenated(probes, "opinion"), _concatenated(probes, "entropy") / _BIT
        axes.scatter(probed, bits, s=3, color=BLUE, alpha=0.25, linewidths=0, rasterized=True)
        axes.plot(opinions, entropy.greatest(scale, opinions) / _BIT, color=INK, linewidth=0.8)
        axes.plot(opinions, entropy.least(scale, opinions) / _BIT, "--", color=INK, linewidth=0.8)
        marks.label(axes, Measure("", scale), "")
    caption = "Each dot is a probe. The lines are the greatest and least entropy that its opinion allows."
    return Plot("How sure the agents are", caption, figure)


def _plot_variance_by_entropy(bins: pd.DataFrame) -> Plot:
    (figure, axes), bits = canvas(), bins["entropy"] / _BIT
    slope, intercept = np.polyfit(bits, bins["variance"], 1)
    axes.vlines(bits, bins["low"], bins["high"], color=BLUE, linewidth=1)
    axes.plot(bits, bins["variance"], **marks.dot(0))
    axes.plot(bits, intercept + slope * bits, color=GREY)
    marks.label(axes, "Entropy (bits)", "Variance of the next shift")
    line = f"Slope {slope:.3f} a bit, r = {bits.corr(bins['variance']):.2f}."
    caption = f"From the second round on. Bars are 95% intervals from resampling discussions. {line}"
    return Plot("Entropy and the next shift", caption, figure)


def _side(scale: Scale) -> NDArray:
    """Return the values along either side of the square grid over which pairs of opinions are smoothed."""
    return np.linspace(scale.values[0], scale.values[-1], _POINTS)


def _local_mean(scale: Scale, pairs: NDArray, values: NDArray) -> NDArray:
    """Average the values near each point of the grid, or give NaN far from all `pairs`, which are by (value, role)."""
    known = np.isfinite(pairs).all(axis=1) & np.isfinite(values)
    across, up = _nearness(scale, pairs[known])
    weight = up @ across.T
    return (up * values[known]) @ across.T / np.where(weight > _LEAST_WEIGHT, weight, np.nan)


def _mean_shifts(scale: Scale, opinions: list[NDArray]) -> NDArray:
    """Turn discussions' opinions by (round, role) into the mean shift in a round, by (role, responder, initiator)."""
    before = np.concatenate([one[:-1] for one in opinions])
    shifts = np.concatenate([np.diff(one, axis=0) for one in opinions])
    return np.array([_local_mean(scale, before, of_role) for of_role in shifts.T])


def _attractor(scale: Scale, flow: NDArray, ends: NDArray) -> NDArray | None:
    """Find the slowest point of the flow among those where it converges and many discussions end."""
    converging = np.gradient(flow[0], axis=1) + np.gradient(flow[1], axis=0) < 0
    across, up = _nearness(scale, ends[np.isfinite(ends).all(axis=1)])
    ending = up @ across.T
    candidates = converging & (ending > ending.max() / 4)
    if not candidates.any():
        return None
    speed = np.where(candidates, np.hypot(*flow), np.inf)
    row, column = np.unravel_index(speed.argmin(), speed.shape)
    return _side(scale)[[column, row]]


def _nearness(scale: Scale, pairs: NDArray) -> NDArray:
    """Return each pair's kernel weight along each side of the grid, by (role, grid point, pair)."""
    bandwidth = max(_BANDWIDTH * scale.length, _LEAST_BANDWIDTH)
    gaps = _side(scale)[:, None] - pairs.T[:, None]
    return np.exp(-(gaps**2) / (2 * bandwidth**2))
