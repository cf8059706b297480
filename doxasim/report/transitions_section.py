"""Who persuades whom, with the content of Cau et al.'s Figures 9 to 11."""

import numpy as np
import pandas as pd
import xarray as xr
from matplotlib.axes import Axes
from matplotlib.ticker import MaxNLocator

from doxasim.analysis.significance import LEVEL
from doxasim.records import files
from doxasim.report import pair_plots
from doxasim.report.parts import GREY, INK, SERIES, Plot, Section, Table, canvas, panels
from doxasim.scales.scale import Scale

_COLUMNS = 5
_MOST_CONDITIONS = 20


def section(name: str, result: xr.Dataset) -> Section:
    # The first condition and the first neighbourhood pool all the others.
    scale, pooled = files.scale_of(result), result.isel(condition=0, neighbourhood=0)
    shown = result.isel(condition=slice(_MOST_CONDITIONS + 1))
    apart = shown.isel(condition=slice(1, None)) if shown.sizes["condition"] > 1 else shown
    plots = [_by_opinion(pooled, scale), _drift(shown, scale)]
    plots += [_sides(apart.sel(neighbourhood=around)) for around in result["neighbourhood"].values]
    by_side = [str(key) for key in result if str(key).startswith("side_")]
    by_pair = [key.removeprefix("side_") for key in by_side]
    return Section(
        f"Transitions: {name}",
        _lead(pooled, scale),
        answers=True,
        notices=files.notices_of(result),
        plots=plots,
        tables=[
            Table("Low and high", _rows(result[by_side], "side_debates"), folded=True),
            Table("All pairs", _rows(result[by_pair], "debates"), folded=True),
        ],
    )


def _rows(cells: xr.Dataset, count: str) -> pd.DataFrame:
    """Without the cells in which nobody debated."""
    rows = cells.to_dataframe().reset_index()
    return rows[rows[count] > 0]


def _lead(pooled: xr.Dataset, scale: Scale) -> str:
    up, down = f"{pooled['low_to_high']:.1%}", f"{pooled['high_to_low']:.1%}"
    if scale.ordered:
        lead = (
            f"A low discussant steps toward a high opponent in {up} of their debates, and a high one toward a low "
            f"one in {down}. The agreement drift is"
        )
    else:
        lead = (
            f"A discussant adopts “{scale.labels[-1]}” from an opponent in {up} of their debates, and gives it up for "
            f"an opponent's choice in {down}. The drift toward it is"
        )
    lead += f" {pooled['drift']:+.3f}"
    if pooled["drift_low"].notnull():
        lead += f" (95% interval: {pooled['drift_low']:+.3f} to {pooled['drift_high']:+.3f})"
    return f"{lead}."


def _by_opinion(pooled: xr.Dataset, scale: Scale) -> Plot:
    significant = pooled["p_holm"].values < LEVEL
    figure = pair_plots.probabilities(scale, pooled["probability"].values, ~significant, pooled["debates"].values)
    caption = (
        f"Pooled. {pair_plots.marks(scale)} mark cells that the exact test, with Holm's correction, does not set "
        f"apart at {LEVEL}."
    )
    return Plot("P(toward) by both opinions", caption, figure)


def _drift(result: xr.Dataset, scale: Scale) -> Plot:
    rows = np.arange(result.sizes["condition"])
    figure, axes = canvas(4.2 if len(rows) < 8 else 8.4, max(2, 0.9 + 0.24 * len(rows)))
    axes.hlines(rows, result["drift_low"], result["drift_high"], color=SERIES[0])
    axes.plot(result["drift"], rows, "o", color=SERIES[0], markersize=4)
    axes.axvline(0, color=GREY, linewidth=0.6)
    axes.xaxis.set_major_locator(MaxNLocator(5))
    labels = [label[-50:] for label in result["condition"].values]
    unit = "Up less down" if scale.ordered else "Adopted less given up"
    axes.set(yticks=rows, yticklabels=labels, ylim=(len(rows) - 0.5, -0.5), xlabel=unit)
    title = "Agreement drift" if scale.ordered else f"Drift toward {scale.labels[-1]}"
    return Plot(title, "With 95% intervals from the differences between whole runs.", figure)


def _sides(result: xr.Dataset) -> Plot:
    names = result["condition"].values
    width = 4.2 if len(names) <= _COLUMNS // 2 else 8.4
    height = 1.5 + 0.13 * names[0].count(", ")
    figure, listed = panels(len(names), min(len(names), _COLUMNS), width, height, margin=0.4)
    for axes, condition in zip(listed, names, strict=True):
        _draw_sides(axes, result.sel(condition=condition))
        axes.set_title("\n".join(part[-22:] for part in condition.split(", ")), size=8)
    figure.supxlabel("Opponent", size=9)
    figure.supylabel("Discussant", size=9)
    title, around = "P(toward), low and high", result["neighbourhood"].item()
    if around != "all":
        title += f": {around} neighbourhoods"
    return Plot(title, f"Among unequal pairs. Brackets mark cells with a permutation p of {LEVEL} or more.", figure)


def _draw_sides(axes: Axes, condition: xr.Dataset) -> None:
    chance = condition["side_probability"].values
    significant = condition["side_p_permutation"].values < LEVEL
    axes.imshow(np.where(significant, chance, np.nan), cmap="Blues", vmin=0, vmax=1)
    for row, column in np.argwhere(np.isfinite(chance)):
        text = f"{chance[row, column]:.2f}"
        if significant[row, column]:
            colour = "white" if chance[row, column] > 0.6 else INK
            axes.text(column, row, text, ha="center", va="center", color=colour)
        else:
            axes.text(column, row, f"({text})", ha="center", va="center", color=GREY)
    axes.set(xticks=[0, 1], yticks=[0, 1], xticklabels=["low", "high"], yticklabels=["low", "high"])
