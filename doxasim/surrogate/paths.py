"""The one place that chooses how draws are run: by a kernel or by the general path, and how many at a time.

All paths take the same turns and the same luck, so the choice changes a result only by rounding. The exception is a
reader who follows one voice: a kernel uses its luck first to pick that voice, and then to answer.
"""

import os
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import jax
import numpy as np
import psutil

from doxasim.errors import InputError
from doxasim.netgen import Network
from doxasim.netgen.network import MOST_NARROW_ENDS
from doxasim.society.scenario import Mixed, Scenario
from doxasim.surrogate import general, tables
from doxasim.surrogate.batches import Batch
from doxasim.surrogate.behaviour import Tree
from doxasim.surrogate.lanes import running
from doxasim.surrogate.lanes.running import Step
from doxasim.surrogate.rules import Rule
from doxasim.surrogate.schedules import Schedule
from doxasim.surrogate.tables import Layout, MeetingTable, Table

SHARING = 32
LEAST_AGENTS = 100_000
"""Below this, chance is so large a part of a band that sharing would narrow it: see `benchmarks/bands.py`."""
_WIDTHS = 1, 4, 16, SHARING
# A batch's network and turns take about as long as so many lanes.
_SHARED_WORK = 4
_AGENTS_PER_BATCH, _MOST_DRAWS_PER_BATCH, _ENTRIES_PER_BATCH = 2**15, 200, 2**24
# XLA's loops use one core or all. A second batch fills the gaps, and more would only add memory.
_BATCHES_IN_JAX = 2
_BYTES_PER_EDGE, _BYTES_PER_AGENT, _BYTES_PER_LANE, _BYTES_IN_JAX = 12, 28, 6, 100


@dataclass(frozen=True)
class Path:
    """How the draws of one rule, scenario and schedule are run."""

    scenario: Scenario
    schedule: Schedule
    layout: Layout | None
    """The form of the table that a kernel runs, or None for the general path."""
    size: int
    """The draws of one batch."""
    workers: int
    """The batches that run at the same time."""
    has_spare_core: bool

    def tabulate(self, rule: Rule) -> Table | None:
        """Return the table of answer probabilities that a kernel runs, or None on the general path."""
        return self.layout and tables.tabulate(rule, self.layout)

    def first_memory(self, rule: Rule, batch: Batch) -> Tree:
        """Return the states with which a batch's agents start, in the form that this path keeps them in."""
        if self.layout and not len(self.layout.states.later):
            return None
        if self.scenario.memory is not None:
            each = np.minimum(np.indices(batch.opinions.shape)[1], batch.agents - 1)
            return jax.tree.map(lambda leaf: np.asarray(leaf)[each], self.scenario.memory)
        starts = batch.opinions.copy()
        np.copyto(starts[:, :-1], rule.grid.size, where=np.asarray(self.scenario.blank))
        first = self.layout.states.first if self.layout else rule.first_states()
        return jax.tree.map(lambda leaf: np.asarray(leaf)[starts], first)

    def states(self, batch: Batch) -> Tree:
        """Return the states of a batch's agents as its behaviours keep them, by (draw, agent)."""
        if self.layout is None:
            return jax.tree.map(lambda leaf: np.array(leaf)[:, :-1], batch.memory)
        numbers = np.zeros(batch.free.shape, int) if batch.memory is None else batch.memory[:, :-1]
        return jax.tree.map(lambda leaf: leaf[numbers], self.layout.states.trees)

    def advance(self, rule: Rule, table: Table | None, batch: Batch, sweeps: range, device: Any) -> Iterator[Step]:
        """Run these sweeps on the batch in place, and yield the counts of one or several sweeps at a time."""
        schedule = self.schedule
        if self.layout is None or table is None:
            # JAX too looks up the answers of agents who meet in pairs and have no state, which spares it the law.
            form, thresholds, lookups = None if rule.alone else _layout(rule, self.scenario), None, None
            if form and not len(form.states.later):
                own = tables.tabulate_meetings(rule, form)
                thresholds, lookups = own.thresholds.values.reshape(rule.draws, -1), own.lookups
            timetable = general.Timetable(schedule.order, schedule.blocks, self.scenario.reads, batch.groups, lookups)
            return general.advance(rule, thresholds, batch, timetable, sweeps, None if schedule.shard else device)
        if isinstance(table, MeetingTable):
            states = self.layout.states
            return running.meet(
                rule, states, table, batch, schedule.order, sweeps, schedule.history, self.has_spare_core
            )
        return running.read(rule, self.layout.states, table, batch, sweeps)


def choose(rule: Rule, scenario: Scenario, schedule: Schedule, steady: bool = False) -> Path:
    """Choose a kernel or JAX, the batch size and the workers. With `steady`, the size ignores cores and memory."""
    draws, agents = rule.draws, scenario.agents
    layout = _layout(rule, scenario) if _suits_a_kernel(rule, scenario, schedule) else None
    if layout is None and (rule.aware or rule.alone) and 2 * _edges(scenario) > MOST_NARROW_ENDS:
        raise InputError(f"This order or law takes a network of up to {MOST_NARROW_ENDS:,} edge ends.")

    size = min(draws, _MOST_DRAWS_PER_BATCH, max(1, _AGENTS_PER_BATCH // agents))
    if layout and schedule.shared:
        size = _lanes(draws, scenario, steady)
    elif schedule.shared or schedule.shard or (layout and rule.alone):
        size = 1
    elif layout:
        size = min(size, _ENTRIES_PER_BATCH // sum(layout.entries))

    each = _bytes(scenario, size) + (layout is None) * _BYTES_IN_JAX * agents
    workers = max(1, min(_cores() if layout else _BATCHES_IN_JAX, int(psutil.virtual_memory().available / 2 / each)))
    if layout is None:
        workers = 1 if schedule.shard else max(workers, jax.local_device_count())
    return Path(scenario, schedule, layout, size, workers, draws <= size and agents >= LEAST_AGENTS and _cores() > 1)


def _layout(rule: Rule, scenario: Scenario) -> Layout | None:
    return tables.layout(rule, len(scenario.traits.personas) if scenario.traits else 1)


def _suits_a_kernel(rule: Rule, scenario: Scenario, schedule: Schedule) -> bool:
    """Say whether a kernel could run this society, if the rule has a table."""
    if schedule.order == "blocked" or schedule.shard or jax.tree.leaves(scenario.memory):
        return False
    given = scenario.population.given if isinstance(scenario.population, Network) else None
    weighted = given is not None and (given.weight != 1).any()
    if not rule.alone:
        return not (rule.aware and weighted)
    # Probing a reader's law pays only in a large society.
    is_large = scenario.agents >= LEAST_AGENTS and not isinstance(scenario.population, Mixed)
    is_plain = schedule.order == "synchronous" and rule.protocol.memory.holds_opinion and rule.grid.per_step == 1
    return is_large and is_plain and not (weighted or scenario.reads)


def can_share(scenario: Scenario, rewires: bool) -> bool:
    """Say whether `SHARING` draws may share a network and turns: the society is large, and its ties never change."""
    changes = rewires and not isinstance(scenario.population, Mixed)
    return scenario.agents >= LEAST_AGENTS and not changes and not any(one.changes_ties for one in scenario.events)


def _lanes(draws: int, scenario: Scenario, steady: bool) -> int:
    """Choose how many draws run side by side, so that all cores have work and the memory suffices."""
    cores = 1 if steady else _cores()
    fitting = [one for one in _WIDTHS if steady or _bytes(scenario, one) < psutil.virtual_memory().available / 2]
    return min(fitting, key=lambda lanes: -(-draws // (lanes * cores)) * (lanes + _SHARED_WORK), default=1)


def _bytes(scenario: Scenario, draws: int) -> float:
    """Estimate the memory that a batch of so many lanes needs."""
    return _BYTES_PER_EDGE * _edges(scenario) + scenario.agents * (_BYTES_PER_AGENT + _BYTES_PER_LANE * draws)


def _edges(scenario: Scenario) -> int:
    population = scenario.population
    if isinstance(population, Network):
        return len(population.neighbours) // 2
    return 0 if isinstance(population, Mixed) else population.agents * population.links


def _cores() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
