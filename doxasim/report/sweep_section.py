"""The section on a grid of scenarios: phase diagrams, and shares over time as in Cau et al.'s Figures 4 to 8."""

from collections.abc import Sequence
from itertools import product
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr
from matplotlib.axes import Axes
from matplotlib.colors import to_rgb
from matplotlib.patches import Patch

from doxasim.forecast import trust
from doxasim.records import conditions, files
from doxasim.report import marks, scale_styles, share_plots
from doxasim.report.figures import GREY, SERIES, WIDE, canvas
from doxasim.report.marks import Curve
from doxasim.report.parts import Plot, Section, Table, first_drawn, shortened

_MOST_SLICES, _MOST_ROWS, _MOST_COLUMNS = 12, 8, 6
_HATCHED: dict[str, Any] = {"facecolor": "none", "edgecolor": (GREY, 0.55), "hatch": "//", "linewidth": 0}
_COLOURS = np.array([to_rgb(SERIES[index]) for index in (0, 1, 3, 2)])


def section(sweep: xr.Dataset) -> Section:
    """Describe a grid of scenarios. Its last axis gives a plot's columns, and `reverse` and `minority` its rows."""
    axes = [str(dim) for dim in sweep["draws"].dims]
    *others, across = axes
    down = [axis for axis in others if axis in ("reverse", "minority")]
    rows = _combinations(sweep, down)
    apart = [axis for axis in others if axis not in down]
    slices, plots = _combinations(sweep, apart), []
    for fixed in _combinations(sweep, [axis for axis in apart if axis != "fit"])[:_MOST_SLICES]:
        plot = _phases(sweep.sel(fixed), rows, across)
        plots.append(plot._replace(title=plot.title + (f": {conditions.describe(fixed)}" if fixed else "")))
    for fixed in slices[:_MOST_SLICES]:
        cells, which = sweep.sel(fixed), f": {conditions.describe(fixed)}" if fixed else ""
        warning = " This is an extrapolation." if cells["extrapolated"].all() else ""
        title, caption, figure, _ = _shares(cells, rows, across)
        plots.append(Plot(title + which, caption + warning, figure))
    likeliest = sweep["probability"].idxmax("outcome")
    counts = [f"{outcome} in {int((likeliest == outcome).sum()):,}" for outcome in sweep["outcome"].values]
    lead = (
        f"Of {likeliest.size:,} scenarios, the likeliest outcome after {sweep.sizes['sweep'] - 1:,} sweeps is "
        f"{', '.join(counts)}.{first_drawn(_MOST_SLICES, len(slices), 'slices')}"
    )
    facts = {axis.capitalize(): ", ".join(map(conditions.show, sweep[axis].values)) for axis in axes}
    for name, told in files.get(sweep, "trust", {}).items():
        facts[name] = "; ".join(f"{heading.lower()}: {fact}" for heading, fact in trust.in_words(told).items())
    table = Table("Outcomes by scenario", _outcome_table(sweep, axes))
    return Section(lead, plots, [table], facts)


def _outcome_table(sweep: xr.Dataset, axes: list[str]) -> pd.DataFrame:
    table, scale = sweep[[key for key in sweep if sweep[key].dims == tuple(axes)]], files.scale_of(sweep)
    table = table.merge(sweep["probability"].to_dataset("outcome"))
    for name in "final_mean", "minority_survival", "consensus_time", "flip_time", "flip_chance":
        for bound, values in zip(("low", "high"), _bounds(sweep, name), strict=False):
            table[f"{name}, {bound}"] = values
    # Choices have no mean, so each has columns of its own.
    for choice in () if scale.ordered else scale.labels:
        of_choice = sweep.sel(opinion=choice, drop=True)
        table[f"final share of {choice}"] = of_choice["shares"].isel(sweep=-1, drop=True)
        if "difference" in sweep:
            table[f"difference in {choice}"] = of_choice["difference"]
    return table.to_dataframe(axes).reset_index()


def _bounds(sweep: xr.Dataset, name: str) -> list[xr.DataArray]:
    return [sweep[f"{name}_band"].isel(bound=x, drop=True) for x in (0, 1)] if f"{name}_band" in sweep else []


def _combinations(sweep: xr.Dataset, axes: list[str]) -> list[dict[str, Any]]:
    return [dict(zip(axes, values, strict=True)) for values in product(*(sweep[axis].values for axis in axes))]


def _row_label(row: dict[str, Any]) -> str:
    minority = f"minority {row['minority']:g}" if "minority" in row else ""
    return f"{minority}\nreversed".strip() if row.get("reverse") else minority


def _phases(cells: xr.Dataset, rows: list[dict[str, Any]], across: str) -> Plot:
    """Plot three outcomes of each scenario: in a row of panels or, for several fits, in a column for each."""
    fits, height = cells["fit"].values.tolist() if "fit" in cells.dims and across != "fit" else [], 0.36 * len(rows)
    if len(fits) > 1:
        figure, grid = canvas(WIDE, 3 * (0.85 + height), 3, len(fits[:_MOST_COLUMNS]), sharey=True, sharex=True)
        for fit, column in zip(fits, grid.T, strict=False):
            _draw_phases(column, cells.sel(fit=fit), rows, across, f"{shortened(fit, 24)}\n")
    else:
        figure, panels = canvas(WIDE, 1.3 + height, 1, 3, sharey=True)
        _draw_phases(panels, cells.isel(fit=0) if fits else cells, rows, across, "")
    keys = {str(name): Patch(color=tuple(x)) for name, x in zip(cells["outcome"].values, _COLOURS, strict=False)}
    keys |= {"extrapolated": Patch(**_HATCHED)} if cells["extrapolated"].any() else {}
    figure.legend(keys.values(), keys, loc="outside lower left", ncols=5)
    cut = first_drawn(_MOST_COLUMNS, len(fits), "fits")
    return Plot("Phase diagram", f"Colours mix by each outcome's chance. A dash means not reached.{cut}", figure)


def _draw_phases(panels: Sequence[Axes], cells: xr.Dataset, rows: list[dict[str, Any]], across: str, fit: str) -> None:
    """Draw one fit's likeliest outcome, time to consensus or flip, and minority survival or flip chance."""
    grid, values = xr.concat([cells.sel(row, drop=True) for row in rows], "row", data_vars="all"), cells[across].values
    if "committed" in cells.coords:
        shown = {"Median sweeps to a flip": "flip_time", "Chance of a flip": "flip_chance"}
    else:
        shown = {"Median sweeps to consensus": "consensus_time", "Minority still on its side": "minority_survival"}
    tables = {f"{fit}Likeliest outcome, and its chance": grid["probability"].max("outcome").values}
    tables |= {title: grid[name].values for title, name in shown.items()}
    # Each has a format, a colour map and its top. The first gets white text, and the others stay pale for dark text.
    styles = (".0%", "Greys", 0.01), (".0f", "Purples", 2 * cells.sizes["sweep"]), (".0%", "Oranges", 2)
    ticks = marks.spread_evenly(len(values), _MOST_COLUMNS)
    for axes, (title, table), (form, colours, top) in zip(panels, tables.items(), styles, strict=True):
        texts = marks.written(table, form, missing="-") if len(values) <= _MOST_COLUMNS else None
        marks.draw_cells(axes, table, texts, colours, top, 7)
        for row, column in np.argwhere(grid["extrapolated"].values):
            axes.fill_between([column - 0.5, column + 0.5], row - 0.5, row + 0.5, **_HATCHED)
        axes.set(title=title, xlabel=across, xticks=ticks, xticklabels=[conditions.show(values[x])[:9] for x in ticks])
        axes.set_xlim(-0.5, len(values) - 0.5)
        axes.tick_params(labelsize=7)
        axes.label_outer()
    panels[0].images[0].set_data((grid["probability"].values @ _COLOURS[: cells.sizes["outcome"]]).clip(0, 1))
    marks.name_rows(panels[0], list(map(_row_label, rows)))


def _shares(cells: xr.Dataset, every_row: list[dict[str, Any]], across: str) -> Plot:
    """Plot the shares over time in a grid of the scenarios, or of an even selection of them."""
    rows = [every_row[index] for index in marks.spread_evenly(len(every_row), _MOST_ROWS)]
    scale, values = files.scale_of(cells), cells[across].values[marks.spread_evenly(cells.sizes[across], _MOST_COLUMNS)]
    common = cells["shares"].values.reshape(-1, scale.size).mean(axis=0)
    figure, grid = canvas(WIDE, 0.8 + 1.1 * len(rows), len(rows), len(values), sharex=True, sharey=True, squeeze=False)
    for (row, column), axes in np.ndenumerate(grid):
        cell = cells.sel(rows[row] | {across: values[column]})
        shares = Curve(cell["shares"].values, cell["shares_band"].values)
        share_plots.over_time(axes, scale, shares, common, _row_label(rows[row]) or share_plots.OF_AGENTS)
        axes.set(yticks=[0, 0.5, 1], xticks=[0, cells.sizes["sweep"] - 1])
        axes.set_title("" if row else f"{across} {conditions.show(values[column])}", size=8)
        axes.tick_params(labelsize=7)
        axes.label_outer()
    scale_styles.add_legend(figure, scale, common, below=True)
    levels = " or ".join(f"{level:.0%}" for level in np.unique(cells["band_level"]) if np.isfinite(level))
    drawn = f"Means and {levels} bands" if levels else "Means and 5% to 95% quantiles"
    caption = "Stacked means" if scale_styles.is_long(scale) else drawn
    return Plot("Opinion shares", f"{caption}, from at least {int(cells['draws'].min()):,} draws.", figure)
