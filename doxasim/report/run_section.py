"""The forecast: what the simulated society comes to believe."""

from collections.abc import Sequence

import numpy as np
import pandas as pd
import xarray as xr
from matplotlib.axes import Axes
from matplotlib.ticker import PercentFormatter

from doxasim.forecast import outcomes, trust
from doxasim.forecast.outcomes import BAND
from doxasim.netgen import groups
from doxasim.notices import Notice
from doxasim.records import files, protocols
from doxasim.records.kept_graph import KeptGraph
from doxasim.records.scale import Scale
from doxasim.report import (
    opinion_plots,
    overlay_section,
    scale_styles,
    scenario_facts,
    share_plots,
    society_view,
    tie_plots,
)
from doxasim.report.parts import GREY, SERIES, Plot, Section, Table, canvas

_STEADY_DRAWS = 40
_MOST_GROUPS = 8


def section(name: str, run: xr.Dataset, validations: Sequence[xr.Dataset], style: str) -> Section:
    """`validations` are those of this run's fit."""
    scale, draws = files.scale_of(run), run.sizes["draw"]
    trusted, notices = trust.renewed(run, validations)
    if draws < _STEADY_DRAWS:
        text = f"Bands from {draws} draws are rough and tend to be too narrow; {_STEADY_DRAWS} steady them."
        notices.append(Notice("few-draws", text))

    facts = trust.in_words(trusted) | _outcomes(run)
    facts |= scenario_facts.of(files.get(run, "scenario"), scale, _group_labels(run))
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
    agents = files.get(run, "scenario")["agents"]
    leading = int(final["shares"].mean("draw").values.argmax())
    share = _interval(final["shares"][:, leading], ".0%")
    held = f"with {share} of the words said" if protocols.of(run).is_game else f"held by {share}"
    lead = (
        f"After {run.sizes['sweep'] - 1:,} sweeps the most common {'opinion' if scale.ordered else 'choice'} among "
        f"{agents:,} agents is “{scale.names[leading]}”, {held}."
    )
    if scale.ordered:
        lead += (
            f" The mean opinion goes from {float(first['mean_opinion'].mean()):.2f} to "
            f"{_interval(final['mean_opinion'], '.2f')} on the scale from {_end(scale, 0)} to {_end(scale, -1)}."
        )
    else:
        lead += f" It started with {float(first['shares'][:, leading].mean()):.0%}."
    changes = files.get(run, "what_if")
    if changes:
        if scale.ordered:
            moved = f"that by {_interval(final['difference'], '+.2f')}"
        else:
            gainer = int(final["difference"].mean("draw").values.argmax())
            points = 100 * final["difference"][:, gainer]
            moved = f"the final share of “{scale.names[gainer]}” by {_interval(points, '+.1f')} percentage points"
        lead += f" This is a what-if, with {' and '.join(changes)}, which moves {moved}."
    return lead


def _end(scale: Scale, index: int) -> str:
    return f"{scale.values[index]} ({scale.words[index]})" if scale.words else str(scale.values[index])


def _interval(values: xr.DataArray, form: str) -> str:
    low, high = values.quantile(BAND).values
    return f"{float(values.mean()):{form}} (90% band: {low:{form}} to {high:{form}})"


def _group_labels(run: xr.Dataset) -> tuple[str, ...]:
    """The user's own, where there are any."""
    return tuple(map(str, run.coords.get("group_label", run["group"]).values))


def _outcomes(run: xr.Dataset) -> dict[str, str]:
    summary, labels = outcomes.summary(run), _group_labels(run)
    among = " of the free agents" if "free_shares" in run else ""
    chances = summary["probability"].to_series()
    facts = {name.capitalize() + among: f"{chance:.0%} of draws" for name, chance in chances.items()}
    if "flip_chance" in summary:
        facts["Most free agents on the challenger's side"] = f"{summary['flip_chance'].item():.0%} of draws"
        if summary["flip_time"].notnull():
            facts["Median time to a flip"] = f"{summary['flip_time'].item():.0f} sweeps"
    # A consensus at sweep 0 is the start, and no outcome.
    if summary["consensus_time"] > 0:
        facts["Median time to consensus"] = f"{summary['consensus_time'].item():.0f} sweeps"
    if summary["minority_survival"].notnull() and len(labels) > 1:
        smallest = "Minority" if labels == groups.TWO_GROUPS else f"Smallest group ({labels[-1]})"
        facts[f"{smallest} still on its side"] = f"{summary['minority_survival'].item():.0%}"
    return facts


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
    opinion_plots.with_band(axes, run["mean_opinion"], color=SERIES[0])
    scale_styles.tick_opinions(axes.yaxis, scale)
    axes.set(ylabel="Mean opinion", ylim=scale_styles.limits(scale))
    return Plot("Mean opinion over time", "The 90% band holds both parameter uncertainty and chance.", figure)


def _by_group(run: xr.Dataset, style: str) -> list[Plot]:
    sizes, labels = run["group_agents"].values, _group_labels(run)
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
    if scale.ordered:
        opinion_plots.with_band(axes, run["difference"], color=SERIES[0])
        axes.set(ylabel="Change in the mean opinion")
    else:
        commonness = share_plots.commonness(run)
        for choice, style in enumerate(scale_styles.lines(scale, commonness)):
            opinion_plots.with_band(axes, run["difference"].isel(opinion=choice), **style)
        axes.set(ylabel="Change in each choice's share")
        axes.yaxis.set_major_formatter(PercentFormatter(1))
        scale_styles.add_legend(figure, scale, commonness)
    axes.axhline(0, color=GREY, linewidth=0.6)
    _mark_events(axes, run)
    return Plot("What the what-if changes", "Each draw against itself without the change, with the 90% band.", figure)


def _final_shares(run: xr.Dataset, scale: Scale) -> pd.DataFrame:
    shares = run["shares"].isel(sweep=-1)
    low, high = shares.quantile(BAND, "draw").values
    table = pd.DataFrame({"opinion": scale.coordinate, "mean share": shares.mean("draw"), "5%": low, "95%": high})
    if "free_shares" in run:
        table["among the free agents"] = run["free_shares"].isel(sweep=-1).mean("draw")
    if scale.names != scale.labels:
        table.insert(1, "meaning", scale.names)
    return table
