"""Runs many draws of one scenario, in batches whose size does not depend on sweeps or draws."""

from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import nullcontext
from dataclasses import dataclass, replace
from itertools import chain, pairwise
from threading import Lock
from typing import Any, NamedTuple

import jax
import numpy as np
from jax import Array
from numpy.typing import NDArray

from doxasim.errors import InputError, require_choice, require_count, require_memory
from doxasim.netgen import Network
from doxasim.netgen.network import MOST_NARROW_ENDS
from doxasim.progress import Advance
from doxasim.protocols import ORDERS, Protocol
from doxasim.protocols.steps import tally_shape
from doxasim.records import files
from doxasim.records.ties import Ties
from doxasim.scales.grid import Grid
from doxasim.society.scenario import Mixed, Scenario
from doxasim.surrogate import batches, memories, orders, sharding, views
from doxasim.surrogate.checkpoints import Checkpoint
from doxasim.surrogate.lanes import plan, running
from doxasim.surrogate.orders import State
from doxasim.surrogate.rules import Looped, Reading, Remembering, Rule

_AGENTS_PER_BATCH = 2**15
_MOST_DRAWS_PER_BATCH = 200


@dataclass(frozen=True)
class Schedule:
    sweeps: int
    order: str = ""
    blocks: int = orders.BLOCKS
    history: bool = False
    tally: bool = False
    shard: bool = False
    shared: bool = False
    """Whether each `lanes.plan.SHARING` draws have one network and one order of meetings."""

    def __post_init__(self) -> None:
        require_choice("order", self.order or ORDERS[0], ORDERS)
        object.__setattr__(self, "sweeps", require_count("sweeps", self.sweeps))
        object.__setattr__(self, "blocks", require_count("blocks", self.blocks))

    def require_able(self, protocol: Protocol) -> None:
        if self.order not in protocol.orders:
            reason = ": it cannot move opponents or other guests" if protocol.moves_others else ""
            raise InputError(
                f"The {self.order} order does not suit the {protocol.name} protocol{reason}. "
                f"Use --order {' or '.join(protocol.orders)}."
            )
        if self.tally and not protocol.is_debate:
            raise InputError(f"The {protocol.name} protocol has no debates to tally.")
        if self.shard and (protocol.is_game or protocol.reads):
            raise InputError(f"The {protocol.name} protocol cannot be split over devices. Drop --shard.")
        if self.shard and self.order == "sequential":
            raise InputError("The sequential order runs on one core. With --shard, use --order blocked.")


class Trajectories(NamedTuple):
    counts: NDArray
    """Agents by (draw, sweep, group, opinion). Sweep 0 is the start. A game's later sweeps count the words said."""
    opinions: NDArray | None
    """Each agent's opinion by (draw, sweep, agent), if the schedule asked for history."""
    tally: NDArray | None
    """Each draw's debates in `steps.tally_shape`, if the schedule asked for them."""
    committed: NDArray
    """The agents who are committed at the end, by (draw, group)."""
    free: NDArray | None = None
    """`counts` of the others alone, if any are ever committed."""
    survey: NDArray | None = None
    """Under the view protocol, by (draw, sweep, field of `views.Survey`)."""


def default_order(protocol: Protocol, agents: int, tabulated: bool, shard: bool = False) -> str:
    """Return the protocol's exact order, unless the network is split over devices, which only blocks allow."""
    if not protocol.moves_others:
        return "synchronous"
    return "blocked" if shard else "sequential"


def default_schedule(rules: Rule, agents: int, sweeps: int) -> Schedule:
    return Schedule(sweeps, default_order(rules.protocol, agents, isinstance(rules, Looped)))


def run(
    rules: Rule,
    scenario: Scenario,
    schedule: Schedule,
    seed: int | Sequence[int],
    advance: Advance = lambda _: None,
    checkpoints: files.PathLike | None = None,
    by_draw: Callable[[int], Scenario] | None = None,
    watch: Callable[[batches.Batch], None] | None = None,
) -> Trajectories:
    """One trajectory for each rule on the leading axis of `rules`; `advance` is told of each draw's sweeps.

    Draw `k` depends on the seed and on `k` alone, and two scenarios with one seed share their chance. `by_draw`
    may give each draw a variant of the scenario, with as many agents and the same events. Under a schedule with a
    history, `watch` is shown each batch at the start and after every sweep.
    """
    schedule = replace(schedule, order=schedule.order or default_order(rules.protocol, 0, True, schedule.shard))
    if isinstance(rules, Reading):
        rules = replace(rules, reads=rules.reads or scenario.reads)
    schedule.require_able(rules.protocol)
    if isinstance(scenario.population, Mixed) and scenario.agents < len(rules.protocol.roles):
        raise InputError(f"A meeting of the {rules.protocol.name} protocol needs {len(rules.protocol.roles)} agents.")
    reading = rules if isinstance(rules, Reading) else None
    if not reading and any(event.needs_network for event in scenario.events) and _has_given_ties(scenario):
        raise InputError("With --directed or --weighted, only the view protocol takes events on ties or hubs.")
    if checkpoints and schedule.history:
        raise InputError("--checkpoint keeps no history. Drop --history or --checkpoint.")
    draws = draws_of(rules)
    groups = len(scenario.groups.labels)
    classes = 2 * groups if scenario.commits else groups
    kept = _room(draws, scenario.agents, groups, classes, rules.grid, schedule)
    if rules.protocol.reads:
        kept = kept._replace(survey=np.zeros((draws, schedule.sweeps + 1, len(views.Survey._fields)), np.float32))
    size = 1 if schedule.shard else min(draws, _MOST_DRAWS_PER_BATCH, max(1, _AGENTS_PER_BATCH // scenario.agents))
    if schedule.shared:
        size = plan.width(draws, scenario, steady=bool(checkpoints))
    in_lanes = schedule.shared or (size == 1 and plan.suits_one_lane(rules, scenario, schedule.order))
    asked = repr((schedule, seed, rules.frozen, size))
    name = checkpoints and files.fingerprint(asked, scenario.fingerprint, *jax.tree.leaves(rules))
    spans = list(pairwise(sorted({0, schedule.sweeps, *(event.sweep for event in scenario.events)})))
    devices = jax.local_devices()
    stopped = False
    # Making tiny societies is mostly Python, at which threads only hinder each other.
    making = Lock() if size == _MOST_DRAWS_PER_BATCH else nullcontext()

    def classed(batch: batches.Batch) -> batches.Batch:
        return batches.split_by_commitment(batch, groups) if scenario.commits else batch

    def run_batch(first: int) -> None:
        # The last batch repeats its last draw, so that every batch has the shape that was compiled.
        chosen = np.minimum(np.arange(first, first + size), draws - 1)
        real = min(size, draws - first)
        scenario_of = by_draw or (lambda _: scenario)
        if in_lanes:
            leader = first - first % plan.SHARING if schedule.shared else first
            batch = batches.start_shared(scenario_of, rules.grid, seed, chosen, leader, schedule.tally)
        else:
            with making:
                batch = batches.start(scenario_of, rules.grid, seed, chosen, schedule.tally, reading)
        state = batch.state._replace(
            memory=_first_memory(rules, scenario, np.asarray(batch.state.opinions)),
            survey=None if kept.survey is None else np.zeros_like(kept.survey[chosen]),
        )
        shapes = jax.eval_shape(lambda same: same, state)
        counts: Array | NDArray = batches.census(classed(batch), classes, rules.grid.size)[:, None]
        checkpoint = Checkpoint(checkpoints, f"{name}-{first}") if checkpoints else None
        kind = batch.kind
        if checkpoint and (saved := checkpoint.load(state, batch.kind)):
            (state, kind), counts = saved
        done = _keep(kept, chosen, 0, state, counts)
        advance(real * (done - 1))
        if watch:
            watch(batch._replace(state=state))
        own_rules = jax.tree.map(lambda leaf: leaf[chosen], rules)
        device = devices[first // size % len(devices)]
        for begin, end in spans:
            events = [event for event in scenario.events if event.sweep == begin]
            is_past = begin < done - 1
            if is_past and state.ties is not None:
                events = [event for event in events if event.action == "broadcast"]
            if events:
                state = jax.tree.map(lambda leaf, like: np.array(leaf).reshape(like.shape), state, shapes)
                batch = batches.after(events, batch._replace(state=state), rules.grid, seed, chosen)
            if is_past:
                # A checkpoint already shows what earlier events did to the agents, and to the ties of a view.
                batch = batch._replace(kind=kind)
            elif events:
                state, kind = batch.state, batch.kind
            kept.committed[chosen] = batches.committed(batch, groups)
            batch, ahead = batch._replace(state=state), range(done - 1, end)
            if in_lanes:
                steps = running.of_batch(own_rules, batch, groups, classes, ahead, schedule.order, draws <= size)
            else:
                steps = _steps(own_rules, classed(batch), classes, schedule, ahead, device)
            if end == schedule.sweeps and not watch:
                del batch
            for state, counts in steps:
                done = _keep(kept, chosen, done, state, counts)
                if watch:
                    watch(batch._replace(state=state))
                if checkpoint and (checkpoint.due or stopped or done > schedule.sweeps):
                    checkpoint.save(state, kind, kept.counts[chosen, :done])
                if stopped:
                    return
                advance(real * counts.shape[1])

    in_jax = not (in_lanes or (schedule.order == "sequential" and isinstance(rules, Looped)))
    if in_jax and 2 * plan.edges(scenario) > MOST_NARROW_ENDS:
        raise InputError(f"This order or law takes a network of up to {MOST_NARROW_ENDS:,} edge ends.")
    pool = ThreadPoolExecutor(1 if schedule.shard else max(plan.workers(scenario, size, in_jax), len(devices) * in_jax))
    try:
        list(pool.map(run_batch, range(0, draws, size)))
    finally:
        stopped = True
        pool.shutdown(cancel_futures=True)
    if rules.protocol.is_game:
        _fill_silence(kept.counts)
    if not scenario.commits:
        return kept
    free, committed = np.split(kept.counts, 2, axis=2)
    return kept._replace(counts=free + committed, free=free)


def draws_of(rules: Rule) -> int:
    return len(jax.tree.leaves(rules)[0])


def watched(rules: Rule, scenarios: Sequence[Scenario], sweeps: int, seed: int) -> Iterator[batches.Batch]:
    """Every agent's state at the start of each sweep, for a few draws with a variant of one scenario each."""
    scenario, draws = scenarios[0], np.arange(len(scenarios))
    reading = rules if isinstance(rules, Reading) else None
    batch = batches.start(scenarios.__getitem__, rules.grid, seed, draws, reading=reading)
    survey = np.zeros((len(draws), sweeps + 1, len(views.Survey._fields)), np.float32) if reading else None
    memory = _first_memory(rules, scenario, np.asarray(batch.state.opinions))
    batch = batch._replace(state=batch.state._replace(memory=memory, survey=survey))
    # With a history, every sweep is a step of its own.
    schedule = replace(default_schedule(rules, scenario.agents, sweeps), history=True)
    steps = _steps(rules, batch, len(scenario.groups.labels), schedule, range(sweeps - 1), jax.local_devices()[0])
    for state in chain([batch.state], (state for state, _ in steps)):
        yield batch._replace(state=jax.tree.map(lambda x, like: np.array(x).reshape(like.shape), state, batch.state))


class Snapshot(NamedTuple):
    """All agents of a few draws at one time. Each array is by (draw, agent)."""

    opinions: NDArray
    free: NDArray
    persona: NDArray
    state: Any
    ties: list[Ties] | None


def snapshots(rule: Rule, scenarios: Sequence[Scenario], sweeps: int, seed: int) -> Iterator[Snapshot]:
    """Run one draw of each variant of a scenario, and yield its agents at the start of each sweep."""
    for batch in watched(rule, scenarios, sweeps, seed):
        opinions, memory, ties = np.asarray(batch.state.opinions), batch.state.memory, None
        if isinstance(rule, Remembering):
            memory = (memories.every(rule.grid.size, rule.length)[memory],)
        if batch.state.ties is not None:
            ties = [Ties._make(field[draw] for field in batch.state.ties) for draw in range(len(opinions))]
            ties = [own.take(own.weight > 0).one_way() for own in ties]
        elif batch.links is not None:
            ties = [
                Ties.of(ends[: starts[-1]], np.repeat(np.arange(len(starts) - 1), np.diff(starts)), False)
                for starts, ends in zip(*map(np.asarray, batch.links), strict=True)
            ]
        free = np.ones(opinions.shape, bool) if batch.kind is None else np.asarray(batch.kind) < 128
        persona = np.zeros(opinions.shape, int) if batch.state.persona is None else np.asarray(batch.state.persona)
        yield Snapshot(opinions, free, persona, memory[0] if memory else (), ties)


def _has_given_ties(scenario: Scenario) -> bool:
    return isinstance(scenario.population, Network) and scenario.population.given is not None


def _first_memory(rules: Rule, scenario: Scenario, opinions: NDArray) -> Any:
    if scenario.memory is not None:
        return jax.tree.map(lambda leaf: np.repeat(leaf[None], len(opinions), axis=0), scenario.memory)
    return rules.first_memory(
        np.where(scenario.blank, rules.grid.size, opinions) if np.any(scenario.blank) else opinions
    )


def _fill_silence(counts: NDArray) -> None:
    """A sweep in which nobody has anyone to meet keeps the counts of the one before."""
    for sweep in range(1, counts.shape[1]):
        silent = ~counts[:, sweep].any(axis=(1, 2))
        counts[silent, sweep] = counts[silent, sweep - 1]


def _room(draws: int, agents: int, groups: int, classes: int, grid: Grid, schedule: Schedule) -> Trajectories:
    shape = draws, schedule.sweeps + 1
    # Shares and their copies follow the counts, at about ten times their size.
    bytes_per_sweep = 40 * classes * grid.size + (agents if schedule.history else 0)
    require_memory(
        f"Keeping {draws:,} draws of {schedule.sweeps:,} sweeps", np.prod(shape, dtype=float) * bytes_per_sweep
    )
    if schedule.tally and agents * schedule.sweeps >= 2**31:
        raise InputError("--tally counts at most 2^31 debates in a draw. Ask for fewer agents or sweeps.")
    return Trajectories(
        np.empty((*shape, classes, grid.size), dtype=np.int32),
        np.empty((*shape, agents), dtype=np.uint8) if schedule.history else None,
        np.empty((draws, *tally_shape(grid.scale)), dtype=np.int32) if schedule.tally else None,
        np.zeros((draws, groups), dtype=np.int32),
    )


def _steps(
    rules: Rule, batch: batches.Batch, groups: int, schedule: Schedule, sweeps: range, device: Any
) -> batches.Progress:
    if schedule.order == "sequential" and isinstance(rules, Looped):
        return batches.in_loop(rules, batch, groups, sweeps, singly=schedule.history)
    if schedule.shard and batch.links is None:
        raise InputError("--shard splits a network's edges, and a fully mixed population has none.")
    crowded = batch.links is not None and len(batch.keys) == 1 and sharding.needed(batch.links)
    crowded &= not rules.protocol.is_game
    device = None if schedule.shard or crowded else device
    return batches.in_jax(rules, batch, groups, sweeps, schedule.order, schedule.blocks, device)


def _keep(kept: Trajectories, draws: NDArray, done: int, state: State, counts: Array | NDArray) -> int:
    kept.counts[draws, done : done + counts.shape[1]] = counts
    if kept.opinions is not None:
        kept.opinions[draws, done] = state.opinions
    if kept.tally is not None:
        kept.tally[draws] = state.tally
    if kept.survey is not None:
        kept.survey[draws] = state.survey
    return done + counts.shape[1]
