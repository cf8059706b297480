"""The sections on forecasts: their scenario, what the society comes to believe, and how several of them compare."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr
from matplotlib.axes import Axes

from doxasim import protocols
from doxasim.forecast import by_condition, outcomes, scope, trust
from doxasim.forecast.bands import LEAST_DRAWS, Band
from doxasim.netgen import groups
from doxasim.notices import Notice
from doxasim.records import files, tidy
from doxasim.records.kept_graph import KeptGraph
from doxasim.report import marks, scale_styles, share_plots, society_view
from doxasim.report.figures import GREY, HALF, WIDE, canvas
from doxasim.report.marks import SWEEP, Curve, Measure
from doxasim.report.parts import Plot, Section, Table, counted, first_drawn
from doxasim.scales.scale import Scale
from doxasim.society import placements
from doxasim.society.scenario import without_absent

_STEADY_DRAWS = 40
_MOST_GROUPS = 8
_SETTINGS = ("network", "links", "homophily", "rewiring", "reads", "feed")
_MOST_OPINIONS = 4
_MOST_AT_THE_START = 7


def section(run: xr.Dataset, validations: Sequence[xr.Dataset], style: str) -> Section:
    """Describe a forecast. Those of the `validations` that are of its fits count toward its verdict."""
    scale, draws, settings = files.scale_of(run), run.sizes["draw"], files.get(run, "settings")
    plots = [shares_plot("Opinion shares over time", run, run["shares"], style)]
    plots += [_distribution(run, scale)] if scale.is_slider else []
    if scale_styles.is_long(scale):
        plots.append(_together({"": run}, True, "Mean opinion over time"))
    plots += _plot_groups(run, style) + _ties(run) + (_what_if(run, scale) if files.get(run, "what_if") else [])
    plots += [_by_fit(run, scale)] if "fit" in run.dims else []
    made = Section(_lead(run, scale), plots, [Table("Final shares", _final_shares(run, scale))])
    if "graph_opinions" in run:
        society_view.add_to(made, KeptGraph.from_forecast(run), "The first draw")
    with_trust(made, run, validations, _outcomes(run))
    named = ("topic", "framing", "protocol", "order", "chance", "draws")
    made.facts |= {key.capitalize(): str(settings[key]) for key in named if settings.get(key)}
    if draws < _STEADY_DRAWS:
        text = f"The ends of a band from {counted(draws, 'draw')} are rough. About {_STEADY_DRAWS} steady them"
        text += f", and a 90% band takes at least {LEAST_DRAWS}." if draws < LEAST_DRAWS else "."
        made.notices.append(Notice("few-draws", text))
    return made


def with_trust(made: Section, run: xr.Dataset, validations: Sequence[xr.Dataset], found: dict[str, str]) -> Section:
    """Add what forecasts and tipping points share: the fit's verdict, the scenario, and the answer by condition."""
    trusted, made.notices = trust.renewed(run, validations)
    made.verdict = trusted["verdict"] or ""
    made.facts = trust.in_words(trusted) | found | scenario_facts(run)
    of_fit = [one for one in validations if scope.validates(one, run.attrs["fit_identity"])]
    held_out = [*files.get(run, "validated", []), *(x for one in of_fit for x in scope.scenarios(one))]
    if sizes := sorted({one["agents"] for one in held_out}):
        made.facts["Agents in the held-out runs"] = " to ".join(f"{x:,}" for x in dict.fromkeys([sizes[0], sizes[-1]]))
    for finding in by_condition.findings(run):
        table, measure = finding.table, finding.measure[0].upper() + finding.measure[1:]
        figure = marks.intervals({"": table[["mean", "low", "high"]]}, measure, 6.4)
        bands = " or ".join(f"{level:.0%}" for level in table["level"].unique())
        made.lead += f" {finding.in_words()}"
        made.plots.append(Plot(f"Each {finding.key} by itself", f"Means with {bands} bands.", figure))
        made.tables.append(Table(f"By {finding.key}", table.reset_index()))
    return made


def _lead(run: xr.Dataset, scale: Scale) -> str:
    """Write the section's opening sentences: the commonest final opinion, the mean, and any what-if's effect."""
    first, final = run.isel(sweep=0), run.isel(sweep=-1)
    agents, band = files.get(run, "scenario")["agents"], Band.from_run(run)
    leading = int(final["shares"].mean("draw").values.argmax())
    lead = (
        f"After {run.sizes['sweep'] - 1:,} sweeps the most common {'opinion' if scale.ordered else 'choice'} among "
        f"{agents:,} agents is “{scale.names[leading]}”, with {band.around(final['shares'][:, leading], '.0%')} of "
        f"the {protocols.from_result(run).memory.counted}."
    )
    if scale.is_slider:
        spread = band.around(outcomes.spread(scale, final["shares"].values), ".3g")
        lead = f"After {run.sizes['sweep'] - 1:,} sweeps the opinions of {agents:,} agents have a standard deviation"
        lead += f" of {spread}."
    if scale.ordered:
        low, high = (f"{scale.values[end]}" + (f" ({scale.words[end]})" if scale.words else "") for end in (0, -1))
        lead += (
            f" The mean opinion goes from {float(first['mean_opinion'].mean()):.2f} to "
            f"{band.around(final['mean_opinion'], '.2f')} on the scale from {low} to {high}."
        )
    else:
        lead += f" It started with {float(first['shares'][:, leading].mean()):.0%}."
    if changes := files.get(run, "what_if"):
        if scale.ordered:
            moved = f"that by {band.around(final['difference'], '+.2f')}"
        else:
            gainer = int(final["difference"].mean("draw").values.argmax())
            points = 100 * final["difference"][:, gainer]
            moved = f"the final share of “{scale.names[gainer]}” by {band.around(points, '+.1f')} percentage points"
        lead += f" This is a what-if, with {' and '.join(changes)}, which moves {moved}."
    if "spread_difference" in run:
        spread, polarisation = (band.around(final[f"{x}_difference"], "+.2f") for x in ("spread", "polarisation"))
        lead += f" It changes the spread by {spread}, and the polarisation by {polarisation}."
    return lead


def _outcomes(run: xr.Dataset) -> dict[str, str]:
    """List how often each outcome came about, and how soon."""
    summary, labels = outcomes.summary(run), tidy.group_labels(run)
    among = " of the free agents" if "free_shares" in run else ""
    chances = summary["probability"].to_series()
    facts = {name.capitalize() + among: f"{chance:.0%} of draws" for name, chance in chances.items()}
    if "flip_chance" in summary:
        facts["Most free agents on the challenger's side"] = f"{summary['flip_chance'].item():.0%} of draws"
    for name, event in {"flip_time": "a flip", "consensus_time": "consensus"}.items():
        # What holds at sweep 0 is the start, and no outcome.
        if name in summary and (time := summary[name].item()) != 0:
            facts[f"Median time to {event}"] = "not reached" if np.isnan(time) else counted(int(time), "sweep")
    if summary["minority_survival"].notnull() and len(labels) > 1:
        smallest = "Minority" if labels == groups.TWO_GROUPS else f"Smallest group ({labels[-1]})"
        facts[f"{smallest} still on its side"] = f"{summary['minority_survival'].item():.0%}"
    return facts


def shares_plot(title: str, run: xr.Dataset, shares: xr.DataArray, style: str, width: float = WIDE) -> Plot:
    """Plot some of a forecast's shares by (draw, sweep, opinion). Only a wide plot shows events."""
    scale, curve = files.scale_of(run), Curve.from_draws(shares, run)
    caption = f"Means over draws. The {Band.from_run(run).name}s hold both parameter uncertainty and chance."
    if curve.band is not None and np.nanmax(np.ptp(curve.band, axis=0), initial=0) < 0.01:
        caption += " Here they are too narrow to see."
    common, what = run["shares"].mean(("draw", "sweep")).values, f"Share of {protocols.from_result(run).memory.counted}"
    stacked = style == "stacked" or scale_styles.is_long(scale)
    if style == "panels" and not stacked:
        figure = share_plots.by_opinion(scale, {"": curve}, what)
        return Plot(title, caption + _mark_events(figure.axes, run), figure)
    figure, axes = canvas(width, 3.4 if width == WIDE else 3.0)
    share_plots.over_time(axes, scale, curve, common, what, stacked)
    scale_styles.add_legend(figure, scale, common, below=width != WIDE, filled=stacked)
    if width != WIDE:
        return Plot(title, caption, figure)
    if stacked:
        caption = "Means over draws" + ("." if scale.is_slider else ", stacked from the first opinion up.")
    elif "events" in run.attrs:
        plain, styles = Curve(run["baseline_shares"].mean("draw").values), scale_styles.lines(scale, common)
        for opinion in scale_styles.named(scale, common):
            marks.draw_curve(axes, plain.at(opinion), color=styles[opinion]["color"], linestyle="--", linewidth=0.9)
        axes.legend(axes.plot([], "--", color=GREY, linewidth=0.9), ["without the events"], loc="center right")
        caption += " Thin dashed lines are the plain forecast."
    return Plot(title, caption + _mark_events([axes], run), figure)


def _by_fit(run: xr.Dataset, scale: Scale) -> Plot:
    """Plot where the followers of each fit end, in a society that mixes several."""
    (measure, values), band = outcomes.by_fit(run, scale), Band.from_run(run)
    table = pd.DataFrame(np.vstack([values.mean("draw"), band.bounds(values)]).T, values["fit"].values).dropna()
    figure = marks.intervals({"": table}, measure[0].upper() + measure[1:], 6.4)
    return Plot("Each model by itself", f"The free agents who follow each fit, with {band.name}s.", figure)


def _distribution(run: xr.Dataset, scale: Scale) -> Plot:
    """Plot how the agents are spread over a slider at the start and at the end."""
    shown = {"at the end": run["shares"][:, -1], "at the start": run["shares"][:, 0]}
    shown |= {"at the end, without the what-if": run["baseline_shares"][:, -1]} if "baseline_shares" in run else {}
    summed = {name: outcomes.in_stretches(own.values, share_plots.STRETCHES) for name, own in shown.items()}
    curves = {name: Curve.from_draws(xr.DataArray(own, dims=["draw", "stretch"]), run) for name, own in summed.items()}
    return Plot(
        "Where the agents stand", f"Means with {Band.from_run(run).name}s.", share_plots.distributions(scale, curves)
    )


def _mark_events(panels: Sequence[Axes], run: xr.Dataset) -> str:
    """Draw a numbered line for each sweep with events, and return their key for the caption."""
    events, key = files.get(run, "events", []), ""
    for number, sweep in enumerate(sorted({event["sweep"] for event in events}), start=1):
        for axes in panels:
            axes.axvline(sweep, color=GREY, linestyle=":")
            axes.text(sweep, 1.01, str(number), ha="center", transform=axes.get_xaxis_transform())
        key += f" {number}: {'; '.join(event['what'] for event in events if event['sweep'] == sweep)}."
    return key


def _plot_groups(run: xr.Dataset, style: str) -> list[Plot]:
    sizes, labels = run["group_agents"].values, tidy.group_labels(run)
    present, plots = np.flatnonzero(sizes), list[Plot]()
    for group in present[:_MOST_GROUPS] if len(present) > 1 else ():
        title = f"The {labels[group]}" if labels == groups.TWO_GROUPS else f"Group {labels[group]}"
        caption = f"{sizes[group]:,} agents."
        if len(present) > _MOST_GROUPS and not plots:
            caption += f" The {_MOST_GROUPS} largest of {len(present):,} groups are drawn."
        plot = shares_plot(title, run, run["group_shares"].isel(group=group), style, HALF)
        plots.append(plot._replace(caption=caption))
    return plots


def _ties(run: xr.Dataset) -> list[Plot]:
    """Plot the share of ties within one side of the scale and, if they change, the agents' numbers of neighbours."""
    if "same_side" not in run or run["same_side"].isnull().all():
        return []

    def held(names: dict[str, str]) -> dict[str, Curve]:
        return {label: Curve.from_draws(run[name], run) for name, label in names.items() if name in run}

    sides = held({"same_side": "what-if", "baseline_same_side": "baseline"})
    caption = f"Ties whose two ends are on the same side of the scale, with the {Band.from_run(run).name}."
    plots = [Plot("Ties within one side", caption, marks.curves(sides, Measure.share("Share of ties"), HALF))]
    if run["sd_neighbours"].diff("sweep").any() or run["mean_neighbours"].diff("sweep").any():
        degrees = held({"most_neighbours": "most", "mean_neighbours": "mean", "sd_neighbours": "standard deviation"})
        # Hubs would flatten the other two lines.
        has_hubs = run["most_neighbours"].max() > 25 * run["mean_neighbours"].max()
        figure = marks.curves(degrees, Measure("Neighbours", "symlog" if has_hubs else "plain", low=0), HALF)
        start, *_, end = run["share_alone"].mean("draw").values
        caption = f"How many each agent listens to. At the start {start:.1%} have none, and at the end {end:.1%}."
        plots.append(Plot("Degree over time", caption, figure))
    return plots


def _what_if(run: xr.Dataset, scale: Scale) -> list[Plot]:
    """Plot the what-if beside the plain forecast, and the difference between the two."""
    difference = Curve.from_draws(run["difference"], run)
    if scale.ordered:
        plain = run.assign(mean_opinion=run["mean_opinion"] - run["difference"])
        figure = marks.curves({"": difference}, scale_styles.titled("Change in the mean", scale))
    else:
        plain = run.assign(shares=run["baseline_shares"])
        (figure, axes), common = canvas(WIDE), run["shares"].mean(("draw", "sweep")).values
        for choice, style in enumerate(scale_styles.lines(scale, common)):
            marks.draw_curve(axes, difference.at(choice), **style)
        marks.label(axes, SWEEP, Measure("Change in each choice's share", "percent"))
        scale_styles.add_legend(figure, scale, common)
    figure.axes[0].axhline(0, color=GREY, linewidth=0.6)
    caption = f"Each draw against itself without the change, with the {Band.from_run(run).name}."
    beside = _together({"baseline": plain, "what-if": run}, scale.ordered, "The what-if beside its baseline")
    return [beside, Plot("What the what-if changes", caption + _mark_events(figure.axes, run), figure)]


def _together(runs: Mapping[str, xr.Dataset], by_mean: bool, title: str) -> Plot:
    """Plot named forecasts on one scale in one figure, by their mean opinions or else by their shares."""
    drawn, scale = list(runs.items())[: marks.MOST_SERIES], files.scale_of(next(iter(runs.values())))
    curves = {name: Curve.from_draws(run["mean_opinion" if by_mean else "shares"], run) for name, run in drawn}
    mean = Measure.opinion(scale_styles.titled("Mean opinion", scale), scale)
    figure = marks.curves(curves, mean) if by_mean else share_plots.by_opinion(scale, curves, "Share")
    bands = " or ".join(dict.fromkeys(Band.from_run(run).name for _, run in drawn))
    cut = first_drawn(len(drawn), len(runs), "forecasts")
    return Plot(title, f"Means over draws, each with its {bands}.{cut}", figure)


def _final_shares(run: xr.Dataset, scale: Scale) -> pd.DataFrame:
    shares, band = run["shares"].isel(sweep=-1), Band.from_run(run)
    table = pd.DataFrame({"opinion": scale.coordinate, "mean share": shares.mean("draw")})
    table[f"{band.name}, low"], table[f"{band.name}, high"] = band.bounds(shares)
    if "free_shares" in run:
        table["among the free agents"] = run["free_shares"].isel(sweep=-1).mean("draw")
    if scale.names != scale.labels:
        table.insert(1, "meaning", scale.names)
    return table


def compared(runs: Mapping[str, xr.Dataset]) -> list[Section]:
    """Make a section for each scale that several of the named forecasts share."""
    by_scale: dict[tuple, dict[str, xr.Dataset]] = defaultdict(dict)
    for name, run in runs.items():
        by_scale[tuple(files.scale_of(run).labels)][name] = run
    made = []
    for alike in (some for some in by_scale.values() if len(some) > 1):
        scale = files.scale_of(next(iter(alike.values())))
        plots = [_together(alike, True, "Mean opinions compared")] if scale.ordered else []
        plots += [] if scale_styles.is_long(scale) else [_together(alike, False, "Shares compared")]
        table = Table("At the end", pd.DataFrame(map(_final_row, alike, alike.values())), folded=False)
        lead = f"{len(alike)} forecasts on the scale {scale_styles.in_brief(scale)}."
        made.append(Section(lead, plots, [table], title="Forecasts compared"))
    return made


def _final_row(name: str, run: xr.Dataset) -> dict[str, Any]:
    """Summarise a forecast's last sweep as one row of the table that compares forecasts."""
    final, scale, band = run.isel(sweep=-1), files.scale_of(run), Band.from_run(run)
    leading = int(final["shares"].mean("draw").values.argmax())
    row = {"forecast": name, "agents": int(run["group_agents"].sum()), "sweeps": run.sizes["sweep"] - 1}
    row |= {"most common": scale.names[leading], "its share": float(final["shares"][:, leading].mean())}
    if scale.ordered:
        low, high = band.bounds(final["mean_opinion"])
        row |= {"mean opinion": float(final["mean_opinion"].mean()), "low": low, "high": high, "of": band.name}
    return row


def scenario_facts(run: xr.Dataset) -> dict[str, str]:
    """List the network, the groups and the start of a forecast or a tipping point, each under its heading."""
    scenario, scale = without_absent(files.get(run, "scenario")), files.scale_of(run)
    facts = {key.capitalize(): str(scenario[key]) for key in _SETTINGS if key in scenario}
    if "minority" in scenario and not scenario.keys() & {"groups", "reverse"}:
        facts["Minority"] = f"{100 * scenario['minority']:.3g}%"
    if "groups" in scenario:
        sizes = [f"{label} {share:.0%}" for label, share in scenario["groups"].items()]
        facts["Groups"] = _abridged_list(sizes, _MOST_GROUPS)
    if "blank" in scenario:
        facts["Start"] = "no agent has a past"
    elif "group_start" in scenario:
        starts = [f"{label}: {_held(scale, shares)}" for label, shares in scenario["group_start"].items()]
        facts["Start"] = _abridged_list(starts, _MOST_GROUPS, separator="; ")
    elif "start_shares" not in scenario:
        labels = tidy.group_labels(run) if "group" in run.dims else groups.TWO_GROUPS
        facts["Start"] = _describe_two_camps(scenario, scale, labels)
    else:
        facts["Start shares"] = _held(scale, scenario["start_shares"], _MOST_AT_THE_START)
    if committed := scenario.get("committed"):
        where = placements.AGENTS[committed["placement"]]
        facts["Then committed"] = f"{committed['agents']:,} {where}, to {committed['opinion']}"
    return facts


def _describe_two_camps(scenario: Mapping[str, Any], scale: Scale, group_labels: tuple[str, ...]) -> str:
    bottom, top = scale.labels[0], scale.labels[-1]
    opinions = (bottom, top) if scenario["reverse"] else (top, bottom)
    shares = 1 - scenario["minority"], scenario["minority"]
    camps = [f"{share:.0%} at {opinion}" for share, opinion in zip(shares, opinions, strict=True)]
    if all(shares):
        camps = [f"{camp} ({label})" for camp, label in zip(camps, group_labels, strict=True)]
    return ", ".join(camps)


def _held(scale: Scale, shares: Sequence[float], most: int = _MOST_OPINIONS) -> str:
    """List the opinions that anybody holds, the most common first."""
    ranked = np.argsort(np.negative(shares), kind="stable")
    held = [f"{shares[index]:.0%} at {scale.labels[index]}" for index in ranked if shares[index] > 0]
    return _abridged_list(held, most)


def _abridged_list(items: Sequence[str], most: int, separator: str = ", ") -> str:
    if len(items) > most:
        items = [*items[:most], f"and {len(items) - most:,} more"]
    return separator.join(items)
