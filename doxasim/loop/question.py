"""The question that the loop answers, and its forecast with the uncertainty that more data can remove."""

from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import jax
import numpy as np
from numpy.typing import NDArray

from doxasim.errors import require_choice, require_count
from doxasim.forecast import outcomes
from doxasim.forecast.outcomes import BAND
from doxasim.records.grid import Grid
from doxasim.records.protocols import Protocol
from doxasim.society.scenario import Scenario
from doxasim.surrogate import engine
from doxasim.surrogate.replays import Replays
from doxasim.surrogate.rules import Rule

_MOST_DRAWS, _LEAST_DRAWS = 500, 40
_MOST_REPLICATES = 12
_MOST_PASSES = 30
_DEBATES_PER_ROUND = 2 * 10**8
_LARGEST_POOLED = 2000


def _shares(counts: NDArray) -> NDArray:
    return counts / np.maximum(counts.sum(axis=-1, keepdims=True), 1)


def _final_mean(grid: Grid, counts: NDArray) -> NDArray:
    return _shares(counts[:, -1].sum(axis=1)) @ grid.values


def _average_mean(grid: Grid, counts: NDArray) -> NDArray:
    return _shares(counts.sum(axis=(1, 2))) @ grid.values


def _minority_survival(grid: Grid, counts: NDArray) -> NDArray:
    return outcomes.survival(grid.scale, _shares(grid.coarse(counts[:, [0, -1], -1])))


def _ends_in(outcome: int, grid: Grid, counts: NDArray) -> NDArray:
    return outcomes.classify(grid.scale, _shares(grid.coarse(counts[:, -1].sum(axis=1)))) == outcome


# From counts (run, sweep, group, point) to one number for each run.
OUTCOMES: dict[str, Callable[[Grid, NDArray], NDArray]] = {
    "final_mean": _final_mean,
    "average_mean": _average_mean,
    "minority_survival": _minority_survival,
    **{name: partial(_ends_in, index) for index, name in enumerate(outcomes.OUTCOMES)},
}


class Answer(NamedTuple):
    """Of the outcome's expected value. Chance in a single run is averaged out, since no data can remove it."""

    mean: float
    low: float
    high: float
    by_draw: NDArray
    meetings: NDArray
    """(opinion, opinion): roughly how often these meet."""


class Question:
    def __init__(self, scenario: Scenario, sweeps: int, outcome: str, protocol: Protocol, seed: int) -> None:
        require_choice("outcome", outcome, OUTCOMES)
        self.scenario, self.sweeps, self.outcome = scenario, require_count("sweeps", sweeps), outcome
        runs = _DEBATES_PER_ROUND // (scenario.agents * self.sweeps)
        self.draws = int(np.clip(runs // 4, _LEAST_DRAWS, _MOST_DRAWS))
        self._replicates = int(np.clip(runs // self.draws, 2, _MOST_REPLICATES))
        self._passes = int(np.clip(runs // (self.draws * self._replicates), 1, _MOST_PASSES))
        self._grid = protocol.grid(scenario.scale)
        self._schedule = engine.Schedule(self.sweeps, engine.default_order(protocol, scenario.agents, tabulated=True))
        pooled = protocol.moves_others and scenario.agents <= _LARGEST_POOLED
        self._pool = Replays(scenario, self.sweeps, seed) if pooled else None

    def answer(self, rules: Rule, rng: np.random.Generator) -> Answer:
        """Each draw is run again and again, until the draws differ by clearly more than their runs' chance."""
        values = np.empty((self.draws, 0))
        for _ in range(self._passes):
            more, counts = self._runs(rules, rng)
            values = np.hstack([values, more])
            by_draw, chance = values.mean(axis=1), values.var(axis=1, ddof=1).mean() / values.shape[1]
            total = max(by_draw.var(ddof=1), 1e-12)
            if total > 1.5 * chance:
                break
        # A difference below its own standard error is not known to be that small.
        lasting = max(total - chance, total * np.sqrt(2 / self.draws))
        low, high = by_draw.mean() + np.sqrt(lasting / total) * (np.quantile(by_draw, BAND) - by_draw.mean())
        shares = _shares(self._grid.coarse(counts[: self.draws].sum(axis=2))).reshape(-1, self.scenario.scale.size)
        return Answer(float(by_draw.mean()), float(low), float(high), by_draw, shares.T @ shares)

    def _runs(self, rules: Rule, rng: np.random.Generator) -> tuple[NDArray, NDArray]:
        """Outcomes by (draw, replicate), and the runs' counts. The shuffle gives a draw new societies of the pool."""
        order = rng.permutation(self.draws * self._replicates)
        repeated = jax.tree.map(lambda leaf: leaf[order // self._replicates], rules)
        if self._pool:
            counts = self._pool.run(repeated, rng)
        else:
            counts = engine.run(repeated, self.scenario, self._schedule, int(rng.integers(2**32))).counts
        return OUTCOMES[self.outcome](self._grid, counts)[order.argsort()].reshape(self.draws, -1), counts
