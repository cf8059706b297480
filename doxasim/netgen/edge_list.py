"""Networks written as CSV edge lists."""

from pathlib import Path

import numpy as np
import pandas as pd

from doxasim.netgen.network import Network

_ROWS_AT_A_TIME = 1_000_000


def write(network: Network, path: Path) -> None:
    """The groups are columns, so the one file holds all that a simulation needs."""
    sources, targets = network.edges()
    with path.open("w", newline="", encoding="utf-8") as file:
        for first in range(0, len(sources), _ROWS_AT_A_TIME):
            ends = {"source": sources[first:][:_ROWS_AT_A_TIME], "target": targets[first:][:_ROWS_AT_A_TIME]}
            names = {end: ids if network.names is None else network.names[ids] for end, ids in ends.items()}
            groups = {f"{end}_group": np.take(network.labels, network.group[ids]) for end, ids in ends.items()}
            pd.DataFrame(names | groups).to_csv(file, header=first == 0, index=False)
