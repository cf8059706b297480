"""`import` and `transitions`, which `doxasim.api` exports."""

import os
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, TypeAlias

import pandas as pd
import xarray as xr

from doxasim import protocols
from doxasim.api import inputs
from doxasim.api.arguments import checked
from doxasim.api.results import deliver, require_output
from doxasim.errors import InputError, require_count, require_seed
from doxasim.importers import dispatch
from doxasim.importers.headers import column_name
from doxasim.importers.options import Graph, Options
from doxasim.netgen import network_files
from doxasim.notices import Notice
from doxasim.protocols import Protocol
from doxasim.records import conditions, experiments, files
from doxasim.records.experiments import Experiment
from doxasim.records.files import PathLike
from doxasim.scales.scale import Scale

Tables: TypeAlias = PathLike | pd.DataFrame | Mapping[str, PathLike | pd.DataFrame]


@checked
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
    ignore_columns: Sequence[str] = (),
    sheet: str | None = None,
    start_round: int = 0,
    wide: bool = False,
    missing: Sequence[str | float] = (),
    sweep_length: str | float | None = None,
    output: PathLike | None = None,
) -> xr.Dataset:
    """Read published files, your own tables or collections into one Dataset, for `calibrate` and `validate`.

    A table has one row for each meeting or, for dyads, each measured opinion, and the tables `runs`, `agents`,
    `edges` and `exposures` may stand beside it. `docs/data.md` lists their columns, and the published formats.

    Args:
        sources: One or more files (.csv, .tsv, .txt, any of those with .gz, .xlsx, .parquet, .jsonl, .dta, .sav,
            .json, .npy or .nc), DataFrames, or folders of published files, collections, Parquet parts or society
            tables. Society tables may also
            be the sheets of a workbook, or a mapping from their names to files or DataFrames. All must
            hold the same kind of meeting, on the same scale.
        topic: The topic of discussions that name none.
        where: Keep only the units with these conditions, such as {"model": "llama", "homophily": [0, 0.5]}.
        stated: Conditions to give every unit, such as {"model": "llama"}. They replace what a source says.
        scale: The ordered scale that tables are written on, such as the whole numbers "1..5", the slider "0..100",
            the real numbers "0.0..1.0", or the words ["no", "unsure", "yes"]. The default is 0..6, or -2..2 for dyads.
            Opinions keep their values. A scale is never guessed, so tables that seem to be on another are refused.
        choices: In place of `scale`, 2 to 64 opinions that have no order, such as ["tea", "coffee", "water"].
        protocol: How the agents met: the name of a built-in protocol, such as "mutual" or "stubborn", or a `Protocol`
            of your own, whose `columns` the tables must have. By default, the sources show it.
        network: The graph that tables or .jsonl logs were run on, in any form that `Society` lists.
        columns: Your tables' names for doxasim's columns, such as {"run": "run_id"}. A name that is mapped to itself
            stays a condition of your own, and {"run": "session+group"} joins two columns.
        ignore_columns: Columns of your tables to leave out.
        sheet: The sheet to read, where a workbook has several that could be meant.
        start_round: The round in which a table of dyads has the opinions before the discussion.
        wide: Whether the table of opinions has a column for each sweep, such as round_0 and round_1.
        missing: Codes that stand for no answer, such as 99 or "refused".
        sweep_length: How much of the column "sweep" makes one sweep: a number or, for dates, a span such as "1 day".
            By default numbers are sweeps, and a sweep of dates is the most days by which all of them can be counted.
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
    given = list(
        map(_source, [sources] if isinstance(sources, str | os.PathLike | pd.DataFrame | Mapping) else sources)
    )
    require_output(output, network, *inputs.source_files(path for one in given for path in dispatch.files_of(one)))
    if scale and choices:
        raise InputError("Give --scale for ordered opinions or --choices for unordered ones, but not both.")
    mapped = {column_name(ours): column_name(theirs) for ours, theirs in (columns or {}).items()}
    ignored = tuple(dict.fromkeys(map(column_name, ignore_columns)))
    used = [*mapped.values(), *ignored]
    if twice := [name for name in used if used.count(name) > 1]:
        raise InputError(f"The column {twice[0]} is given two uses. Map it to one name, or ignore it.")
    chosen = None if protocol is None else protocols.named(protocol)
    parsed = {key: conditions.stated(value, key) for key, value in (stated or {}).items()}
    on = Scale.from_choices(choices) if choices else Scale.parse(scale) if scale else None
    graph, notices = None, list[Notice]()
    if network is not None:
        loaded, notices = network_files.load(network, directed=None, weighted=True)
        graph = Graph(loaded.node_names.astype(str), loaded.group, network_files.as_society_table(loaded))
    first = require_count("start_round", start_round, least=0)
    shape = wide, tuple(map(str, missing)), sweep_length
    options = Options(where or {}, parsed, on, chosen, topic, graph, sheet, mapped, ignored, first, *shape, notices)
    return deliver(dispatch.read(given, options), output)


def _source(given: Any) -> Any:
    """Turn the names of files in a source into paths."""
    if isinstance(given, Mapping):
        return {name: _source(table) for name, table in given.items()}
    return given if isinstance(given, pd.DataFrame) else Path(given)


@checked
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
        data: Data in which one agent answers one other, such as debates, or a forecast that has a `tally`.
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
    source = files.load(data, *experiments.KINDS, "run")
    if where and "draw" in source.dims:
        raise InputError("A simulated run has one condition, so --where has nothing to choose.")
    counted = source if "draw" in source.dims else Experiment.load(source, where).stored
    return deliver(analyse(counted, by, require_seed(seed)), output)
