"""Debate data: runs of counted debates, and their form as an xarray Dataset."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from enum import IntEnum
from typing import Any, Literal, NamedTuple

import numpy as np
import pandas as pd
import xarray as xr
from numpy.typing import NDArray

from doxasim.records import conditions, files
from doxasim.records.scale import LEVELS, NEIGHBOURHOODS, OPINIONS, Neighbourhood


class Seen(IntEnum):
    """What a source lists about one agent's step. The first three are `scale.STEPS`."""

    TOWARD = 0
    AWAY = 1
    STAYED = 2
    NOT_TOWARD = 3
    UNLISTED = 4
    LABEL_ACCEPT = 5
    LABEL_REJECT = 6
    LABEL_NONE = 7


CELL = ["discussant", "opponent"]
TALLY_KEYS = ["sweep", *CELL, "discussant_step", "opponent_step", "neighbourhood"]
NO_SWEEP = NO_NEIGHBOURHOOD = -1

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
class DebateRun:
    """One LLM society from start to end, or one batch of debates that belong to no society.

    `tally` counts the debates by `TALLY_KEYS`. `shares` (sweep, opinion) is the population at the start
    of each sweep; a run without a time axis has its start alone, and a batch has no row.
    """

    name: str
    conditions: dict[str, Any]
    tally: pd.DataFrame
    states: States = "none"
    shares: NDArray = field(default_factory=lambda: np.empty((0, LEVELS)))
    graph: Graph | None = None

    @property
    def debates(self) -> int:
        return int(self.tally["count"].sum())

    @property
    def sweeps(self) -> int:
        """The sweeps whose start is known, singly or on average."""
        return max(1, round(self.debates / self.conditions["agents"])) if self.states == "average" else len(self.shares)

    @property
    def fingerprint(self) -> str:
        """The same for the same debates, whatever the run is called and however it was imported."""
        by_cell = self.tally.groupby(["sweep", *CELL])["count"].sum().reset_index()
        return files.fingerprint(by_cell.to_numpy(dtype="<i8"))

    @property
    def average_shares(self) -> NDArray:
        """The time-averaged population: every agent is the discussant once a sweep."""
        return np.bincount(self.tally["discussant"], self.tally["count"], LEVELS) / self.debates

    @property
    def discussant_steps(self) -> str:
        worst = self.tally["discussant_step"].max()
        return "observed" if worst <= Seen.STAYED else "toward only" if worst < Seen.UNLISTED else "labels"

    @property
    def has_neighbourhoods(self) -> bool:
        return bool(self.tally.eval(f"neighbourhood != {NO_NEIGHBOURHOOD} or discussant == opponent").all())

    @property
    def opponent_steps(self) -> str:
        return "unlisted" if (self.tally["opponent_step"] == Seen.UNLISTED).any() else "observed"


def count(debates: pd.DataFrame) -> pd.DataFrame:
    """A tally from one row for each debate, or from rows that already have a `count`."""
    debates = debates if "count" in debates else debates.assign(count=1)
    debates = debates if "neighbourhood" in debates else debates.assign(neighbourhood=NO_NEIGHBOURHOOD)
    return debates.groupby(TALLY_KEYS)["count"].sum().reset_index().astype(np.int64)


def shares_of_discussants(tally: pd.DataFrame) -> NDArray:
    """Each sweep's discussants, which are the population at its start but for opponents' moves."""
    counts = np.zeros((tally["sweep"].max() + 1, LEVELS))
    np.add.at(counts, (tally["sweep"], tally["discussant"]), tally["count"])
    return counts / counts.sum(axis=1, keepdims=True)


def to_dataset(runs: Sequence[DebateRun]) -> xr.Dataset:
    shares = np.full((len(runs), max(1, *(len(run.shares) for run in runs)), LEVELS), np.nan)
    for index, run in enumerate(runs):
        shares[index, : len(run.shares)] = run.shares
    tally = pd.concat([run.tally.assign(run=index) for index, run in enumerate(runs)])
    data = xr.Dataset(
        {
            "shares": (("run", "sweep", "opinion"), shares),
            **{
                name: ("run", np.array([getattr(run, name) for run in runs]))
                for name in ("states", "discussant_steps", "opponent_steps", "debates", "fingerprint")
            },
            **{f"tally_{name}": ("tally", column.to_numpy(np.int32)) for name, column in tally.items()},
        },
        coords={
            "run": [run.name for run in runs],
            "sweep": np.arange(shares.shape[1]),
            "opinion": OPINIONS,
            **conditions.to_coords((run.conditions for run in runs), "run"),
        },
    )
    if graphs := {index: run.graph for index, run in enumerate(runs) if run.graph}:
        edges = np.hstack([np.vstack([np.full(g.edges.shape[1], index), g.edges]) for index, g in graphs.items()])
        agents = np.hstack([[np.full(len(g.group), index), g.group, g.opinions] for index, g in graphs.items()])
        data.update(
            {f"edge_{name}": ("edge", row) for name, row in zip(("run", "source", "target"), edges, strict=True)}
        )
        data.update(
            {f"member_{name}": ("member", row) for name, row in zip(("run", "group", "start"), agents, strict=True)}
        )
    for name in ("tally_discussant_step", "tally_opponent_step"):
        data[name].attrs.update(flag_values=list(Seen), flag_meanings=" ".join(s.name.lower() for s in Seen))
    data["tally_neighbourhood"].attrs.update(flag_values=list(Neighbourhood), flag_meanings=" ".join(NEIGHBOURHOODS))
    return data


def from_dataset(data: xr.Dataset) -> list[DebateRun]:
    tally = pd.DataFrame({name: data[f"tally_{name}"].values for name in ["run", *TALLY_KEYS, "count"]})
    tallies = dict(iter(tally.astype(np.int64).groupby("run")))
    return [
        DebateRun(
            name=str(name),
            conditions={key: value for key, value in stated.items() if value is not None},
            tally=tallies[index].drop(columns="run").reset_index(drop=True),
            states=data["states"].values[index],
            shares=data["shares"][index].dropna("sweep").values,
            graph=_graph(data, index),
        )
        for index, (name, stated) in enumerate(conditions.table(data, "run").iterrows())
    ]


def _graph(data: xr.Dataset, run: int) -> Graph | None:
    if "edge_run" not in data or not (ours := data["edge_run"].values == run).any():
        return None
    edges = np.stack([data[name].values[ours] for name in ("edge_source", "edge_target")])
    members = data["member_run"].values == run
    return Graph(edges, data["member_group"].values[members], data["member_start"].values[members])
