"""Runs of debates or of other meetings, as they were imported or collected."""

from collections.abc import Sequence
from dataclasses import replace
from itertools import compress

import xarray as xr

from doxasim import protocols
from doxasim.records import files, run_datasets, runs, tidy_runs
from doxasim.records.kept_graph import KeptGraph
from doxasim.report import opinion_plots, scale_styles, society_view
from doxasim.report.parts import Plot, Section, Table, canvas, counted, first_drawn

_MOST_PLOTS = 12


def debates_section(name: str, data: xr.Dataset) -> Section:
    debates, between_equals = data.attrs["observations"], data["tally_discussant"] == data["tally_opponent"]
    equal = float(data["tally_count"].where(between_equals).sum()) / debates
    lead = (
        f"{debates:,} debates in {counted(data.sizes['run'], 'run')}; {equal:.0%} of them are between equal opinions."
    )
    return _section(name, data, lead, {}, ["debates", "discussant_steps", "opponent_steps"])


def meetings_section(name: str, data: xr.Dataset) -> Section:
    protocol = protocols.from_result(data)
    lead = f"{data.attrs['observations']:,} meetings in {counted(data.sizes['run'], 'run')}."
    facts = {"Protocol": protocol.name, "Roles": ", ".join(protocol.roles), "May move": ", ".join(protocol.movers)}
    return _section(name, data, lead, facts, ["meetings"])


def views_section(name: str, data: xr.Dataset) -> Section:
    answers = tidy_runs.answers_by_run(data)
    lead = f"{sum(answers):,} answers in {counted(data.sizes['run'], 'run')}."
    facts = {"Protocol": protocols.from_result(data).name}
    section = _section(name, data.assign(answers=("run", answers)), lead, facts, ["answers"])
    networked = (run for run in _whole(data) if isinstance(run, runs.SocietyRun) and run.tables.tie)
    if run := next(networked, None):
        plot, table = society_view.of(KeptGraph.of_tables(run.tables, run.scale), f"The run {run.name}")
        section.plots.append(plot)
        section.tables.append(replace(table, rows=table.rows.drop(columns="group")))
    return section


def _whole(data: xr.Dataset) -> list[runs.Run]:
    return list(compress(run_datasets.from_dataset(data), run_datasets.are_whole(data)))


def _section(name: str, data: xr.Dataset, lead: str, facts: dict[str, str], columns: list[str]) -> Section:
    whole = _whole(data)
    if scripted := data.sizes["run"] - len(whole):
        lead += f" In {counted(scripted, 'run')}, each agent was given its past and answered once."
    return Section(
        f"Data: {name}",
        lead + first_drawn(_MOST_PLOTS, len(whole), "runs"),
        facts=facts,
        notices=files.notices_of(data),
        plots=_plots(whole[:_MOST_PLOTS]),
        tables=[Table("Runs", data[columns].to_dataframe().reset_index(), folded=True)],
    )


def _plots(shown: Sequence[runs.Run]) -> list[Plot]:
    plots: list[Plot] = []
    for run in shown:
        figure, axes = canvas(3.0, 2.2)
        if len(run.shares) > 1:
            opinion_plots.shares_over_time(axes, run.scale, run.shares)
            if not run.scale.ordered or run.scale.words:
                scale_styles.add_legend(figure, run.scale, run.shares.mean(axis=0), below=True)
        else:
            opinion_plots.time_average(axes, run.scale, run.average_shares)
        explains_colours = run.scale.ordered and not plots
        plots.append(Plot(run.name, scale_styles.colours_in_words(run.scale) if explains_colours else "", figure))
    return plots
