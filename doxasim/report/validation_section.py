"""The section on a validation: how the forecast did on LLM runs or discussions that its fit never saw."""

import textwrap

import numpy as np
import pandas as pd
import xarray as xr
from matplotlib.ticker import MaxNLocator

from doxasim.forecast import scope, trust
from doxasim.records import conditions, files
from doxasim.report import accuracy_section, marks, scale_styles, share_plots
from doxasim.report.figures import BLUE, HALF, INK, ORANGE, WIDE, canvas, panels
from doxasim.report.marks import SWEEP, Curve, Measure
from doxasim.report.parts import Plot, Section, Table, counted, number
from doxasim.scales.scale import Scale
from doxasim.validate import checks
from doxasim.validate.scores import FURTHER

_ERRORS = {
    "crps": "This forecast",
    "crps_plain_replay": "Plain replay",
    "crps_matched_replay": "Replay from the same start",
    "crps_no_change": "No change",
}
_MOST_PANELS, _MOST_RUNS = 6, 18
_LEAST_CROWD, _MOST_CROWDS = 100_000, 12


def section(validation: xr.Dataset) -> Section:
    """Give the verdict with its figures, and plot what the validation holds."""
    attrs, told = validation.attrs, trust.summarise(validation)
    unit, plots = told["unit"], _crowds(validation) or _outcomes(validation)
    plots += [accuracy_section.votes(validation)] if "vote_brier" in validation else []
    errors = validation[list(_ERRORS)].to_dataframe()[list(_ERRORS)].rename(columns=_ERRORS).agg(["mean", "sem"]).T
    if len(known := errors.dropna(subset="mean")):
        plots.append(errors_plot("Error beside the baselines", known, files.scale_of(validation), f"the {unit}s' mean"))
    plots += [_plot_checks(validation), *_ties(validation)]
    if "pit" in validation:
        plots.append(_plot_pit(validation))
    elif "win_chance" not in validation and not _are_crowds(validation):
        plots += _single_runs(validation)
    facts = {words: number(attrs[name]) or "none" for name, words in _ERRORS.items()}
    for name in filter(attrs.__contains__, FURTHER):
        facts[FURTHER[name].capitalize()] = f"{attrs[name]:.3f} (no change: {attrs[f'{name}_no_change']:.3f})"
    facts |= {"90% band holds": f"{attrs['coverage_90']:.0%}", "Band's width": number(attrs["width_90"])}
    facts["Tested on"] = trust.tested_on(attrs["units"], unit, attrs["method"])
    pooled = [name for name in validation.data_vars if name in attrs]
    table = Table(f"Scores by {unit}", validation[pooled].reset_coords(drop=True).to_dataframe().reset_index())
    return Section(" ".join([attrs["reason"], *trust.caveats(told)]), plots, [table], facts)


def errors_plot(title: str, errors: pd.DataFrame, scale: Scale, whisker: str) -> Plot:
    """Plot the errors of forecasts and baselines, from a table with the columns `mean` and `sem`."""
    unit = scale_styles.titled("points", scale) if scale.ordered else "shares of the agents"
    table = marks.with_errors(errors["mean"], errors["sem"])
    figure = marks.intervals({"": table}, marks.Measure(f"Held-out CRPS, in {unit}", low=0), WIDE)
    return Plot(title, f"Less is better. A whisker is one standard error of {whisker}.", figure)


def _plot_checks(validation: xr.Dataset) -> Plot:
    validation, never = checks.without_idle(validation), checks.never_agreed(validation)
    shown = validation["check_real"].notnull().values
    shown[checks.CONSENSUS] |= never
    figure, listed = canvas(WIDE, 1.9, 1, shown.sum())
    for axes, index in zip(listed, np.flatnonzero(shown), strict=True):
        one = validation.isel(check=index)
        name = checks.WITHOUT_CONSENSUS if index == checks.CONSENSUS else one["check"].item()
        if one["check_real"].isnull():
            axes.text(0.5, 0.5, "not reached", ha="center", transform=axes.transAxes)
            axes.set(xticks=[])
            name = "consensus"
        else:
            axes.hist(one["check_forecast"].astype(float).round(5), 20, color=BLUE, alpha=0.4)
            axes.axvline(one["check_real"].item(), color=ORANGE if one["check_p"] < checks.FLAGGED else INK)
            axes.set(xlabel=f"p = {one['check_p']:.3f}" if one["check_p"].notnull() else "as in every draw")
            axes.xaxis.set_major_locator(MaxNLocator(3 if len(listed) <= 5 else 2))
        axes.set(title=textwrap.fill(name.capitalize(), 85 // len(listed)), yticks=[])
        axes.spines["left"].set_visible(False)
    caption = "Each is a mean over the held-out units: the forecast's distribution, and the real value as a line."
    caption += " An orange line is one that the forecast gets wrong."
    caption += " In the held-out units, a consensus was not reached." if never else ""
    return Plot("Posterior-predictive checks", caption, figure)


def _plot_pit(validation: xr.Dataset) -> Plot:
    (figure, axes), ranks = canvas(height=2.4), validation["pit"].values
    axes.hist(ranks[np.isfinite(ranks)], np.linspace(0, 1, 21), density=True, color=BLUE, alpha=0.4)
    axes.axhline(1, color=INK, linestyle=":")
    marks.label(axes, "Rank of the real opinion in its forecast", "Density")
    return Plot("Randomised PIT", "Flat is right. High ends mean bands that are too narrow.", figure)


def _are_crowds(validation: xr.Dataset) -> bool:
    """Say whether all runs are so large that chance hardly shows in them, and few enough opinions to draw each."""
    is_large = "held_out_agents" in validation and validation["held_out_agents"].min() >= _LEAST_CROWD
    return bool(is_large and not scale_styles.is_long(files.scale_of(validation)))


def _crowds(validation: xr.Dataset) -> list[Plot]:
    """Plot each very large run over its forecast, in the panels of one figure."""
    if not _are_crowds(validation):
        return []
    scale, scenarios = files.scale_of(validation), scope.scenarios(validation)
    shown = marks.spread_evenly(len(scenarios), _MOST_CROWDS)
    figure, listed = panels(len(shown), 4 if len(shown) > 6 else 3, 2.1)
    for axes, index in zip(listed, shown, strict=True):
        run = validation.isel(run=index).dropna("sweep", subset=["forecast_shares"])
        curve = Curve(run["forecast_shares"].values, run["forecast_band"].values)
        share_plots.over_time(axes, scale, curve, np.ones(scale.size), "Share of agents" * (axes is listed[0]))
        # A filled dot would vanish in its line wherever the forecast is right.
        for real, colour in zip(run["real_shares"].values.T, scale.colours, strict=True):
            axes.plot(real, "o", color=colour, mfc="white", markersize=3.5, clip_on=False)
        axes.set_title(_in_brief(scenarios[index]), fontsize="small")
    scale_styles.add_legend(figure, scale, np.ones(scale.size), below=True)
    figure.suptitle("— forecast    ○ real", x=0.99, ha="right", size=8)
    sizes = " or ".join(f"{agents:,}" for agents in sorted({one["agents"] for one in scenarios}))
    caption = f"Lines: the forecast with its 90% band. Rings: real runs of {sizes} LLM agents, which it never saw."
    return [Plot("Real and forecast runs", caption, figure)]


def _in_brief(scenario: dict) -> str:
    """Name a run's network and its committed agents, on a line each."""
    network = f"homophily {scenario['homophily']:g}" if "homophily" in scenario else scenario["network"]
    if not (committed := scenario.get("committed")):
        return f"{network}\nnobody committed"
    where = committed["placement"].replace("random", "agents")
    return f"{network}\n{100 * committed['agents'] / scenario['agents']:.3g}% {where} at “{committed['opinion']}”"


def _outcomes(validation: xr.Dataset) -> list[Plot]:
    """Plot the winners of the runs without committed agents, and the flips of those with them, if those were scored."""
    columns = ["agents", "start_shares", "committed.agents", "committed.opinion"]
    runs = pd.json_normalize(scope.scenarios(validation)).reindex(columns=columns)
    plain, challenged = runs[runs["committed.agents"].isna()], runs.dropna(subset="committed.agents")
    shown = (_winners, "win_chance", plain), (_flips, "flip_chance", challenged)
    return [plot(validation, some) for plot, score, some in shown if score in validation and len(some)]


def _winners(validation: xr.Dataset, runs: pd.DataFrame) -> Plot:
    """Plot the share of the likeliest winner, in a panel for each size and start."""
    groups = list(runs.groupby(["agents", runs["start_shares"].astype(str)]))[-_MOST_PANELS:]
    figure, listed = panels(len(groups), 3, 2.7)
    for axes, ((agents, _), alike) in zip(listed, groups, strict=True):
        own = validation.isel(run=alike.index).dropna("sweep", how="all", subset=["forecast_shares"])
        own = own.isel(opinion=int(own["win_chance"].mean("run").values.argmax()), sweep=slice(1, None))
        first = 1 + _first_sweep(own)
        real, *_ = axes.plot(first + np.arange(own.sizes["sweep"]), own["real_shares"].T, color=INK, lw=0.6, alpha=0.7)
        forecast = Curve(own["forecast_shares"].mean("run").values, own["forecast_band"].mean("run").values)
        marks.draw_curve(axes, forecast, first, color=BLUE, linewidth=2.2)
        marks.label(axes, SWEEP, Measure.share(f"Share of “{own['opinion'].item()}”"))
        axes.set_title(f"{counted(len(alike), 'real run')} of {agents:,} agents")
    figure.legend([axes.lines[-1], real], ["forecast and 90% band", "real runs"], loc="outside lower left", ncols=2)
    caption = "Blue: the forecast of the likeliest winner. Black: real runs that it never saw."
    return Plot("Real and forecast runs", caption, figure)


def _flips(validation: xr.Dataset, runs: pd.DataFrame) -> Plot:
    """Plot the chance of a flip by the number of committed agents, in a panel for each size and challenger."""
    runs = runs.assign(**{name: validation[name].values[runs.index] for name in ("real_flip", "flip_chance")})
    groups = list(runs.groupby(["agents", "committed.opinion"]))[:_MOST_PANELS]
    figure, listed = panels(len(groups), 2, 2.4)
    for axes, ((agents, challenger), alike) in zip(listed, groups, strict=True):
        by_number = alike.groupby("committed.agents")
        (forecast,), real = axes.plot(by_number["flip_chance"].mean(), ".-", color=BLUE), by_number["real_flip"].mean()
        rings = axes.scatter(real.index, real, 12 + 8 * by_number.size(), "none", ec=INK, zorder=3, clip_on=False)
        marks.label(axes, Measure("Committed agents", "whole", low=0), Measure.share("Chance of a flip"))
        axes.set_title(f"“{challenger}” challenges, among {agents:,}")
    figure.legend([forecast, rings], ["forecast", "real runs"], loc="outside lower left", ncols=2)
    caption = (
        "Blue: the forecast chance that most free agents end on the challenger's side. Rings: the share of real runs "
        "in which they did. A larger ring has more runs."
    )
    return Plot("Real and forecast tipping", caption, figure)


def _first_sweep(runs: xr.Dataset) -> int:
    """Return the earliest sweep from which any of these runs was forecast."""
    return int(np.min(runs.get("first_sweep", 0)))


def _ties(validation: xr.Dataset) -> list[Plot]:
    """Plot the share of ties within one side, averaged over the runs that have it, in the sweeps that all reach."""
    if "real_same_side" not in validation:
        return []
    mean = validation[["forecast_same_side", "same_side_band", "real_same_side"]].dropna("run", how="all")
    curve = Curve(*(values.values for values in mean.dropna("sweep").mean("run").values()))
    figure = marks.curves({"": curve}, Measure.share("Share of ties"), HALF, _first_sweep(validation))
    averaged = ", each averaged over the runs" if mean.sizes["run"] > 1 else ""
    return [Plot("Ties within one side", f"Line: forecast with 90% band. Rings: the real runs{averaged}.", figure)]


def _single_runs(validation: xr.Dataset) -> list[Plot]:
    """Plot the shares of every run, or of an even spread from the best score to the worst."""
    scale, stated = files.scale_of(validation), conditions.table(validation, "run")
    # Each run is named by the conditions that set it apart from the others, if those do.
    labels = [conditions.describe(row) for row in stated.loc[:, stated.nunique(dropna=False) > 1].to_dict("records")]
    labels, plots = labels if len(set(labels) - {""}) == len(stated) else list(stated.index), list[Plot]()
    for index in np.sort(np.argsort(validation["crps"].values)[marks.spread_evenly(len(stated), _MOST_RUNS)]):
        run = validation.isel(run=index).dropna("sweep", subset=["forecast_shares"])
        averages = "forecast_average", "average_band", "real_average"
        names = averages if run["averaged"] else ("forecast_shares", "forecast_band", "real_shares")
        times = run["time"].values if "time" in run else None
        figure = share_plots.one_run(scale, Curve(*(run[name].values for name in names))._replace(times=times))
        if first := _first_sweep(run):
            figure.axes[0].set(xlabel=f"Sweeps after {first:,}")
        error = f"Error {float(run['crps']):.2f}. " if run["crps"].notnull() else ""
        plots.append(Plot(labels[index], error + _explain_marks(scale, bool(run["averaged"])), figure))
    return plots


def _explain_marks(scale: Scale, averaged: bool) -> str:
    """Write the caption that tells the forecast from the real shares in the plot of one run."""
    if averaged:
        return "Bars: forecast with 90% band. Diamonds: the real run."
    key = "Lines: forecast with 90% band. Rings: the real runs."
    if scale.is_slider:
        key = "Blue: the forecast. Marks: the real median and quartiles."
    elif scale_styles.is_long(scale):
        cuts = ", ".join(scale.labels[cut] for cut in share_plots.cuts(scale))
        key = f"The forecast, stacked. Lines: its share of agents up to {cuts}. Marks: the same in the real run."
    return f"{key} {scale_styles.colours_in_words(scale)}"
