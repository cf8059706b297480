"""How far a forecast or a tipping point rests on a condition, such as the wording of its prompts."""

import textwrap

import numpy as np
import xarray as xr

from doxasim.forecast import by_condition
from doxasim.report.parts import SERIES, Plot, Section, Table, canvas


def added_to(section: Section, result: xr.Dataset) -> Section:
    for finding in by_condition.findings(result):
        table = finding.table
        figure, axes = canvas(6.4, 0.9 + 0.35 * len(table))
        rows = np.arange(len(table))
        axes.hlines(rows, table["low"], table["high"], color=SERIES[0])
        axes.plot(table["mean"], rows, "o", color=SERIES[0])
        labels = [textwrap.shorten(value, 40, placeholder="…") for value in table.index]
        axes.set(yticks=rows, yticklabels=labels, ylim=(len(table) - 0.5, -0.5), ylabel=finding.key)
        axes.set(xlabel=finding.measure[0].upper() + finding.measure[1:])
        section.lead += f" {finding.in_words()}"
        bands = " or ".join(f"{level:.0%}" for level in table["level"].unique())
        section.plots.append(Plot(f"Each {finding.key} by itself", f"Means with {bands} bands.", figure))
        section.tables.append(Table(f"By {finding.key}", table.reset_index(), folded=True))
    return section
