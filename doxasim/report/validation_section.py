"""How the forecast did on LLM runs or discussions that its fit never saw."""

import textwrap

import numpy as np
import xarray as xr
from matplotlib.ticker import MaxNLocator

from doxasim.forecast import trust
from doxasim.records import conditions, files
from doxasim.report import game_plots, opinion_plots, scale_styles, tie_plots
from doxasim.report.parts import GREY, INK, SERIES, Plot, Section, Table, canvas, number
from doxasim.scales.scale import Scale
from doxasim.validate import checks

_MOST_PLOTS = 18
_COLUMNS = ["crps", "crps_replay", "crps_no_change", "coverage_90", "share_coverage_90", "width_90"]
_COLUMNS += ["agent_crps", "same_side_crps"]
_OF_VIEWS = {"agent_crps": "Each agent's own opinion", "same_side_crps": "Ties within one side"}


def section(name: str, validation: xr.Dataset) -> Section:
    attrs, scale = validation.attrs, files.scale_of(validation)
    told = trust.of_validation(validation)
    unit, columns = told["unit"], _COLUMNS if "crps" in validation else [*_compared(validation), *_COLUMNS]
    plots = [_errors(validation, scale, unit), _checks(validation)]
    if "win_chance" in validation:
        plots = game_plots.of(validation) + plots
    elif unit == "run":
        plots += tie_plots.of_validation(validation) + _runs(validation, scale)
    else:
        plots.append(_pit(validation))
    scores = (
        validation[[column for column in columns if column in validation]]
        .reset_coords(drop=True)
        .to_dataframe()
        .reset_index()
    )
    return Section(
        f"Validation: {name}",
        " ".join([attrs["reason"], *trust.caveats(told)]),
        verdict=attrs["verdict"],
        answers=True,
        facts={
            **{words: number(attrs[name]) or "none" for name, words in _compared(validation).items()},
            **{
                words: f"{attrs[name]:.3f} (no change: {attrs[f'{name}_no_change']:.3f})"
                for name, words in _OF_VIEWS.items()
                if name in attrs
            },
            "90% band holds": f"{attrs['coverage_90']:.0%}",
            "Band's width": number(attrs["width_90"]),
            "Tested on": trust.tested_on(attrs["units"], unit, attrs["method"]),
        },
        notices=files.notices_of(validation),
        plots=plots,
        tables=[Table(f"Scores by {unit}", scores, folded=True)],
    )


def _compared(validation: xr.Dataset) -> dict[str, str]:
    """The forecast's error and then the baselines', each with its name. Format 1 has no CRPS."""
    if "crps" not in validation:
        return {"score": "This forecast", "replay": "Replay", "no_change": "No change"}
    return {
        "crps": "This forecast",
        "crps_plain_replay": "Plain replay",
        "crps_matched_replay": "Replay from the same start",
        "crps_no_change": "No change",
    }


def _labels(validation: xr.Dataset) -> list[str]:
    """Each run by the conditions that set it apart from the others."""
    units = conditions.table(validation, "run")
    varying = units.loc[:, units.nunique(dropna=False) > 1]
    labels = [conditions.describe(row) for row in varying.to_dict("records")]
    return labels if len(set(labels) - {""}) == len(units) else list(units.index)


def _errors(validation: xr.Dataset, scale: Scale, unit: str) -> Plot:
    figure, axes = canvas(8.4, 2.1)
    names = {name: words for name, words in _compared(validation).items() if np.isfinite(validation.attrs[name])}
    for row, name in enumerate(names):
        axes.barh(row, validation.attrs[name], color=GREY if row else SERIES[0], alpha=0.4, height=0.6)
        if unit == "run":
            axes.plot(validation[name], np.full(validation.sizes[unit], row), "|", color=INK, markersize=9)
    label = scale_styles.titled("Error in steps", scale) if scale.ordered else "Error as a share of the agents"
    axes.set(yticks=range(len(names)), yticklabels=names.values(), ylim=(len(names) - 0.5, -0.5), xlabel=label)
    measure = "Mean CRPS" if "crps" in validation or unit != "run" else "Distance of the forecast's mean from the runs"
    ticks = " Ticks are single runs." if unit == "run" else ""
    return Plot("Error beside the baselines", f"{measure}; less is better.{ticks}", figure)


def _checks(validation: xr.Dataset) -> Plot:
    validation, never = checks.without_idle(validation), checks.never_agreed(validation)
    shown = validation["check_real"].notnull().values
    shown[checks.CONSENSUS] |= never
    figure, panels = canvas(8.4, 1.9, 1, shown.sum())
    for axes, index in zip(panels, np.flatnonzero(shown), strict=True):
        one, of_consensus = validation.isel(check=index), index == checks.CONSENSUS
        name = checks.WITHOUT_CONSENSUS if of_consensus else one["check"].item()
        if one["check_real"].isnull():
            axes.text(0.5, 0.5, "not reached", ha="center", transform=axes.transAxes)
            axes.set(xticks=[])
            name = "consensus"
        else:
            axes.hist(one["check_forecast"].astype(float).round(5), 20, color=SERIES[0], alpha=0.4)
            axes.axvline(one["check_real"].item(), color=SERIES[1] if one["check_p"] < checks.FLAGGED else INK)
            axes.set(xlabel=f"p = {one['check_p']:.3f}" if one["check_p"].notnull() else "as in every draw")
            axes.xaxis.set_major_locator(MaxNLocator(3 if len(panels) <= 5 else 2))
        axes.set_title(textwrap.fill(name.capitalize(), 85 // len(panels)), size=9)
        axes.set(yticks=[])
        axes.spines["left"].set_visible(False)
    caption = "Each is a mean over the held-out units: the forecast's distribution, and the real value as a line."
    caption += " An orange line is one that the forecast gets wrong."
    if never:
        caption += " In the held-out units, a consensus was not reached."
    return Plot("Posterior-predictive checks", caption, figure)


def _pit(validation: xr.Dataset) -> Plot:
    figure, axes = canvas(4.2, 2.4)
    ranks = validation["pit"].values
    axes.hist(ranks[np.isfinite(ranks)], np.linspace(0, 1, 21), density=True, color=SERIES[0], alpha=0.4)
    axes.axhline(1, color=INK, linestyle=":")
    axes.set(xlabel="Rank of the real opinion in its forecast", ylabel="Density")
    return Plot("Randomised PIT", "Flat is right. High ends mean bands that are too narrow.", figure)


def _runs(validation: xr.Dataset, scale: Scale) -> list[Plot]:
    """Every run, or an even spread from the best score to the worst."""
    error = next(iter(_compared(validation)))
    ranked = np.argsort(validation[error].values)
    chosen = np.unique(ranked[np.linspace(0, len(ranked) - 1, _MOST_PLOTS).round().astype(int)])
    labels = _labels(validation)
    plots: list[Plot] = []
    for index in chosen:
        run = validation.isel(run=index).dropna("sweep", subset=["forecast_shares"])
        figure, axes = canvas(3.0, 2.2)
        if run["averaged"]:
            mean, band, real = (run[name].values for name in ("forecast_average", "average_band", "real_average"))
            opinion_plots.time_average(axes, scale, mean, band, real)
            key = "Bars: forecast with 90% band. Diamonds: the LLMs."
        else:
            mean, band, real = (run[name].values for name in ("forecast_shares", "forecast_band", "real_shares"))
            opinion_plots.shares_over_time(axes, scale, mean, band, real)
            if not scale.ordered:
                scale_styles.add_legend(figure, scale, mean.mean(axis=0), below=True)
            if first := int(run.get("first_sweep", 0)):
                axes.set(xlabel=f"Sweeps after {first:,}")
            key = _key_over_time(scale)
        caption = f"Error {float(run[error]):.2f}."
        if not plots:
            caption += f" {key}"
        plots.append(Plot(labels[index], caption, figure))
    return plots


def _key_over_time(scale: Scale) -> str:
    if scale_styles.is_long(scale):
        cuts = ", ".join(scale.labels[cut] for cut in opinion_plots.cuts(scale))
        key = f"The forecast, stacked. Lines: its share of agents up to {cuts}. Marks: the same for the LLMs."
    else:
        key = "Lines: forecast with 90% band. Dots: the LLMs."
    return f"{key} {scale_styles.colours_in_words(scale)}" if scale.ordered else key
