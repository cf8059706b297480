"""The forecast: what the simulated society comes to believe."""

from collections.abc import Sequence

import numpy as np
import pandas as pd
import xarray as xr
from matplotlib.axes import Axes
from matplotlib.ticker import PercentFormatter

from doxasim import protocols
from doxasim.forecast import outcomes, trust
from doxasim.forecast.bands import LEAST_DRAWS, Band
from doxasim.netgen import groups
from doxasim.notices import Notice
from doxasim.records import files, tidy
from doxasim.records.kept_graph import KeptGraph
from doxasim.report import (
    opinion_plots,
    overlay_section,
    scale_styles,
    scenario_facts,
    share_plots,
    society_view,
    tie_plots,
)
from doxasim.report.parts import GREY, SERIES, Plot, Section, Table, canvas, counted
from doxasim.scales.scale import Scale

_STEADY_DRAWS = 40
_MOST_GROUPS = 8


def section(name: str, run: xr.Dataset, validations: Sequence[xr.Dataset], style: str) -> Section:
    """Of `validations`, those of this run's fits count toward its verdict."""
    scale, draws = files.scale_of(run), run.sizes["draw"]
    trusted, notices = trust.renewed(run, validations)
    if draws < _STEADY_DRAWS:
        text = f"The ends of a band from {counted(draws, 'draw')} are rough. About {_STEADY_DRAWS} steady them"
        text += f", and a 90% band takes at least {LEAST_DRAWS}." if draws < LEAST_DRAWS else "."
        notices.append(Notice("few-draws", text))

    facts = trust.in_words(trusted) | _outcomes(run)
    facts |= scenario_facts.of(files.get(run, "scenario"), scale, tidy.group_labels(run))
    settings = files.get(run, "settings")
    for key in ("topic", "framing", "protocol", "order", "chance", "draws"):
        if settings.get(key):
            facts[key.capitalize()] = str(settings[key])

    plots = [_everyone(run, scale, style)]
    if scale_styles.is_long(scale):
        plots.append(_mean_opinion(run, scale))
    plots += _by_group(run, style) + tie_plots.of_run(run)
    if files.get(run, "what_if"):
        plots += [overlay_section.with_baseline(run), _difference(run, scale)]
    tables = [Table("Final shares", _final_shares(run, scale), folded=True)]
    if "graph_opinions" in run:
        society, changes = society_view.of(KeptGraph.of(run), "The first draw")
        plots.append(society)
        tables.append(changes)
    return Section(
        f"Forecast: {name}",
        _lead(run, scale),
        verdict=trusted["verdict"] or "",
        answers=True,
        facts=facts,
        notices=notices,
        plots=plots,
        tables=tables,
    )


def _lead(run: xr.Dataset, scale: Scale) -> str:
    first, final = run.isel(sweep=0), run.isel(sweep=-1)
    agents, band = files.get(run, "scenario")["agents"], Band.from_run(run)
    leading = int(final["shares"].mean("draw").values.argmax())
    share = band.around(final["shares"][:, leading], ".0%")
    held = f"with {share} of the words said" if protocols.from_result(run).is_game else f"held by {share}"
    lead = (
        f"After {run.sizes['sweep'] - 1:,} sweeps the most common {'opinion' if scale.ordered else 'choice'} among "
        f"{agents:,} agents is “{scale.names[leading]}”, {held}."
    )
    if scale.ordered:
        lead += (
            f" The mean opinion goes from {float(first['mean_opinion'].mean()):.2f} to "
            f"{band.around(final['mean_opinion'], '.2f')} on the scale from {_end(scale, 0)} to {_end(scale, -1)}."
        )
    else:
        lead += f" It started with {float(first['shares'][:, leading].mean()):.0%}."
    changes = files.get(run, "what_if")
    if changes:
        if scale.ordered:
            moved = f"that by {band.around(final['difference'], '+.2f')}"
        else:
            gainer = int(final["difference"].mean("draw").values.argmax())
            points = 100 * final["difference"][:, gainer]
            moved = f"the final share of “{scale.names[gainer]}” by {band.around(points, '+.1f')} percentage points"
        lead += f" This is a what-if, with {' and '.join(changes)}, which moves {moved}."
    return lead


def _end(scale: Scale, index: int) -> str:
    return f"{scale.values[index]} ({scale.words[index]})" if scale.words else str(scale.values[index])


def _outcomes(run: xr.Dataset) -> dict[str, str]:
    summary, labels = outcomes.summary(run), tidy.group_labels(run)
    among = " of the free agents" if "free_shares" in run else ""
    chances = summary["probability"].to_series()
    facts = {name.capitalize() + among: f"{chance:.0%} of draws" for name, chance in chances.items()}
    if "flip_chance" in summary:
        facts["Most free agents on the challenger's side"] = f"{summary['flip_chance'].item():.0%} of draws"
        facts["Median time to a flip"] = _time(summary["flip_time"].item())
    # A consensus at sweep 0 is the start, and no outcome.
    if summary["consensus_time"] != 0:
        facts["Median time to consensus"] = _time(summary["consensus_time"].item())
    if summary["minority_survival"].notnull() and len(labels) > 1:
        smallest = "Minority" if labels == groups.TWO_GROUPS else f"Smallest group ({labels[-1]})"
        facts[f"{smallest} still on its side"] = f"{summary['minority_survival'].item():.0%}"
    return facts


def _time(sweeps: float) -> str:
    return "not reached" if np.isnan(sweeps) else counted(int(sweeps), "sweep")


def _everyone(run: xr.Dataset, scale: Scale, style: str) -> Plot:
    figure, panels, caption, has_lines = share_plots.of(run, run["shares"], style, (8.4, 3.6))
    if "events" in run.attrs and has_lines:
        commonness = share_plots.commonness(run)
        for opinion in scale_styles.named(scale, commonness):
            colour = scale_styles.lines(scale, commonness)[opinion]["color"]
            panels[0].plot(run["baseline_shares"][..., opinion].mean("draw"), "--", color=colour, linewidth=0.9)
        key = panels[0].plot([], "--", color=GREY, linewidth=0.9)
        panels[0].legend(key, ["without the events"], loc="center right")
        caption += " Dashed lines are the plain forecast."
    keys = [_mark_events(axes, run) for axes in panels]
    return Plot("Opinion shares over time", caption + keys[0], figure)


def _mark_events(axes: Axes, run: xr.Dataset) -> str:
    """Draw a numbered line for each sweep with events, and return their key for the caption."""
    events, key = files.get(run, "events", []), ""
    for number, sweep in enumerate(sorted({event["sweep"] for event in events}), start=1):
        axes.axvline(sweep, color=GREY, linestyle=":")
        axes.text(sweep, 1.01, str(number), ha="center", transform=axes.get_xaxis_transform())
        key += f" {number}: {'; '.join(event['what'] for event in events if event['sweep'] == sweep)}."
    return key


def _mean_opinion(run: xr.Dataset, scale: Scale) -> Plot:
    figure, axes = canvas(8.4, 2.4)
    band = Band.from_run(run)
    opinion_plots.with_band(axes, run["mean_opinion"], band, color=SERIES[0])
    scale_styles.tick_opinions(axes.yaxis, scale)
    axes.set(ylabel=scale_styles.titled("Mean opinion", scale), ylim=scale_styles.limits(scale))
    return Plot("Mean opinion over time", f"The {band.name} holds both parameter uncertainty and chance.", figure)


def _by_group(run: xr.Dataset, style: str) -> list[Plot]:
    sizes, labels = run["group_agents"].values, tidy.group_labels(run)
    present = np.flatnonzero(sizes)
    if len(present) < 2:
        return []
    plots: list[Plot] = []
    for group in present[:_MOST_GROUPS]:
        figure = share_plots.of(run, run["group_shares"].isel(group=group), style, (4.2, 2.6), keyed=False).figure
        title = f"The {labels[group]}" if labels == groups.TWO_GROUPS else f"Group {labels[group]}"
        caption = f"{sizes[group]:,} agents."
        if len(present) > _MOST_GROUPS and not plots:
            caption += f" The {_MOST_GROUPS} largest of {len(present):,} groups are drawn."
        plots.append(Plot(title, caption, figure))
    return plots


def _difference(run: xr.Dataset, scale: Scale) -> Plot:
    figure, axes = canvas(8.4, 2.8)
    band = Band.from_run(run)
    if scale.ordered:
        opinion_plots.with_band(axes, run["difference"], band, color=SERIES[0])
        axes.set(ylabel=scale_styles.titled("Change in the mean", scale))
    else:
        commonness = share_plots.commonness(run)
        for choice, style in enumerate(scale_styles.lines(scale, commonness)):
            opinion_plots.with_band(axes, run["difference"].isel(opinion=choice), band, **style)
        axes.set(ylabel="Change in each choice's share")
        axes.yaxis.set_major_formatter(PercentFormatter(1))
        scale_styles.add_legend(figure, scale, commonness)
    axes.axhline(0, color=GREY, linewidth=0.6)
    _mark_events(axes, run)
    caption = f"Each draw against itself without the change, with the {band.name}."
    return Plot("What the what-if changes", caption, figure)


def _final_shares(run: xr.Dataset, scale: Scale) -> pd.DataFrame:
    shares, band = run["shares"].isel(sweep=-1), Band.from_run(run)
    table = pd.DataFrame({"opinion": scale.coordinate, "mean share": shares.mean("draw")})
    table[f"{band.name}, low"], table[f"{band.name}, high"] = band.bounds(shares)
    if "free_shares" in run:
        table["among the free agents"] = run["free_shares"].isel(sweep=-1).mean("draw")
    if scale.names != scale.labels:
        table.insert(1, "meaning", scale.names)
    return table
