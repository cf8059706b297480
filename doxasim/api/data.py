"""`import` and `transitions`, which `doxasim.api` exports."""

import os
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import xarray as xr

from doxasim.api.results import deliver
from doxasim.errors import InputError, require_seed
from doxasim.netgen import network_files
from doxasim.notices import Notice
from doxasim.records import conditions, files, importers, protocols, units
from doxasim.records.files import PathLike
from doxasim.records.importers.options import Options
from doxasim.records.protocols import Protocol
from doxasim.records.runs import NamedGraph
from doxasim.records.scale import Scale


def import_data(
    sources: PathLike | Sequence[PathLike],
    *,
    topic: str | None = None,
    where: Mapping[str, Any] | None = None,
    stated: Mapping[str, Any] | None = None,
    scale: str | Sequence[str] | None = None,
    choices: str | Sequence[str] | None = None,
    protocol: str | Protocol | None = None,
    network: Any = None,
    output: PathLike | None = None,
) -> xr.Dataset:
    """Read published files, tidy CSVs or collections into one Dataset.

    `where` filters by condition and `stated` sets conditions. `network` is the graph that logs were run on.
    """
    files.require_writable(output)
    paths = [Path(source) for source in ([sources] if isinstance(sources, str | os.PathLike) else sources)]
    graph, notices = None, list[Notice]()
    if network is not None:
        if any(path.suffix.lower() != ".jsonl" for path in paths):
            raise InputError("--network gives the graph of .jsonl logs. Name those files, and no others.")
        loaded, notices = network_files.load(network)
        graph = NamedGraph(list(map(str, loaded.to_networkx())), loaded.edges(), loaded.group)
    parsed = {key: conditions.parse(value) for key, value in (stated or {}).items()}
    how = None if protocol is None else protocols.named(protocol)
    if how is not None and how.is_debate:
        parsed["protocol"] = how.name
    options = Options(where or {}, parsed, _scale(scale, choices), how, topic, graph, notices)
    data = importers.read(paths, options)
    if how is not None and how.kind != data.attrs["kind"]:
        raise InputError(f"The {how.name} protocol makes {how.kind}, but the sources hold {data.attrs['kind']}.")
    return deliver(data, output)


def _scale(scale: str | Sequence[str] | None, choices: str | Sequence[str] | None) -> Scale | None:
    if scale and choices:
        raise InputError("Give --scale for ordered opinions or --choices for unordered ones, but not both.")
    if choices:
        return Scale.of_choices(choices)
    return Scale.parse(scale) if scale else None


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
    from doxasim.analysis.persuasion import analyse

    files.require_writable(output)
    source = files.load(data, "debates", "run")
    if where and "draw" in source.dims:
        raise InputError("A simulated run has one condition, so --where has nothing to choose.")
    keys = [by] if isinstance(by, str) else by
    return deliver(analyse(units.select(source, where or {}), keys, require_seed(seed)), output)
