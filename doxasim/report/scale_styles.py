"""How a scale shows in a plot: its lines, ticks and legend, thinned where there are many opinions."""

import math
from typing import Any

import numpy as np
from matplotlib.artist import Artist
from matplotlib.axis import Axis
from matplotlib.cm import ScalarMappable
from matplotlib.colors import ListedColormap, Normalize
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.patches import Patch
from matplotlib.ticker import MaxNLocator
from numpy.typing import NDArray

from doxasim.report.figures import BLUE
from doxasim.report.parts import shortened
from doxasim.scales.scale import Scale

MOST_NAMED = 11
SPREADS: dict[float, Any] = {
    level: {"color": BLUE, "alpha": alpha, "linewidth": 0} for level, alpha in ((0.5, 0.3), (0.8, 0.15))
}
"""How a slider's plots fill the ranges that hold these shares of the agents."""
_UNNAMED: dict[str, Any] = {"color": "#c9ced3", "linestyle": "-", "linewidth": 0.7, "zorder": 1}
_DASHES_BY_SIDE = {-1: "--", 0: ":", 1: "-"}
# Many choices share colours, and those that do differ in their dashes.
_DASHES_BY_REPEAT = ("-", "--", ":", "-.", (0, (8, 2)), (0, (1, 3)), (0, (5, 1, 1, 1, 1, 1)))
_MOST_UPRIGHT_LETTERS = 24
_MOST_LETTERS_LISTED = 60


def is_long(scale: Scale) -> bool:
    """Say whether an ordered scale has too many opinions to name each one."""
    return scale.ordered and scale.size > MOST_NAMED


def named(scale: Scale, commonness: NDArray) -> NDArray:
    """Return the indices of the opinions that a plot tells apart: all, or only the most common of many choices."""
    if scale.ordered:
        return np.arange(scale.size)
    return np.sort(np.argsort(-commonness, kind="stable")[:MOST_NAMED])


def lines(scale: Scale, commonness: NDArray) -> list[dict[str, Any]]:
    """Return Matplotlib's options for each opinion's line."""
    colours, styles = scale.colours, [_UNNAMED] * scale.size
    for index in named(scale, commonness):
        if scale.ordered:
            dashes: Any = _DASHES_BY_SIDE[int(scale.sides[index])]
        else:
            repeats = colours[:index].count(colours[index])
            dashes = _DASHES_BY_REPEAT[repeats % len(_DASHES_BY_REPEAT)]
        styles[index] = {"color": colours[index], "linestyle": dashes, "linewidth": 1.6}
    return styles


def ticked(scale: Scale) -> NDArray:
    """Return the indices of the opinions that get a tick. On a long scale these are round values."""
    if not is_long(scale):
        return np.arange(scale.size)
    round_values = MaxNLocator(5, integer=scale.step >= 1, steps=[1, 2, 5, 10]).tick_values(
        scale.values[0], scale.values[-1]
    )
    return np.flatnonzero(np.isin(scale.values, np.round(round_values, 9)))


def set_ticks(axis: Axis, positions: Any, labels: list[str]) -> None:
    """Put labels on an axis, and slant them if they would run into each other."""
    texts = [shortened(label, 18) for label in labels]
    crowded = len(texts) * max(map(len, texts)) > _MOST_UPRIGHT_LETTERS
    if crowded and axis is axis.axes.xaxis:
        axis.set_ticks(positions, texts, rotation=45, ha="right", rotation_mode="anchor")
    else:
        axis.set_ticks(positions, texts)


def tick_opinions(axis: Axis, scale: Scale) -> None:
    """Label an axis whose coordinates are the scale's values."""
    indices = ticked(scale)
    set_ticks(axis, scale.values[indices], [scale.labels[index] for index in indices])


def add_legend(figure: Figure, scale: Scale, commonness: NDArray, below: bool = False, filled: bool = False) -> None:
    """Name the opinions' colours at the right of the figure or below it. A long scale gets a colour bar."""
    if scale.is_slider and filled:
        ranges = [Patch(**style, label=f"middle {level:.0%} of the agents") for level, style in SPREADS.items()]
        figure.legend(
            handles=[Line2D([], [], color=BLUE, label="median"), *ranges], loc="outside lower center", ncols=3
        )
        return
    if is_long(scale):
        ends = Normalize(scale.values[0] - scale.step / 2, scale.values[-1] + scale.step / 2)
        colours = ScalarMappable(ends, ListedColormap(scale.colours))
        bar = figure.colorbar(colours, ax=figure.axes, label=titled("Opinion", scale), pad=0.02)
        tick_opinions(bar.ax.yaxis, scale)
        return
    shown, styles = named(scale, commonness), lines(scale, commonness)
    if scale.ordered and not below:
        shown = shown[::-1]
    handles: list[Artist] = [
        Patch(color=scale.colours[index]) if filled else Line2D([], [], **styles[index]) for index in shown
    ]
    labels = [shortened(described(scale, index), 24) for index in shown]
    if len(shown) < scale.size:
        handles.append(Patch(visible=False) if filled else Line2D([], [], **_UNNAMED))
        labels.append(f"{scale.size - len(shown)} others")
    if not below:
        figure.legend(handles, labels, loc="outside right center", title=titled("Opinion", scale))
        return
    size = 7 if figure.get_figwidth() < 5 else 9
    column_inches = (0.6 * max(map(len, labels)) + 4) * size / 72
    columns = max(1, int(figure.get_figwidth() / column_inches))
    figure.legend(handles, labels, loc="outside lower center", ncols=columns, fontsize=size, columnspacing=1)
    figure.set_figheight(figure.get_figheight() + 1.5 * size / 72 * math.ceil(len(labels) / columns))


def described(scale: Scale, index: int) -> str:
    """Write an opinion with its meaning, as in "6 strongly agree"."""
    label, name = scale.labels[index], scale.names[index]
    return label if name == label else f"{label} {name}"


def in_brief(scale: Scale) -> str:
    """Write the scale as users do or, where that is long, give its size."""
    if len(str(scale)) <= _MOST_LETTERS_LISTED:
        return str(scale)
    if scale.ordered:
        return f"{scale.size} opinions, from {scale.labels[0]} to {scale.labels[-1]}"
    return f"{scale.size} unordered choices"


def titled(what: str, scale: Scale) -> str:
    """Add the scale to the title of an axis or a legend, unless its opinions are words, which name themselves."""
    return what if scale.words else f"{what} (scale {scale})"


def colours_in_words(scale: Scale) -> str:
    """Explain the colours of a numbered scale, for the caption of a plot that is too small for a legend."""
    ends = f"From {described(scale, 0)} (dark red) to {described(scale, scale.top)} (dark green)."
    if scale.is_slider:
        return "The line is the median, and the shades hold the middle 50% and 80% of the agents."
    return "" if scale.words else ends
