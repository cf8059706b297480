"""Plots on either opinion scale: shares over time, time averages and 7x7 tables."""

from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.ticker import MaxNLocator, PercentFormatter
from numpy.typing import NDArray

from doxasim.records.scale import LEVELS, OPINION_NAMES, OPINIONS
from doxasim.report.parts import INK, canvas
from doxasim.surrogate.rules import opinions_of

# Red to green. The greens lean to blue and each arm darkens outward, so the order survives colour blindness.
COLOURS = ("#8f1d14", "#dd5f1b", "#f2b06a", "#9a9a9a", "#86d0c4", "#1f9e89", "#00503f")
_DASHES: list[Any] = ["--"] * 3 + [":"] + ["-"] * 3


def scale(levels: int) -> list[tuple[int, str, str, Any]]:
    """Each opinion with its name, colour and dashes. The five stances are the seven without the mild ones."""
    kept = OPINIONS.tolist() if levels == LEVELS else [0, 1, 3, 5, 6]
    return [(x, OPINION_NAMES[i], COLOURS[i], _DASHES[i]) for x, i in zip(opinions_of(levels), kept, strict=True)]


def shares_over_time(axes: Axes, mean: NDArray, band: NDArray | None = None, real: NDArray | None = None) -> None:
    """`mean` and `real` are (sweep, opinion), and `band` is (low or high, sweep, opinion)."""
    sweeps = np.arange(len(mean))
    for opinion, (_, _, colour, dashes) in enumerate(scale(mean.shape[1])):
        if band is not None:
            axes.fill_between(sweeps, *band[..., opinion], color=colour, alpha=0.2, linewidth=0)
        axes.plot(sweeps, mean[:, opinion], dashes, color=colour, linewidth=1.6)
        if real is not None:
            axes.plot(sweeps, real[:, opinion], "o", color=colour, markersize=2.2, zorder=3)
    axes.set(xlabel="Sweep", ylabel="Share of agents", ylim=(0, 1.02), xlim=(0, max(1, len(mean) - 1)))
    axes.xaxis.set_major_locator(MaxNLocator(5, integer=True))
    axes.yaxis.set_major_formatter(PercentFormatter(1))


def time_average(axes: Axes, mean: NDArray, band: NDArray | None = None, real: NDArray | None = None) -> None:
    opinions, _, colours, _ = zip(*scale(len(mean)), strict=True)
    axes.bar(opinions, mean, color=colours)
    if band is not None:
        axes.vlines(opinions, *band, color=INK, linewidth=1)
    if real is not None:
        axes.plot(opinions, real, "D", color=INK, markerfacecolor="white", markersize=5, clip_on=False, zorder=3)
    axes.set(xlabel="Opinion", ylabel="Time-averaged share", ylim=(0, 1.02), xticks=opinions)
    axes.yaxis.set_major_formatter(PercentFormatter(1))


def add_legend(figure: Figure, levels: int, location: str = "outside right center", columns: int = 1) -> None:
    listed = scale(levels)[:: -1 if columns == 1 else 1]
    handles = [
        Line2D([], [], color=colour, linestyle=dashes, label=f"{x} {name}") for x, name, colour, dashes in listed
    ]
    figure.legend(handles=handles, loc=location, ncols=columns)  # type: ignore[call-overload]


def pair_table(values: NDArray, faint: NDArray | None = None) -> Figure:
    """Probabilities by (discussant, opponent). NaN cells are blank and `faint` ones are in brackets."""
    figure, axes = canvas(3.9, 3.4)
    axes.imshow(values, cmap="Blues", vmin=0, vmax=1)
    for discussant, opponent in zip(*np.nonzero(~np.isnan(values)), strict=True):
        value = values[discussant, opponent]
        text = f"{value:.2f}".removeprefix("0")
        text = f"({text})" if faint is not None and faint[discussant, opponent] else text
        colour = "white" if value > 0.6 else INK
        axes.text(opponent, discussant, text, ha="center", va="center", size=7.5, color=colour)
    axes.set(xlabel="Opponent's opinion", ylabel="Discussant's opinion", xticks=range(LEVELS), yticks=range(LEVELS))
    axes.spines[:].set_visible(False)
    return figure
