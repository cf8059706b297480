"""The response law's own sentences and plots: who conforms, who holds out, and where each topic pulls."""

import numpy as np

from doxasim.calibrate import personas
from doxasim.calibrate.fit import Fit
from doxasim.laws.response.habits import EVERYONE
from doxasim.report import marks, scale_styles
from doxasim.report.figures import WIDE, canvas
from doxasim.report.marks import Measure
from doxasim.report.parts import Plot, Section
from doxasim.report.posterior_plots import entries

_MOST_ROWS = 40
_HABITS = {
    "conforms": "Conforms: how much likelier it is to take\nan opinion that all whom it hears hold",
    "holds_out": "Holds out: its chance of staying\nagainst all whom it hears",
}


def describe(fit: Fit) -> Section:
    """Describe a fit of the response law by the habits of its agents and the pulls of its topics."""
    conforms, holds_out = (entries(fit, habit)["mean"] for habit in _HABITS)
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
    return Section(lead, [_who(fit), _topics(fit)])


def _ends(ranked: list) -> tuple[list, str]:
    """Keep as many from both ends of a ranking as can be drawn, with a sentence for the caption if any are left out."""
    if len(ranked) <= _MOST_ROWS:
        return ranked, ""
    half = _MOST_ROWS // 2
    return ranked[:half] + ranked[-half:], f" The {half} at each end of {len(ranked):,} are drawn."


def _who(fit: Fit) -> Plot:
    ranked, cut = _ends(list(entries(fit, "conforms")["mean"].drop(EVERYONE).sort_values(ascending=False).index))
    # Each trait's values stand together: ranges in their order, and others from the most conforming.
    ranked.sort(key=lambda who: (who.partition("=")[0], personas.order(who.partition("=")[2])[0]))
    figure, panels = canvas(WIDE, 1.3 + 0.18 * len(ranked), 1, 2, sharey=True)
    for axes, (habit, label) in zip(panels, _HABITS.items(), strict=True):
        table = entries(fit, habit).loc[[EVERYONE, *ranked]]
        measure = Measure(label, "percent", min(0, table["hdi_low"].min()), 1)
        marks.draw_intervals(axes, [table], measure, mark=table.loc[EVERYONE, "mean"])
    caption = "Means over the fitted agents with each trait, and 94% intervals. The dotted line is everyone's."
    return Plot("Who conforms, and who holds out", caption + cut, figure)


def _topics(fit: Fit) -> Plot:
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
