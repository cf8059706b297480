"""Many short runs of one scenario under changing rules, on a pool of societies that is made once."""

from collections.abc import Sequence

import jax
import numpy as np
from numpy.typing import NDArray

from doxasim.protocols.steps import tally_shape
from doxasim.scales.grid import Grid
from doxasim.society.scenario import Scenario
from doxasim.surrogate import batches, orders
from doxasim.surrogate.orders import State
from doxasim.surrogate.rules import Looped, Rule

_SOCIETIES = 200


class Replays:
    """All of its runs are in the sequential order."""

    def __init__(self, scenario: Scenario, sweeps: int, seed: int | Sequence[int]) -> None:
        self._sweeps, self._groups = sweeps, len(scenario.groups.labels)
        self._pool = batches.start(lambda _: scenario, Grid(scenario.scale), seed, np.arange(_SOCIETIES))
        self._start = batches.census(self._pool, self._groups, scenario.scale.size)

    def run(self, rules: Rule, rng: np.random.Generator, draws: NDArray | None = None) -> NDArray:
        """Agents by (draw, sweep, group, opinion)."""
        if draws is not None:
            rules = jax.tree.map(lambda leaf: leaf[draws], rules)
        return self._run(rules, rng, tallied=False)[0]

    def averaged(self, rules: Rule, rng: np.random.Generator) -> tuple[NDArray, NDArray]:
        """Shares by (draw, opinion) over the start of each sweep, and debates by (draw, discussant, opponent, step)."""
        counts, end = self._run(rules, rng, tallied=True)
        total = np.einsum("dsgo->do", counts[:, :-1])
        return total / total.sum(axis=1, keepdims=True), np.einsum("dnijs->dijs", np.asarray(end.tally))

    def _run(self, rules: Rule, rng: np.random.Generator, tallied: bool) -> tuple[NDArray, State]:
        draws, sweeps = len(jax.tree.leaves(rules)[0]), range(self._sweeps)
        society = np.arange(draws) % _SOCIETIES
        keys = rng.integers(2**32, size=(draws, 2), dtype=np.uint32)
        opinions = self._pool.state.opinions[society]
        tally = np.zeros((draws, *tally_shape(rules.grid.scale)), np.int32) if tallied else None
        state = State(opinions, tally, rules.first_memory(np.asarray(opinions)))
        if isinstance(rules, Looped):
            steps = batches.in_loop(rules, self._pool._replace(keys=keys, state=state), self._groups, sweeps)
        else:
            batch = jax.tree.map(lambda leaf: leaf[society], self._pool)._replace(keys=keys, state=state)
            steps = batches.in_jax(rules, batch, self._groups, sweeps, "sequential", orders.BLOCKS, jax.devices()[0])
        states, later = zip(*steps, strict=True)
        return np.concatenate([self._start[society, None], *later], axis=1, dtype=np.int32), states[-1]
