"""The own sentences and plots of the laws of discussions: what drives a shift, and where discussions end."""

from doxasim.calibrate.fit import Fit
from doxasim.report import marks, posterior_plots
from doxasim.report.figures import GREY, HALF, WIDE, canvas
from doxasim.report.marks import Measure
from doxasim.report.parts import Plot, Section
from doxasim.report.posterior_plots import INTERVALS, Fits, entries
from doxasim.scales.scale import Scale

_FORECASTS = {
    "end_opinion": ("Where discussions end", "Mean opinion after the last round"),
    "stays": ("How often an agent stays", "Share of rounds without a shift"),
}
_DRIVERS = {
    "interaction": "its partner",
    "topic": "the topic",
    "agreement": "a wish to agree",
    "anchoring": "the first speaker",
}
_EFFECTS = {
    "effect": ("What drives a shift", "Standardised effect size", WIDE),
    "noise_effect": ("What makes the noise vary", "Coefficient times its predictor's spread", HALF),
    "mean_scaled_noise_effect": ("What makes the noise large", "Coefficient times its predictor's mean", HALF),
}


def kernel(fit: Fit) -> Section:
    """Describe a fit of the kernel law by what it forecasts."""
    made = Section("It forecasts and does not explain; for what drives a model, fit the influence law.")
    for variable, (title, unit) in _FORECASTS.items():
        figure, _ = marks.intervals({"": entries(fit, variable)}, unit, WIDE)
        made.plots.append(Plot(title, "Over all stance pairs. Means with 94% intervals across the ensemble.", figure))
    return made


def influence(fits: Fits) -> Section:
    """Describe fits of the influence law on one scale, side by side."""
    made, scale = Section(" ".join(map(_driver, fits, fits.values())), answers=True), next(iter(fits.values())).scale
    for variable, (title, unit, width) in _EFFECTS.items():
        figure, _ = marks.intervals({name: entries(fit, variable) for name, fit in fits.items()}, unit, width, mark=0)
        made.plots.append(Plot(title, INTERVALS, figure))
    with_attractors = {name: fit for name, fit in fits.items() if "attractor" in fit.posterior}
    by_level = {name: fit for name, fit in with_attractors.items() if fit.settings["by_level"]}
    if by_topic := {name: fit for name, fit in with_attractors.items() if name not in by_level}:
        made.plots.append(_attractors(scale, by_topic))
    topics = dict.fromkeys(topic for fit in by_level.values() for topic in fit.constants["topic"].values)
    made.plots += [_attractors_by_level(scale, by_level, topic) for topic in topics] + posterior_plots.overview(fits)
    return made


def _driver(name: str, fit: Fit) -> str:
    effects = entries(fit, "effect")["mean"]
    term = effects.abs().idxmax()
    return f"In {name}, an agent is driven most by {_DRIVERS[term]} (standardised effect {effects[term]:.2f})."


def _attractors(scale: Scale, fits: Fits) -> Plot:
    tables = {name: entries(fit, "attractor") for name, fit in fits.items()}
    figure, axes = marks.intervals(tables, Measure.opinion("Opinion", scale), WIDE, mark=scale.values.mean())
    rows = marks.row_names(list(tables.values()))
    for index, fit in enumerate(fits.values()):
        for subject, prior in fit.data.topic_priors.items():
            if (row := ",".join(subject)) in rows:
                height = rows.index(row) + marks.offset(index, len(fits))
                axes.plot(prior, height, **marks.dot(index) | {"marker": "x", "markersize": 6}, clip_on=False)
    caption = f"Where the two biases together pull an agent. {INTERVALS} Crosses are topic priors, where imported."
    return Plot("Attractors by topic and framing", caption, figure)


def _attractors_by_level(scale: Scale, fits: Fits, topic: str) -> Plot:
    figure, axes = canvas(HALF, 3.2)
    for index, fit in enumerate(fits.values()):
        table = fit.grid.from_axis(entries(fit, "b_topic").reindex([f"{topic},{level}" for level in scale.labels]))
        levels = scale.values + marks.offset(index, len(fits)) / 3
        axes.vlines(levels, table["hdi_low"], table["hdi_high"], **marks.line(index))
        axes.plot(levels, table["mean"], **marks.dot(index) | marks.line(index))
    axes.plot(scale.values, scale.values, ":", color=GREY)
    marks.label(axes, Measure("Start level", scale), Measure("Topic attractor", scale))
    marks.name_series(figure, fits, marks.dot)
    caption = f"{INTERVALS} On the dotted line, agents are drawn back to where they started."
    return Plot(f"Attractors by start level: {topic}", caption, figure)
