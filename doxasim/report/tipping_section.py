"""Tipping points: how the chance of a flip grows with the committed share."""

from collections.abc import Mapping, Sequence

import numpy as np
import pandas as pd
import xarray as xr
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from doxasim.forecast import tipping_points, trust
from doxasim.forecast.bands import Band
from doxasim.forecast.tipping_points import MOST
from doxasim.records import files
from doxasim.report import forecast_section, marks, scale_styles
from doxasim.report.figures import BLUE, GREY, canvas
from doxasim.report.marks import Measure
from doxasim.report.parts import Plot, Section, Table, counted
from doxasim.society import placements

_FLIP = "A flip is when most free agents end on the challenger's side."


def section(result: xr.Dataset, validations: Sequence[xr.Dataset], style: str) -> Section:
    """Describe one tipping point. Those of the `validations` that are of its fit count toward its verdict."""
    at = "the median threshold" if np.isfinite(result.attrs["median"]) else f"{MOST:.0%} committed"
    plots = [curve(result)]
    plots.append(forecast_section.shares_plot(f"The free agents at {at}", result, result["free_shares"], style))
    table = Table("The chance of a flip", result["flip_chance"].to_dataframe().reset_index())
    made = Section(tipping_points.in_words(result), plots, [table])
    return forecast_section.with_trust(made, result, validations, {})


def compared(results: Mapping[str, xr.Dataset]) -> list[Section]:
    """Make one section that compares the named tipping points, if there are several."""
    if len(results) < 2:
        return []
    rows = [
        {"name": name, "scale": scale_styles.in_brief(files.scale_of(result))}
        | {key: result.attrs[key] for key in ("median", "low", "high")}
        | {"of": Band.from_run(result).name}
        for name, result in results.items()
    ]
    plot = Plot("Chances of a flip compared", _FLIP, _flip_chances(results, "Share of agents committed")[0])
    table = Table("Thresholds", pd.DataFrame(rows), folded=False)
    return [Section(f"{len(results)} tipping points.", [plot], [table], title="Tipping points compared")]


def curve(result: xr.Dataset) -> Plot:
    """Plot the chance of a flip against the committed share, with the threshold's median and interval."""
    scenario = files.get(result, "scenario")
    where = placements.IN_WORDS[scenario["committed"]["placement"]]
    what = f"Share of agents committed to {scenario['committed']['opinion']}, {where}"
    figure, axes = _flip_chances({"": result}, scale_styles.titled(what, files.scale_of(result)))
    low, median, high = (result.attrs[name] for name in ("low", "median", "high"))
    if np.isfinite(median):
        axes.axvspan(low, np.nan_to_num(high, nan=MOST), color=BLUE, alpha=0.12, linewidth=0)
        axes.axvline(median, color=GREY, linestyle=":")
        axes.annotate(f" median {100 * median:.3g}%", (median, 0.04))
    else:
        axes.annotate(f"Most draws do not flip, even at {MOST:.0%}", (0.03, 0.9), xycoords="axes fraction")
    sweeps = counted(result.sizes["sweep"] - 1, "sweep")
    axes.set_title(f"{scenario['agents']:,} agents, {sweeps}, {result['threshold'].size:,} draws")
    caption = f"{_FLIP} The threshold's {Band.from_run(result).level:.0%} interval is shaded."
    return Plot("The chance of a flip", caption, figure)


def _flip_chances(results: Mapping[str, xr.Dataset], what: str) -> tuple[Figure, Axes]:
    """Draw each result's chance of a flip, as far as the committed share at which all draws have flipped for good."""
    (figure, axes), widest = canvas(6.4, 3.2), 0.0
    for index, result in enumerate(results.values()):
        axes.step(result["share"], result["flip_chance"], where="post", **marks.line(index))
        last = MOST if tipping_points.falls(result) else float(result["threshold"].fillna(MOST).max())
        widest = max(widest, last, 2 / files.get(result, "scenario")["agents"])
    marks.label(axes, Measure(what, "percent", 0, min(1.3 * widest, MOST)), Measure.share("Chance of a flip"))
    marks.name_series(figure, results)
    return figure, axes


def placements_section(result: xr.Dataset) -> Section:
    """Describe the tipping points of one society under several placements of its committed agents."""
    table = Table("Thresholds", result[["median", "low", "high"]].to_dataframe().reset_index(), folded=False)
    made = Section(tipping_points.placements_in_words(result), [placements_plot(result)], [table])
    trusted = trust.from_run(result, [])
    made.verdict, made.facts = trusted["verdict"] or "", trust.in_words(trusted)
    return made


def placements_plot(result: xr.Dataset) -> Plot:
    each = {name: result.sel(placement=name) for name in result["placement"].values.tolist()}
    what = f"Share of agents committed to {files.get(result, 'scenario')['committed']['opinion']}"
    return Plot("Whom to commit", _FLIP, _flip_chances(each, what)[0])
