"""A network, by the degrees of its groups."""

import numpy as np
import xarray as xr
from matplotlib.ticker import NullFormatter, StrMethodFormatter

from doxasim.netgen import groups
from doxasim.netgen.network import Network
from doxasim.report.parts import SERIES, Plot, Section, canvas, shortened


def section(name: str, data: xr.Dataset) -> Section:
    network = Network.from_dataset(data)
    return Section(f"Network: {name}", _lead(network), plots=[_degrees(network)])


def _lead(network: Network) -> str:
    summary, labels = network.summary(), network.labels
    size = f"{summary['agents']:,} agents and {summary['edges']:,} edges"
    if len(labels) == 1:
        return f"{size}."
    joined = "the two groups" if len(labels) == 2 else f"two of the {len(labels):,} groups"
    smallest = "The minority" if labels == groups.TWO_GROUPS else f"The smallest group, {labels[-1]},"
    return (
        f"{size}, of which {summary['cross_edges']:,} join {joined}. "
        f"{smallest} holds {summary['minority_degree_share']:.1%} of the edge ends."
    )


def _degrees(network: Network) -> Plot:
    figure, axes = canvas(4.6, 3)
    present = np.flatnonzero(network.group_sizes)
    shown = present[: len(SERIES)]
    for group, colour in zip(shown, SERIES, strict=False):
        degrees, counts = np.unique(network.degree[network.group == group], return_counts=True)
        at_least = counts[::-1].cumsum()[::-1]
        axes.loglog(degrees, at_least / counts.sum(), color=colour)
    for axis in (axes.xaxis, axes.yaxis):
        axis.set(major_formatter=StrMethodFormatter("{x:,g}"), minor_formatter=NullFormatter())
    axes.set(xlabel="Degree", ylabel="Share with at least this degree")
    axes.legend(axes.lines, [shortened(network.labels[group], 24) for group in shown])
    caption = f"The {len(shown)} largest of {len(present):,} groups are drawn." if len(shown) < len(present) else ""
    return Plot("Degrees by group", caption, figure)
