"""How far a forecast or a tipping point rests on the wording of its prompts."""

import numpy as np
import xarray as xr

from doxasim.forecast import wordings
from doxasim.report.parts import SERIES, Plot, Section, Table, canvas


def added_to(section: Section, result: xr.Dataset) -> Section:
    if (finding := wordings.finding(result)) is None:
        return section
    table = finding.table
    figure, axes = canvas(6.4, 0.9 + 0.35 * len(table))
    rows = np.arange(len(table))
    axes.hlines(rows, table["5%"], table["95%"], color=SERIES[0])
    axes.plot(table["mean"], rows, "o", color=SERIES[0])
    axes.set(yticks=rows, yticklabels=table.index, ylim=(len(table) - 0.5, -0.5))
    axes.set(xlabel=finding.measure[0].upper() + finding.measure[1:])
    section.lead += f" {finding.in_words()}"
    section.plots.append(Plot("Each wording by itself", "Means with 90% bands.", figure))
    section.tables.append(Table("By wording", table.reset_index(), folded=True))
    return section
