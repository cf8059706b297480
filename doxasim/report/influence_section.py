"""What drives an LLM in a discussion: fits of the influence law, side by side."""

from collections import defaultdict

from doxasim.calibrate.fit import Fit
from doxasim.notices import Notice
from doxasim.records import dyads
from doxasim.report import posterior_plots, scale_styles
from doxasim.report.parts import GREY, Plot, Section, Table, canvas
from doxasim.report.posterior_plots import Fits
from doxasim.scales.scale import Scale

_DRIVERS = {
    "interaction": "its partner",
    "topic": "the topic",
    "agreement": "a wish to agree",
    "anchoring": "the first speaker",
}
# Each variable's title, unit and width.
_EFFECTS = {
    "effect": ("What drives a shift", "Standardised effect size", 8.4),
    "noise_effect": ("What makes the noise vary", "Coefficient times its predictor's spread", 4.2),
    "mean_scaled_noise_effect": ("What makes the noise large", "Coefficient times its predictor's mean", 4.2),
}
_INTERVALS = "Means with 94% HDIs."


def sections(fits: Fits) -> list[Section]:
    """Fits on one scale share a section."""
    by_scale: dict[Scale, dict[str, Fit]] = defaultdict(dict)
    for name, fit in fits.items():
        by_scale[fit.scale][name] = fit
    return [_section(scale, together) for scale, together in by_scale.items()]


def _section(scale: Scale, fits: Fits) -> Section:
    with_attractors = {name: fit for name, fit in fits.items() if "attractor" in fit.posterior}
    by_level = {name: fit for name, fit in with_attractors.items() if fit.settings["by_level"]}
    by_topic = {name: fit for name, fit in with_attractors.items() if name not in by_level}
    plots = _effects(fits)
    if by_topic:
        plots.append(_attractors(scale, by_topic))
    topics = dict.fromkeys(topic for fit in by_level.values() for topic in fit.constants["topic"].values)
    plots += [_attractors_by_level(scale, by_level, topic) for topic in topics]
    plots.append(posterior_plots.over_priors(fits))
    plots += [posterior_plots.traces(name, fit) for name, fit in fits.items()]
    return Section(
        f"Fit: {', '.join(fits)}",
        " ".join(_driver(name, fit) for name, fit in fits.items()),
        answers=True,
        facts={name: f"On the scale {fit.scale}. {fit.tree.attrs['diagnosis']}" for name, fit in fits.items()},
        notices=_notices(fits),
        plots=plots,
        tables=[
            Table(f"Parameters of {name}, with 94% HDIs", fit.parameters.reset_index(), folded=True)
            for name, fit in fits.items()
        ],
    )


def _notices(fits: Fits) -> list[Notice]:
    """Each notice once. One that only some of the fits have names them."""
    holders = defaultdict(list)
    for name, fit in fits.items():
        for notice in fit.notices:
            holders[notice].append(name)
    return [
        notice if len(names) == len(fits) else Notice(notice.code, f"{', '.join(names)}: {notice.text}")
        for notice, names in holders.items()
    ]


def _driver(name: str, fit: Fit) -> str:
    effects = fit.posterior["effect"].mean(("chain", "draw")).to_series()
    term = effects.abs().idxmax()
    return f"In {name}, an agent is driven most by {_DRIVERS[term]} (standardised effect {effects[term]:.2f})."


def _effects(fits: Fits) -> list[Plot]:
    plots = []
    for variable, (title, unit, width) in _EFFECTS.items():
        figure, axes, _ = posterior_plots.intervals(fits, variable, unit, width)
        axes.axvline(0, color=GREY, linewidth=0.6, zorder=0)
        plots.append(Plot(title, _INTERVALS, figure))
    return plots


def _attractors(scale: Scale, fits: Fits) -> Plot:
    figure, axes, labels = posterior_plots.intervals(fits, "attractor", "Opinion", width=8.4)
    for index, fit in enumerate(fits.values()):
        for topic_and_framing, prior in dyads.topic_priors(fit.training).items():
            label = ",".join(topic_and_framing)
            if label in labels:
                height = labels.index(label) + posterior_plots.offset(index, len(fits))
                axes.plot(prior, height, "x", color=posterior_plots.style(index)["color"], clip_on=False)
    axes.axvline(scale.values.mean(), color=GREY, linewidth=0.6, zorder=0)
    scale_styles.tick_opinions(axes.xaxis, scale)
    axes.set(xlim=scale_styles.limits(scale))
    caption = f"Where the two biases together pull an agent. {_INTERVALS} Crosses are topic priors, where imported."
    return Plot("Attractors by topic and framing", caption, figure)


def _attractors_by_level(scale: Scale, fits: Fits, topic: str) -> Plot:
    figure, axes = canvas(4.2, 3.2)
    for index, fit in enumerate(fits.values()):
        on_axis = fit.parameters.reindex([f"b_topic[{topic},{level}]" for level in scale.labels])
        table = fit.grid.from_axis(on_axis[["mean", "hdi_low", "hdi_high"]])
        levels = scale.values + posterior_plots.offset(index, len(fits)) / 3
        style = posterior_plots.style(index)
        axes.vlines(levels, table["hdi_low"], table["hdi_high"], color=style["color"])
        axes.plot(levels, table["mean"], **style)
    ends = scale.values[[0, -1]]
    axes.plot(ends, ends, ":", color=GREY)
    axes.set(xlabel="Start level", ylabel="Topic attractor")
    scale_styles.tick_opinions(axes.xaxis, scale)
    scale_styles.tick_opinions(axes.yaxis, scale)
    posterior_plots.add_legend(figure, fits)
    caption = f"{_INTERVALS} On the dotted line, agents are drawn back to where they started."
    return Plot(f"Attractors by start level: {topic}", caption, figure)
