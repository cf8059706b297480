"""The one place that chooses how draws are run: by a kernel or in JAX, and how many at a time.

All paths take the same turns, luck and thresholds, so the choice changes no result. The exception is the additive form
of a `ReadingTable`, which has no thresholds, and whose answers agree but for rounding.
"""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any

import jax
import numpy as np

from doxasim import machine
from doxasim.errors import InputError
from doxasim.netgen import Network
from doxasim.netgen.network import MOST_NARROW_ENDS
from doxasim.society.scenario import Mixed, Scenario
from doxasim.surrogate import counting, tables
from doxasim.surrogate.batches import Batch, Step
from doxasim.surrogate.behaviour import Tree
from doxasim.surrogate.general import running as general
from doxasim.surrogate.general.sweeps import Timetable
from doxasim.surrogate.lanes import running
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
_MOST_ON_A_DEVICE = 1024
_SIZES_BY_COUNTS, _AGENTS_BY_COUNTS = (16, 64, 200), 2**23
_BYTES_PER_EDGE, _BYTES_PER_AGENT, _BYTES_PER_LANE, _BYTES_PER_LANE_IN_JAX = 12, 28, 6, 24
# A kernel ends a job of fewer meetings before JAX has compiled it.
_LEAST_TRIED = 10**9


@dataclass(frozen=True)
class Path:
    """How the draws of one rule, scenario and schedule are run."""

    scenario: Scenario
    schedule: Schedule
    layout: Layout | None
    """The form of the rule's table, or None if its behaviours are asked for each answer."""
    devices: list[Any]
    """JAX's devices that take the batches in turn. It is empty if a kernel runs them."""
    size: int
    """The draws of one batch."""
    workers: int
    """The batches that run at the same time."""
    threads: int = 1
    """The cores that each of them may use."""
    by_counts: bool = False
    """Whether only the count of each opinion is kept from one answer to the next."""

    def tabulate(self, rule: Rule) -> Table | None:
        """Return the table of answer probabilities for these draws, if the rule has one."""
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

    def states(self, batch: Batch, chosen: tuple = np.s_[:, :-1]) -> Tree:
        """Return the states of a batch's agents as its behaviours keep them. `chosen` is an index by (draw, agent)."""
        if self.layout is None:
            return jax.tree.map(lambda leaf: np.array(leaf[chosen]), batch.memory)
        numbers = 0 * batch.opinions[chosen] if batch.memory is None else batch.memory[chosen]
        return jax.tree.map(lambda leaf: leaf[numbers], self.layout.states.trees)

    def advance(self, rule: Rule, table: Table | None, batch: Batch, sweeps: range, number: int = 0) -> Iterator[Step]:
        """Run these sweeps on the batch with this number, and yield the counts of one or several sweeps at a time."""
        schedule, states = self.schedule, self.layout.states if self.layout else None
        if self.by_counts:
            device = self.devices[number % len(self.devices)]
            return counting.advance(rule, self.scenario, schedule.moments, batch, sweeps, device)
        if self.devices or states is None or table is None:
            timetable = Timetable(schedule.order == "synchronous", 1, self.scenario.reads, batch.groups)
            device = None if schedule.shard else self.devices[number % len(self.devices)]
            singly, joiners = schedule.history or rule.alone, self.scenario.joiners if rule.alone else None
            return general.advance(rule, states, table, batch, timetable, sweeps, singly, device, joiners)
        if isinstance(table, MeetingTable):
            return running.meet(rule, states, table, batch, schedule.order, sweeps, schedule.history, self.threads > 1)
        return running.read(rule, states, table, batch, self.scenario.reads, sweeps, self.threads)


def choose(
    rule: Rule,
    scenario: Scenario,
    schedule: Schedule,
    steady: bool = False,
    rate: Callable[[Path], float] | None = None,
) -> Path:
    """Choose a kernel or JAX, the batch size and the workers. With `steady`, the choice ignores cores and memory.

    `rate` makes a short trial of a path, and returns its meetings a second.
    """
    if counting.suits(rule, scenario, schedule):
        return _by_counts(rule, scenario, schedule)
    layout = _layout(rule, scenario) if _may_have_a_table(rule, scenario, schedule) else None
    in_jax = _in_jax(rule, scenario, schedule, layout, steady)
    reads_all = rule.alone and isinstance(scenario.population, Mixed)
    if layout and not (
        schedule.engine == "jax" or reads_all or schedule.shard or (rule.aware and _is_weighted(scenario))
    ):
        compiled = _compiled(rule, scenario, schedule, layout, steady)
        is_large = rule.draws * scenario.agents * schedule.sweeps >= _LEAST_TRIED
        if not (is_large and _is_accelerator(in_jax.devices[0])):
            return compiled
        # A trial may decide only between paths that are sure to give the same numbers.
        return max(compiled, in_jax, key=rate) if rate and not steady and not rule.alone else in_jax
    if (rule.aware or rule.alone) and 2 * _edges(scenario) > MOST_NARROW_ENDS:
        raise InputError(f"In JAX, this law takes a network of up to {MOST_NARROW_ENDS:,} edge ends.")
    return in_jax


def _by_counts(rule: Rule, scenario: Scenario, schedule: Schedule) -> Path:
    """Return the path on counts. Its batches have one of a few sizes, since each size is compiled anew."""
    devices, room = (
        jax.local_devices(backend="cpu" if schedule.engine == "cpu" else None),
        _AGENTS_BY_COUNTS // scenario.agents,
    )
    sizes = (
        [SHARING // 2, SHARING]
        if schedule.shared
        else [size for size in _SIZES_BY_COUNTS if size <= max(room, _SIZES_BY_COUNTS[0])]
    )
    size = next((size for size in sizes if 2 * size >= rule.draws), sizes[-1])
    workers = min(
        max(machine.cores(), len(devices)), int(machine.memory() / 2 / _bytes(scenario, size, _BYTES_PER_LANE))
    )
    return Path(scenario, schedule, None, devices, size, max(1, workers), by_counts=True)


def _compiled(rule: Rule, scenario: Scenario, schedule: Schedule, layout: Layout, steady: bool) -> Path:
    """Return the path of a kernel, with a batch on each core. Agents who read can also share cores within a batch."""
    cores = machine.cores()
    if schedule.shared:
        size = _lanes(rule.draws, scenario, 1 if steady or rule.alone else cores, _BYTES_PER_LANE, steady)
    else:
        size = 1 if rule.alone else _apart(rule.draws, scenario, layout)
    workers = max(1, min(cores, int(machine.memory() / 2 / _bytes(scenario, size, _BYTES_PER_LANE))))
    threads = cores // min(workers, -(-rule.draws // size)) if scenario.agents >= LEAST_AGENTS else 1
    return Path(scenario, schedule, layout, [], size, workers, threads)


def _in_jax(rule: Rule, scenario: Scenario, schedule: Schedule, layout: Layout | None, steady: bool) -> Path:
    """Return the general path. An accelerator gets as many societies at once as half of its memory holds."""
    devices = jax.local_devices(backend="cpu" if schedule.engine == "cpu" else None)
    if schedule.shard:
        return Path(scenario, schedule, layout, devices, size=1, workers=1)
    lanes = _lanes(rule.draws, scenario, 1, _BYTES_PER_LANE_IN_JAX, steady) if schedule.shared else 1
    each, at_once = _bytes(scenario, lanes, _BYTES_PER_LANE_IN_JAX), max(_BATCHES_IN_JAX, len(devices))
    size = lanes if schedule.shared else _apart(rule.draws, scenario, layout)
    if _is_accelerator(devices[0]) and not steady and lanes == (SHARING if schedule.shared else 1):
        room = min(_memory_of(devices[0]), machine.memory() / len(devices)) / 2
        wanted = -(-min(rule.draws / len(devices), _MOST_ON_A_DEVICE) // lanes)
        size, at_once = lanes * max(1, int(min(room // each, wanted))), len(devices)
    workers = max(1, min(at_once, int(machine.memory() / 2 / (each * size / lanes))))
    return Path(scenario, schedule, layout, devices, size, workers)


def _is_accelerator(device: Any) -> bool:
    return device.platform != "cpu"


def _memory_of(device: Any) -> float:
    return (device.memory_stats() or {}).get("bytes_limit", np.inf)


def _layout(rule: Rule, scenario: Scenario) -> Layout | None:
    return tables.layout(rule, len(scenario.traits.personas) if scenario.traits else 1)


def _may_have_a_table(rule: Rule, scenario: Scenario, schedule: Schedule) -> bool:
    """Say whether this society could be run from a table, if the rule's states and cells are few enough."""
    if jax.tree.leaves(scenario.memory):
        return False
    if not rule.alone:
        return True
    # Probing a reader's law pays only in a large society.
    is_large = scenario.agents >= LEAST_AGENTS and (
        rule.grid.scale.is_slider or not isinstance(scenario.population, Mixed)
    )
    is_plain = schedule.order == "synchronous" and rule.protocol.memory.holds_opinion and rule.grid.per_step == 1
    return is_large and is_plain and not _is_weighted(scenario) and scenario.joiners is None


def _is_weighted(scenario: Scenario) -> bool:
    given = scenario.population.given if isinstance(scenario.population, Network) else None
    return given is not None and bool((given.weight != 1).any())


def can_share(scenario: Scenario, rewires: bool) -> bool:
    """Say whether draws may share a society: it is large, sure of its traits, and no opinion changes a tie."""
    if scenario.traits and scenario.traits.uncertain:
        return False
    return scenario.agents >= LEAST_AGENTS and not (rewires and not isinstance(scenario.population, Mixed))


def _lanes(draws: int, scenario: Scenario, cores: int, bytes_per_lane: int, steady: bool) -> int:
    """Choose how many draws run side by side, so that these cores end soonest and the memory suffices."""
    fitting = [one for one in _WIDTHS if steady or _bytes(scenario, one, bytes_per_lane) < machine.memory() / 2]
    return min(fitting, key=lambda lanes: -(-draws // (lanes * cores)) * (lanes + _SHARED_WORK), default=1)


def _apart(draws: int, scenario: Scenario, layout: Layout | None) -> int:
    """Choose how many draws with a society each make a batch."""
    tabled = _ENTRIES_PER_BATCH // max(sum(layout.entries), 1) if layout else draws
    return max(1, min(draws, _MOST_DRAWS_PER_BATCH, _AGENTS_PER_BATCH // scenario.agents, tabled))


def _bytes(scenario: Scenario, lanes: int, bytes_per_lane: int) -> float:
    """Estimate the memory that a society of so many lanes needs."""
    return _BYTES_PER_EDGE * _edges(scenario) + scenario.agents * (_BYTES_PER_AGENT + bytes_per_lane * lanes)


def _edges(scenario: Scenario) -> int:
    population = scenario.population
    if isinstance(population, Network):
        return len(population.neighbours) // 2
    return 0 if isinstance(population, Mixed) else population.agents * population.links
