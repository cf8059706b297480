"""Who persuades whom, with the content of Cau et al.'s Figures 9 to 11."""

import numpy as np
import xarray as xr

from doxasim.calibrate.significance import LEVEL
from doxasim.records import files
from doxasim.report import opinion_plots
from doxasim.report.parts import GREY, INK, SERIES, Plot, Section, Table, canvas

_COLUMNS = 5
_MOST_CONDITIONS = 20


def section(name: str, result: xr.Dataset) -> Section:
    pooled = result.isel(condition=0, neighbourhood=0)
    interval = f" (95% interval: {pooled['drift_low']:+.3f} to {pooled['drift_high']:+.3f})" * bool(
        pooled["drift_low"].notnull()
    )
    shown = result.isel(condition=slice(int(result.sizes["condition"] > 1), _MOST_CONDITIONS + 1))
    caption = f"Pooled. Brackets mark cells that the exact test, with Holm's correction, does not set apart at {LEVEL}."
    plots = [
        Plot(
            "P(toward) by both opinions",
            caption,
            opinion_plots.pair_table(pooled["probability"].values, ~(pooled["p_holm"].values < LEVEL)),
        ),
        _drift(result.isel(condition=slice(_MOST_CONDITIONS + 1))),
        *(_sides(shown.sel(neighbourhood=around)) for around in result["neighbourhood"].values),
    ]
    sides = [name for name in result if str(name).startswith("side_")]
    cells = [str(name).removeprefix("side_") for name in sides]
    return Section(
        f"Transitions: {name}",
        f"A low discussant steps toward a high opponent in {pooled['low_to_high']:.1%} of their debates, and a high "
        f"one toward a low one in {pooled['high_to_low']:.1%}. "
        f"The agreement drift is {pooled['drift']:+.3f}{interval}.",
        answers=True,
        notices=files.get(result, "notices"),
        plots=plots,
        tables=[
            Table("Low and high", result[sides].to_dataframe().query("side_debates > 0").reset_index(), True),
            Table("All pairs", result[cells].to_dataframe().query("debates > 0").reset_index(), True),
        ],
    )


def _drift(result: xr.Dataset) -> Plot:
    rows = np.arange(result.sizes["condition"])
    figure, axes = canvas(4.2 if len(rows) < 8 else 8.4, max(2, 0.9 + 0.24 * len(rows)))
    axes.hlines(rows, result["drift_low"], result["drift_high"], color=SERIES[0])
    axes.plot(result["drift"], rows, "o", color=SERIES[0], markersize=4)
    axes.axvline(0, color=GREY, linewidth=0.6)
    labels = [label[-50:] for label in result["condition"].values]
    axes.set(yticks=rows, yticklabels=labels, ylim=(len(rows) - 0.5, -0.5), xlabel="Up less down")
    return Plot("Agreement drift", "With 95% intervals from resampling whole runs.", figure)


def _sides(result: xr.Dataset) -> Plot:
    count = result.sizes["condition"]
    rows, lines = -(-count // _COLUMNS), result["condition"].values[0].count(", ")
    columns = min(count, _COLUMNS)
    width = 4.2 if count <= _COLUMNS // 2 else 8.4
    figure, grid = canvas(width, rows * (1.5 + 0.13 * lines) + 0.4, rows, columns, squeeze=False)
    for spare in grid.flat[count:]:
        spare.remove()
    for axes, condition in zip(grid.flat, result["condition"].values, strict=False):
        one = result.sel(condition=condition)
        chance, apart = one["side_probability"].values, one["side_p_permutation"].values < LEVEL
        axes.imshow(np.where(apart, chance, np.nan), cmap="Blues", vmin=0, vmax=1)
        for row, column in np.argwhere(np.isfinite(chance)):
            colour = GREY if not apart[row, column] else "white" if chance[row, column] > 0.6 else INK
            text = f"{chance[row, column]:.2f}"
            axes.text(column, row, text if apart[row, column] else f"({text})", ha="center", va="center", color=colour)
        axes.set(xticks=[0, 1], yticks=[0, 1], xticklabels=["low", "high"], yticklabels=["low", "high"])
        axes.set_title("\n".join(part[-22:] for part in condition.split(", ")), size=8)
    figure.supxlabel("Opponent", size=9)
    figure.supylabel("Discussant", size=9)
    around = result["neighbourhood"].item()
    title = "P(toward), low and high" + f": {around} neighbourhoods" * (around != "all")
    return Plot(title, f"Among unequal pairs. Brackets mark cells with a permutation p of {LEVEL} or more.", figure)
