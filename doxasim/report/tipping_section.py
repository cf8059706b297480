"""The tipping point: how the chance of a flip grows with the committed share."""

from collections.abc import Sequence

import numpy as np
import xarray as xr
from matplotlib.ticker import PercentFormatter

from doxasim.forecast import tipping_points, trust
from doxasim.forecast.bands import Band
from doxasim.records import files
from doxasim.report import scale_styles, scenario_facts, share_plots
from doxasim.report.parts import GREY, SERIES, Plot, Section, Table, canvas, counted


def section(name: str, result: xr.Dataset, validations: Sequence[xr.Dataset], style: str) -> Section:
    scale = files.scale_of(result)
    trusted, notices = trust.renewed(result, validations)
    free = share_plots.of(result, result["free_shares"], style, (8.4, 2.8))
    at = "the median threshold" if np.isfinite(result.attrs["median"]) else f"{tipping_points.MOST:.0%} committed"
    return Section(
        f"Tipping point: {name}",
        tipping_points.in_words(result),
        verdict=trusted["verdict"] or "",
        answers=True,
        facts=trust.in_words(trusted) | scenario_facts.of(files.get(result, "scenario"), scale),
        notices=notices,
        plots=[curve(result), Plot(f"The free agents at {at}", free.caption, free.figure)],
        tables=[Table("The chance of a flip", result["flip_chance"].to_dataframe().reset_index(), folded=True)],
    )


def curve(result: xr.Dataset) -> Plot:
    scenario, thresholds = files.get(result, "scenario"), result["threshold"].values
    committed, sweeps = scenario["committed"], result.sizes["sweep"] - 1
    figure, axes = canvas(6.4, 3.2)
    axes.step(result["share"], result["flip_chance"], where="post", color=SERIES[0])
    low, median, high = (result.attrs[name] for name in ("low", "median", "high"))
    if np.isfinite(median):
        axes.axvspan(low, np.nan_to_num(high, nan=tipping_points.MOST), color=SERIES[0], alpha=0.12, linewidth=0)
        axes.axvline(median, color=GREY, linestyle=":")
        axes.annotate(f" median {100 * median:.3g}%", (median, 0.04))
    else:
        axes.annotate(
            f"Most draws do not flip, even at {tipping_points.MOST:.0%}", (0.03, 0.9), xycoords="axes fraction"
        )
    is_open = np.isnan(thresholds).any() or tipping_points.falls(result)
    widest = tipping_points.MOST if is_open else 1.3 * max(thresholds.max(), 2 / scenario["agents"])
    where = "on hubs" if committed["placement"] == "hubs" else "at random"
    axes.set(
        title=f"{scenario['agents']:,} agents, {counted(sweeps, 'sweep')}, {len(thresholds):,} draws",
        xlabel=scale_styles.titled(
            f"Share of agents committed to {committed['opinion']}, {where}", files.scale_of(result)
        ),
        ylabel="Chance of a flip",
        xlim=(0, min(widest, tipping_points.MOST)),
        ylim=(-0.02, 1.02),
    )
    axes.xaxis.set_major_formatter(PercentFormatter(1))
    axes.yaxis.set_major_formatter(PercentFormatter(1))
    caption = (
        "A flip is when most free agents end on the challenger's side. "
        f"The threshold's {Band.from_run(result).level:.0%} interval is shaded."
    )
    return Plot("The chance of a flip", caption, figure)
