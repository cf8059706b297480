"""Forecasts on one scale in one figure, tipping points likewise, and a what-if with its baseline."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import PercentFormatter

from doxasim.errors import InputError
from doxasim.forecast import tipping_points
from doxasim.forecast.bands import Band
from doxasim.records import files
from doxasim.report import opinion_plots, scale_styles, share_plots
from doxasim.report.parts import SERIES, Plot, Section, Table, canvas, first_drawn, shortened
from doxasim.scales.scale import Scale

_DASHES = ("-", "--", ":")
_MOST = len(SERIES) * len(_DASHES)


def sections(results: Mapping[str, xr.Dataset]) -> list[Section]:
    """`results` are all forecasts or all tipping points. Each scale that several forecasts share gets a section."""
    alike: dict[Any, dict[str, xr.Dataset]] = defaultdict(dict)
    for name, result in results.items():
        alike[None if result.attrs["kind"] == "tipping" else _points(result)][name] = result
    return [_forecasts(some) if points else _tipping_points(some) for points, some in alike.items() if len(some) > 1]


def require_comparable(results: Sequence[tuple[str, Any]]) -> None:
    runs = [(name, result) for name, result in results if result.attrs["kind"] == "run"]
    if len({_points(run) for _, run in runs}) > 1:
        scales = "; ".join(f"{name}: {scale_styles.in_brief(files.scale_of(run))}" for name, run in runs)
        raise InputError(f"Forecasts on different scales cannot share a figure ({scales}). Draw each on its own axes.")


def _points(run: xr.Dataset) -> tuple[str, ...]:
    return tuple(files.scale_of(run).labels)


def with_baseline(run: xr.Dataset) -> Plot:
    scale, band = files.scale_of(run), Band.from_run(run)
    bands = {"baseline": band, "what-if": band}
    if scale.ordered:
        plain = run["mean_opinion"] - run["difference"]
        figure = _means(scale, {"baseline": plain, "what-if": run["mean_opinion"]}, bands)
    else:
        figure = _shares(scale, {"baseline": run["baseline_shares"], "what-if": run["shares"]}, bands)
    return Plot("The what-if beside its baseline", _caption(bands), figure)


def _caption(bands: Mapping[str, Band]) -> str:
    if len(names := {band.name for band in bands.values()}) == 1:
        return f"Means over draws, with their {names.pop()}s."
    levels = ", ".join(f"{band.level:.0%} for {name}" for name, band in bands.items())
    return f"Means over draws, with their bands: {levels}."


def _forecasts(runs: Mapping[str, xr.Dataset]) -> Section:
    drawn, scale = dict(list(runs.items())[:_MOST]), files.scale_of(next(iter(runs.values())))
    bands = {name: Band.from_run(run) for name, run in drawn.items()}
    caption, plots = _caption(bands) + first_drawn(_MOST, len(runs), "forecasts"), []
    if scale.ordered:
        figure = _means(scale, {name: run["mean_opinion"] for name, run in drawn.items()}, bands)
        plots.append(Plot("Mean opinions compared", caption, figure))
    if not scale_styles.is_long(scale):
        figure = _shares(scale, {name: run["shares"] for name, run in drawn.items()}, bands)
        plots.append(Plot("Shares compared", caption, figure))
    table = Table("At the end", pd.DataFrame([_ending(name, run, scale) for name, run in runs.items()]))
    lead = f"{len(runs)} forecasts on the scale {scale_styles.in_brief(scale)}."
    return Section("Forecasts compared", lead, plots=plots, tables=[table])


def _ending(name: str, run: xr.Dataset, scale: Scale) -> dict[str, Any]:
    final = run.isel(sweep=-1)
    leading = int(final["shares"].mean("draw").values.argmax())
    row = {"forecast": name, "agents": int(run["group_agents"].sum()), "sweeps": run.sizes["sweep"] - 1}
    row |= {"most common": scale.names[leading], "its share": float(final["shares"][:, leading].mean())}
    if scale.ordered:
        band = Band.from_run(run)
        low, high = band.bounds(final["mean_opinion"])
        row |= {"mean opinion": float(final["mean_opinion"].mean()), "low": low, "high": high, "of": band.name}
    return row


def _line(index: int) -> dict[str, Any]:
    return {"color": SERIES[index % len(SERIES)], "linestyle": _DASHES[index // len(SERIES) % len(_DASHES)]}


def _name_lines(figure: Figure, axes: Axes, names: Sequence[str]) -> None:
    figure.legend(list(axes.lines), [shortened(name, 28) for name in names], loc="outside right center")


def _means(scale: Scale, means: Mapping[str, xr.DataArray], bands: Mapping[str, Band]) -> Figure:
    figure, axes = canvas(8.4, 3.2)
    for index, (name, values) in enumerate(means.items()):
        opinion_plots.with_band(axes, values, bands[name], **_line(index))
    scale_styles.tick_opinions(axes.yaxis, scale)
    axes.set(ylabel=scale_styles.titled("Mean opinion", scale), ylim=scale_styles.limits(scale))
    _name_lines(figure, axes, list(means))
    return figure


def _shares(scale: Scale, shares: Mapping[str, xr.DataArray], bands: Mapping[str, Band]) -> Figure:
    common = np.mean([values.mean(("draw", "sweep")) for values in shares.values()], axis=0)
    figure, grid = share_plots.by_opinion(scale, common, "Share")
    for opinion, axes in grid.items():
        for index, (name, values) in enumerate(shares.items()):
            opinion_plots.with_band(axes, values.isel(opinion=opinion), bands[name], **_line(index))
    share_plots.label_panels(grid)
    _name_lines(figure, axes, list(shares))
    return figure


def _tipping_points(results: Mapping[str, xr.Dataset]) -> Section:
    figure, axes = canvas(8.4, 3.2)
    for index, result in enumerate(results.values()):
        axes.step(result["share"], result["flip_chance"], where="post", **_line(index))
    widest = max(float(result["threshold"].fillna(tipping_points.MOST).max()) for result in results.values())
    if any(map(tipping_points.falls, results.values())):
        widest = tipping_points.MOST
    axes.set(xlabel="Share of agents committed", ylabel="Chance of a flip", ylim=(-0.02, 1.02))
    axes.set(xlim=(0, np.clip(1.3 * widest, 0.01, tipping_points.MOST)))
    for axis in axes.xaxis, axes.yaxis:
        axis.set_major_formatter(PercentFormatter(1))
    _name_lines(figure, axes, list(results))
    rows = [
        {"name": name, "scale": scale_styles.in_brief(files.scale_of(result))}
        | {key: result.attrs[key] for key in ("median", "low", "high")}
        | {"of": Band.from_run(result).name}
        for name, result in results.items()
    ]
    return Section(
        "Tipping points compared",
        f"{len(results)} tipping points.",
        plots=[
            Plot("Chances of a flip compared", "A flip is when most free agents end on the challenger's side.", figure)
        ],
        tables=[Table("Thresholds", pd.DataFrame(rows))],
    )
