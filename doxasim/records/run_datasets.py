"""Runs in the form of an xarray Dataset, and back."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr
from numpy.typing import NDArray

from doxasim.protocols.steps import NEIGHBOURHOODS, Neighbourhood
from doxasim.records import conditions, files, origins, societies
from doxasim.records.debates import TALLY_KEYS, UNKNOWN, Seen
from doxasim.records.meetings import Log
from doxasim.records.runs import DebateRun, Graph, Run, SocietyRun

# The variables by which a run is known again. `source_position` is the number by which the long tables point at it.
IDENTITY = ("fingerprint", "pattern", "moves_hash", "source_position", *origins.VARIABLES)


def to_dataset(runs: Sequence[Run]) -> xr.Dataset:
    scale = runs[0].scale
    shares = np.full((len(runs), max(1, *(len(run.shares) for run in runs)), scale.size), np.nan)
    for index, run in enumerate(runs):
        if len(run.shares):
            shares[index, : len(run.shares)] = run.shares
    variables = {
        "shares": (("run", "sweep", "opinion"), shares),
        "states": ("run", np.array([run.states for run in runs])),
        **identity_variables(runs),
    }
    debates = [run for run in runs if isinstance(run, DebateRun)]
    counted = _tally_variables(debates) if debates else {"meetings": ("run", [run.meetings for run in runs])}
    coords = {
        "run": [run.name for run in runs],
        "sweep": np.arange(shares.shape[1]),
        "opinion": scale.coordinate,
        **conditions.to_coords((run.conditions for run in runs), "run"),
    }
    conditions.require_names(coords, IDENTITY, ())
    attrs = {"scale": scale.to_json(), "observations": sum(run.meetings for run in runs)}
    of_societies = societies.to_variables([run.tables for run in runs if isinstance(run, SocietyRun)])
    return xr.Dataset(variables | counted | _graph_variables(runs) | _log_variables(runs) | of_societies, coords, attrs)


def identity_variables(runs: Sequence[Run]) -> dict[str, Any]:
    return {
        "fingerprint": ("run", np.array([run.fingerprint for run in runs])),
        "pattern": ("run", np.array([run.pattern for run in runs])),
        "moves_hash": ("run", np.array([run.moves_hash for run in runs])),
        "source_position": ("run", np.arange(len(runs))),
        **origins.to_variables([run.origin for run in runs], "run"),
    }


def _tally_variables(runs: Sequence[DebateRun]) -> dict[str, Any]:
    steps = {"flag_values": list(Seen), "flag_meanings": " ".join(seen.name.lower() for seen in Seen)}
    classes = {"flag_values": list(Neighbourhood), "flag_meanings": " ".join(NEIGHBOURHOODS)}
    meanings = {"discussant_step": steps, "opponent_step": steps, "neighbourhood": classes}
    tally = {name: np.concatenate([run.counted.columns[name] for run in runs]) for name in (*TALLY_KEYS, "count")}
    tally["run"] = np.repeat(np.arange(len(runs)), [len(run.counted.columns["count"]) for run in runs])
    return {
        "discussant_steps": ("run", np.array([run.discussant_steps for run in runs])),
        "opponent_steps": ("run", np.array([run.opponent_steps for run in runs])),
        "debates": ("run", [run.meetings for run in runs]),
        **{f"tally_{name}": ("tally", rows.astype(np.int32), meanings.get(name)) for name, rows in tally.items()},
    }


def _graph_variables(runs: Sequence[Run]) -> dict[str, Any]:
    graphs = {index: run.graph for index, run in enumerate(runs) if run.graph}
    if not graphs:
        return {}
    sources, targets = np.hstack([graph.edges for graph in graphs.values()]).astype(np.int64)
    return {
        "edge_run": ("edge", np.repeat(list(graphs), [graph.edges.shape[1] for graph in graphs.values()])),
        "edge_source": ("edge", sources),
        "edge_target": ("edge", targets),
        "member_run": ("member", np.repeat(list(graphs), [len(graph.group) for graph in graphs.values()])),
        "member_group": ("member", np.concatenate([graph.group for graph in graphs.values()], dtype=np.int64)),
        "member_start": ("member", np.concatenate([graph.opinions for graph in graphs.values()], dtype=np.int64)),
    }


def _log_variables(runs: Sequence[Run]) -> dict[str, Any]:
    logs = {index: run.log for index, run in enumerate(runs) if run.log is not None}
    if not logs:
        return {}
    variables: dict[str, Any] = {"log_run": ("log", np.repeat(list(logs), [len(log.sweep) for log in logs.values()]))}
    for name, parts in zip(Log._fields, zip(*logs.values(), strict=True), strict=True):
        values = np.concatenate(parts).astype(np.int32)
        variables[f"log_{name}"] = ("log", "seat")[: values.ndim], values
    return variables


def from_dataset(data: xr.Dataset) -> list[Run]:
    scale, runs = files.scale_of(data), list[Run]()
    tallies, logs, edges, members = (_rows_by_run(data, table) for table in ("tally", "log", "edge", "member"))
    people, ties, held = (_rows_by_run(data, table) for table in societies.TABLES)
    shares, states, sources = data["shares"].values, data["states"].values, origins.of_units(data, "run")
    positions = data["source_position"].values.tolist() if "source_position" in data else range(len(shares))
    stated = conditions.table(data, "run")
    for index, (position, name, row) in enumerate(zip(positions, stated.index, stated.to_numpy(), strict=True)):
        fields: dict[str, Any] = {
            "name": str(name),
            "conditions": {key: value for key, value in zip(stated.columns, row, strict=True) if value is not None},
            "states": states[index],
            "shares": shares[index][np.isfinite(shares[index]).all(axis=1)],
            "scale": scale,
            "origin": sources[index],
        }
        if position in edges:
            ends = np.stack([edges[position]["source"], edges[position]["target"]])
            fields["graph"] = Graph(ends, members[position]["group"], members[position]["start"])
        if position in logs:
            fields["log"] = Log(*(logs[position][name] for name in Log._fields))
            if "chances" in logs[position] and "chances" not in people.get(position, {"chances": 0}):
                people[position]["chances"] = np.full((len(people[position]["name"]), scale.size), np.nan)
                people[position]["chances"][logs[position]["agent"][:, 0]] = logs[position]["chances"][:, 0]
        if position in tallies and data.attrs.get("kind") != "meetings":
            runs.append(DebateRun(**fields, tally=_tally(tallies[position])))
        elif position in people and data.attrs.get("kind") != "meetings":
            known = societies.Tables(people[position], ties.get(position), held.get(position))
            runs.append(SocietyRun(**fields, tables=known))
        else:
            runs.append(Run(**fields))
    return runs


def _tally(columns: dict[str, NDArray]) -> pd.DataFrame:
    names = [*TALLY_KEYS, "count"]
    # Format 1 marked no repeats.
    columns = {"repeated": np.full_like(columns["count"], UNKNOWN)} | columns
    return pd.DataFrame(np.array([columns[name] for name in names], dtype=np.int64).T, columns=names)


def debates_in(data: xr.Dataset) -> list[DebateRun]:
    return [run for run in from_dataset(data) if isinstance(run, DebateRun)]


def societies_in(data: xr.Dataset) -> list[SocietyRun]:
    return [run for run in from_dataset(data) if isinstance(run, SocietyRun)]


def are_whole(data: xr.Dataset) -> NDArray:
    """Which runs are of a society that took its own course, and are not scripted."""
    stated = conditions.table(data, "run").reindex(columns=[societies.SCRIPTED])[societies.SCRIPTED]
    return np.array([value is not True for value in stated])


def _rows_by_run(data: xr.Dataset, table: str) -> dict[int, dict[str, NDArray]]:
    """The columns of one of the long tables in `data`, for each run that has rows in it."""
    if table not in data.dims:
        return {}
    columns = {str(name).removeprefix(f"{table}_"): x.values for name, x in data.items() if table in x.dims}
    run = pd.Series(columns.pop("run"))
    return {
        int(index): {name: values[rows] for name, values in columns.items()}
        for index, rows in run.groupby(run).indices.items()
    }


def essentials(data: xr.Dataset) -> xr.Dataset:
    """What a fit keeps of its runs: enough to know them again, and to replay them."""
    averages = [run.average_shares for run in from_dataset(data)]
    kept = data.drop_dims(["tally", "log", "edge", "member", "debate", "society", *societies.TABLES], errors="ignore")
    return kept.assign(average_shares=xr.Variable(("run", "opinion"), averages))
