"""Runs of debates or of other meetings, and their form as an xarray Dataset."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, Literal, NamedTuple

import numpy as np
import pandas as pd
import xarray as xr
from numpy.typing import NDArray

from doxasim.errors import InputError
from doxasim.records import conditions, files, meetings, origins, protocols, selections, societies
from doxasim.records.debates import NO_NEIGHBOURHOOD, NO_SWEEP, TALLY_KEYS, UNKNOWN, Seen
from doxasim.records.meetings import Log
from doxasim.records.origins import Origin
from doxasim.records.protocols import Protocol
from doxasim.records.scale import DEBATE_SCALE, Scale
from doxasim.records.steps import NEIGHBOURHOODS, Neighbourhood

# How a run's population is known: from logged states, from each sweep's discussants, on average only, or by what
# was said in each sweep.
States = Literal["exact", "discussants", "average", "said", "none"]
# The variables by which a run is known again. `source_position` is the number by which the long tables point at it.
IDENTITY = ("fingerprint", "pattern", "moves_hash", "source_position", *origins.VARIABLES)
# Chance does not repeat a run that holds so many different things.
_DISTINCTIVE = 10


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
    origin: Origin = field(default_factory=Origin)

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
        """A hash of all that the run holds, of its prompt and of its collection. No name enters it."""
        stated = self.scale.to_json(), conditions.show(self.conditions.get("prompt"))
        arrays = [*self._content(), *(self.graph or ())]
        shares = self.shares.round(9).astype("<f8").ravel()
        return files.fingerprint(repr((*stated, self.origin.collection, self.origin.wording)), _hash(*arrays), shares)

    def _content(self) -> list[NDArray]:
        return list(self.log or ())

    @property
    def pattern(self) -> str:
        """The same for the same meetings, whatever the run is called and however it was imported."""
        log = self.listed()
        return files.fingerprint(*(part.astype("<i8") for part in (log.sweep, log.before, log.after)))

    @property
    def moves_hash(self) -> str:
        """Hashes of the moves that the pattern leaves out, joined by "/". One is empty if its moves are not listed."""
        return ""

    @property
    def distinctive(self) -> bool:
        """Whether another run could have this pattern only by being a copy."""
        log = self.listed()
        moves = np.column_stack([log.sweep, log.before, log.after])[(log.before != log.after).any(axis=1)]
        return len(np.unique(moves, axis=0)) >= _DISTINCTIVE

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

    @cached_property
    def _columns(self) -> dict[str, NDArray]:
        """The tally as plain arrays, which are far quicker than pandas where the runs are many and small."""
        return dict(zip(self.tally.columns.tolist(), self.tally.to_numpy(np.int64).T, strict=True))

    def _counted(self, *keys: str) -> NDArray:
        """Each distinct sweep, pair of opinions and `keys` in order, followed by its number of debates."""
        columns = [self._columns[key] for key in ("sweep", "discussant", "opponent", *keys)]
        return _summed(np.array(columns).T, self._columns["count"])

    def _content(self) -> list[NDArray]:
        return [self._counted("discussant_step", "opponent_step", "neighbourhood"), *(self.log or ())]

    @property
    def meetings(self) -> int:
        return int(self._columns["count"].sum())

    @property
    def pattern(self) -> str:
        """Of which opinions met in each sweep, which is all that every source lists."""
        return _hash(self._counted())

    @property
    def moves_hash(self) -> str:
        """Each role's direction and, from a log, how far it went."""
        hashes = []
        for role, name in enumerate(("discussant_step", "opponent_step")):
            listed = self._columns[name].max() <= Seen.STAYED
            hashes.append(_hash(self._counted(name)) if listed else "")
            if listed and self.log is not None:
                moves = np.column_stack([self.log.sweep, self.log.before, self.log.after[:, role]])
                hashes.append(_hash(_summed(moves, np.ones(len(moves), dtype=int))))
            else:
                hashes.append("")
        return "/".join(hashes)

    @property
    def distinctive(self) -> bool:
        rows = self._counted()
        unequal = rows[rows[:, 1] != rows[:, 2]]
        # Which opinions meet is the design of a batch without sweeps, so there only uneven counts are telling.
        telling = unequal[:, 3:] if (rows[:, 0] == NO_SWEEP).all() else unequal[:, 1:]
        return len(np.unique(telling, axis=0)) >= _DISTINCTIVE

    @property
    def average_shares(self) -> NDArray:
        return np.bincount(self.tally["discussant"], self.tally["count"], self.scale.size) / self.meetings

    @property
    def discussant_steps(self) -> str:
        vaguest = self._columns["discussant_step"].max()
        if vaguest <= Seen.STAYED:
            return "observed"
        return "toward only" if vaguest == Seen.NOT_TOWARD else "labels"

    @property
    def opponent_steps(self) -> str:
        return "unlisted" if (self._columns["opponent_step"] == Seen.UNLISTED).any() else "observed"

    @property
    def opponents_moved(self) -> bool:
        if self.log is None:
            return bool(self.tally["opponent_step"].isin([Seen.TOWARD, Seen.AWAY]).any())
        before, after = self.log.before[:, 1], self.log.after[:, 1]
        return bool(((after != UNKNOWN) & (after != before)).any())

    @property
    def marks_repeats(self) -> bool:
        return bool((self._columns["repeated"] != UNKNOWN).all())

    @property
    def has_neighbourhoods(self) -> bool:
        return bool(self.tally.eval(f"neighbourhood != {NO_NEIGHBOURHOOD} or discussant == opponent").all())

    def listed(self) -> Log:
        if self.log is not None:
            return self.log
        if self.discussant_steps != "observed":
            raise InputError(f"This law needs data that list each step, and {self.name} has labels or counts.")
        return meetings.of_tally(self.scale, self.tally)


@dataclass(frozen=True, kw_only=True)
class SocietyRun(Run):
    """A game, which has a log, or a run in which every agent answers in every sweep."""

    tables: societies.Tables

    @property
    def protocol(self) -> Protocol:
        return protocols.VIEW if self.log is None else protocols.GAME

    @property
    def meetings(self) -> int:
        return len(self._happened()[0])

    def _happened(self) -> list[NDArray]:
        held = self.tables.held
        return (
            [held[key] for key in ("sweep", "agent", "opinion")] if held else [self.listed().agent, self.listed().after]
        )

    def _content(self) -> list[NDArray]:
        return [*self._happened(), *self.tables.setting()]

    @property
    def pattern(self) -> str:
        return _hash(*self._happened())

    @property
    def distinctive(self) -> bool:
        """Who meets whom is drawn by chance. Where all agents answer, only their changes can be."""
        if self.tables.held is None:
            return self.meetings >= _DISTINCTIVE
        _, agent, opinion = self._happened()
        return bool((pd.Series(opinion).groupby(agent).diff().abs() > 0).sum() >= _DISTINCTIVE)

    @property
    def average_shares(self) -> NDArray:
        return self.shares.mean(axis=0)


def _hash(*whole_numbers: NDArray) -> str:
    return files.fingerprint(*(part.astype("<i8").ravel() for part in whole_numbers))


def _summed(rows: NDArray, counts: NDArray) -> NDArray:
    """The distinct rows in order, each followed by the sum of its counts."""
    if len(rows) > 1:
        order = np.lexsort(rows.T[::-1])
        rows = rows[order]
        firsts = np.flatnonzero(np.append(True, (rows[1:] != rows[:-1]).any(axis=1)))
        rows, counts = rows[firsts], np.add.reduceat(counts[order], firsts)
    return np.concatenate([rows, counts[:, None]], axis=1)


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
    tally = {name: np.concatenate([run._columns[name] for run in runs]) for name in (*TALLY_KEYS, "count")}
    tally["run"] = np.repeat(np.arange(len(runs)), [len(run._columns["count"]) for run in runs])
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
            fields["log"] = Log(**logs[position])
        if position in tallies:
            runs.append(DebateRun(**fields, tally=_tally(tallies[position])))
        elif position in people:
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


def settled(data: xr.Dataset) -> xr.Dataset:
    """The data with long tables that hold just their runs, in their order, and with what identifies each."""
    if "source_position" not in data:
        data = data.assign(source_position=("run", _traced(data)))
    positions = data["source_position"].values
    if len(np.unique(positions)) < len(positions):
        raise InputError("This selection holds a run twice, which would count its meetings twice. Select each once.")
    if len(set(map(str, data["run"].values))) < len(positions):
        raise InputError("Two runs of these data have one name. Give each its own.")
    runs = from_dataset(data)
    pointers = data[next(name for name in ("tally_run", "log_run", "person_run") if name in data)].values
    if np.array_equal(positions, np.arange(pointers.max() + 1)):
        return data.assign(identity_variables(runs)).assign_coords(run=[run.name for run in runs])
    rebuilt = to_dataset(runs)
    return rebuilt.assign_attrs(data.attrs | rebuilt.attrs)


def _traced(data: xr.Dataset) -> list[int]:
    """Format 1 kept no positions, so each run is looked for in the long tables by its pattern."""
    scale, logs = files.scale_of(data), _rows_by_run(data, "log")
    held: dict[int, Run] = {index: Run("", {}, scale=scale, log=Log(**rows)) for index, rows in logs.items()}
    for index, rows in _rows_by_run(data, "tally").items():
        held[index] = DebateRun("", {}, scale=scale, tally=_tally(rows))
    by_pattern: dict[str, list[int]] = {}
    for index, run in held.items():
        by_pattern.setdefault(run.pattern, []).append(index)

    wanted = data["fingerprint"].values.tolist()
    if wanted == [held[index].pattern for index in sorted(held)]:
        positions = sorted(held)
    elif all(len(by_pattern.get(pattern, ())) == 1 for pattern in wanted):
        positions = [by_pattern[pattern][0] for pattern in wanted]
    else:
        raise InputError(
            "This selection cannot be traced to its runs, as an earlier doxasim stored the data. "
            "Pass the file to `import_data`, and select from its result."
        )
    known = np.isfinite(data["shares"].values).all(axis=2).sum(axis=1)
    for position, sweeps, states in zip(positions, known, data["states"].values, strict=True):
        run = held[position]
        # The last sweep may be unfinished, and then has no shares.
        if isinstance(run, DebateRun) and states in ("exact", "discussants") and sweeps < run.tally["sweep"].max():
            raise selections.cut("sweep", "run")
    return positions


def debates_in(data: xr.Dataset) -> list[DebateRun]:
    return [run for run in from_dataset(data) if isinstance(run, DebateRun)]


def societies_in(data: xr.Dataset) -> list[SocietyRun]:
    return [run for run in from_dataset(data) if isinstance(run, SocietyRun)]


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
