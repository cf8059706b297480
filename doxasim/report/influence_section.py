"""What drives an LLM in a discussion: fits of the influence law, side by side, and their comparison."""

import numpy as np
import pandas as pd
import xarray as xr

from doxasim.calibrate import dyad_runs
from doxasim.calibrate import fits as fit_files
from doxasim.records import dyads, files
from doxasim.report import posterior_plots
from doxasim.report.parts import GREY, SERIES, Plot, Section, Table, canvas
from doxasim.report.posterior_plots import Fits

_DRIVERS = {
    "interaction": "its partner",
    "topic": "the topic",
    "agreement": "a wish to agree",
    "anchoring": "the first speaker",
}
_INTERVALS = "Means with 94% HDIs."


def section(fits: Fits) -> Section:
    tables = {name: fit_files.parameters(fit) for name, fit in fits.items()}
    by_level = {name: fit for name, fit in fits.items() if files.get(fit, "settings")["by_level"]}
    by_topic = {name: fit for name, fit in fits.items() if name not in by_level and "attractor" in fit["posterior"]}
    notices = pd.DataFrame(
        [(name, text) for name, fit in fits.items() for text in files.get(fit, "notices")], columns=["fit", "text"]
    )
    return Section(
        f"Fit: {', '.join(fits)}",
        " ".join(_driver(name, fit) for name, fit in fits.items()),
        answers=True,
        facts={name: fit.attrs["diagnosis"] for name, fit in fits.items()},
        notices=[
            text if len(rows) == len(fits) else f"{', '.join(rows['fit'])}: {text}"
            for text, rows in notices.groupby("text", sort=False)
        ],
        plots=[
            *_effects(fits),
            *([_attractors(by_topic)] if by_topic else []),
            *_attractors_by_level({name: fit for name, fit in by_level.items() if "b_topic" in fit["posterior"]}),
            Plot(
                "Posteriors over priors",
                "Priors are grey. Each is scaled to its peak.",
                posterior_plots.over_priors(fits),
            ),
            *(
                Plot(f"Traces: {name}", "One colour for each chain.", posterior_plots.traces(fit))
                for name, fit in fits.items()
            ),
        ],
        tables=[
            Table(f"Parameters of {name}, with 94% HDIs", table.reset_index(), True) for name, table in tables.items()
        ],
    )


def _driver(name: str, fit: xr.DataTree) -> str:
    effects = fit["posterior"].dataset["effect"].mean(("chain", "draw")).to_series()
    term = effects.abs().idxmax()
    return f"In {name}, an agent is driven most by {_DRIVERS[term]} (standardised effect {effects[term]:.2f})."


def _effects(fits: Fits) -> list[Plot]:
    words = {
        "effect": ("What drives a shift", "Standardised effect size"),
        "noise_effect": ("What makes the noise vary", "Coefficient times its predictor's spread"),
        "mean_scaled_noise_effect": ("What makes the noise large", "Coefficient times its predictor's mean"),
    }
    return [
        Plot(
            title, _INTERVALS, posterior_plots.intervals(fits, variable, unit, 8.4 if variable == "effect" else 4.2)[0]
        )
        for variable, (title, unit) in words.items()
    ]


def _attractors(fits: Fits) -> Plot:
    figure, axes, labels = posterior_plots.intervals(fits, "attractor", "Opinion", 8.4)
    for index, fit in enumerate(fits.values()):
        for key, prior in dyads.topic_priors(fit["training"].to_dataset()).items():
            if (label := ",".join(key)) in labels:
                height = labels.index(label) + posterior_plots.offset(index, len(fits))
                axes.plot(prior, height, "x", color=posterior_plots.style(index)["color"], clip_on=False)
    axes.set(xlim=(-2.1, 2.1))
    caption = f"Where the two biases together pull an agent. {_INTERVALS} Crosses are topic priors, where imported."
    return Plot("Attractors by topic and framing", caption, figure)


def _attractors_by_level(fits: Fits) -> list[Plot]:
    plots = []
    for topic in dict.fromkeys(topic for fit in fits.values() for topic in dyad_runs.topics(fit)):
        figure, axes = canvas(4.2, 3.2)
        for index, fit in enumerate(fits.values()):
            table = fit_files.parameters(fit).reindex([f"b_topic[{topic},{level}]" for level in dyads.ANSWERS])
            levels, style = dyads.ANSWERS + posterior_plots.offset(index, len(fits)) / 3, posterior_plots.style(index)
            axes.vlines(levels, table["hdi_low"], table["hdi_high"], color=style["color"])
            axes.plot(levels, table["mean"], **style)
        axes.plot([-2, 2], [-2, 2], ":", color=GREY)
        axes.set(xlabel="Start level", ylabel="Topic attractor", xticks=dyads.ANSWERS, yticks=dyads.ANSWERS)
        posterior_plots.add_legend(figure, fits)
        caption = f"{_INTERVALS} On the dotted line, agents are drawn back to where they started."
        plots.append(Plot(f"Attractors by start level: {topic}", caption, figure))
    return plots


def comparison_section(name: str, comparison: xr.Dataset) -> Section:
    variants = comparison["variant"].values
    figure, axes = canvas(8.4, 1.2 + 0.3 * len(variants))
    for index, left_out in enumerate(comparison["left_out"].values):
        part = comparison.sel(left_out=left_out)
        heights = np.arange(len(variants)) + posterior_plots.offset(index, 2)
        axes.barh(
            heights,
            part["difference"],
            0.35,
            xerr=part["difference_se"],
            color=SERIES[index],
            label=f"leaving out {left_out}",
        )
    axes.set_xscale("symlog", linthresh=10)
    axes.xaxis.set_major_formatter("{x:,.0f}")
    axes.axvline(0, color=GREY, linewidth=0.6)
    axes.set(yticks=range(len(variants)), yticklabels=variants, ylim=(len(variants) - 0.5, -0.5))
    axes.set(xlabel="Expected log predictive density, against the full law (logarithmic past 10)")
    axes.legend(loc="upper left")
    caption = "Further left is worse. Bars have one paired standard error. Rows of one discussion are dependent."
    return Section(
        f"Comparison: {name}",
        f"Leaving out whole discussions, {variants[0]} predicts best and {variants[-1]} worst.",
        notices=files.get(comparison, "notices"),
        plots=[Plot("Ablations and variants by PSIS-LOO", caption, figure)],
        tables=[Table("Scores", comparison.to_dataframe(["left_out", "variant"]).reset_index(), folded=True)],
    )
