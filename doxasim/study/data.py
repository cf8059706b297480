"""`import` and `transitions`, which `doxasim.api` exports."""

import os
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import xarray as xr

from doxasim.errors import InputError, require_seed
from doxasim.records import conditions, debates, files, importers, units
from doxasim.records.files import PathLike
from doxasim.records.importers.options import Options
from doxasim.study import networks
from doxasim.study.results import deliver


def import_data(
    sources: PathLike | Sequence[PathLike],
    *,
    topic: str | None = None,
    where: Mapping[str, Any] | None = None,
    stated: Mapping[str, Any] | None = None,
    scale: str | None = None,
    network: Any = None,
    output: PathLike | None = None,
) -> xr.Dataset:
    """Read published files, tidy CSVs or collections into one Dataset.

    `where` filters by condition and `stated` sets conditions. `network` is the graph that logs were run on.
    """
    files.require_writable(output)
    paths = [Path(source) for source in ([sources] if isinstance(sources, str | os.PathLike) else sources)]
    graph, notices = None, list[str]()
    if network is not None:
        if any(path.suffix.lower() != ".jsonl" for path in paths):
            raise InputError("--network gives the graph of .jsonl logs. Name those files, and no others.")
        loaded, notices = networks.load(network)
        graph = debates.NamedGraph(list(map(str, loaded.to_networkx())), loaded.edges(), loaded.group)
    parsed = {key: conditions.parse(value) for key, value in (stated or {}).items()}
    return deliver(importers.read(paths, Options(parsed, scale, topic, graph, notices), where or {}), output)


def transitions(
    data: PathLike | xr.Dataset,
    *,
    by: Sequence[str] | None = None,
    where: Mapping[str, Any] | None = None,
    seed: int = 0,
    output: PathLike | None = None,
) -> xr.Dataset:
    """How often discussants step toward their opponents, in debates or a simulated run, with tests and the drift.

    `by` names the conditions to split by; by default model, awareness and homophily, where they vary.
    """
    from doxasim.calibrate.transitions import analyse

    files.require_writable(output)
    source = files.load(data, "debates", "run")
    if where and source.attrs["kind"] == "run":
        raise InputError("A simulated run has one condition, so --where has nothing to choose.")
    keys = [by] if isinstance(by, str) else by
    return deliver(analyse(units.select(source, where or {}), keys, require_seed(seed)), output)


def load_data(source: PathLike | xr.Dataset, where: Mapping[str, Any] | None) -> xr.Dataset:
    return units.select(files.load(source, *units.DIMENSIONS), where or {})
