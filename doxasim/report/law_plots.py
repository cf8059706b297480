"""The own sentences and plots of the built-in laws, which say what their parameters mean."""

from collections.abc import Iterator, Mapping

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from doxasim.calibrate import personas
from doxasim.calibrate.fit import Fit
from doxasim.laws.memory import dynamics
from doxasim.laws.response.habits import EVERYONE
from doxasim.protocols import steps
from doxasim.report import conformity_plots, marks, scale_styles
from doxasim.report.figures import GREY, HALF, SERIES, WIDE, canvas
from doxasim.report.marks import Measure
from doxasim.report.parts import Plot, Section
from doxasim.scales.scale import Scale

Fits = Mapping[str, Fit]
"""Fits by the names that the page shows."""
_HDI = "Means with 94% intervals."
# Each of these vectors of a posterior has the title of its plot, the measure on its axis, and the plot's width.
_KERNEL_FORECASTS = {
    "end_opinion": ("Where discussions end", "Mean opinion after the last round", WIDE),
    "stays": ("How often an agent stays", "Share of rounds without a shift", WIDE),
}
_INFLUENCE_EFFECTS = {
    "effect": ("What drives a shift", "Standardised effect size", WIDE),
    "noise_effect": ("What makes the noise vary", "Coefficient times its predictor's spread", HALF),
    "mean_scaled_noise_effect": ("What makes the noise large", "Coefficient times its predictor's mean", HALF),
}
_MEMORY_HABITS = {
    "keeps_after_success": ("After a success", Measure.share("Chance of saying the agreed word again"), HALF),
    "keeps_after_failure": ("After a failure: staying", Measure.share("Chance of saying its own word again"), HALF),
    "adopts_after_failure": ("After a failure: following", Measure.share("Chance of saying the partner's word"), HALF),
}
_DRIVERS = {
    "interaction": "its partner",
    "topic": "the topic",
    "agreement": "a wish to agree",
    "anchoring": "the first speaker",
}
_MOST_ROWS = 40
_RESPONSE_HABITS = {
    "conforms": "Conforms: how much likelier it is to take\nan opinion that all whom it hears hold",
    "holds_out": "Holds out: its chance of staying\nagainst all whom it hears",
}
_FEW_DEBATES = 10
_NEVER = 1e-6
_ROLES = ("discussant", "opponent")
# Each rate's mover, as an index into `_ROLES`, and whether it accepts.
_RATES = {"accept": (0, True), "reject": (0, False), "opponent_accept": (1, True), "opponent_reject": (1, False)}
_RATES |= {"opponent_toward": (1, True), "opponent_away": (1, False)}


def describe(fit: Fit) -> Section | None:
    """Describe a fit in the terms of its law, or return None if that law has no plots of its own."""
    own = {"kernel": _kernel, "memory": _memory, "response": _response, "transition": _transition}
    own["conformity"] = conformity_plots.section
    return own[fit.law.name](fit) if fit.law.name in own else None


def _entries(fit: Fit, variable: str) -> pd.DataFrame:
    """Return the mean and the HDI of each entry of a vector variable, by the entry's label."""
    rows = fit.parameters[["mean", "hdi_low", "hdi_high"]].filter(regex=rf"^{variable}\[", axis=0)
    return rows.rename(index=lambda name: name[len(variable) + 1 : -1])


def _vectors(fits: Fits, variables: Mapping[str, tuple], caption: str, mark: float | None = None) -> Iterator[Plot]:
    """Plot the entries of each of these vector variables, with a series for each fit."""
    for variable, (title, measure, width) in variables.items():
        tables = {name: _entries(fit, variable) for name, fit in fits.items()}
        yield Plot(title, caption, marks.intervals(tables, measure, width, mark))


def _kernel(fit: Fit) -> Section:
    """Describe a fit of the kernel law by what it forecasts."""
    plots = _vectors(
        {"": fit}, _KERNEL_FORECASTS, "Over all stance pairs. Means with 94% intervals across the ensemble."
    )
    return Section("It forecasts and does not explain; for what drives a model, fit the influence law.", list(plots))


def influence(fits: Fits) -> Section:
    """Describe fits of the influence law on one scale, side by side."""
    made, scale = (
        Section(" ".join(map(_name_main_driver, fits, fits.values())), answers=True),
        next(iter(fits.values())).scale,
    )
    made.plots += _vectors(fits, _INFLUENCE_EFFECTS, _HDI, mark=0)
    with_attractors = {name: fit for name, fit in fits.items() if "attractor" in fit.posterior}
    by_level = {name: fit for name, fit in with_attractors.items() if fit.settings["by_level"]}
    if by_topic := {name: fit for name, fit in with_attractors.items() if name not in by_level}:
        made.plots.append(_plot_attractors(scale, by_topic))
    topics = dict.fromkeys(topic for fit in by_level.values() for topic in fit.constants["topic"].values)
    made.plots += [_plot_attractors_by_level(scale, by_level, topic) for topic in topics]
    return made


def _name_main_driver(name: str, fit: Fit) -> str:
    effects = _entries(fit, "effect")["mean"]
    term = effects.abs().idxmax()
    return f"In {name}, an agent is driven most by {_DRIVERS[term]} (standardised effect {effects[term]:.2f})."


def _plot_attractors(scale: Scale, fits: Fits) -> Plot:
    """Plot the opinion toward which the biases pull an agent, for each topic and framing."""
    tables = {name: _entries(fit, "attractor") for name, fit in fits.items()}
    figure = marks.intervals(tables, Measure.opinion("Opinion", scale), WIDE, mark=scale.values.mean())
    rows = marks.row_names(list(tables.values()))
    for index, fit in enumerate(fits.values()):
        for subject, prior in fit.data.topic_priors.items():
            if (row := ",".join(subject)) in rows:
                height = rows.index(row) + marks.offset(index, len(fits))
                figure.axes[0].plot(prior, height, "x", color=marks.dot(index)["color"], markersize=6, clip_on=False)
    caption = f"Where the two biases together pull an agent. {_HDI} Crosses are topic priors, where imported."
    return Plot("Attractors by topic and framing", caption, figure)


def _plot_attractors_by_level(scale: Scale, fits: Fits, topic: str) -> Plot:
    figure, axes = canvas(HALF, 3.2)
    for index, fit in enumerate(fits.values()):
        table = fit.grid.from_axis(_entries(fit, "b_topic").reindex([f"{topic},{level}" for level in scale.labels]))
        levels = scale.values + marks.offset(index, len(fits)) / 3
        axes.vlines(levels, table["hdi_low"], table["hdi_high"], **marks.line(index))
        axes.plot(levels, table["mean"], **marks.dot(index) | marks.line(index))
    axes.plot(scale.values, scale.values, ":", color=GREY)
    marks.label(axes, Measure("Start level", scale), Measure("Topic attractor", scale))
    marks.name_series(figure, fits, marks.dot)
    caption = f"{_HDI} On the dotted line, agents are drawn back to where they started."
    return Plot(f"Attractors by start level: {topic}", caption, figure)


def _memory(fit: Fit) -> Section:
    """Describe a fit of the memory law: which word agents say first, and how they react to success and failure."""
    first = _entries(fit, "first_word")
    figure = marks.intervals({"": first}, Measure.share("Chance of saying it, without a past"), HALF, 1 / len(first))
    plots = [Plot("The first bias", f"{_HDI} Without a bias, all would lie on the dotted line.", figure)]
    plots += _vectors({"": fit}, _MEMORY_HABITS, f"By word, over the memories in the data. {_HDI}")
    # Each word weighs as much as it was said.
    said = fit.constants["said"].sum("memory")
    success, stays, follows = (np.average(_entries(fit, habit)["mean"], weights=said) for habit in _MEMORY_HABITS)
    lead = (
        f"An agent without a past says “{first['mean'].idxmax()}” most often, {first['mean'].max():.0%} of the time. "
        f"After a success it keeps its word {success:.0%} of the time. After a failure it keeps it "
        f"{stays:.0%} of the time, and takes its partner's {follows:.0%} of the time."
    )
    facts = {"Memory": f"{dynamics.length_of(fit)} meetings", "Memories seen": f"{fit.constants.sizes['memory']:,}"}
    return Section(lead, plots, facts=facts)


def _response(fit: Fit) -> Section:
    """Describe a fit of the response law: how much agents conform, and which opinions each topic favours."""
    conforms, holds_out = (_entries(fit, habit)["mean"] for habit in _RESPONSE_HABITS)
    lead = (
        f"When all whom it hears hold another opinion, an agent keeps its own {holds_out[EVERYONE]:.0%} of the time, "
        f"and its chance of taking theirs changes by {100 * conforms[EVERYONE]:+.0f} percentage points."
    )
    if len(conforms) > 2:
        most, firmest = conforms.drop(EVERYONE).idxmax(), holds_out.drop(EVERYONE).idxmax()
        lead += (
            f" Agents with {most} conform most ({100 * conforms[most]:+.0f} points), and those with {firmest} hold "
            f"out most ({holds_out[firmest]:.0%})."
        )
    pull = fit.posterior["pull"].mean(("chain", "draw")).values
    topic, opinion = np.unravel_index(pull.argmax(), pull.shape)
    named = f" is that of {fit.posterior['topic'].values[topic]}," if len(pull) > 1 else " is"
    lead += f" The strongest pull{named} toward “{fit.scale.names[opinion]}” ({pull.max():.0%} of answers)."
    return Section(lead, [_plot_habits_by_trait(fit), _plot_topic_pulls(fit)])


def _ends(ranked: list) -> tuple[list, str]:
    """Keep as many from both ends of a ranking as can be drawn, with a sentence for the caption if any are left out."""
    if len(ranked) <= _MOST_ROWS:
        return ranked, ""
    half = _MOST_ROWS // 2
    return ranked[:half] + ranked[-half:], f" The {half} at each end of {len(ranked):,} are drawn."


def _plot_habits_by_trait(fit: Fit) -> Plot:
    ranked, cut = _ends(list(_entries(fit, "conforms")["mean"].drop(EVERYONE).sort_values(ascending=False).index))
    # Each trait's values stand together: ranges in their order, and others from the most conforming.
    ranked.sort(key=lambda who: (who.partition("=")[0], personas.order(who.partition("=")[2])[0]))
    figure, listed = canvas(WIDE, 1.3 + 0.18 * len(ranked), 1, 2, sharey=True)
    for axes, (habit, label) in zip(listed, _RESPONSE_HABITS.items(), strict=True):
        table = _entries(fit, habit).loc[[EVERYONE, *ranked]]
        measure = Measure(label, "percent", min(0, table["hdi_low"].min()), 1)
        marks.draw_intervals(axes, [table], measure, mark=table.loc[EVERYONE, "mean"])
    caption = "Means over the fitted agents with each trait, and 94% intervals. The dotted line is everyone's."
    return Plot("Who conforms, and who holds out", caption + cut, figure)


def _plot_topic_pulls(fit: Fit) -> Plot:
    """Plot each topic's shares of answers when the agents and those whom they hear are evenly spread."""
    scale, pull = fit.scale, fit.posterior["pull"].mean(("chain", "draw"))
    order, cut = _ends(np.argsort(pull.values @ scale.values if scale.ordered else pull.values[:, 0]).tolist())
    (figure, axes), shares = canvas(WIDE, 1.1 + 0.2 * len(order)), pull.values[order]
    for opinion, colour in enumerate(scale.colours):
        axes.barh(range(len(order)), shares[:, opinion], 0.8, shares[:, :opinion].sum(axis=1), color=colour)
    marks.label(axes, Measure("Share of answers", "percent", 0, 1), "")
    marks.name_rows(axes, [topic or "all runs" for topic in pull["topic"].values[order]])
    scale_styles.add_legend(figure, scale, shares.mean(axis=0), below=True, filled=True)
    caption = "What agents answer when they and those whom they hear are spread evenly over the opinions."
    return Plot("Where each topic pulls", f"{caption} Without a pull, the parts would be equal.{cut}", figure)


def _transition(fit: Fit) -> Section:
    """Describe a fit of the transition law by tables of its rates."""
    marked = f"{marks.unsure_marks(fit.scale)} mark pairs with under {_FEW_DEBATES} debates."
    lead = f"The tables give posterior mean probabilities. {marked}"
    if fit.law.inferred(fit):
        lead += " Blue rates are measured. Orange ones are inferred from how populations changed."
    jumps = fit.tree.attrs.get("form") == "jumps"
    plots = list(_rates(fit, jumps))
    # Between two opinions there is only one move to make, which needs no plot.
    for role in fit.protocol.movers if jumps and fit.scale.size > 2 else ():
        plots.append(_moves(fit.scale, role, fit.constants[f"{role}_moves"].values.sum(axis=0)))
    return Section(lead, plots)


def _rates(fit: Fit, jumps: bool) -> Iterator[Plot]:
    """Plot each rate that is not always zero, with a table for each class of neighbourhood if the fit has any."""
    debates = np.nan_to_num(_square(fit.scale, np.asarray(fit.tree["training/pair_debates"])))
    for rate in filter(fit.posterior.__contains__, _RATES):
        (seat, accepts), mean = _RATES[rate], fit.posterior[rate].mean(("chain", "draw"))
        note, colours = (" (inferred)", "Oranges") if rate in fit.law.inferred(fit) else ("", "Blues")
        classes = [f": {x} neighbourhood" for x in mean.indexes.get("neighbourhood", [])] or [""]
        caption = _move_in_words(fit.scale, _ROLES[1 - seat], accepts, jumps)
        caption += " This is given a reject." if seat and not jumps else ""
        for around, means in zip(classes, np.atleast_2d(mean), strict=True):
            if means.max() > _NEVER:
                title = f"{_ROLES[seat].capitalize()} {'accepts' if accepts else 'rejects'}{around}{note}"
                cells = _square(fit.scale, means), debates, debates < _FEW_DEBATES
                yield Plot(title, caption, marks.pair_table(fit.scale, _ROLES, *cells, colours))


def _move_in_words(scale: Scale, other: str, accepts: bool, jumps: bool) -> str:
    """Write a caption that says what accepting or rejecting the `other` agent's argument means."""
    if scale.ordered:
        return f"{'A move of any size' if jumps else 'A step'} {'toward' if accepts else 'away from'} the {other}."
    if accepts:
        return f"It adopts the {other}'s choice."
    return "It takes a choice that neither held." if jumps else "It keeps its own choice."


def _square(scale: Scale, by_pair: NDArray) -> NDArray:
    """Spread the values of the unequal pairs over (discussant, opponent), with NaN between equals."""
    square = np.full((scale.size, scale.size), np.nan)
    square[~np.eye(scale.size, dtype=bool)] = by_pair
    return square


def _moves(scale: Scale, role: str, counts: NDArray) -> Plot:
    """Plot how far a role moved, and which way. `counts` is by (own opinion, other's opinion, opinion afterwards)."""
    (figure, axes), shares, (own, other, after) = canvas(), counts / counts.sum(), np.indices(counts.shape)
    size, toward = scale.gap(own, after), steps.seen_step(scale, own, other, after) == steps.STEPS.index("toward")
    ways = ("toward", "away") if scale.ordered else ("to the other's", "to a third")
    kinds = {ways[0]: toward, ways[1]: ~toward & (own != other), "between equals": own == other}
    sizes = np.arange(1, size[shares > 0].max(initial=1) + 1)
    for index, kind in enumerate(kinds.values()):
        heights = [shares[kind & (size == one)].sum() for one in sizes]
        axes.bar(sizes + marks.offset(index, len(kinds)), heights, 0.22, color=SERIES[index])
    marks.label(axes, Measure("Steps moved", "whole"), Measure("Share of debates", "percent", 0))
    axes.xaxis.set_visible(scale.ordered)
    marks.name_series(figure, kinds)
    caption = f"Counted in the {counts.sum():,} fitted debates. It stays in {shares[size == 0].sum():.0%} of them."
    return Plot(f"How far the {role} moves" if scale.ordered else f"Where the {role} goes", caption, figure)
