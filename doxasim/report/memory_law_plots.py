"""The memory law's own sentences and plots: the first bias, and how an agent answers success and failure."""

import numpy as np

from doxasim.calibrate.fit import Fit
from doxasim.laws.memory import dynamics
from doxasim.report import marks
from doxasim.report.figures import HALF
from doxasim.report.marks import Measure
from doxasim.report.parts import Plot, Section
from doxasim.report.posterior_plots import INTERVALS, entries

_HABITS = {
    "keeps_after_success": ("After a success", "Chance of saying the agreed word again"),
    "keeps_after_failure": ("After a failure: staying", "Chance of saying its own word again"),
    "adopts_after_failure": ("After a failure: following", "Chance of saying the partner's word"),
}


def describe(fit: Fit) -> Section:
    """Describe a fit of the memory law by its agents' habits."""
    first = entries(fit, "first_word")
    figure, _ = marks.intervals({"": first}, Measure.share("Chance of saying it, without a past"), HALF, 1 / len(first))
    plots = [Plot("The first bias", f"{INTERVALS} Without a bias, all would lie on the dotted line.", figure)]
    for habit, (title, unit) in _HABITS.items():
        figure, _ = marks.intervals({"": entries(fit, habit)}, Measure.share(unit), HALF)
        plots.append(Plot(title, f"By word, over the memories in the data. {INTERVALS}", figure))
    # Each word weighs as much as it was said.
    said = fit.constants["said"].sum("memory")
    success, stays, follows = (np.average(entries(fit, habit)["mean"], weights=said) for habit in _HABITS)
    lead = (
        f"An agent without a past says “{first['mean'].idxmax()}” most often, {first['mean'].max():.0%} of the time. "
        f"After a success it keeps its word {success:.0%} of the time. After a failure it keeps it "
        f"{stays:.0%} of the time, and takes its partner's {follows:.0%} of the time."
    )
    facts = {"Memory": f"{dynamics.length_of(fit)} meetings", "Memories seen": f"{fit.constants.sizes['memory']:,}"}
    return Section(lead, plots, facts=facts)
