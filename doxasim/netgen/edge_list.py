"""Writes networks as tables of edges."""

from pathlib import Path

import numpy as np
import pandas as pd

from doxasim.netgen.network import Network

_ROWS_AT_A_TIME = 1_000_000


def write(network: Network, path: Path) -> None:
    """Write a CSV file with each end's group. An agent without neighbours gets a row without a target."""
    (sources, targets), names = network.edges(), network.node_names
    with path.open("w", newline="", encoding="utf-8") as file:
        for first in range(0, max(1, len(sources)), _ROWS_AT_A_TIME):
            ends = {"source": sources[first:][:_ROWS_AT_A_TIME], "target": targets[first:][:_ROWS_AT_A_TIME]}
            groups = {f"{end}_group": np.take(network.labels, network.group[ids]) for end, ids in ends.items()}
            rows = pd.DataFrame({end: names[ids] for end, ids in ends.items()} | groups)
            rows.to_csv(file, header=first == 0, index=False)
        lone = np.flatnonzero(network.degree == 0)
        alone = pd.DataFrame({"source": names[lone], "source_group": np.take(network.labels, network.group[lone])})
        alone.reindex(columns=rows.columns).to_csv(file, header=False, index=False)


def as_society_table(network: Network) -> pd.DataFrame:
    """Return the network as the society table `edges`, with any directions and weights."""
    ties, names = network.ties(), network.node_names.astype(str)
    ends = ("source", "target") if ties.both_ways else ("speaker", "listener")
    table = pd.DataFrame(dict(zip(ends, (names[ties.speaker], names[ties.listener]), strict=True)))
    return table.assign(weight=ties.weight.astype(str)) if np.ptp(ties.weight) else table
