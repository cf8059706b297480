"""The section on a fit of any law. A law that has no plots of its own shows its posterior."""

from collections import Counter, defaultdict
from collections.abc import Sequence

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator
from numpy.typing import NDArray

from doxasim.calibrate import fit_files, priors
from doxasim.calibrate.fit import Fit
from doxasim.notices import Notice
from doxasim.records.ties import Age
from doxasim.report import law_plots, marks
from doxasim.report.figures import GREY, panels
from doxasim.report.law_plots import Fits
from doxasim.report.parts import Plot, Section, Table, counted, first_drawn, shortened
from doxasim.report.scale_styles import in_brief

_KEEPERS = {"speaker": "Speakers drop listeners", "listener": "Listeners drop speakers", "either": "Agents drop ties"}
_MOST_PANELS = 80


def sections(fits: Fits) -> list[Section]:
    """Make a section for each named fit. Fits of the influence law on one scale share one, and are drawn together."""
    groups: dict[object, dict[str, Fit]] = defaultdict(dict)
    for name, fit in fits.items():
        groups[fit.scale if fit.law.name == "influence" else name][name] = fit
    return [_section(group) for group in groups.values()]


def _section(fits: Fits) -> Section:
    fit = next(iter(fits.values()))
    if (made := law_plots.describe(fit)) is None:
        made = law_plots.influence(fits) if fit.law.name == "influence" else Section()
        made.plots += _posteriors(fits)
    made.title, holders = f"Fit: {', '.join(fits)}", Counter(notice for one in fits.values() for notice in one.notices)
    for name, one in fits.items():
        # A notice that only some of the fits have names them.
        made.notices += [x if holders[x] >= len(fits) else Notice(x.code, f"{name}: {x.text}") for x in one.notices]
        made.tables.append(Table(f"Parameters of {name}, with 94% HDIs", one.parameters.reset_index()))
        if one.rewires:
            _add_ties(made, one)
    made.notices = list(dict.fromkeys(made.notices))
    if len(fits) > 1:
        made.facts = {name: f"On the scale {fit.scale}. {one.tree.attrs['diagnosis']}" for name, one in fits.items()}
    else:
        made.lead, made.facts = f"{_fitted_to(fit)} {made.lead.strip()}".strip(), _facts(fit) | made.facts
    return made


def _fitted_to(fit: Fit) -> str:
    """Say which law this is, and how much it was fitted to."""
    data, meetings = fit.data, fit.protocol.usual.meetings
    units = counted(int(data.complete.sum()), data.unit)
    count = fit.tree.attrs.get("answers") or sum(run.meetings for run in data.runs)
    amount = units if meetings == f"{data.unit}s" else f"{count:,} {meetings} in {units}"
    return f"The {fit.account['law']} law, fitted to {amount}."


def _facts(fit: Fit) -> dict[str, str]:
    """Return a fit's protocol, scale, kind of chance, diagnosis, method and source, by heading."""
    facts = {"Protocol": fit.protocol.name, "Scale": in_brief(fit.scale), "Chance": fit.chance}
    headings = {"diagnosis": "Sampling" if fit.account["has_chains"] else "Uncertainty", "inference": "Fitted by"}
    headings |= {"most_neighbours": "Most neighbours read", "source": "Data"}
    return facts | {heading: str(fit.tree.attrs[key]) for key, heading in headings.items() if key in fit.tree.attrs}


def _add_ties(made: Section, fit: Fit) -> None:
    """Add a sentence and tables on who drops whom."""
    mean, drops = fit.parameters["mean"], fit.posterior["drops"].mean(("chain", "draw")).values
    made.lead += (
        f" {_KEEPERS[fit.tree.attrs['keeper']]}: in a sweep, {mean['drops_other_side']:.1%} of those on another side "
        f"and {mean['drops_same_side']:.1%} of those on their own. They replace {mean['replaces']:.0%} of them."
    )
    caption = "The posterior mean chance of a drop in one sweep. A tie is new for one sweep after it is made."
    for age in Age.NEW, Age.SETTLED:
        figure = marks.pair_table(fit.scale, ("speaker", "listener"), drops[age], drops[age])
        made.plots.append(Plot(f"Who drops whom: a {age.name.lower()} tie", caption, figure))


def _posteriors(fits: Fits) -> list[Plot]:
    """Plot each parameter that has a prior: its posteriors over that prior, and each fit's Markov chains."""
    scalars = {
        name: fit_files.scalars(fit.posterior[[key for key in fit.settings["priors"] if key in fit.posterior]])
        for name, fit in fits.items()
    }
    if not any(scalars.values()):
        return []
    sampled = [name for name, fit in fits.items() if fit.account["has_chains"]]
    return [_over_priors(fits, list(scalars.values())), *(_plot_traces(name, scalars[name]) for name in sampled)]


def _panels(names: Sequence[str], height: float) -> tuple[Figure, dict[str, Axes], str]:
    """Make a titled panel for each parameter. The last result is a sentence for the caption, if they are too many."""
    figure, listed = panels(min(len(names), _MOST_PANELS), 4, height)
    for name, axes in zip(names, listed, strict=False):
        axes.set_title(shortened(name, 32), size=8)
        axes.tick_params(labelsize=7)
        axes.xaxis.set_major_locator(MaxNLocator(3))
    return figure, dict(zip(names, listed, strict=False)), first_drawn(_MOST_PANELS, len(names), "parameters")


def _over_priors(fits: Fits, scalars: list[dict[str, NDArray]]) -> Plot:
    """Plot each parameter's posterior over its prior, with every density scaled to its own peak."""
    figure, by_name, cut = _panels(list(dict.fromkeys(name for of_fit in scalars for name in of_fit)), 1.25)
    for name, axes in by_name.items():
        prior_texts = set()
        for index, fit in enumerate(fits.values()):
            if name in scalars[index]:
                heights, edges = np.histogram(scalars[index][name], 24)
                axes.stairs(heights / heights.max(), edges, linewidth=1.2, **marks.line(index))
                prior_texts.add(fit.settings["priors"][name.partition("[")[0]])
        low, high = axes.get_xlim()
        span = np.linspace(low - (high - low) / 2, high + (high - low) / 2, 200)
        for prior in map(priors.parse, sorted(prior_texts)):
            bottom, top = priors.bounds(prior)
            inside = span[(bottom < span) & (span < top)]
            log_density = np.asarray(prior.log_prob(inside))
            axes.fill_between(inside, np.exp(log_density - log_density.max()), color=GREY, alpha=0.22, linewidth=0)
        axes.set(yticks=[], xlim=span[[0, -1]])
        axes.spines["left"].set_visible(False)
    marks.name_series(figure, fits)
    return Plot("Posteriors over priors", f"Priors are grey. Each is scaled to its peak.{cut}", figure)


def _plot_traces(name: str, scalars: dict[str, NDArray]) -> Plot:
    figure, by_name, cut = _panels(list(scalars), 1.1)
    for parameter, axes in by_name.items():
        for chain, draws in enumerate(scalars[parameter]):
            axes.plot(draws, linewidth=0.4, alpha=0.6, rasterized=True, **marks.line(chain))
        axes.ticklabel_format(useOffset=False)
    return Plot(f"Traces: {name}", f"One colour for each chain.{cut}", figure)
