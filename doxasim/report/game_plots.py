"""Held-out games beside their forecasts: by size, and by the number of committed agents."""

import numpy as np
import pandas as pd
import xarray as xr
from matplotlib.ticker import MaxNLocator, PercentFormatter

from doxasim.forecast import scope
from doxasim.records import files
from doxasim.report.parts import INK, SERIES, Plot, counted, panels

_MOST_PANELS = 6


def of(validation: xr.Dataset) -> list[Plot]:
    scenarios = scope.scenarios(validation)
    runs = pd.DataFrame([{"agents": one["agents"], "start": str(one["start_shares"])} for one in scenarios])
    runs["challenger"] = [one.get("committed", {}).get("opinion") for one in scenarios]
    runs["committed"] = [one.get("committed", {}).get("agents", 0) for one in scenarios]
    plain, challenged = runs[runs["committed"] == 0], runs[runs["committed"] > 0]
    return [plot(validation, some) for plot, some in ((_by_size, plain), (_tipping, challenged)) if len(some)]


def _by_size(validation: xr.Dataset, runs: pd.DataFrame) -> Plot:
    groups = list(runs.groupby(["agents", "start"]))[-_MOST_PANELS:]
    figure, axes_of = panels(len(groups), min(len(groups), 3), 8.4, 2.6, 0.6)
    for axes, ((agents, _), alike) in zip(axes_of, groups, strict=True):
        own = validation.isel(run=alike.index).dropna("sweep", how="all", subset=["forecast_shares"])
        favourite = int(np.argmax(own["win_chance"].mean("run").values))
        own = own.isel(opinion=favourite, sweep=slice(1, None))
        axes.fill_between(own["sweep"], *own["forecast_band"].mean("run"), color=SERIES[0], alpha=0.25, linewidth=0)
        real, *_ = axes.plot(own["sweep"], own["real_shares"].T, color=INK, linewidth=0.6, alpha=0.7)
        (forecast,) = axes.plot(own["sweep"], own["forecast_shares"].mean("run"), color=SERIES[0], linewidth=2.2)
        word = files.scale_of(validation).labels[favourite]
        title = f"{counted(len(alike), 'real run')} of {agents:,} agents"
        axes.set(title=title, xlabel="Sweep", ylabel=f"Share of “{word}”", ylim=(0, 1.02), xmargin=0)
        axes.xaxis.set_major_locator(MaxNLocator(6, integer=True))
        axes.yaxis.set_major_formatter(PercentFormatter(1))
    figure.legend([forecast, real], ["forecast, with its 90% band", "real runs"], loc="outside lower left", ncols=2)
    caption = (
        "Blue: the forecast of the likeliest winner, with its 90% band. Black: the LLMs, in runs that it never saw."
    )
    return Plot("Real and forecast runs", caption, figure)


def _tipping(validation: xr.Dataset, runs: pd.DataFrame) -> Plot:
    runs = runs.assign(**{name: validation[name].values[runs.index] for name in ("real_flip", "flip_chance")})
    groups = list(runs.groupby(["agents", "challenger"]))[:_MOST_PANELS]
    figure, axes_of = panels(len(groups), min(len(groups), 2), 8.4, 2.3, 0.6)
    for axes, ((agents, challenger), alike) in zip(axes_of, groups, strict=True):
        by_number = alike.groupby("committed")
        (forecast,) = axes.plot(by_number["flip_chance"].mean(), ".-", color=SERIES[0])
        real = by_number["real_flip"].mean()
        sizes = 12 + 8 * by_number.size()
        rings = axes.scatter(real.index, real, sizes, "none", edgecolors=INK, zorder=3, clip_on=False)
        axes.set(title=f"“{challenger}” challenges, among {agents:,}", xlabel="Committed agents", ylim=(-0.04, 1.04))
        axes.set(ylabel="Chance of a flip", xlim=(0, None))
        axes.xaxis.set_major_locator(MaxNLocator(8, integer=True))
        axes.yaxis.set_major_formatter(PercentFormatter(1))
    figure.legend([forecast, rings], ["forecast", "real runs"], loc="outside lower left", ncols=2)
    caption = (
        "Blue: the forecast chance that most free agents end on the challenger's side. Rings: the share of real runs "
        "in which they did. A larger ring has more runs."
    )
    return Plot("Real and forecast tipping", caption, figure)
