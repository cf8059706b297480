"""The section on a network, which shows the degrees of its groups."""

import numpy as np
import xarray as xr
from matplotlib.ticker import NullFormatter, StrMethodFormatter

from doxasim.netgen import groups
from doxasim.netgen.network import Network
from doxasim.report import marks
from doxasim.report.figures import SERIES, canvas
from doxasim.report.parts import Plot, Section


def section(stored: xr.Dataset) -> Section:
    """Describe a network's size, and how its groups are linked."""
    network = Network.from_dataset(stored)
    summary, labels = network.summary(), network.labels
    lead = f"{summary['agents']:,} agents and {summary['edges']:,} edges"
    if len(labels) > 1:
        joined = "the two groups" if len(labels) == 2 else f"two of the {len(labels):,} groups"
        smallest = "The minority" if labels == groups.TWO_GROUPS else f"The smallest group, {labels[-1]},"
        lead += f", of which {summary['cross_edges']:,} join {joined}. "
        lead += f"{smallest} holds {summary['minority_degree_share']:.1%} of the edge ends"
    return Section(f"{lead}.", [_degrees(network)])


def _degrees(network: Network) -> Plot:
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
