"""Each agent's start opinion, by name: from a CSV, from Cau et al.'s `agents_*.json`, or from a mapping."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from pydantic import BaseModel, TypeAdapter, ValidationError

from doxasim.errors import InputError, require_choice
from doxasim.netgen import Network
from doxasim.records import files, tables
from doxasim.records.importers.problems import first_problem
from doxasim.records.scale import LEVELS
from doxasim.study import networks


class _Agent(BaseModel):
    name: str | int
    status: float


def read(source: files.PathLike | Mapping[Any, float], scale: str | None, levels: int) -> pd.Series:
    """Opinions counted from the low end of the scale."""
    lows = {"0..6": 0, "1..7": 1} if levels == LEVELS else {"-2..2": -2, "1..5": 1}
    require_choice("scale", scale := scale or next(iter(lows)), lows)
    low, expected = lows[scale], f"a whole number on the scale {scale} (--scale takes {' or '.join(lows)})"
    if isinstance(source, Mapping):
        opinions = pd.Series(list(source.values()), list(map(str, source)))
    elif (path := Path(source)).suffix.lower() == ".json":
        try:
            agents = TypeAdapter(list[_Agent]).validate_json(path.read_text(encoding="utf-8-sig", errors="replace"))
        except ValidationError as error:
            raise InputError(f"{path} cannot be read as a list of agents: {first_problem(error)}.") from error
        opinions = pd.Series([agent.status for agent in agents], [str(agent.name) for agent in agents])
    else:
        by_row, by_name = networks.by_node(path, ("opinion", "status"))
        opinions = tables.whole_numbers(path, by_row, (low, low + levels - 1), expected).set_axis(by_name.index)
    if (off := ~opinions.isin(range(low, low + levels))).any():
        raise InputError(f"The start opinion of {off.idxmax()} is {opinions[off].iloc[0]}, but must be {expected}.")
    if opinions.index.has_duplicates:
        raise InputError(f"The start opinions list {opinions.index[opinions.index.duplicated()][0]} twice.")
    return (opinions - low).astype(np.uint8)


def on_network(opinions: pd.Series, network: Network) -> tuple[Network, np.ndarray, list[str]]:
    """In the network's order. An edge list cannot name a node without edges, so the opinions may add some."""
    names = pd.Index(np.arange(network.agents).astype(str) if network.names is None else network.names)
    if len(missing := names.difference(opinions.index, sort=False)):
        more = f" and {len(missing) - 1:,} more" * (len(missing) > 1)
        raise InputError(f"The start opinions lack the node {missing[0]}{more}.")
    if not len(lone := opinions.index.difference(names, sort=False)):
        return network, opinions[names].to_numpy(), []
    names, offsets = names.append(lone), np.pad(network.offsets, (0, len(lone)), mode="edge")
    larger = Network(offsets, network.neighbours, np.pad(network.group, (0, len(lone))), names.to_numpy(object))
    notice = f"{len(lone):,} agents, such as {lone[0]}, are not in the network. They take part, and keep their opinion."
    return larger, opinions[names].to_numpy(), [notice]
