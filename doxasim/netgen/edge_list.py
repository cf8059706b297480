"""Networks as CSV edge lists."""

from pathlib import Path

import numpy as np
import pandas as pd

from doxasim.errors import InputError
from doxasim.netgen.network import GROUPS, Network

_ROWS_AT_A_TIME = 1_000_000


def write(network: Network, path: Path) -> None:
    """The groups are columns, so the one file holds all that a simulation needs."""
    sources, targets = network.edges()
    with path.open("w", newline="", encoding="utf-8") as file:
        for first in range(0, len(sources), _ROWS_AT_A_TIME):
            ends = {"source": sources[first:][:_ROWS_AT_A_TIME], "target": targets[first:][:_ROWS_AT_A_TIME]}
            names = {end: ids if network.names is None else network.names[ids] for end, ids in ends.items()}
            groups = {f"{end}_group": np.take(GROUPS, network.group[ids]) for end, ids in ends.items()}
            pd.DataFrame(names | groups).to_csv(file, header=first == 0, index=False)


def parse(cells: pd.DataFrame) -> tuple[Network, list[str]]:
    """From a table of text with the columns source and target, and optionally their groups."""
    groups: dict[str, str] = {}
    for end in ("source", "target"):
        stated = cells.get(f"{end}_group", pd.Series(GROUPS[0], index=cells.index)).str.lower()
        for name, group in zip(cells[end], stated, strict=True):
            if groups.setdefault(name, group) != group:
                raise InputError(f"Node {name} is in two groups, {groups[name]} and {group}.")
    return Network.from_names(groups, list(zip(cells["source"], cells["target"], strict=True)))
