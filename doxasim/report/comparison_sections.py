"""The sections on a contrast of scenarios, and on the robustness of a forecast."""

import numpy as np
import pandas as pd
import xarray as xr

from doxasim.forecast import comparison_words
from doxasim.forecast.bands import Band
from doxasim.report import marks
from doxasim.report.figures import ORANGE, WIDE, canvas
from doxasim.report.marks import Measure
from doxasim.report.parts import Plot, Section, Table


def contrast(result: xr.Dataset) -> Section:
    table = Table("Each scenario", _scenarios(result).rename_axis("scenario").reset_index(), folded=False)
    return Section(comparison_words.of_contrast(result), [contrast_plot(result)], [table])


def _scenarios(result: xr.Dataset) -> pd.DataFrame:
    return pd.DataFrame(
        np.vstack([result["mean"], result["band"]]).T, result["scenario"].values, ["mean", "low", "high"]
    )


def contrast_plot(result: xr.Dataset) -> Plot:
    """Plot each scenario's outcome above the difference, with the interval and the range of single runs apart."""
    figure, (above, below) = canvas(6.4, 2.4 + 0.25 * result.sizes["scenario"], 2)
    marks.draw_intervals(above, [_scenarios(result)], comparison_words.outcome_of(result).capitalize())
    mean = result["difference"].mean().item()
    rows = {"expected": [mean, *result["interval"].values], "in single runs": [mean, *result["single_run"].values]}
    what = "Second minus first" if result.sizes["scenario"] == 2 else "Second change minus first change"
    marks.draw_intervals(below, [pd.DataFrame(rows).T], what, mark=0)
    caption = (
        f"Means with {result.attrs['level']:.0%} intervals. Only that of the expected difference leaves out chance."
    )
    return Plot("The contrast", caption, figure)


def robustness(result: xr.Dataset) -> Section:
    rows = result[["assumption", "value", "agents", "draws", "mean", "low", "high"]].to_dataframe()
    table = Table("Each variant", rows.join(result["chance"].to_pandas()))
    return Section(comparison_words.of_robustness(result), [robustness_plot(result)], [table])


def robustness_plot(result: xr.Dataset) -> Plot:
    """Plot the main measure and the outcome whose chance varies most, with a row for each variant."""
    is_own = (result["assumption"] == "size") & (result["agents"] == result.attrs["agents"])
    names = [
        x + " (as forecast)" * own
        for x, own in zip(comparison_words.labels(result), is_own.values.tolist(), strict=True)
    ]
    chance = result["chance"].isel(outcome=int(result["chance"].std("variant").values.argmax()))
    bounds = [Band(int(draws)).of_chance(own).values for own, draws in zip(chance, result["draws"], strict=True)]
    tables = result[["mean", "low", "high"]].to_dataframe(), pd.DataFrame(np.column_stack([chance, bounds]))
    shown = result.attrs["measure"].removeprefix("the "), f"chance of {chance['outcome'].item()}"
    figure, panels = canvas(WIDE, 1.2 + 0.26 * len(names), 1, 2, sharey=True)
    overturned = np.flatnonzero(result["overturns"].any("conclusion"))
    for axes, table, what, form in zip(panels, tables, shown, (Measure, Measure.share), strict=True):
        marks.draw_intervals(
            axes, [table.set_axis(names)], form(what.capitalize()), table.iloc[is_own.values.argmax(), 0]
        )
        (crosses,) = axes.plot(table.iloc[overturned, 0], overturned, "X", color=ORANGE, markersize=8)
    if len(overturned):
        figure.legend([crosses], ["overturns a conclusion"], loc="outside upper right")
    caption = "Left: means with their bands. Right: 90% confidence intervals. The dotted lines are the forecast's own."
    return Plot("What the forecast rests on", caption, figure)
