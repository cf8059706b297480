"""The single moves in runs, for laws that are fitted to those and infer none."""

import jax
import numpy as np
import pandas as pd
import xarray as xr
from numpy.typing import NDArray

from doxasim import protocols
from doxasim.errors import InputError
from doxasim.notices import Notice
from doxasim.protocols import Protocol
from doxasim.records import chance, meetings, run_datasets, units
from doxasim.records.debates import UNKNOWN
from doxasim.records.meetings import Log
from doxasim.records.runs import DebateRun, Run
from doxasim.surrogate.behaviour import Tree


def of_runs(data: xr.Dataset) -> tuple[Protocol, Log, list[Notice]]:
    """The protocol as far as the data list its moves, and all meetings."""
    protocol = units.protocol_of(data)
    log = meetings.joined([run.listed() for run in run_datasets.from_dataset(data)])
    unlisted = log.after[:, protocol.mover_seats] == UNKNOWN
    if not unlisted.any():
        return protocol, log, []
    if "protocol" in data.coords or not unlisted[:, 1].all():
        raise InputError(
            f"Opponents move under the {protocol.name} protocol, and this law needs each of their moves. "
            "Give opponent_after or opponent_step for every debate."
        )
    text = "The data list no opponents' moves, and this law cannot infer them, so opponents stay put."
    return protocols.STUBBORN, log, [Notice("no-opponent-steps", text)]


def new(data: xr.Dataset) -> NDArray:
    """Which of those meetings are evidence. Under frozen chance, a repeat is none."""
    return np.concatenate([_new_in(run) for run in run_datasets.from_dataset(data)])


def _new_in(run: Run) -> NDArray:
    if chance.of(run.conditions) == chance.FRESH:
        return np.ones(run.meetings, dtype=bool)
    if isinstance(run, DebateRun) and run.log is None:
        return np.repeat(run.tally["repeated"].to_numpy() != 1, run.tally["count"])
    return chance.earlier(run.listed()) < 0


def left_out_singly(protocol: Protocol, log: Log, free: NDArray) -> NDArray:
    """Which meetings get a pointwise likelihood. One whose chance is fixed under some law would break its LOO."""
    if not protocol.is_game:
        return (log.before[:, 0] != log.before[:, 1]) | (not protocol.is_debate)
    has_past = pd.Series(log.agent.ravel()).duplicated().to_numpy().reshape(-1, 2) | (log.before != UNKNOWN)
    return (free & has_past).any(axis=1)


def free(data: xr.Dataset, protocol: Protocol, log: Log) -> NDArray:
    """Whose moves in the log of these data were their own, by (meeting, mover). Only games list committed agents."""
    if not protocol.is_game:
        return np.ones((len(log.sweep), len(protocol.movers)), dtype=bool)
    games = run_datasets.societies_in(data)
    return np.concatenate([run.spoke_freely for run in games])


def distinct(rows: Tree) -> tuple[Tree, NDArray]:
    """The distinct ones of some rows, which lie along the first axis of every leaf, and which of those each row is."""
    columns = np.hstack([leaf.reshape(len(leaf), -1).astype(float) for leaf in jax.tree.leaves(rows)])
    _, first, which = np.unique(columns, axis=0, return_index=True, return_inverse=True)
    return jax.tree.map(lambda leaf: leaf[first], rows), which.ravel()
