"""Runs of debates or of other meetings, and their form as an xarray Dataset."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any, Literal, NamedTuple

import numpy as np
import pandas as pd
import xarray as xr
from numpy.typing import NDArray

from doxasim.errors import InputError
from doxasim.records import conditions, files, meetings, protocols
from doxasim.records.debates import CELL, NO_NEIGHBOURHOOD, TALLY_KEYS, UNKNOWN, Seen
from doxasim.records.meetings import Log
from doxasim.records.protocols import Protocol
from doxasim.records.scale import DEBATE_SCALE, Scale
from doxasim.records.steps import NEIGHBOURHOODS, Neighbourhood

# How a run's population is known: from logged states, from each sweep's discussants, or on average only.
States = Literal["exact", "discussants", "average", "none"]


class Graph(NamedTuple):
    edges: NDArray
    """(2, edge)"""
    group: NDArray
    opinions: NDArray
    """At the start."""


class NamedGraph(NamedTuple):
    names: list[str]
    edges: tuple[NDArray, NDArray]
    group: NDArray


@dataclass(frozen=True)
class Run:
    """One LLM society from start to end, or one batch of meetings that belong to no society."""

    name: str
    conditions: dict[str, Any]
    states: States = "none"
    shares: NDArray = field(default_factory=lambda: np.empty((0, 0)))
    """(sweep, opinion): the population at the start of each sweep. A run without a time axis has its start alone."""
    graph: Graph | None = None
    scale: Scale = DEBATE_SCALE
    log: Log | None = None
    """Each meeting, where the source lists them."""

    @property
    def meetings(self) -> int:
        return len(self.listed().sweep)

    @property
    def sweeps(self) -> int:
        """The sweeps whose start is known, singly or on average."""
        if self.states == "average":
            return max(1, round(self.meetings / self.conditions["agents"]))
        return len(self.shares)

    @property
    def fingerprint(self) -> str:
        return self.pattern

    @property
    def pattern(self) -> str:
        """The same for the same meetings, whatever the run is called and however it was imported."""
        log = self.listed()
        return files.fingerprint(*(part.astype("<i8") for part in (log.sweep, log.before, log.after)))

    @property
    def average_shares(self) -> NDArray:
        """The time-averaged population: every agent calls one meeting a sweep."""
        return np.bincount(self.listed().before[:, 0], minlength=self.scale.size) / self.meetings

    def listed(self) -> Log:
        """Each single meeting."""
        assert self.log is not None
        return self.log


@dataclass(frozen=True, kw_only=True)
class DebateRun(Run):
    """A run of debates. Some sources only count theirs, so every such run has a tally, and some have no log."""

    tally: pd.DataFrame

    @property
    def meetings(self) -> int:
        return int(self.tally["count"].sum())

    @property
    def pattern(self) -> str:
        by_cell = self.tally.groupby(["sweep", *CELL])["count"].sum().reset_index()
        return files.fingerprint(by_cell.to_numpy(dtype="<i8"))

    @property
    def average_shares(self) -> NDArray:
        return np.bincount(self.tally["discussant"], self.tally["count"], self.scale.size) / self.meetings

    @property
    def discussant_steps(self) -> str:
        vaguest = self.tally["discussant_step"].max()
        if vaguest <= Seen.STAYED:
            return "observed"
        return "toward only" if vaguest == Seen.NOT_TOWARD else "labels"

    @property
    def opponent_steps(self) -> str:
        return "unlisted" if (self.tally["opponent_step"] == Seen.UNLISTED).any() else "observed"

    @property
    def opponents_moved(self) -> bool:
        if self.log is None:
            return bool(self.tally["opponent_step"].isin([Seen.TOWARD, Seen.AWAY]).any())
        before, after = self.log.before[:, 1], self.log.after[:, 1]
        return bool(((after != UNKNOWN) & (after != before)).any())

    @property
    def has_neighbourhoods(self) -> bool:
        return bool(self.tally.eval(f"neighbourhood != {NO_NEIGHBOURHOOD} or discussant == opponent").all())

    def listed(self) -> Log:
        if self.log is not None:
            return self.log
        if self.discussant_steps != "observed":
            raise InputError(f"This law needs data that list each step, and {self.name} has labels or counts.")
        return meetings.of_tally(self.scale, self.tally)


def protocol_of_debates(runs: Sequence[DebateRun]) -> Protocol:
    """As the runs state it, or else as far as they can show it. Opponents whose steps are unlisted may have moved."""
    stated = {protocols.named(run.conditions["protocol"]) for run in runs if "protocol" in run.conditions}
    moved = any(run.opponents_moved for run in runs)
    if protocols.STUBBORN in stated and moved:
        raise InputError("The data state the stubborn protocol, but opponents move in them.")
    if stated:
        mutual = protocols.MUTUAL in stated
    else:
        mutual = moved or any(run.opponent_steps == "unlisted" and run.states != "none" for run in runs)
    return protocols.MUTUAL if mutual else protocols.STUBBORN


def to_dataset(runs: Sequence[Run]) -> xr.Dataset:
    scale = runs[0].scale
    shares = np.full((len(runs), max(1, *(len(run.shares) for run in runs)), scale.size), np.nan)
    for index, run in enumerate(runs):
        if len(run.shares):
            shares[index, : len(run.shares)] = run.shares
    variables = {
        "shares": (("run", "sweep", "opinion"), shares),
        "states": ("run", np.array([run.states for run in runs])),
        "fingerprint": ("run", np.array([run.fingerprint for run in runs])),
    }
    debates = [run for run in runs if isinstance(run, DebateRun)]
    counted = _tally_variables(debates) if debates else {"meetings": ("run", [run.meetings for run in runs])}
    coords = {
        "run": [run.name for run in runs],
        "sweep": np.arange(shares.shape[1]),
        "opinion": scale.coordinate,
        **conditions.to_coords((run.conditions for run in runs), "run"),
    }
    attrs = {"scale": scale.to_json(), "observations": sum(run.meetings for run in runs)}
    return xr.Dataset(variables | counted | _graph_variables(runs) | _log_variables(runs), coords, attrs)


def _tally_variables(runs: Sequence[DebateRun]) -> dict[str, Any]:
    steps = {"flag_values": list(Seen), "flag_meanings": " ".join(seen.name.lower() for seen in Seen)}
    classes = {"flag_values": list(Neighbourhood), "flag_meanings": " ".join(NEIGHBOURHOODS)}
    meanings = {"discussant_step": steps, "opponent_step": steps, "neighbourhood": classes}
    tally = pd.concat([run.tally.assign(run=index) for index, run in enumerate(runs)])
    return {
        "discussant_steps": ("run", np.array([run.discussant_steps for run in runs])),
        "opponent_steps": ("run", np.array([run.opponent_steps for run in runs])),
        "debates": ("run", [run.meetings for run in runs]),
        **{f"tally_{name}": ("tally", rows.to_numpy(np.int32), meanings.get(name)) for name, rows in tally.items()},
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
    shares = data["shares"].values
    for index, (name, stated) in enumerate(conditions.table(data, "run").iterrows()):
        fields: dict[str, Any] = {
            "name": str(name),
            "conditions": {key: value for key, value in stated.items() if value is not None},
            "states": data["states"].values[index],
            "shares": shares[index][np.isfinite(shares[index]).all(axis=1)],
            "scale": scale,
        }
        if index in edges:
            ends = np.stack([edges[index]["source"], edges[index]["target"]])
            fields["graph"] = Graph(ends, members[index]["group"], members[index]["start"])
        if index in logs:
            fields["log"] = Log(**logs[index])
        if index in tallies:
            runs.append(DebateRun(**fields, tally=pd.DataFrame(tallies[index], dtype=np.int64)[[*TALLY_KEYS, "count"]]))
        else:
            runs.append(Run(**fields))
    return runs


def debates_in(data: xr.Dataset) -> list[DebateRun]:
    return [run for run in from_dataset(data) if isinstance(run, DebateRun)]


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
    kept = data.drop_dims(["tally", "log", "edge", "member", "debate", "society"], errors="ignore")
    return kept.assign(average_shares=xr.Variable(("run", "opinion"), averages))
