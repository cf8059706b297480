"""Reads each agent's start opinion: from a table, from Cau et al.'s `agents_*.json`, or from a mapping or a list."""

import os
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from doxasim.errors import InputError
from doxasim.importers import tables
from doxasim.netgen import Network, network_files
from doxasim.notices import Notice
from doxasim.scales.scale import Scale


def read(source: Any, written_as: str | Sequence[str] | None, scale: Scale) -> pd.Series:
    """Return each agent's opinion by its name, as an index on `scale`. A scale in `written_as` must be that one."""
    if written_as is not None:
        scale.require_same(Scale.parse(written_as), "This society", "its start opinions")
    is_path = isinstance(source, str | os.PathLike)
    if isinstance(source, pd.DataFrame) or (is_path and Path(source).suffix.lower() != ".json"):
        path, by_row, by_name = network_files.by_node(source, "the opinions", ("opinion", "status", "choice"))
        by_row = tables.opinions(path, by_row, scale, ", which is this society's")
        return by_row.set_axis(by_name.index).astype(np.uint8)

    given: list[tuple[Any, Any]]
    if is_path:
        from doxasim.importers import cau

        given = cau.read_agents(Path(source))
    elif isinstance(source, Mapping | pd.Series):
        given = list(source.items())
    elif np.ndim(source) == 1:
        given = list(enumerate(np.asarray(source).tolist()))
    else:
        raise InputError("The start opinions must be a table, a mapping from names, or a list with one for each agent.")
    indices = [scale.index_of(opinion, f"The start opinion of {name}") for name, opinion in given]
    names = tables.ids(Path("the opinions"), pd.Series([str(name) for name, _ in given], dtype=str, name="node"))
    opinions = pd.Series(indices, names.to_numpy(object), dtype=np.uint8)
    if opinions.index.has_duplicates:
        raise InputError(f"The start opinions list {opinions.index[opinions.index.duplicated()][0]} twice.")
    return opinions


def on_network(opinions: pd.Series, network: Network) -> tuple[Network, pd.Series, list[Notice]]:
    """Return the network, and the opinions in the order of its agents.

    An edge list cannot name a node without edges, so agents that only the opinions name are added to the network.
    """
    names = pd.Index(network.node_names.astype(str))
    missing = names.difference(opinions.index, sort=False)
    if len(missing):
        more = f" and {len(missing) - 1:,} more" if len(missing) > 1 else ""
        raise InputError(f"The start opinions lack the node {missing[0]}{more}.")
    lone = opinions.index.difference(names, sort=False)
    if not len(lone):
        return network, opinions[names], []
    names = names.append(lone)
    larger = replace(
        network,
        offsets=np.pad(network.offsets, (0, len(lone)), mode="edge"),
        group=np.pad(network.group, (0, len(lone))),
        names=names.to_numpy(object),
    )
    text = f"{len(lone):,} agents, such as {lone[0]}, are not in the network. They take part without neighbours."
    return larger, opinions[names], [Notice("lone-nodes", text)]
