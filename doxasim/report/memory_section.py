"""A fit of the memory law: the first bias, and how an agent answers success and failure."""

import numpy as np
from matplotlib.ticker import PercentFormatter

from doxasim.calibrate.fit import Fit
from doxasim.laws.memory import dynamics
from doxasim.report import fit_section, posterior_plots
from doxasim.report.parts import GREY, Plot, Section, Table
from doxasim.report.posterior_plots import Fits

_SHOWN = {
    "first_word": ("The first bias", "Chance of saying it, without a past"),
    "keeps_after_success": ("After a success", "Chance of saying the agreed word again"),
    "keeps_after_failure": ("After a failure: staying", "Chance of saying its own word again"),
    "adopts_after_failure": ("After a failure: following", "Chance of saying the partner's word"),
}


def sections(fits: Fits) -> list[Section]:
    return [_section(name, fit) for name, fit in fits.items()]


def _section(name: str, fit: Fit) -> Section:
    plots: list[Plot] = []
    for variable, (title, unit) in _SHOWN.items():
        figure, axes, _ = posterior_plots.intervals({name: fit}, variable, unit)
        axes.set(xlim=(-0.02, 1.02))
        axes.xaxis.set_major_formatter(PercentFormatter(1))
        caption = "By word, over the memories in the data. Means with 94% intervals."
        if not plots:
            axes.axvline(1 / fit.scale.size, color=GREY, linestyle=":")
            caption = "Means with 94% intervals. Without a bias, all would lie on the dotted line."
        plots.append(Plot(title, caption, figure))
    remembered = {
        "Memory": f"{dynamics.length_of(fit)} meetings",
        "Memories seen": f"{fit.constants.sizes['memory']:,}",
    }
    return Section(
        f"Fit: {name}",
        f"{fit_section.lead(fit)} {_in_words(fit)}",
        facts=fit_section.facts(fit) | remembered,
        notices=fit.notices,
        plots=plots,
        tables=[Table("Habits, with 94% intervals", fit.parameters.iloc[:, :3].reset_index(), folded=True)],
    )


def _in_words(fit: Fit) -> str:
    mean = fit.posterior[list(_SHOWN)].mean(("chain", "draw"))
    favourite = int(np.argmax(mean["first_word"].values))
    bias = float(mean["first_word"][favourite])
    # Each word weighs as much as it was said.
    success, stays, follows = (
        np.average(mean[name], weights=fit.constants["said"].sum("memory")) for name in list(_SHOWN)[1:]
    )
    return (
        f"An agent without a past says “{fit.scale.labels[favourite]}” most often, {bias:.0%} of the time. "
        f"After a success it keeps its word {success:.0%} of the time. After a failure it keeps it "
        f"{stays:.0%} of the time, and takes its partner's {follows:.0%} of the time."
    )
