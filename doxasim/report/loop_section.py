"""The section on a calibration loop: what it spent, where, and what that bought."""

import numpy as np
import pandas as pd
import xarray as xr

from doxasim.records import files, tidy
from doxasim.report import marks
from doxasim.report.figures import BLUE, GREY, HALF, canvas
from doxasim.report.marks import Measure
from doxasim.report.parts import Plot, Section, Table


def section(loop: xr.Dataset) -> Section:
    """Describe a loop's answer, its rounds and its audit."""
    attrs, rounds = loop.attrs, loop[["calls", "tokens", "mean", "low", "high"]].to_dataframe().reset_index()
    outcome, last = attrs["outcome"].replace("_", " "), rounds.iloc[-1]
    lead = (
        f"The expected {outcome} is {last['mean']:.3f} ({attrs['level']:.0%} interval: {last['low']:.3f} to "
        f"{last['high']:.3f}). The audit: {attrs['reason']} {attrs['advice']}"
    )
    facts = {"Stopped by": attrs["stopped_by"], "Rounds": str(len(rounds))}
    facts |= {"Calls, with the audit's": f"{attrs['calls']:,.0f}", "Tokens written": f"{attrs['tokens']:,.0f}"}
    plots, tables = [_uncertainty(loop), _answers(loop, outcome)], [Table("Rounds", rounds)]
    plots += [_spending(loop)] if {"cell_first", "cell_class"} & set(loop.coords) else []
    if loop.sizes.get("transition"):
        audit = tidy.table(loop, "audit_cell").rename(columns=lambda name: name.removeprefix("audit_"))
        plots.append(_audit(audit))
        tables.append(Table("Transitions in the audit", audit))
    return Section(lead, plots, tables, facts)


def _uncertainty(loop: xr.Dataset) -> Plot:
    figure, axes = canvas()
    axes.plot(loop["calls"], (loop["high"] - loop["low"]) / 2, "o-", color=BLUE, clip_on=False)
    caption = "The audit is paid for after the first round."
    if tolerance := files.get(loop, "settings")["tolerance"]:
        axes.axhline(tolerance, color=GREY, linestyle=":")
        caption += " The dotted line is the tolerance."
    marks.label(axes, Measure("Calls spent", low=0), Measure("Half of the interval", low=0))
    return Plot("Uncertainty against calls", caption, figure)


def _answers(loop: xr.Dataset, outcome: str) -> Plot:
    table = loop[["mean", "low", "high"]].to_dataframe()[["mean", "low", "high"]].rename(index="Round {}".format)
    caption = f"Intervals of the uncertainty that data can remove. The last holds {loop.attrs['level']:.0%} of it."
    return Plot("The forecast by round", caption, marks.intervals({"": table}, outcome.capitalize(), HALF))


def _spending(loop: xr.Dataset) -> Plot:
    """Plot the meetings that were bought: by their two opinions if they have two, and otherwise by their class."""
    title, bought = "Where the calls went", loop["meetings"].isel(round=-1).to_dataframe()
    if "cell_first" in bought:
        scale, roles = files.scale_of(loop), ("first agent", "second agent")
        counts = bought.groupby(["cell_first", "cell_second"])["meetings"].sum().unstack()
        square = counts.reindex(index=range(scale.size), columns=range(scale.size)).to_numpy(float)
        return Plot(title, "Meetings by both opinions.", marks.pair_table(scale, roles, square, np.nan_to_num(square)))
    (figure, axes), counts = canvas(), bought.groupby("cell_class")["meetings"].sum()
    axes.bar(counts.index.map("{:,g}".format), counts, color=BLUE)
    marks.label(axes, loop["cell_class"].attrs["long_name"], "Situations asked")
    return Plot(title, "Each is asked in every wording.", figure)


def _audit(table: pd.DataFrame) -> Plot:
    (figure, axes), measures = canvas(height=3.4), dict(list(table.groupby("measure")))
    for index, rows in enumerate(measures.values()):
        sizes, style = 8 + 80 * rows["meetings"] / table["meetings"].max(), marks.dot(index)
        axes.scatter(rows["expected"], rows["real"], sizes, style["color"], marker=style["marker"], alpha=0.6, lw=0)
    axes.axline((0, 0), slope=1, color=GREY, linestyle=":")
    marks.label(axes, "The fit expects", "The audit found")
    marks.name_series(figure, measures, marks.dot)
    return Plot("Transitions in the audit", "Each dot is a cell; a larger one met more often.", figure)
