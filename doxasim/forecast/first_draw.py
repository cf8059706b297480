"""Runs a forecast's first draw again and watches it, so that the forecast can keep its graph."""

from dataclasses import replace

import numpy as np
import xarray as xr
from numpy.typing import NDArray

from doxasim.forecast import run_files
from doxasim.netgen import Network
from doxasim.records.ties import Ties
from doxasim.society.scenario import Scenario
from doxasim.surrogate import engine
from doxasim.surrogate.batches import Batch
from doxasim.surrogate.rules import Rule

# Up to so many agents, a network of the user's is kept by default.
MOST_BY_DEFAULT = 3000


def is_kept(asked: bool | None, scenario: Scenario, history: bool) -> bool:
    if asked is not None:
        return asked
    return scenario.agents <= MOST_BY_DEFAULT and (history or isinstance(scenario.population, Network))


class _Ties:
    """Notes when each tie begins and ends. A tie is one number: its speaker, and then its listener."""

    def __init__(self) -> None:
        self.sweep, self.group, self.symmetric = -1, np.empty(0), True
        self._links: object = None
        self._now = self._since = np.empty(0, np.int64)
        self._ended: list[NDArray] = []

    def watch(self, batch: Batch) -> None:
        self.sweep, self.group = self.sweep + 1, np.ravel(batch.group)
        if batch.state.ties is None and batch.links is self._links:
            return
        self._links, codes = batch.links, _codes(batch)
        self.symmetric &= np.array_equal(codes, np.sort(codes << 32 | codes >> 32))
        since = np.full(len(codes), self.sweep)
        _, earlier, later = np.intersect1d(self._now, codes, assume_unique=True, return_indices=True)
        since[later] = self._since[earlier]
        self._ended.append(np.delete(self._rows(self.sweep - 1), earlier, axis=0))
        self._now, self._since = codes, since

    def _rows(self, last: int) -> NDArray:
        columns = self._now >> 32, self._now & 0xFFFFFFFF, self._since, np.full(len(self._now), last)
        return np.column_stack(columns).astype(np.int32)

    def table(self) -> NDArray:
        """By (edge, field): source, target, first sweep and last sweep."""
        rows = np.concatenate([*self._ended, self._rows(self.sweep)])
        return rows[rows[:, 0] < rows[:, 1]] if self.symmetric else rows


def _codes(batch: Batch) -> NDArray:
    if batch.state.ties is not None:
        ties = Ties._make([*map(np.ravel, batch.state.ties[:-1]), np.any(batch.state.ties.both_ways)])
        return np.unique(ties.take(ties.weight > 0).one_way().codes())
    assert batch.links is not None
    offsets, neighbours = map(np.ravel, batch.links)
    listeners = np.repeat(np.arange(len(offsets) - 1), np.diff(offsets))
    return np.unique(neighbours[: offsets[-1]].astype(np.int64) << 32 | listeners)


def watched(rule: Rule, scenario: Scenario, schedule: engine.Schedule, seed: int) -> xr.Dataset:
    """`rule` is that of one draw. The variables are those that `records.kept_graph` reads."""
    ties = _Ties()
    kept = engine.run(rule, scenario, replace(schedule, history=True, tally=False), seed, watch=ties.watch)
    assert kept.opinions is not None
    fields = zip(("source", "target", "first", "last"), ties.table().T, strict=True)
    graph = xr.Dataset({f"graph_{name}": ("edge", values) for name, values in fields})
    graph["graph_source"].attrs["directed"] = int(not ties.symmetric)
    graph["graph_opinions"] = run_files.history(kept.opinions, rule.grid).isel(draw=0)
    graph["graph_group"] = "agent", ties.group
    return graph if scenario.agent_names is None else graph.assign_coords(agent=scenario.agent_names)
