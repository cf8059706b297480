"""Imported debates and generated networks, as they are."""

import numpy as np
import xarray as xr
from matplotlib.ticker import NullFormatter, StrMethodFormatter

from doxasim.netgen.network import GROUPS, Network
from doxasim.records import debates, files
from doxasim.report import opinion_plots
from doxasim.report.parts import SERIES, Plot, Section, Table, canvas

_MOST_PLOTS = 12


def debates_section(name: str, data: xr.Dataset) -> Section:
    runs = debates.from_dataset(data)
    equal = data["tally_count"].where(data["tally_discussant"] == data["tally_opponent"]).sum()
    plots: list[Plot] = []
    for run in runs[:_MOST_PLOTS]:
        figure, axes = canvas(3.0, 2.2)
        if len(run.shares) > 1:
            opinion_plots.shares_over_time(axes, run.shares)
        else:
            opinion_plots.time_average(axes, run.average_shares)
        plots.append(Plot(run.name, "" if plots else "From 0 (dark red) to 6 (dark green).", figure))
    listing = data[["debates", "discussant_steps", "opponent_steps"]].to_dataframe().reset_index()
    return Section(
        f"Data: {name}",
        f"{data.attrs['observations']:,} debates in {len(runs):,} runs; "
        f"{float(equal) / data.attrs['observations']:.0%} of them are between equal opinions."
        + f" The first {_MOST_PLOTS} runs are drawn."
        * (len(runs) > _MOST_PLOTS),
        notices=files.get(data, "notices"),
        plots=plots,
        tables=[Table("Runs", listing, folded=True)],
    )


def network_section(name: str, data: xr.Dataset) -> Section:
    network = Network.from_dataset(data)
    figure, axes = canvas(4.6, 3)
    for index, group in enumerate(GROUPS):
        degrees, counts = np.unique(network.degree[network.group == index], return_counts=True)
        if len(degrees):
            axes.loglog(degrees, counts[::-1].cumsum()[::-1] / counts.sum(), color=SERIES[index], label=group)
    for axis in (axes.xaxis, axes.yaxis):
        axis.set(major_formatter=StrMethodFormatter("{x:,g}"), minor_formatter=NullFormatter())
    axes.set(xlabel="Degree", ylabel="Share with at least this degree")
    axes.legend()
    summary = network.summary()
    return Section(
        f"Network: {name}",
        f"{summary['agents']:,} agents and {summary['edges']:,} edges, of which {summary['cross_edges']:,} join "
        f"the two groups. The minority holds {summary['minority_degree_share']:.1%} of the edge ends.",
        plots=[Plot("Degrees by group", "", figure)],
    )
