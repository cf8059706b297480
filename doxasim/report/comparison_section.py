"""The influence law's ablations and variants, ranked by how well they predict."""

import numpy as np
import xarray as xr

from doxasim.records import files
from doxasim.report import posterior_plots
from doxasim.report.parts import GREY, SERIES, Plot, Section, Table, canvas


def section(name: str, comparison: xr.Dataset) -> Section:
    variants = comparison["variant"].values
    figure, axes = canvas(8.4, 1.4 + 0.3 * len(variants))
    for index, left_out in enumerate(comparison["left_out"].values):
        part = comparison.sel(left_out=left_out)
        heights = np.arange(len(variants)) + posterior_plots.offset(index, 2)
        label = f"leaving out {left_out}"
        axes.barh(heights, part["difference"], 0.35, xerr=part["difference_se"], color=SERIES[index], label=label)
    axes.set_xscale("symlog", linthresh=10)
    axes.xaxis.set_major_formatter("{x:,.0f}")
    axes.axvline(0, color=GREY, linewidth=0.6)
    axes.set(yticks=range(len(variants)), yticklabels=variants, ylim=(len(variants) - 0.5, -0.5))
    axes.set(xlabel="Expected log predictive density, against the full law (logarithmic past 10)")
    figure.legend(loc="outside upper center", ncols=2)
    caption = "Further left is worse. Bars have one paired standard error. Rows of one discussion are dependent."
    return Section(
        f"Comparison: {name}",
        f"Leaving out whole discussions, {variants[0]} predicts best and {variants[-1]} worst.",
        notices=files.notices_of(comparison),
        plots=[Plot("Ablations and variants by PSIS-LOO", caption, figure)],
        tables=[Table("Scores", comparison.to_dataframe(["left_out", "variant"]).reset_index(), folded=True)],
    )
