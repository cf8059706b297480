"""A grid of scenarios: phase diagrams, and opinion shares over time as in Cau et al.'s Figures 4 to 8."""

from collections.abc import Iterator
from itertools import islice, product
from typing import Any

import numpy as np
import xarray as xr
from matplotlib.colors import to_rgb
from matplotlib.patches import Patch

from doxasim.calibrate.outcomes import OUTCOMES
from doxasim.records import conditions, files
from doxasim.report import opinion_plots
from doxasim.report.parts import INK, SERIES, Plot, Section, Table, canvas

_MOST_SLICES = 12
_MOST_ROWS, _MOST_COLUMNS = 8, 6
_COLOURS = np.array([to_rgb(SERIES[index]) for index in (0, 1, 3)])


def section(name: str, sweep: xr.Dataset) -> Section:
    axes = [str(dim) for dim in sweep["final_mean"].dims]
    # The last axis runs across, the starts run down, and each value of the others gets plots of its own.
    across, down = axes[-1], [axis for axis in axes[:-1] if axis in ("reverse", "minority")]
    apart = [axis for axis in axes[:-1] if axis not in down]
    plots = []
    for fixed in islice(_combinations(sweep, apart), _MOST_SLICES):
        part, where = sweep.sel(fixed), f": {conditions.describe(fixed)}" * bool(fixed)
        rows = list(_combinations(sweep, down))
        note = " This is an extrapolation." * bool(part["extrapolated"].all())
        plots += [_phases(part, rows, across, where, note), _shares(part, rows, across, where, note)]
    likeliest = sweep["probability"].idxmax("outcome")
    counts = [f"{outcome} in {int((likeliest == outcome).sum()):,}" for outcome in OUTCOMES]
    table = sweep[[key for key in sweep if sweep[key].dims == tuple(axes)]].merge(
        sweep["probability"].to_dataset("outcome")
    )
    return Section(
        f"Sweep: {name}",
        f"Of {likeliest.size:,} scenarios, the likeliest outcome after {sweep.sizes['sweep'] - 1:,} sweeps is "
        f"{', '.join(counts)}.",
        answers=True,
        facts={axis.capitalize(): ", ".join(map(conditions.show, sweep[axis].values)) for axis in axes},
        notices=files.get(sweep, "notices")
        + [f"The first {_MOST_SLICES} slices are drawn."] * (len(list(_combinations(sweep, apart))) > _MOST_SLICES),
        plots=plots,
        tables=[Table("Outcomes by scenario", table.to_dataframe(axes).reset_index(), folded=True)],
    )


def _combinations(sweep: xr.Dataset, axes: list[str]) -> Iterator[dict[str, Any]]:
    return (dict(zip(axes, values, strict=True)) for values in product(*(sweep[axis].values for axis in axes)))


def _label(row: dict[str, Any]) -> str:
    return "\n".join(
        [f"minority {row['minority']:g}" for _ in {"minority"} & {*row}] + ["reversed"] * bool(row.get("reverse"))
    )


def _phases(part: xr.Dataset, rows: list[dict[str, Any]], across: str, where: str, note: str) -> Plot:
    figure, panels = canvas(8.4, 1.3 + 0.36 * len(rows), 1, 3, sharey=True)
    names = "probability", "consensus_time", "minority_survival"
    chances, times, survival = (np.array([part[name].sel(row).values for row in rows]) for name in names)
    panels[0].imshow((chances @ _COLOURS).clip(0, 1), aspect="auto")
    panels[1].imshow(times, "Purples", aspect="auto", vmin=0, vmax=2 * part.sizes["sweep"])
    panels[2].imshow(survival, "Oranges", aspect="auto", vmin=0, vmax=2)
    cells = (chances.max(axis=-1), "{:.0%}", "white"), (times, "{:.0f}", INK), (survival, "{:.0%}", INK)
    titles = "Likeliest outcome, and its chance", "Median sweeps to consensus", "Minority still on its side"
    for axes, title, (values, form, colour) in zip(panels, titles, cells, strict=True):
        for (row, column), value in np.ndenumerate(values if values.shape[1] <= _MOST_COLUMNS else np.empty((0, 0))):
            axes.text(
                column,
                row,
                form.format(value) if np.isfinite(value) else "-",
                ha="center",
                va="center",
                size=7,
                color=colour,
            )
        ticks = range(0, part.sizes[across], -(-part.sizes[across] // _MOST_COLUMNS))
        axes.set(xlabel=across, xticks=ticks, xticklabels=[conditions.show(x)[:9] for x in part[across].values[ticks]])
        axes.set_title(title, size=9)
        axes.tick_params(labelsize=7)
    panels[0].set(yticks=range(len(rows)), yticklabels=list(map(_label, rows)))
    handles = [Patch(color=tuple(colour), label=name) for name, colour in zip(OUTCOMES, _COLOURS, strict=True)]
    figure.legend(handles=handles, loc="outside lower left", ncols=3)
    return Plot(f"Phase diagram{where}", f"Colours mix by each outcome's chance. A dash means never.{note}", figure)


def _shares(part: xr.Dataset, rows: list[dict[str, Any]], across: str, where: str, note: str) -> Plot:
    rows, values = rows[:: -(-len(rows) // _MOST_ROWS)], part[across].values[:: -(-part.sizes[across] // _MOST_COLUMNS)]
    figure, grid = canvas(8.4, 1.1 + 1.1 * len(rows), len(rows), len(values), sharex=True, sharey=True, squeeze=False)
    for (row, column), axes in np.ndenumerate(grid):
        cell = part.sel(rows[row] | {across: values[column]})
        opinion_plots.shares_over_time(axes, cell["shares"].values, cell["shares_band"].values)
        axes.set(ylabel=_label(rows[row]) or "Share of agents", yticks=[0, 0.5, 1], xticks=[0, part.sizes["sweep"] - 1])
        axes.set_title(f"{across} {conditions.show(values[column])}" * (not row), size=8)
        axes.tick_params(labelsize=7)
        axes.label_outer()
    opinion_plots.add_legend(figure, part.sizes["opinion"], "outside lower center", 4)
    return Plot(f"Opinion shares{where}", f"Means and 90% bands from {int(part['draws'].min()):,} draws.{note}", figure)
