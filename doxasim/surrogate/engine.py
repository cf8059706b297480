"""Runs many draws of one scenario, in batches whose memory does not grow with the sweeps or the draws."""

import re
import time
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import nullcontext
from dataclasses import replace
from functools import partial
from itertools import chain, islice, pairwise
from threading import Lock
from typing import NamedTuple

import jax
import numpy as np
from numpy.typing import NDArray

from doxasim.errors import InputError, require_memory
from doxasim.progress import Advance
from doxasim.protocols.steps import tally_shape
from doxasim.records import files
from doxasim.records.ties import Ties
from doxasim.society.events import COMMITTED, with_ties
from doxasim.society.scenario import Mixed, Scenario
from doxasim.surrogate import paths, visits
from doxasim.surrogate.batches import Batch, Seed, Step
from doxasim.surrogate.behaviour import Tree
from doxasim.surrogate.checkpoints import Checkpoint
from doxasim.surrogate.lanes import running
from doxasim.surrogate.paths import Path
from doxasim.surrogate.rules import Rule
from doxasim.surrogate.schedules import Schedule
from doxasim.surrogate.surveys import Survey, Surveyor

# Making tinier societies than this is mostly Python, at which threads only hinder each other.
_TINY = 200


class Trajectories(NamedTuple):
    """The engine's results for all draws: opinion counts by sweep, and whatever else the schedule keeps."""

    counts: NDArray
    """Agents by (draw, sweep, group, point). Sweep 0 is the start. Without opinions, later sweeps count the answers."""
    opinions: NDArray | None
    """Each agent's opinion by (draw, sweep, agent), if the schedule asked for history."""
    tally: NDArray | None
    """Each draw's debates in `steps.tally_shape`, if the schedule asked for them."""
    committed: NDArray
    """The agents who are committed at the end, by (draw, group)."""
    free: NDArray | None = None
    """`counts` of the others alone, if any are ever committed."""
    survey: NDArray | None = None
    """By (draw, sweep, field of `Survey`), if agents read their neighbours or their ties change."""
    visits: list[NDArray] | None = None
    """Arrays as `visits.sampled` gives them, if the schedule asked for that."""
    unanimous: NDArray | None = None
    """By (draw, sweep): the time within it at which the free agents first all agreed, if answers are timed."""
    at_moments: NDArray | None = None
    """By (draw, moment, point): the counts at the schedule's moments, interpolated unless answers are timed."""
    by_fit: NDArray | None = None
    """By (draw, fit, point): the free agents at the end, if they follow several fits."""


class Snapshot(NamedTuple):
    """All agents of a few draws at one time. Each array is by (draw, agent)."""

    opinions: NDArray
    free: NDArray
    persona: NDArray
    group: NDArray
    state: Tree
    """As the first behaviour keeps it."""
    ties: list[Ties] | None
    """Each draw's ties, one for each direction. While they stay the same, so does each of these objects."""


def run(
    rule: Rule,
    scenario: Scenario,
    schedule: Schedule,
    seed: Seed,
    advance: Advance = lambda _: None,
    checkpoints: files.PathLike | None = None,
    by_draw: Callable[[int], Scenario] | None = None,
) -> Trajectories:
    """Run one trajectory for each draw of the rule, and tell `advance` of each draw's sweeps.

    Draw `k` depends on the seed and on `k` alone, and two scenarios with one seed share their luck. `by_draw` may give
    each draw a variant of the scenario, with as many agents and the same events.
    """
    schedule = schedule.settled(rule.protocol, scenario)
    if checkpoints and schedule.history:
        raise InputError("--checkpoint keeps no history. Drop --history or --checkpoint.")
    kept = _room(rule, scenario, schedule)
    path = paths.choose(rule, scenario, schedule, bool(checkpoints), partial(_rate, rule, seed))
    # A function's address differs from one process to the next.
    behaviours = re.sub(r" at 0x\w+", "", repr((rule.behaviours, rule.protocol)))
    asked = repr((replace(schedule, engine=""), seed, behaviours, rule.frozen, path.size, path.layout is None))
    name = checkpoints and files.fingerprint(asked, scenario.fingerprint, *jax.tree.leaves(rule))
    if path.by_counts:
        kept = kept._replace(unanimous=np.full(kept.counts.shape[:2], np.nan), visits=None)
    results = [whole for whole in (kept.counts, kept.survey, kept.unanimous) if whole is not None]
    making, stopped = Lock() if scenario.agents < _TINY else nullcontext(), False

    def run_batch(first: int) -> None:
        with making:
            draws, batch = _start(path, rule, by_draw or (lambda _: scenario), seed, first)
        surveyor = Surveyor(batch, scenario.reads, rule.most_fitted if rule.alone else np.inf)
        so_far = [running.census(batch)] + ([] if kept.survey is None else [surveyor.survey()[:, None]])
        so_far += [] if kept.unanimous is None else [kept.unanimous[draws, :1]]
        so_far[0] = so_far[0][:, :, : kept.counts.shape[2]]
        checkpoint = None
        if checkpoints:
            keeps_ties = rule.rewiring is not None or any(event.changes_ties for event in scenario.events)
            checkpoint = Checkpoint(checkpoints, f"{name}-{first}", keeps_ties)
            so_far = checkpoint.restore(batch, so_far)
        done, real = so_far[0].shape[1] - 1, len(set(draws))
        for whole, part in zip(results, so_far, strict=True):
            whole[draws, : done + 1] = part
        if kept.opinions is not None:
            kept.opinions[draws, 0] = batch.opinions[:, :-1]
        advance(real * done)

        for step, is_last in _course(path, rule, batch, seed, draws, done, kept.visits):
            _keep(kept, draws, done, batch, step, surveyor, is_last)
            done += step.counts.shape[1]
            if checkpoint and (checkpoint.due or stopped or done == schedule.sweeps):
                checkpoint.save(batch, [whole[draws, : done + 1] for whole in results])
            if stopped:
                return
            advance(real * step.counts.shape[1])
        if kept.tally is not None:
            kept.tally[draws] = batch.tally.reshape(len(draws), *kept.tally.shape[1:])
        if kept.by_fit is not None:
            for draw, kind, held in zip(draws, batch.kind[:, :-1], batch.opinions[:, :-1], strict=False):
                codes = (kind.astype(np.int32) * rule.grid.size + held)[kind < COMMITTED]
                kept.by_fit[draw].flat = np.bincount(codes, minlength=kept.by_fit[draw].size)
        if scenario.commits:
            kept.committed[draws] = running.census(batch)[:, 0, batch.groups :].sum(axis=-1)

    pool = ThreadPoolExecutor(path.workers)
    try:
        list(pool.map(run_batch, range(0, rule.draws, path.size)))
    finally:
        stopped = True
        pool.shutdown(cancel_futures=True)
    if not rule.protocol.memory.holds_opinion:
        fill_silence(kept.counts)
    if kept.at_moments is not None:
        _fill_moments(kept.at_moments, kept.counts.sum(axis=2), np.array(schedule.moments))
    if not scenario.commits:
        return kept
    free, committed = np.split(kept.counts, 2, axis=2)
    return kept._replace(counts=free + committed, free=free)


def snapshots(
    rule: Rule, scenarios: Sequence[Scenario], sweeps: int, seed: Seed, schedule: Schedule | None = None
) -> Iterator[Snapshot]:
    """Run one draw of each variant of a scenario, and yield its agents at the start of each of so many sweeps."""
    schedule = replace(schedule or Schedule(sweeps), sweeps=sweeps, history=True, tally=False, shared=False)
    path = paths.choose(rule, scenarios[0], schedule.settled(rule.protocol, scenarios[0]))

    def of_batch(first: int) -> Iterator[Snapshot]:
        (draws, batch), links, ties = _start(path, rule, scenarios.__getitem__, seed, first), None, []
        for _ in chain([None], _course(path, rule, batch, seed, draws, 0)):
            if batch.links is not links:
                links, ties = batch.links, [network.ties().one_way() for network in batch.networks]
                ties = [own.take(own.weight > 0) for own in ties]
            persona = batch.persona[:, :-1] if batch.persona.size else 0 * batch.group
            yield Snapshot(batch.opinions[:, :-1], batch.free, persona, batch.group, path.states(batch)[0], ties)

    for _, *parts in zip(range(sweeps), *map(of_batch, range(0, rule.draws, path.size)), strict=False):
        agents = jax.tree.map(lambda *rows: np.concatenate(rows)[: rule.draws], *(part[:-1] for part in parts))
        yield Snapshot(*agents, ties=[own for part in parts for own in part.ties][: rule.draws] or None)  # type: ignore[misc]


def _rate(rule: Rule, seed: Seed, path: Path) -> float:
    """Estimate a path's meetings a second from its first batch's second sweep, when nothing is left to compile."""
    path = replace(path, schedule=replace(path.schedule, history=True))
    draws, batch = _start(path, rule, lambda _: path.scenario, seed, 0)
    ends = [time.perf_counter() for _ in islice(_course(path, rule, batch, seed, draws, 0), 2)]
    at_once = min(rule.draws, path.size * path.workers)
    return at_once * path.scenario.agents / (ends[-1] - ends[0] + 1e-9)


def _start(
    path: Path, rule: Rule, scenario_of: Callable[[int], Scenario], seed: Seed, first: int
) -> tuple[NDArray, Batch]:
    """Return the draws and the initial batch from draw `first` on. A short batch may be padded with its last draw."""
    draws = np.minimum(np.arange(first, first + path.size), rule.draws - 1)
    if not (path.devices or path.schedule.shared):
        draws = np.unique(draws)
    batch = Batch.start(scenario_of, rule.grid, seed, draws, paths.SHARING if path.schedule.shared else 1)
    batch.memory = path.first_memory(rule, batch)
    if path.schedule.tally:
        batch.tally = np.zeros((len(draws), np.prod(tally_shape(rule.grid.scale))), np.int32)
    if rule.rewiring is not None:
        batch.use_networks([replace(one, given=rule.rewiring.first_ties(one)) for one in batch.networks])
    return draws, batch


def _course(
    path: Path, rule: Rule, batch: Batch, seed: Seed, draws: NDArray, done: int, visited: list[NDArray] | None = None
) -> Iterator[tuple[Step, bool]]:
    """Run a batch from sweep `done` to the end, applying events and rewiring between sweeps, and yield its steps.

    Each step comes with whether it is the last before the society may be changed from outside. Samples of the
    first draws' situations are added to `visited`.
    """
    rule, sweeps, events = rule.take(draws), path.schedule.sweeps, path.scenario.events
    table = path.tabulate(rule)
    rewiring = rule.rewiring if batch.networks else None
    joiners = None if rule.alone else path.scenario.joiners
    changes = [] if joiners is None else np.ceil(joiners.sweep).astype(int).tolist()
    stops = range(sweeps) if rewiring else [*(event.sweep for event in events), *changes]
    watched = visits.sweeps(sweeps) if visited is not None and draws[0] < visits.DRAWS else []
    for begin, end in pairwise(sorted({done, sweeps, *(stop for stop in (*stops, *watched) if done < stop < sweeps)})):
        if due := [event for event in events if event.sweep == begin]:
            if rewiring:
                # Events choose hubs by the lists of neighbours, which rewiring leaves behind.
                batch.networks = [with_ties(network, network.ties()) for network in batch.networks]
            batch.undergo(due, seed, draws)
        chosen = path.scenario.feed_at(begin)
        batch.feed = chosen.leanings if chosen else rule.feed
        if joiners is not None:
            batch.meet_joiners(joiners.at(begin))
        if rewiring:
            batch.rewire(rewiring, begin)
        if visited is not None and begin in watched:
            for row, draw in enumerate(np.unique(draws[draws < visits.DRAWS])):
                visited.append(visits.sampled(path, rule, batch, row, np.random.default_rng([draw, begin])))
        for step in path.advance(rule, table, batch, range(begin, end), draws[0] // path.size):
            begin += step.counts.shape[1]
            yield step, begin == end


def _keep(
    kept: Trajectories, draws: NDArray, done: int, batch: Batch, step: Step, surveyor: Surveyor, last: bool
) -> None:
    """Copy what a step gave into the results, after the sweeps that are `done`."""
    sweeps = slice(done + 1, done + 1 + step.counts.shape[1])
    kept.counts[draws, sweeps] = step.counts[:, :, : kept.counts.shape[2]]
    if kept.unanimous is not None:
        kept.unanimous[draws, sweeps] = step.unanimous
    if kept.at_moments is not None and step.moments is not None:
        kept.at_moments[draws[:, None], step.moments[0]] = step.moments[1]
    if kept.opinions is not None:
        kept.opinions[draws, done + 1] = batch.opinions[:, :-1]
    if kept.survey is not None:
        # A path that measures the sides as it reads them does so one sweep late, which saves a pass over the links.
        if step.same_side is not None and np.isnan(kept.survey[draws[0], done, 0]):
            kept.survey[draws, done, 0] = step.same_side
        kept.survey[draws, sweeps] = surveyor.survey(with_sides=last or step.same_side is None)[:, None]


def _fill_moments(at_moments: NDArray, counts: NDArray, moments: NDArray) -> None:
    """Fill in the moments that no path has recorded, from the counts by (draw, sweep, point) around them."""
    missing = np.isnan(at_moments[0, :, 0])
    before, after = (counts[:, step(moments[missing]).astype(int)] for step in (np.floor, np.ceil))
    at_moments[:, missing] = before + moments[missing, None] % 1 * (after - before)


def fill_silence(counts: NDArray) -> None:
    """Give each sweep in which nobody said anything the counts of the one before."""
    for sweep in range(1, counts.shape[1]):
        silent = ~counts[:, sweep].any(axis=(1, 2))
        counts[silent, sweep] = counts[silent, sweep - 1]


def _room(rule: Rule, scenario: Scenario, schedule: Schedule) -> Trajectories:
    """Allocate the result arrays for all draws, or raise an error if they would not fit into memory."""
    draws, groups, points = rule.draws, len(scenario.groups.labels), rule.grid.size
    shape, classes = (draws, schedule.sweeps + 1), 2 * groups if scenario.commits else groups
    # Shares and their copies follow the counts, at about ten times their size.
    each = 40 * classes * points + (scenario.agents if schedule.history else 0)
    require_memory(f"Keeping {draws:,} draws of {schedule.sweeps:,} sweeps", np.prod(shape, dtype=float) * each)
    is_surveyed = rule.alone or (rule.rewiring is not None and not isinstance(scenario.population, Mixed))
    is_mixed = scenario.mix or any(event.action == "switch" for event in scenario.events)
    return Trajectories(
        np.empty((*shape, classes, points), np.int32),
        np.empty((*shape, scenario.agents), np.uint8) if schedule.history else None,
        np.empty((draws, *tally_shape(rule.grid.scale)), np.int32) if schedule.tally else None,
        np.zeros((draws, groups), np.int32),
        survey=np.empty((*shape, len(Survey._fields)), np.float32) if is_surveyed else None,
        visits=[] if schedule.visits else None,
        at_moments=np.full((draws, len(schedule.moments), points), np.nan) if schedule.moments else None,
        by_fit=np.zeros((draws, len(rule.behaviours), points), np.int32) if is_mixed else None,
    )
