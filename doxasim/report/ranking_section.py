"""Laws side by side on the same held-out units."""

import numpy as np
import xarray as xr

from doxasim.forecast.trust import tested_on
from doxasim.records import files
from doxasim.report import scale_styles
from doxasim.report.parts import GREY, INK, SERIES, Plot, Section, Table, canvas, shortened
from doxasim.validate import ranking

_BASELINES = {"crps_replay": ("replay", "--"), "crps_no_change": ("no change", ":")}


def section(name: str, ranked: xr.Dataset) -> Section:
    unit = str(ranked["unit_crps"].dims[1])
    return Section(
        f"Laws compared: {name}",
        ranking.in_words(ranked),
        answers=True,
        facts={"Tested on": tested_on(ranked.attrs["units"], unit, ranked.attrs["method"])},
        notices=files.notices_of(ranked),
        plots=[plot(ranked)],
        tables=[Table("Scores", ranked.drop_dims(unit).to_dataframe().reset_index())],
    )


def plot(ranked: xr.Dataset) -> Plot:
    laws = [shortened(name, 28) for name in ranked["law"].values]
    figure, axes = canvas(8.4, 1.3 + 0.32 * len(laws))
    rows, errors = np.arange(len(laws)), np.nan_to_num(ranked["behind_se"].values)
    axes.barh(rows, ranked["crps"], 0.6, color=[SERIES[0]] + [GREY] * (len(laws) - 1), alpha=0.55)
    axes.errorbar(ranked["crps"], rows, xerr=errors, color=INK, linestyle="", linewidth=1.2)
    for key, (label, style) in _BASELINES.items():
        if np.isfinite(ranked.attrs[key]):
            axes.axvline(ranked.attrs[key], color=INK, linestyle=style, linewidth=1, label=label)
    scale = files.scale_of(ranked)
    measure = scale_styles.titled("steps", scale) if scale.ordered else "shares of the agents"
    axes.set(yticks=rows, yticklabels=laws, ylim=(len(laws) - 0.5, -0.5), xlabel=f"Held-out CRPS, in {measure}")
    figure.legend(loc="outside upper center", ncols=2)
    caption = "Less is better. A whisker is one standard error of the paired difference from the best law."
    return Plot("Laws on the same held-out data", caption, figure)
