"""Groups that deliberate: their accuracy by round, accuracy against calls, and what a fit knows of its questions."""

import numpy as np
import xarray as xr

from doxasim.forecast import accuracy_words, trust
from doxasim.records import files
from doxasim.report import marks
from doxasim.report.figures import INK, canvas
from doxasim.report.marks import Curve, Measure
from doxasim.report.parts import Plot, Section, Table

_ROUND = Measure("Round of discussion", "whole")


def _with_trust(made: Section, result: xr.Dataset) -> Section:
    told = files.get(result, "trust")
    made.facts = trust.in_words(told) | made.facts
    made.verdict = told["verdict"] or ""
    return made


def forecast(result: xr.Dataset) -> Section:
    """Describe one forecast of accuracy."""
    band, names = accuracy_words.band_of(result), {"vote_accuracy": "the vote", "agent_accuracy": "a single agent"}
    series = {name: result[key] for key, name in names.items()}
    if "baseline_vote_accuracy" in result:
        series["the vote, none committed"] = result["baseline_vote_accuracy"]
    changes = {
        "right first votes that are lost": result["talked_out"],
        "wrong ones that are mended": result["talked_into"],
    }
    shown = {
        "Accuracy by round": (series, "Share of questions"),
        "What discussion changes": (changes, "Share of first votes"),
    }
    if "accuracy_by_trait" in result:
        by_trait = {str(own["trait"].item()): own for own in result["accuracy_by_trait"].transpose("trait", ...)}
        shown["Accuracy by trait"] = (
            dict(list(by_trait.items())[: marks.MOST_SERIES]),
            "Share of answers that are right",
        )
    plots = []
    for title, (named, what) in shown.items():
        curves = {name: Curve(own.mean("draw").values, band.bounds(own)) for name, own in named.items()}
        figure = marks.curves(curves, Measure(what, "percent"), 6.4)
        marks.label(figure.axes[0], _ROUND, Measure(what, "percent"))
        plots.append(Plot(title, f"Forecast means, with {band.name}s. Round 0 is before any discussion.", figure))
    table = result.drop_dims("trait", errors="ignore").mean("draw").to_dataframe().reset_index()
    scenario = files.get(result, "scenario")
    facts = {"Agents": f"{scenario['agents']:,}", "Network": scenario["network"], "Order": result.attrs["order"]}
    return _with_trust(Section(accuracy_words.in_words(result), plots, [Table("Means by round", table)], facts), result)


def designs(result: xr.Dataset) -> Section:
    """Plot each design's accuracy against its calls, with a line through the rounds of each kind of group."""
    table, (best, cheapest) = accuracy_words.designs(result), accuracy_words.best_and_cheapest(result)
    keys = [key for key in dict.fromkeys(["agents", *files.get(result, "settings")]) if key != "sweeps"]
    kinds = {
        ", ".join(f"{key} {x}" for key, x in zip(keys, values, strict=True)): own for values, own in table.groupby(keys)
    }
    (figure, axes), shown = canvas(7.4, 4.2), dict(list(kinds.items())[: marks.MOST_SERIES])
    for index, own in enumerate(shown.values()):
        axes.plot(own["calls"], own["accuracy"], marker="o", markersize=3, linewidth=1, **marks.line(index))
    for design, name, rise in (best, "best", 22), (cheapest, "cheapest within reach", 10):
        spread = np.abs(design[["low", "high"]].to_numpy(float) - design["accuracy"])[:, None]
        axes.errorbar(design["calls"], design["accuracy"], spread, fmt="o", color=INK, mfc="none", markersize=9, lw=0.7)
        axes.annotate(name, (design["calls"], design["accuracy"]), (-4, rise), textcoords="offset points", ha="right")
    axes.set_xscale("log", subs=[])
    axes.set_xticks(
        [
            x
            for x in np.outer(10 ** np.arange(7), [1, 2, 5]).ravel()
            if 0.9 * table["calls"].min() <= x <= 1.1 * table["calls"].max()
        ]
    )
    axes.xaxis.set_major_formatter("{x:,.0f}")
    marks.label(axes, "Calls for each question", Measure("Accuracy of the vote", "percent"))
    marks.name_series(figure, shown)
    caption = (
        f"Forecast means. Along a line, each dot has more rounds. Whiskers are {accuracy_words.band_of(result).name}s."
    )
    plot = Plot("Accuracy against calls", caption, figure)
    return _with_trust(Section(accuracy_words.designs_in_words(result), [plot], [Table("Designs", table)]), result)


def votes(validation: xr.Dataset) -> Plot:
    """Plot the Brier score of the final votes beside those of the baselines."""
    names = {
        "vote_brier": "This forecast",
        "vote_brier_first_vote": "The first vote stands",
        "vote_brier_replay": "Replay",
    }
    errors = validation[list(names)].to_dataframe()[list(names)].rename(columns=names).agg(["mean", "sem"]).T
    figure = marks.intervals({"": marks.with_errors(errors["mean"], errors["sem"])}, Measure("Brier score", low=0), 6.4)
    return Plot(
        "Error of the final vote", "On held-out questions. Less is better. A whisker is one standard error.", figure
    )
