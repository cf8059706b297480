"""A fit of the response law: who conforms, who holds out, and where each topic pulls."""

import numpy as np
import pandas as pd
from matplotlib.ticker import PercentFormatter

from doxasim.calibrate import personas
from doxasim.calibrate.fit import Fit
from doxasim.laws.response.habits import EVERYONE
from doxasim.report import fit_section, scale_styles, tie_plots
from doxasim.report.parts import GREY, SERIES, Plot, Section, Table, canvas, shortened
from doxasim.report.posterior_plots import Fits

_MOST_ROWS = 40
_HABITS = {
    "conforms": "Conforms: how much likelier it is to take\nan opinion that all its neighbours hold",
    "holds_out": "Holds out: its chance of staying\nagainst all its neighbours",
}


def sections(fits: Fits) -> list[Section]:
    return [_section(name, fit) for name, fit in fits.items()]


def _section(name: str, fit: Fit) -> Section:
    return Section(
        f"Fit: {name}",
        f"{fit_section.lead(fit)} {_in_words(fit)}{tie_plots.in_words(fit)}",
        facts=fit_section.facts(fit),
        notices=fit.notices,
        plots=[_who(fit), _topics(fit), *tie_plots.of_fit(fit)],
        tables=[Table("Habits, with 94% intervals", fit.parameters.iloc[:, :3].reset_index(), folded=True)],
    )


def _habit(fit: Fit, habit: str) -> pd.DataFrame:
    """Its summary, by who."""
    who = fit.posterior["who"].values
    return fit.parameters.loc[[f"{habit}[{one}]" for one in who]].set_axis(who)


def _in_words(fit: Fit) -> str:
    conforms, holds_out = (_habit(fit, habit)["mean"] for habit in _HABITS)
    text = (
        f"When all its neighbours hold another opinion, an agent keeps its own {holds_out[EVERYONE]:.0%} of the time, "
        f"and its chance of taking theirs changes by {100 * conforms[EVERYONE]:+.0f} percentage points."
    )
    if len(conforms) > 2:
        most, firmest = conforms.drop(EVERYONE).idxmax(), holds_out.drop(EVERYONE).idxmax()
        text += (
            f" Agents with {most} conform most ({100 * conforms[most]:+.0f} points), and those with {firmest} hold "
            f"out most ({holds_out[firmest]:.0%})."
        )
    pull = fit.posterior["pull"].mean(("chain", "draw")).values
    topic, opinion = np.unravel_index(pull.argmax(), pull.shape)
    named = f" is that of {fit.posterior['topic'].values[topic]}," if len(pull) > 1 else " is"
    return f"{text} The strongest pull{named} toward “{fit.scale.names[opinion]}” ({pull.max():.0%} of answers)."


def _ends(ranked: list) -> tuple[list, str]:
    """As many as can be drawn, with a sentence for the caption if those are not all."""
    if len(ranked) <= _MOST_ROWS:
        return ranked, ""
    half = _MOST_ROWS // 2
    return ranked[:half] + ranked[-half:], f" The {half} at each end of {len(ranked):,} are drawn."


def _who(fit: Fit) -> Plot:
    ranked, of_cut = _ends(list(_habit(fit, "conforms")["mean"].drop(EVERYONE).sort_values(ascending=False).index))
    # Each trait's values stand together: ranges in their order, and others from the most conforming.
    rows = [
        EVERYONE,
        *sorted(ranked, key=lambda who: (who.partition("=")[0], personas.order(who.partition("=")[2])[0])),
    ]
    figure, panels = canvas(8.4, 1.1 + 0.18 * len(rows), 1, 2, sharey=True)
    for axes, (habit, label) in zip(panels, _HABITS.items(), strict=True):
        table = _habit(fit, habit).loc[rows]
        axes.axvline(table["mean"].iloc[0], color=GREY, linestyle=":")
        axes.hlines(range(len(rows)), table["hdi_low"], table["hdi_high"], color=SERIES[0])
        axes.plot(table["mean"], range(len(rows)), "o", color=SERIES[0], markersize=4)
        axes.set(xlabel=label, xlim=(min(0, table["hdi_low"].min()), 1))
        axes.xaxis.set_major_formatter(PercentFormatter(1))
    panels[0].set(
        yticks=range(len(rows)), yticklabels=[shortened(who, 34) for who in rows], ylim=(len(rows) - 0.5, -0.5)
    )
    caption = "Means over the fitted agents with each trait, and 94% intervals. The dotted line is everyone's."
    return Plot("Who conforms, and who holds out", caption + of_cut, figure)


def _topics(fit: Fit) -> Plot:
    scale, pull = fit.scale, fit.posterior["pull"].mean(("chain", "draw"))
    order, of_cut = _ends(np.argsort(pull.values @ scale.values if scale.ordered else pull.values[:, 0]).tolist())
    shares, rows = pull.values[order], np.arange(len(order))
    figure, axes = canvas(8.4, 1.3 + 0.2 * len(rows))
    for opinion, colour in enumerate(scale.colours):
        axes.barh(
            rows,
            shares[:, opinion],
            0.8,
            shares[:, :opinion].sum(axis=1),
            color=colour,
            label=shortened(scale.names[opinion], 24),
        )
    labels = [shortened(topic, 34) or "all runs" for topic in pull["topic"].values[order]]
    axes.set(yticks=rows, yticklabels=labels, ylim=(len(rows) - 0.5, -0.5), xlim=(0, 1), xlabel="Share of answers")
    axes.xaxis.set_major_formatter(PercentFormatter(1))
    if scale.size <= scale_styles.MOST_NAMED:
        figure.legend(loc="outside upper center", ncols=min(scale.size, 5))
    else:
        scale_styles.add_legend(figure, scale, shares.mean(axis=0))
    caption = "What agents answer when they and their neighbours are spread evenly over the opinions."
    return Plot("Where each topic pulls", f"{caption} Without a pull, the parts would be equal.{of_cut}", figure)
