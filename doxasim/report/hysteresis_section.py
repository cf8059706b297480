"""Hysteresis: the loop that a society takes under a pressure that comes and goes, and which topics lock in."""

from collections.abc import Sequence

import numpy as np
import xarray as xr
from matplotlib.axes import Axes

from doxasim.forecast import hysteresis
from doxasim.forecast.bands import Band
from doxasim.report import forecast_section, marks
from doxasim.report.figures import BLUE, GREY, INK, ORANGE, WIDE, canvas, panels
from doxasim.report.marks import Measure
from doxasim.report.parts import Plot, Section, Table, shortened

_MOST_LOOPS, _MOST_ROWS = 12, 120


def section(result: xr.Dataset, validations: Sequence[xr.Dataset], style: str) -> Section:
    """Describe one result of `hysteresis`. Those of the `validations` that are of its fit count toward its verdict."""
    table = hysteresis.by_case(result)
    plots = [_locked_in(result), loops(result)] if len(table) > 1 else [loops(result)]
    made = Section(hysteresis.in_words(result), plots, [Table("Tipping pressures", table.reset_index())])
    return forecast_section.with_trust(made, result, validations, {})


def main_plot(result: xr.Dataset) -> Plot:
    """Plot the loop or, for more cases than can each have one, which of them lock in."""
    return _locked_in(result) if hysteresis.cases(result).nunique() > _MOST_LOOPS else loops(result)


def loops(result: xr.Dataset) -> Plot:
    """Plot the loop of each case, or of a spread of them, with any real runs over it."""
    labels, (first, second) = hysteresis.by_case(result).index, result["side"].values.tolist()
    real = result["real_case"].values if "real_case" in result else np.array([])
    if len(labels) > _MOST_LOOPS and labels.isin(real).any():
        labels = labels[labels.isin(real)]
    shown, of_draws = labels[marks.spread_evenly(len(labels), _MOST_LOOPS)], hysteresis.cases(result)
    figure, listed = panels(len(shown), 3, 2.1) if len(shown) > 1 else panels(1, 1, 3.0, 6.4)
    for axes, label in zip(listed, shown, strict=True):
        _draw_loop(axes, result, result["share"].values[of_draws == label], np.flatnonzero(real == label))
        axes.set_title(shortened(label, 40))
    figure.supxlabel(f"Joiners, as a share of the agents: for {first} on the left, and for {second} on the right")
    figure.supylabel(f"Share on the side of {second}, of those on either side")
    keys = {
        line.get_label(): line for axes in listed for line in axes.lines if not str(line.get_label()).startswith("_")
    }
    figure.legend(keys.values(), list(map(str, keys)), loc="outside upper center", ncols=3)
    caption = "Lines: the median forecast, with its 90% band. Where they lie apart, the society's history decides."
    cut = f" {len(shown)} of {of_draws.nunique():,} cases are drawn." if len(shown) < of_draws.nunique() else ""
    return Plot("The loop", caption + cut, figure)


def _draw_loop(axes: Axes, result: xr.Dataset, share: np.ndarray, runs: np.ndarray) -> None:
    pressure, (first, second) = result["pressure"].values, result["side"].values.tolist()
    peak, band = int(pressure.argmax()), Band(len(share)).bounds(share)
    for leg, colour, side in (slice(1, peak + 1), ORANGE, second), (slice(peak, None), BLUE, first):
        axes.plot(pressure[leg], np.median(share, axis=0)[leg], color=colour, label=f"forecast, pushed toward {side}")
        axes.fill_between(pressure[leg], *band[:, leg], color=colour, alpha=0.18, linewidth=0)
    for run in runs:
        real = result["real_pressure"].values[run, 1:], result["real_share"].values[run, 1:]
        # No line leads across a jump in the pressure.
        jumps = 1 + np.flatnonzero(np.abs(np.diff(real[0])) > 0.25 * pressure.max())
        axes.plot(
            *(np.insert(values, jumps, np.nan) for values in real),
            ".-",
            color=INK,
            linewidth=0.5,
            markersize=2,
            label="real runs",
        )
    axes.axvline(0, color=GREY, linestyle=":", zorder=0)
    marks.label(axes, Measure("", "percent", pressure.min(), pressure.max()), Measure.share(""))


def _locked_in(result: xr.Dataset) -> Plot:
    """Plot for each case the range of pressures within which both sides hold."""
    table, (first, second) = hysteresis.by_case(result), result["side"].values.tolist()
    most, total = float(result["pressure"].max()), len(table)
    table = table.iloc[marks.spread_evenly(total, _MOST_ROWS)]
    low, high = (table[name].clip(-most, most) for name in ("tips_down", "tips_up"))
    order = np.lexsort((low + high, table["locked_in"] <= 0.5))
    table, low, high = table.iloc[order], low.iloc[order], high.iloc[order]
    figure, axes = canvas(WIDE, 1.3 + 0.135 * len(table))
    is_locked, rows = table["locked_in"].to_numpy() > 0.5, np.arange(len(table))
    for chosen, colour, name in (is_locked, ORANGE, "can be locked in"), (~is_locked, GREY, "one side does not last"):
        axes.hlines(rows[chosen], low[chosen], high[chosen], color=colour, linewidth=3.5, label=name)
        axes.plot(np.append(low[chosen], high[chosen]), np.tile(rows[chosen], 2), "|", color=colour, markersize=6)
    axes.axvline(0, color=INK, linestyle=":", linewidth=0.8)
    what = f"Joiners, as a share of the agents: for {first} on the left, and for {second} on the right"
    marks.label(axes, Measure(what, "percent", -1.02 * most, 1.02 * most), "")
    marks.name_rows(axes, table.index.tolist())
    axes.tick_params(axis="y", labelsize=7)
    figure.legend(loc="outside upper center", ncols=2)
    caption = f"A bar joins the median pressures at which the society tips to {first} and to {second}."
    return Plot(
        "What can be locked in", caption + f" {len(table)} of {total:,} are drawn." * (len(table) < total), figure
    )
