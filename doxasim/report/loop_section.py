"""What the calibration loop spent, where, and what that bought."""

import numpy as np
import pandas as pd
import xarray as xr
from matplotlib.ticker import MaxNLocator

from doxasim.records import files
from doxasim.report.parts import GREY, INK, SERIES, Plot, Section, Table, canvas


def section(name: str, loop: xr.Dataset) -> Section:
    attrs, last = loop.attrs, loop.isel(round=-1)
    audited = {
        str(key).removeprefix("audit_"): column.values for key, column in loop.items() if "transition" in column.dims
    }
    return Section(
        f"Loop: {name}",
        f"The expected {attrs['outcome'].replace('_', ' ')} is {last['mean']:.3f} (90% interval: {last['low']:.3f} to "
        f"{last['high']:.3f}). The audit: {attrs['reason']} {attrs['advice']}",
        verdict=attrs["verdict"],
        answers=True,
        facts={
            "Stopped by": attrs["stopped_by"],
            "Rounds": str(loop.sizes["round"]),
            "Calls, with the audit's": f"{attrs['calls']:,.0f}",
            "Tokens written": f"{attrs['tokens']:,.0f}",
        },
        notices=files.get(loop, "notices"),
        plots=[
            _uncertainty(loop),
            _forecasts(loop),
            _spending(last["meetings"].to_series()),
            *_audit(pd.DataFrame(audited)),
        ],
        tables=[
            Table("Rounds", loop[["calls", "tokens", "mean", "low", "high"]].to_dataframe().reset_index(), True),
            *([Table("Transitions in the audit", pd.DataFrame(audited), True)] if audited else []),
        ],
    )


def _uncertainty(loop: xr.Dataset) -> Plot:
    figure, axes = canvas(4.2, 2.8)
    axes.plot(loop["calls"], (loop["high"] - loop["low"]) / 2, "o-", color=SERIES[0], clip_on=False)
    if tolerance := files.get(loop, "settings")["tolerance"]:
        axes.axhline(tolerance, color=GREY, linestyle=":")
    axes.set(xlabel="Calls spent", ylabel="Half of the 90% interval", xlim=(0, None), ylim=(0, None))
    caption = "The audit is paid for after the first round." + " The dotted line is the tolerance." * bool(tolerance)
    return Plot("Uncertainty against calls", caption, figure)


def _forecasts(loop: xr.Dataset) -> Plot:
    figure, axes = canvas(4.2, 2.8)
    axes.vlines(loop["round"], loop["low"], loop["high"], color=SERIES[0])
    axes.plot(loop["round"], loop["mean"], "o", color=SERIES[0])
    axes.set(xlabel="Round", ylabel=loop.attrs["outcome"].replace("_", " ").capitalize())
    axes.xaxis.set_major_locator(MaxNLocator(integer=True, min_n_ticks=1))
    return Plot("The forecast by round", "90% intervals of the part of the uncertainty that data can remove.", figure)


def _spending(meetings: pd.Series) -> Plot:
    table = (
        meetings.groupby([[int(cell.split(",")[agent]) for cell in meetings.index] for agent in (0, 1)]).sum().unstack()
    )
    figure, axes = canvas(3.9, 3.4)
    axes.imshow(table, cmap="Blues", vmin=0)
    for row, column in np.argwhere(table.notna()):
        count = table.iat[row, column]
        axes.text(
            column,
            row,
            f"{count:.0f}",
            ha="center",
            va="center",
            size=7.5,
            color="white" if count > 0.6 * table.max(axis=None) else INK,
        )
    first, second = ("Discussant", "Opponent") if table.index[0] == 0 else ("Initiator", "Responder")
    axes.set(xticks=range(len(table)), yticks=range(len(table)), xticklabels=table.columns, yticklabels=table.index)
    axes.set(xlabel=f"{second}'s opinion", ylabel=f"{first}'s opinion")
    return Plot("Where the calls went", "Meetings by both opinions.", figure)


def _audit(table: pd.DataFrame) -> list[Plot]:
    if table.empty:
        return []
    figure, axes = canvas(3.9, 3.4)
    for colour, (measure, rows) in zip(SERIES, table.groupby("measure"), strict=False):
        sizes = 8 + 80 * rows["meetings"] / table["meetings"].max()
        axes.scatter(rows["expected"], rows["real"], sizes, colour, alpha=0.6, linewidths=0, label=measure)
    axes.axline((0, 0), slope=1, color=GREY, linestyle=":")
    axes.set(xlabel="The fit expects", ylabel="The audit found")
    figure.legend(loc="outside lower center", fontsize=7)
    return [Plot("Transitions in the audit", "Each dot is a cell; a larger one met more often.", figure)]
