"""The section on who persuades whom, with the content of Cau et al.'s Figures 9 to 11."""

import numpy as np
import xarray as xr

from doxasim.analysis.significance import LEVEL
from doxasim.records import files
from doxasim.report import marks
from doxasim.report.figures import HALF, WIDE, panels
from doxasim.report.parts import Plot, Section, Table, shortened
from doxasim.scales.scale import Scale

_MOST_CONDITIONS = 20


def section(result: xr.Dataset) -> Section:
    """Describe the chances of a step toward the opponent: by pair of opinions, by side and by condition."""
    # The first condition and the first neighbourhood pool all the others.
    scale, pooled = files.scale_of(result), result.isel(condition=0, neighbourhood=0)
    shown = result.isel(condition=slice(_MOST_CONDITIONS + 1))
    apart = shown.isel(condition=slice(1, None)) if shown.sizes["condition"] > 1 else shown
    plots = [_plot_by_opinion(pooled, scale), _plot_drift(shown, scale)]
    plots += [_plot_sides(apart.sel(neighbourhood=around)) for around in result["neighbourhood"].values]
    columns, tables = [str(key).removeprefix("side_") for key in result if str(key).startswith("side_")], []
    for title, prefix in {"Low and high": "side_", "All pairs": ""}.items():
        rows = result[[prefix + column for column in columns]].to_dataframe().reset_index()
        tables.append(Table(title, rows[rows[f"{prefix}debates"] > 0]))
    return Section(_lead(pooled, scale), plots, tables)


def _lead(pooled: xr.Dataset, scale: Scale) -> str:
    """Write the section's opening sentences: how often each side persuades the other, and the difference."""
    up, down = f"{pooled['low_to_high']:.1%}", f"{pooled['high_to_low']:.1%}"
    if scale.ordered:
        lead = (
            f"A low discussant steps toward a high opponent in {up} of their debates, and a high one toward a low "
            f"one in {down}. The agreement drift is {pooled['drift']:+.3f}"
        )
    else:
        lead = (
            f"A discussant adopts “{scale.labels[-1]}” from an opponent in {up} of their debates, and gives it up for "
            f"an opponent's choice in {down}. The drift toward it is {pooled['drift']:+.3f}"
        )
    if pooled["drift_low"].notnull():
        lead += f" (95% interval: {pooled['drift_low']:+.3f} to {pooled['drift_high']:+.3f})"
    return f"{lead}."


def _plot_by_opinion(pooled: xr.Dataset, scale: Scale) -> Plot:
    caption = (
        f"Pooled. {marks.unsure_marks(scale)} mark cells that the exact test, with Holm's correction, does not "
        f"set apart at {LEVEL}."
    )
    cells = pooled["probability"].values, pooled["debates"].values, ~(pooled["p_holm"].values < LEVEL)
    return Plot("P(toward) by both opinions", caption, marks.pair_table(scale, ("discussant", "opponent"), *cells))


def _plot_drift(result: xr.Dataset, scale: Scale) -> Plot:
    table = result[["drift", "drift_low", "drift_high"]].to_dataframe()
    unit = "Up less down" if scale.ordered else "Adopted less given up"
    figure = marks.intervals({"": table}, unit, HALF if len(table) < 8 else WIDE, mark=0)
    title = "Agreement drift" if scale.ordered else f"Drift toward {scale.labels[-1]}"
    return Plot(title, "With 95% intervals from the differences between whole runs.", figure)


def _plot_sides(result: xr.Dataset) -> Plot:
    """Plot a table of low against high for each condition, within one class of neighbourhood."""
    names, sides = result["condition"].values, ["low", "high"]
    figure, listed = panels(len(names), 5, 1.5 + 0.13 * names[0].count(", "), HALF if len(names) <= 2 else WIDE)
    for axes, name, chance, p in zip(
        listed, names, result["side_probability"].values, result["side_p_permutation"].values, strict=True
    ):
        marks.draw_cells(axes, np.where(p < LEVEL, chance, 0), marks.written(chance, ".2f", p >= LEVEL), "Blues", 1, 9)
        axes.set(xticks=[0, 1], yticks=[0, 1], xticklabels=sides, yticklabels=sides, aspect="equal")
        axes.set_title("\n".join(shortened(part, 24) for part in name.split(", ")), size=8)
    figure.supxlabel("Opponent")
    figure.supylabel("Discussant")
    around = result["neighbourhood"].item()
    title = "P(toward), low and high" + ("" if around == "all" else f": {around} neighbourhoods")
    return Plot(title, f"Among unequal pairs. Brackets mark cells with a permutation p of {LEVEL} or more.", figure)
