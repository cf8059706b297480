"""The sections on what a user brings: the data of an experiment under any protocol, and a network."""

import numpy as np
import pandas as pd
import xarray as xr
from matplotlib.ticker import NullFormatter, StrMethodFormatter

from doxasim.netgen import groups
from doxasim.netgen.network import Network
from doxasim.records.answers import UNKNOWN
from doxasim.records.experiments import Experiment, Run
from doxasim.records.kept_graph import KeptGraph
from doxasim.report import discussion_plots, marks, scale_styles, share_plots, society_view
from doxasim.report.figures import SERIES, canvas
from doxasim.report.marks import Curve
from doxasim.report.parts import Plot, Section, Table, counted, first_drawn

_MOST_PLOTS = 12


def section(data: Experiment) -> Section:
    """Count the data, and plot what their runs have: shares, a network of named agents, or probes of discussions."""
    protocol, runs = data.protocol, data.runs
    facts = {"Protocol": protocol.name, "Roles": ", ".join(protocol.roles), "May move": ", ".join(protocol.movers)}
    made = Section(facts=facts, notices=data.failure_notices)
    if runs[0].probes is not None:
        discussion_plots.add_to(made, data)
    else:
        _count(made, data)
    whole = data.societies or [run for run in runs if run.probes is None and not run.scripted]
    made.lead += first_drawn(_MOST_PLOTS, len(whole), "runs")
    for index, run in enumerate(whole[:_MOST_PLOTS]):
        shares = run.grid.coarse(run.tallies.shares) if len(run.tallies.shares) > 1 else run.tallies.average
        figure = share_plots.one_run(
            run.scale, Curve(np.asarray(shares), times=run.tallies.times), f"Share of {protocol.memory.counted}"
        )
        made.plots.append(Plot(run.name, "" if index else scale_styles.colours_in_words(run.scale), figure))
    for run in whole:
        if run.ties is not None and run.answers is not None and run.answers.names_agents:
            society_view.add_to(made, KeptGraph.from_real_run(run), f"The run {run.name}")
            break
    return made


def _count(made: Section, data: Experiment) -> None:
    """Give the section its lead and its table, with the meetings of each run."""
    what, runs = data.protocol.usual.meetings, data.runs
    table = pd.DataFrame({what: list(map(_meetings, runs))}, data.conditions.index.rename("run"))
    made.lead = f"{table[what].sum():,} {what} in {counted(len(runs), 'run')}."
    if moves := [run.tallies.moves for run in runs if run.tallies.moves is not None]:
        equal = pd.concat(moves).query("discussant == opponent")["count"].sum() / table[what].sum()
        made.lead += f" {equal:.0%} of them are between equal opinions."
        table["discussant_steps"] = [run.tallies.discussant_steps for run in runs]
        table["opponent_steps"] = [run.tallies.opponent_steps for run in runs]
    if scripted := sum(run.scripted for run in runs):
        made.lead += f" In {counted(scripted, 'run')}, each agent was given its past and answered once."
    made.tables.append(Table("Runs", table.reset_index()))


def _meetings(run: Run) -> int:
    """Count a run's meetings, without the rows that only give a start opinion or a scripted past."""
    if run.answers is None or run.tallies.only_counted or run.counts:
        return run.meetings
    return int((run.answers.evidence if run.scripted else run.answers.after != UNKNOWN).any(axis=1).sum())


def network_section(stored: xr.Dataset) -> Section:
    """Describe a network's size, and how its groups are linked."""
    network = Network.from_dataset(stored)
    summary, labels = network.summary(), network.labels
    lead = f"{summary['agents']:,} agents and {summary['edges']:,} edges"
    if len(labels) > 1:
        joined = "the two groups" if len(labels) == 2 else f"two of the {len(labels):,} groups"
        smallest = "The minority" if labels == groups.TWO_GROUPS else f"The smallest group, {labels[-1]},"
        lead += f", of which {summary['cross_edges']:,} join {joined}. "
        lead += f"{smallest} holds {summary['minority_degree_share']:.1%} of the edge ends"
    return Section(f"{lead}.", [_plot_degrees(network)])


def _plot_degrees(network: Network) -> Plot:
    (figure, axes), present = canvas(4.6, 3), np.flatnonzero(network.group_sizes)
    shown = {network.labels[group]: network.degree[network.group == group] for group in present[: len(SERIES)]}
    for index, of_group in enumerate(shown.values()):
        degrees, counts = np.unique(of_group, return_counts=True)
        axes.loglog(degrees, counts[::-1].cumsum()[::-1] / counts.sum(), **marks.line(index))
    for axis in (axes.xaxis, axes.yaxis):
        axis.set(major_formatter=StrMethodFormatter("{x:,g}"), minor_formatter=NullFormatter())
    marks.label(axes, "Degree", "Share with at least this degree")
    marks.name_series(figure, shown)
    caption = f"The {len(shown)} largest of {len(present):,} groups are drawn." if len(shown) < len(present) else ""
    return Plot("Degrees by group", caption, figure)
