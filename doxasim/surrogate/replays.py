"""Many short runs of one scenario under changing rules, on a pool of societies that is made once."""

from copy import copy
from functools import cache

import numpy as np
from numpy.typing import NDArray

from doxasim.protocols.steps import tally_shape
from doxasim.society.scenario import Scenario
from doxasim.surrogate import counting, engine, paths
from doxasim.surrogate.batches import Batch, Seed
from doxasim.surrogate.lanes import running
from doxasim.surrogate.rules import Rule
from doxasim.surrogate.schedules import Schedule
from doxasim.surrogate.tables import MeetingTable

_SOCIETIES = 200
_LARGEST_POOLED = 5000


class Replays:
    """Simulates one scenario many times. It reuses a pool of societies, unless they are large or change."""

    def __init__(self, scenario: Scenario, sweeps: int, seed: Seed) -> None:
        self._scenario, self._sweeps = scenario, sweeps
        self._pool = cache(lambda grid: Batch.start(lambda _: scenario, grid, seed, np.arange(_SOCIETIES)))

    def run(self, rule: Rule, rng: np.random.Generator, draws: NDArray | None = None) -> NDArray:
        """Return the counts by (run, sweep, group, point). Each run follows the rule's draw that `draws` names."""
        return self._run(rule, rng, np.arange(rule.draws) if draws is None else draws, tally=False)[0]

    def averaged(self, rule: Rule, rng: np.random.Generator) -> tuple[NDArray, NDArray | None]:
        """Run each draw, and return its time-averaged shares by (draw, point) and any counts of its debates.

        Those are counted by (draw, discussant, opponent, step).
        """
        counts, tally = self._run(rule, rng, np.arange(rule.draws), rule.protocol.has_steps)
        total = np.einsum("dsgo->do", counts[:, :-1])
        return total / total.sum(axis=1, keepdims=True), None if tally is None else tally.sum(axis=1)

    def _run(self, rule: Rule, rng: np.random.Generator, draws: NDArray, tally: bool) -> tuple[NDArray, NDArray | None]:
        """Return the counts and, if it is asked for, the tally of a run for each of these draws."""
        scenario, cells = self._scenario, tally_shape(rule.grid.scale)
        schedule = Schedule(self._sweeps, tally=tally).settled(rule.protocol, scenario)
        changes = scenario.events or scenario.joiners or rule.rewiring is not None
        if changes or scenario.agents > _LARGEST_POOLED or counting.suits(rule, scenario, schedule):
            kept = engine.run(rule.take(draws), scenario, schedule, int(rng.integers(2**32)))
            return kept.counts, kept.tally

        path, batch = paths.choose(rule, scenario, schedule), copy(self._pool(rule.grid))
        society = np.arange(len(draws)) % _SOCIETIES
        batch.opinions, batch.kind = batch.opinions[society], batch.kind[society]
        batch.turn_keys = rng.integers(2**64, size=len(draws), dtype=np.uint64)
        batch.keys = rng.integers(2**32, size=(len(draws), 2), dtype=np.uint32)
        batch.tally = np.zeros((len(draws), np.prod(cells) * tally), np.int32)
        batch.memory = path.first_memory(rule, batch)
        if isinstance(table := path.tabulate(rule), MeetingTable):
            table = table._replace(thresholds=table.thresholds._replace(firsts=table.thresholds.firsts[draws]))
        else:
            rule = rule.take(draws)
        start, steps = running.census(batch), path.advance(rule, table, batch, range(self._sweeps))
        counts = np.concatenate([start, *(step.counts for step in steps)], axis=1)
        counts = counts[:, :, : batch.groups] + counts[:, :, batch.groups :]
        if not rule.protocol.memory.holds_opinion:
            engine.fill_silence(counts)
        return counts, batch.tally.reshape(-1, *cells) if tally else None
