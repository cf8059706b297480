"""A grid of scenarios: phase diagrams, and opinion shares over time as in Cau et al.'s Figures 4 to 8."""

import math
from collections.abc import Sequence
from itertools import product
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
import xarray as xr
from matplotlib.axes import Axes
from matplotlib.colors import to_rgb
from matplotlib.patches import Patch
from numpy.typing import NDArray

from doxasim.forecast import trust
from doxasim.notices import Notice
from doxasim.records import conditions, files
from doxasim.report import opinion_plots, scale_styles
from doxasim.report.parts import INK, SERIES, Plot, Section, Table, canvas
from doxasim.scales.scale import Scale

_MOST_SLICES = 12
_MOST_ROWS = 8
_MOST_COLUMNS = 6
_COLOURS = np.array([to_rgb(SERIES[index]) for index in (0, 1, 3, 2)])


class _Slice(NamedTuple):
    """The cells that share a plot."""

    cells: xr.Dataset
    fixed: dict[str, Any]
    """The values of the axes that do not vary within it."""
    rows: list[dict[str, Any]]
    """The values of the axes that run down the plot."""
    across: str

    def plot(self, title: str, caption: str, figure: Any) -> Plot:
        if self.fixed:
            title += f": {conditions.describe(self.fixed)}"
        if self.cells["extrapolated"].all():
            caption += " This is an extrapolation."
        return Plot(title, caption, figure)

    def by_row(self, variable: str) -> NDArray:
        return np.array([self.cells[variable].sel(row).values for row in self.rows])


def section(name: str, sweep: xr.Dataset) -> Section:
    scale, axes = files.scale_of(sweep), [str(dim) for dim in sweep["draws"].dims]
    # The last axis runs across, the starts run down, and each value of the others gets plots of its own.
    *others, across = axes
    down = [axis for axis in others if axis in ("reverse", "minority")]
    slices = _combinations(sweep, [axis for axis in others if axis not in down])
    plots = []
    for fixed in slices[:_MOST_SLICES]:
        part = _Slice(sweep.sel(fixed), fixed, _combinations(sweep, down), across)
        plots += [_phases(part), _shares(part, scale)]
    notices = files.notices_of(sweep)
    if len(slices) > _MOST_SLICES:
        notices.append(Notice("partly-drawn", f"The first {_MOST_SLICES} slices are drawn."))
    likeliest = sweep["probability"].idxmax("outcome")
    counts = [f"{outcome} in {int((likeliest == outcome).sum()):,}" for outcome in sweep["outcome"].values]
    return Section(
        f"Sweep: {name}",
        f"Of {likeliest.size:,} scenarios, the likeliest outcome after {sweep.sizes['sweep'] - 1:,} sweeps is "
        f"{', '.join(counts)}.",
        answers=True,
        facts=_facts(sweep, axes),
        notices=notices,
        plots=plots,
        tables=[Table("Outcomes by scenario", _table(sweep, scale, axes), folded=True)],
    )


def _table(sweep: xr.Dataset, scale: Scale, axes: list[str]) -> pd.DataFrame:
    table = sweep[[key for key in sweep if sweep[key].dims == tuple(axes)]]
    table = table.merge(sweep["probability"].to_dataset("outcome"))
    if not scale.ordered:
        # Choices have no mean, so each has columns of its own.
        for choice in scale.labels:
            of_choice = sweep.sel(opinion=choice, drop=True)
            table[f"final share of {choice}"] = of_choice["shares"].isel(sweep=-1, drop=True)
            if "difference" in sweep:
                table[f"difference in {choice}"] = of_choice["difference"]
    return table.to_dataframe(axes).reset_index()


def _facts(sweep: xr.Dataset, axes: list[str]) -> dict[str, str]:
    facts = {axis.capitalize(): ", ".join(map(conditions.show, sweep[axis].values)) for axis in axes}
    for name, told in files.get(sweep, "trust", {}).items():
        facts[name] = "; ".join(f"{heading.lower()}: {fact}" for heading, fact in trust.in_words(told).items())
    return facts


def _combinations(sweep: xr.Dataset, axes: list[str]) -> list[dict[str, Any]]:
    return [dict(zip(axes, values, strict=True)) for values in product(*(sweep[axis].values for axis in axes))]


def _thinned(items: Sequence, most: int) -> Sequence:
    return items[:: math.ceil(len(items) / most)]


def _label(row: dict[str, Any]) -> str:
    lines = []
    if "minority" in row:
        lines.append(f"minority {row['minority']:g}")
    if row.get("reverse"):
        lines.append("reversed")
    return "\n".join(lines)


def _phases(part: _Slice) -> Plot:
    figure, panels = canvas(8.4, 1.3 + 0.36 * len(part.rows), 1, 3, sharey=True)
    of_outcome, of_time, of_survival = panels

    chances, outcomes = part.by_row("probability"), part.cells["outcome"].values
    colours = _COLOURS[: len(outcomes)]
    of_outcome.imshow((chances @ colours).clip(0, 1), aspect="auto")
    _annotate(of_outcome, "Likeliest outcome, and its chance", chances.max(axis=-1), ".0%", "white")

    # Only the pale half of these colour maps is used, so that dark text can be read on all of it.
    challenged = "committed" in part.cells.coords
    times = part.by_row("flip_time" if challenged else "consensus_time")
    of_time.imshow(times, "Purples", aspect="auto", vmin=0, vmax=2 * part.cells.sizes["sweep"])
    _annotate(of_time, f"Median sweeps to {'a flip' if challenged else 'consensus'}", times, ".0f", INK)

    survival = part.by_row("flip_chance" if challenged else "minority_survival")
    of_survival.imshow(survival, "Oranges", aspect="auto", vmin=0, vmax=2)
    _annotate(of_survival, "Chance of a flip" if challenged else "Minority still on its side", survival, ".0%", INK)

    values = part.cells[part.across].values
    ticks = _thinned(range(len(values)), _MOST_COLUMNS)
    for axes in panels:
        axes.set(xlabel=part.across, xticks=ticks, xticklabels=[conditions.show(values[tick])[:9] for tick in ticks])
        axes.tick_params(labelsize=7)
    of_outcome.set(yticks=range(len(part.rows)), yticklabels=list(map(_label, part.rows)))
    handles = [Patch(color=tuple(colour), label=name) for name, colour in zip(outcomes, colours, strict=True)]
    figure.legend(handles=handles, loc="outside lower left", ncols=len(outcomes))
    return part.plot("Phase diagram", "Colours mix by each outcome's chance. A dash means not reached.", figure)


def _annotate(axes: Axes, title: str, values: NDArray, form: str, colour: str) -> None:
    """Give a panel its title, and each cell its number where there is room."""
    axes.set_title(title, size=9)
    if values.shape[1] <= _MOST_COLUMNS:
        for (row, column), value in np.ndenumerate(values):
            text = f"{value:{form}}" if np.isfinite(value) else "-"
            axes.text(column, row, text, ha="center", va="center", size=7, color=colour)


def _shares(part: _Slice, scale: Scale) -> Plot:
    cells, across = part.cells, part.across
    rows = _thinned(part.rows, _MOST_ROWS)
    values = _thinned(list(cells[across].values), _MOST_COLUMNS)
    commonness = cells["shares"].values.reshape(-1, scale.size).mean(axis=0)
    figure, grid = canvas(8.4, 0.8 + 1.1 * len(rows), len(rows), len(values), sharex=True, sharey=True, squeeze=False)
    for (row, column), axes in np.ndenumerate(grid):
        cell = cells.sel(rows[row] | {across: values[column]})
        mean, band = cell["shares"].values, cell["shares_band"].values
        opinion_plots.shares_over_time(axes, scale, mean, band, commonness=commonness)
        axes.set(ylabel=_label(rows[row]) or "Share of agents", yticks=[0, 0.5, 1], xticks=[0, len(mean) - 1])
        if row == 0:
            axes.set_title(f"{across} {conditions.show(values[column])}", size=8)
        axes.tick_params(labelsize=7)
        axes.label_outer()
    scale_styles.add_legend(figure, scale, commonness, below=True)
    # A sweep that records no level holds plain quantiles of its draws.
    levels = np.unique(cells["band_level"].values) if "band_level" in cells else np.empty(0)
    bands = f"{' or '.join(f'{level:.0%}' for level in levels)} bands" if len(levels) else "5% to 95% quantiles"
    drawn = "Stacked means" if scale_styles.is_long(scale) else f"Means and {bands}"
    return part.plot("Opinion shares", f"{drawn}, from at least {int(cells['draws'].min()):,} draws.", figure)
