"""The section on a fit of any law. A law that has no plots of its own shows its posterior."""

from collections import Counter, defaultdict

from doxasim.calibrate.fit import Fit
from doxasim.notices import Notice
from doxasim.records.ties import Age
from doxasim.report import discussion_law_plots, memory_law_plots, response_law_plots, transition_law_plots
from doxasim.report.pair_plots import table
from doxasim.report.parts import Plot, Section, Table, counted
from doxasim.report.posterior_plots import Fits, overview
from doxasim.report.scale_styles import in_brief

_SIDE_BY_SIDE = {"influence": discussion_law_plots.influence}
_ONE_BY_ONE = {
    "kernel": discussion_law_plots.kernel,
    "memory": memory_law_plots.describe,
    "response": response_law_plots.describe,
    "transition": transition_law_plots.describe,
}
_KEEPERS = {"speaker": "Speakers drop listeners", "listener": "Listeners drop speakers", "either": "Agents drop ties"}


def sections(fits: Fits) -> list[Section]:
    """Make a section for each named fit. Fits of the influence law on one scale share one, and are drawn together."""
    groups: dict[object, dict[str, Fit]] = defaultdict(dict)
    for name, fit in fits.items():
        groups[(fit.law.name, fit.scale) if fit.law.name in _SIDE_BY_SIDE else name][name] = fit
    return [_section(group) for group in groups.values()]


def _section(fits: Fits) -> Section:
    fit = next(iter(fits.values()))
    if fit.law.name in _ONE_BY_ONE:
        made = _ONE_BY_ONE[fit.law.name](fit)
    else:
        made = _SIDE_BY_SIDE[fit.law.name](fits) if fit.law.name in _SIDE_BY_SIDE else Section(plots=overview(fits))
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
        made.lead, made.facts = f"{_fitted_to(fit)} {made.lead}".strip(), _facts(fit) | made.facts
    return made


def _fitted_to(fit: Fit) -> str:
    """Say which law this is, and how much it was fitted to."""
    data, meetings = fit.data, fit.protocol.usual.meetings
    units = counted(int(data.complete.sum()), data.unit)
    count = fit.tree.attrs.get("answers") or sum(run.meetings for run in data.runs)
    amount = units if meetings == f"{data.unit}s" else f"{count:,} {meetings} in {units}"
    return f"The {fit.account['law']} law, fitted to {amount}."


def _facts(fit: Fit) -> dict[str, str]:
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
        figure = table(fit.scale, ("speaker", "listener"), drops[age], drops[age])
        made.plots.append(Plot(f"Who drops whom: a {age.name.lower()} tie", caption, figure))
