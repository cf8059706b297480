"""`import` and `transitions`, which `doxasim.api` exports."""

import os
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, TypeAlias

import pandas as pd
import xarray as xr

from doxasim import protocols
from doxasim.api import inputs
from doxasim.api.arguments import named_when_wrong
from doxasim.api.results import deliver, require_output
from doxasim.errors import InputError, require_count, require_seed
from doxasim.importers import dispatch
from doxasim.importers.columns import require_seen
from doxasim.importers.headers import column_name
from doxasim.importers.options import Options
from doxasim.netgen import edge_list, named, network_files
from doxasim.notices import Notice
from doxasim.protocols import Protocol
from doxasim.records import conditions, files, units
from doxasim.records.files import PathLike
from doxasim.records.runs import NamedGraph
from doxasim.scales.scale import Scale

Tables: TypeAlias = PathLike | pd.DataFrame | Mapping[str, PathLike | pd.DataFrame]


@named_when_wrong
def import_data(
    sources: Tables | Sequence[Tables],
    *,
    topic: str | None = None,
    where: Mapping[str, Any] | None = None,
    stated: Mapping[str, Any] | None = None,
    scale: str | Sequence[str] | None = None,
    choices: str | Sequence[str] | None = None,
    protocol: str | Protocol | None = None,
    network: Any = None,
    columns: Mapping[str, str] | None = None,
    ignore_columns: str | Sequence[str] = (),
    sheet: str | None = None,
    start_round: int = 0,
    output: PathLike | None = None,
) -> xr.Dataset:
    """Read published files, your own tables or collections into one Dataset, for `calibrate` and `validate`.

    A table of debates has one row for each debate, with the columns `discussant_opinion`, `opponent_opinion`, and
    `discussant_step` or `discussant_after`. A table of dyads has one row for each measured opinion, with `discussion`,
    `round`, `role` and `opinion`. *Society tables* are `meetings` or `opinions`, with perhaps `agents`, `edges` and
    `runs`. `docs/data.md` lists their columns, the optional ones, and the published formats.

    Any other column is a condition if it is constant within each unit, and is otherwise named in the notice
    "unused-columns". One that seems to stand for a column that doxasim knows, such as `run_id`, is refused until it is
    listed in `columns` or `ignore_columns`.

    Args:
        sources: One or more files (.csv, .tsv, .txt, any of those with .gz, .xlsx, .parquet, .json, .jsonl, .npy
            or .nc), DataFrames, or folders of published files, collections or society tables. Society tables may also
            be the sheets of a workbook, or a mapping from their names to files or DataFrames. All must
            hold the same kind of meeting, on the same scale.
        topic: The topic of discussions that name none.
        where: Keep only the units with these conditions, such as {"model": "llama", "homophily": [0, 0.5]}.
        stated: Conditions to give every unit, such as {"model": "llama"}. They replace what a source says.
        scale: The ordered scale that tables are written on, with 2 to 41 points: a range of whole numbers such as
            "1..5", or words from low to high such as ["no", "unsure", "yes"]. The default is 0..6, or -2..2 for dyads.
            Opinions keep their values. A scale is never guessed, so tables that seem to be on another are refused.
        choices: In place of `scale`, 2 to 64 opinions that have no order, such as ["tea", "coffee", "water"].
        protocol: How the agents met: "mutual", "stubborn", "dyad", or a `Protocol` of your own, whose `columns` the
            tables must have. By default, the sources show whether they hold debates or dyads.
        network: The graph that society tables or .jsonl logs were run on, in any form that `Society` lists.
        columns: Your tables' names for doxasim's columns, such as {"run": "run_id"}. A name that is mapped to itself
            stays a condition of your own, and {"run": "session+group"} joins two columns.
        ignore_columns: Columns of your tables to leave out.
        sheet: The sheet to read, where a workbook has several that could be meant.
        start_round: The round in which a table of dyads has the opinions before the discussion.
        output: A .nc file to write the data to, or a .csv file for a tidy table. It cannot be an input.

    Returns:
        The data. The attribute `kind` is "debates", "dyads", "games", "views" or, under your own protocol,
        "meetings", and `observations` counts what was read. All but dyads lie along the dimension `run`, and `shares`
        (run, sweep, opinion) is the share of agents at each opinion. Dyads lie along `discussion`, with `opinion`
        (discussion, round, role). Conditions are coordinates.

    Example:
        >>> data = api.import_data("debates.csv", scale="1..5", stated={"model": "llama"}, output="data.nc")
        >>> votes = api.import_data("votes.csv", choices=["tea", "coffee", "water"])
    """
    listed = [sources] if isinstance(sources, str | os.PathLike | pd.DataFrame | Mapping) else sources
    given = list(map(_source, listed))
    paths = [path for source in given for path in dispatch.files_of(source)]
    require_output(output, network, *inputs.of_sources(paths))
    mapped, ignored = _column_names(columns or {}, ignore_columns)
    graph, edges, notices = _graph(network, paths)
    parsed = {key: conditions.stated(value, key) for key, value in (stated or {}).items()}
    chosen = None if protocol is None else protocols.named(protocol)
    if chosen is not None and chosen.is_debate:
        parsed["protocol"] = chosen.name
    options = Options(
        where or {},
        parsed,
        _scale(scale, choices),
        chosen,
        topic,
        graph,
        edges,
        sheet,
        notices,
        columns=mapped,
        ignored=ignored,
        start_round=require_count("start_round", start_round, least=0),
    )
    data = dispatch.read(given, options)
    if edges is not None and "tie" not in data.dims:
        raise InputError("--network gives the graph of society tables or of .jsonl logs, and these are neither.")
    require_seen(options)
    if start_round and "discussion" not in data.dims:
        raise InputError("--start-round is for tables of dyads. In society tables, the agents' `start` is sweep 0.")
    if mapped or ignored:
        files.put(data, "settings", files.get(data, "settings") | {"columns": mapped, "ignore_columns": ignored})
    if chosen is not None and chosen.kind != data.attrs["kind"]:
        raise InputError(f"The {chosen.name} protocol makes {chosen.kind}, but the sources hold {data.attrs['kind']}.")
    return deliver(data, output)


def _source(given: Any) -> Any:
    if isinstance(given, Mapping):
        return {name: _source(table) for name, table in given.items()}
    return given if isinstance(given, pd.DataFrame) else Path(given)


def _column_names(columns: Mapping[str, str], ignore: str | Sequence[str]) -> tuple[dict[str, str], tuple[str, ...]]:
    """The mapped and the ignored columns, spelled as a table's header is once it is read."""
    mapped = {column_name(ours): column_name(theirs) for ours, theirs in columns.items()}
    ignored = tuple(map(column_name, [ignore] if isinstance(ignore, str) else ignore))
    named = [*mapped.values(), *set(ignored)]
    for name in named:
        if named.count(name) > 1:
            raise InputError(f"The column {name} is given two uses. Map it to one name, or ignore it.")
    return mapped, ignored


def _graph(network: object, paths: Sequence[Path]) -> tuple[NamedGraph | None, pd.DataFrame | None, list[Notice]]:
    """In the form that logs take, or else in that of society tables."""
    if network is None:
        return None, None, []
    if paths and all(path.suffix.lower() == ".jsonl" for path in paths):
        loaded, notices = network_files.load(network)
        return NamedGraph(loaded.node_names.astype(str).tolist(), loaded.edges(), loaded.group), None, notices
    loaded, notices = network_files.load(network, honoured=named.Honoured(directions=None, weights=True))
    return None, edge_list.as_society_table(loaded), notices


def _scale(scale: str | Sequence[str] | None, choices: str | Sequence[str] | None) -> Scale | None:
    if scale and choices:
        raise InputError("Give --scale for ordered opinions or --choices for unordered ones, but not both.")
    if choices:
        return Scale.of_choices(choices)
    return Scale.parse(scale) if scale else None


@named_when_wrong
def transitions(
    data: PathLike | xr.Dataset,
    *,
    by: Sequence[str] | None = None,
    where: Mapping[str, Any] | None = None,
    seed: int = 0,
    output: PathLike | None = None,
) -> xr.Dataset:
    """Count who persuades whom: how often a discussant moves toward its opponent, for each pair of opinions.

    This describes debates as they happened, and fits no law.

    Args:
        data: Data of debates, or a result of `simulate` that has a `tally`.
        by: The conditions to split the runs by. By default, those of model, aware and homophily that vary.
        where: Keep only the units with these conditions, such as {"model": "llama", "homophily": [0, 0.5]}.
        seed: The seed of the permutation test.
        output: A .nc file to write the tables to, or a .csv file for a tidy table.

    Returns:
        Tables along `condition`, whose first entry, "all", pools every run. `debates`, `toward` and their ratio
        `probability` have the dimensions (condition, neighbourhood, discussant, opponent). `p_permutation`, `p_exact`
        and the Holm-corrected `p_holm` test each pair against steps that are shuffled among the debates. `low_to_high`
        is the chance that a discussant on the low side of the scale moves toward an opponent on the high side, and
        `high_to_low` the reverse. `drift` is the first minus the second, with a 95% interval from `drift_low` to
        `drift_high`.

    Example:
        >>> tables = api.transitions("data.nc", by=["homophily"])
        >>> tables["drift"].to_series()
    """
    from doxasim.analysis.persuasion import analyse

    require_output(output, data)
    source = units.settled(files.load(data, "debates", "run"))
    if where and "draw" in source.dims:
        raise InputError("A simulated run has one condition, so --where has nothing to choose.")
    keys = [by] if isinstance(by, str) else by
    return deliver(analyse(units.select(source, where or {}), keys, require_seed(seed)), output)
