"""The question that the loop answers, and its forecast with the uncertainty that more data can remove."""

from collections.abc import Callable
from typing import NamedTuple

import jax
import numpy as np
from numpy.typing import NDArray

from doxasim.calibrate import outcomes
from doxasim.calibrate.scores import BAND
from doxasim.errors import require_choice, require_count
from doxasim.surrogate import engine
from doxasim.surrogate.rules import Discussed, Tabulated, coarse, opinions_of
from doxasim.surrogate.scenario import Scenario

_MOST_DRAWS, _LEAST_DRAWS = 500, 40
_MOST_REPLICATES = 12
_MOST_PASSES = 30
_DEBATES_PER_ROUND = 2 * 10**8
_LARGEST_POOLED = 2000


def _shares(counts: NDArray) -> NDArray:
    return counts / np.maximum(counts.sum(axis=-1, keepdims=True), 1)


def _mean(counts: NDArray) -> NDArray:
    return _shares(counts) @ opinions_of(counts.shape[-1])


def _chance_of(outcome: str) -> Callable[[NDArray], NDArray]:
    return lambda counts: (
        outcomes.classify(_shares(coarse(counts[:, -1].sum(axis=1)))) == outcomes.OUTCOMES.index(outcome)
    )


# From counts (run, sweep, group, opinion) to one number for each run.
OUTCOMES: dict[str, Callable[[NDArray], NDArray]] = {
    "final_mean": lambda counts: _mean(counts[:, -1].sum(axis=1)),
    "average_mean": lambda counts: _mean(counts.sum(axis=1).sum(axis=1)),
    "minority_survival": lambda counts: outcomes.survival(_shares(coarse(counts[:, [0, -1], 1]))),
    **{name: _chance_of(name) for name in outcomes.OUTCOMES},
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
    def __init__(self, scenario: Scenario, sweeps: int, outcome: str, mutual: bool, seed: int) -> None:
        require_choice("outcome", outcome, OUTCOMES)
        self.scenario, self.sweeps, self.outcome = scenario, require_count("sweeps", sweeps), outcome
        runs = _DEBATES_PER_ROUND // (scenario.agents * self.sweeps)
        self.draws = int(np.clip(runs // 4, _LEAST_DRAWS, _MOST_DRAWS))
        self._replicates = int(np.clip(runs // self.draws, 2, _MOST_REPLICATES))
        self._passes = int(np.clip(runs // (self.draws * self._replicates), 1, _MOST_PASSES))
        self._schedule = engine.Schedule(self.sweeps, engine.default_order(mutual, scenario.agents))
        self._pool = (
            engine.Replays(scenario, self.sweeps, seed) if mutual and scenario.agents <= _LARGEST_POOLED else None
        )

    def answer(self, rules: Tabulated | Discussed, rng: np.random.Generator) -> Answer:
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
        shares = _shares(coarse(counts[: self.draws].sum(axis=2))).reshape(-1, self.scenario.levels)
        return Answer(float(by_draw.mean()), float(low), float(high), by_draw, shares.T @ shares)

    def _runs(self, rules: Tabulated | Discussed, rng: np.random.Generator) -> tuple[NDArray, NDArray]:
        """Outcomes by (draw, replicate), and the runs' counts. The shuffle gives a draw new societies of the pool."""
        order = rng.permutation(self.draws * self._replicates)
        repeated = jax.tree.map(lambda leaf: leaf[order // self._replicates], rules)
        if self._pool:
            counts = self._pool.run(repeated, rng)
        else:
            counts = engine.run(repeated, self.scenario, self._schedule, int(rng.integers(2**32))).counts
        return OUTCOMES[self.outcome](counts)[order.argsort()].reshape(self.draws, -1), counts
