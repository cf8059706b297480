"""What the calibration loop spent, where, and what that bought."""

import re

import numpy as np
import pandas as pd
import xarray as xr
from matplotlib.ticker import MaxNLocator

from doxasim.forecast import bands
from doxasim.protocols import GAME, VIEW
from doxasim.records import files
from doxasim.report import pair_plots
from doxasim.report.parts import GREY, SERIES, Plot, Section, Table, canvas


def section(name: str, loop: xr.Dataset) -> Section:
    attrs, last = loop.attrs, loop.isel(round=-1)
    plots = [_uncertainty(loop), _forecasts(loop), _spending(loop)]
    rounds = loop[["calls", "tokens", "mean", "low", "high"]].to_dataframe().reset_index()
    tables = [Table("Rounds", rounds, folded=True)]
    audited = pd.DataFrame(
        {str(key).removeprefix("audit_"): column.values for key, column in loop.items() if "transition" in column.dims}
    )
    if not audited.empty:
        plots.append(_audit(audited))
        tables.append(Table("Transitions in the audit", audited, folded=True))
    return Section(
        f"Loop: {name}",
        f"The expected {attrs['outcome'].replace('_', ' ')} is {last['mean']:.3f} ({_level(loop)} interval: "
        f"{last['low']:.3f} to {last['high']:.3f}). The audit: {attrs['reason']} {attrs['advice']}",
        verdict=attrs["verdict"],
        answers=True,
        facts={
            "Stopped by": attrs["stopped_by"],
            "Rounds": str(loop.sizes["round"]),
            "Calls, with the audit's": f"{attrs['calls']:,.0f}",
            "Tokens written": f"{attrs['tokens']:,.0f}",
        },
        notices=files.notices_of(loop),
        plots=plots,
        tables=tables,
    )


def _level(loop: xr.Dataset) -> str:
    return f"{loop.attrs.get('level', bands.LEVEL):.0%}"


def _uncertainty(loop: xr.Dataset) -> Plot:
    figure, axes = canvas(4.2, 2.8)
    axes.plot(loop["calls"], (loop["high"] - loop["low"]) / 2, "o-", color=SERIES[0], clip_on=False)
    caption = "The audit is paid for after the first round."
    if tolerance := files.get(loop, "settings")["tolerance"]:
        axes.axhline(tolerance, color=GREY, linestyle=":")
        caption += " The dotted line is the tolerance."
    axes.set(xlabel="Calls spent", ylabel="Half of the interval", xlim=(0, None), ylim=(0, None))
    return Plot("Uncertainty against calls", caption, figure)


def _forecasts(loop: xr.Dataset) -> Plot:
    figure, axes = canvas(4.2, 2.8)
    axes.vlines(loop["round"], loop["low"], loop["high"], color=SERIES[0])
    axes.plot(loop["round"], loop["mean"], "o", color=SERIES[0])
    axes.set(xlabel="Round", ylabel=loop.attrs["outcome"].replace("_", " ").capitalize())
    axes.xaxis.set_major_locator(MaxNLocator(integer=True, min_n_ticks=1))
    caption = f"Intervals of the part of the uncertainty that data can remove. The last holds {_level(loop)} of it."
    return Plot("The forecast by round", caption, figure)


def _spending(loop: xr.Dataset) -> Plot:
    scale, bought = files.scale_of(loop), loop["meetings"].isel(round=-1).to_series()
    if loop.attrs.get("protocol") in (GAME.name, VIEW.name):
        return _situations(bought, loop.attrs["protocol"] == GAME.name)
    meetings = np.full((scale.size, scale.size), np.nan)
    # A cell's name begins with its two opinions. Cells that differ only in the rest are added up.
    for cell, count in bought.items():
        first, second = (scale.labels.index(label) for label in cell.split(",")[:2])
        meetings[first, second] = np.nansum([meetings[first, second], count])
    return Plot("Where the calls went", "Meetings by both opinions.", pair_plots.counts(scale, meetings))


def _situations(bought: pd.Series, of_game: bool) -> Plot:
    """A situation's name ends in a player's meetings as SAID/HEARD, or in the counts that an agent hears."""
    figure, axes = canvas(3.9, 3.0)
    if of_game:
        pairs = [re.findall(r"(-?\d+)/(-?\d+)", name) for name in bought.index]
        by_kind = bought.groupby(np.array([sum(said != heard for said, heard in met) for met in pairs])).sum()
        axes.bar(by_kind.index, by_kind, color=SERIES[0])
        axes.set(xlabel="Disagreements in the player's memory")
        axes.xaxis.set_major_locator(MaxNLocator(integer=True, min_n_ticks=1))
    else:
        neighbours = np.array([sum(map(int, name.partition(":")[2].split(","))) for name in bought.index])
        edges = 2 ** np.arange(int(np.log2(max(neighbours.max(), 1))) + 2)
        counts, _ = np.histogram(np.maximum(neighbours, 1), edges, weights=bought)
        axes.bar([f"{edge:,}+" for edge in edges[:-1]], counts, color=SERIES[0])
        axes.set(xlabel="Neighbours that the agent reads")
    axes.set(ylabel="Situations asked")
    return Plot("Where the calls went", "Each is asked in every wording.", figure)


def _audit(table: pd.DataFrame) -> Plot:
    figure, axes = canvas(3.9, 3.4)
    for colour, (measure, rows) in zip(SERIES, table.groupby("measure"), strict=False):
        sizes = 8 + 80 * rows["meetings"] / table["meetings"].max()
        axes.scatter(rows["expected"], rows["real"], sizes, colour, alpha=0.6, linewidths=0, label=measure)
    axes.axline((0, 0), slope=1, color=GREY, linestyle=":")
    axes.set(xlabel="The fit expects", ylabel="The audit found")
    figure.legend(loc="outside lower center", fontsize=7)
    return Plot("Transitions in the audit", "Each dot is a cell; a larger one met more often.", figure)
