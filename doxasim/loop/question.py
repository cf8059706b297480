"""The question that the loop answers, and its forecast with the uncertainty that more data can remove."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import NamedTuple

import jax
import numpy as np
from numpy.typing import NDArray

from doxasim.errors import InputError, require_choice, require_count
from doxasim.forecast import outcomes, tipping
from doxasim.forecast.bands import Band
from doxasim.protocols import Protocol
from doxasim.scales.grid import Grid
from doxasim.society.scenario import Scenario
from doxasim.surrogate import engine
from doxasim.surrogate.replays import Replays
from doxasim.surrogate.rules import Rule

_MOST_DRAWS, _LEAST_DRAWS = 500, 40
_MOST_REPLICATES = 12
_MOST_PASSES = 30
_DEBATES_PER_ROUND = 2 * 10**8
_LARGEST_POOLED = 2000
# In debates: the time of one answer of the view protocol, and of making a society that no pool holds.
_WORK_OF_AN_ANSWER, _WORK_OF_A_START = 100, 20_000
_RUNS_OF_A_SEARCH = 8


def _shares(counts: NDArray) -> NDArray:
    return counts / np.maximum(counts.sum(axis=-1, keepdims=True), 1)


def _final_mean(grid: Grid, counts: NDArray) -> NDArray:
    return _shares(counts[:, -1].sum(axis=1)) @ grid.values


def _average_mean(grid: Grid, counts: NDArray) -> NDArray:
    return _shares(counts.sum(axis=(1, 2))) @ grid.values


def _minority_survival(grid: Grid, counts: NDArray) -> NDArray:
    return outcomes.survival(grid.scale, _shares(grid.coarse(counts[:, [0, -1], -1])))


def _final_share(opinion: int, grid: Grid, counts: NDArray) -> NDArray:
    return _shares(grid.coarse(counts[:, -1].sum(axis=1)))[:, opinion]


def _ends_in(outcome: int, grid: Grid, counts: NDArray) -> NDArray:
    return outcomes.classify(grid.scale, _shares(grid.coarse(counts[:, -1].sum(axis=1)))) == outcome


# From counts (run, sweep, group, point) to one number for each run.
_OF_COUNTS: dict[str, Callable[[Grid, NDArray], NDArray]] = {
    "final_mean": _final_mean,
    "average_mean": _average_mean,
    "minority_survival": _minority_survival,
    **{name: partial(_ends_in, index) for index, name in enumerate(outcomes.OUTCOMES)},
}
_OF_FREE_AGENTS = ("minority_survival", *outcomes.OUTCOMES)
FINAL_SHARE, TIPPING = "final_share", "tipping_threshold"
OUTCOMES = (*_OF_COUNTS, FINAL_SHARE, TIPPING)


class Answer(NamedTuple):
    """Of the outcome's expected value. Chance in a single run is averaged out, since no data can remove it."""

    mean: float
    low: float
    high: float
    by_draw: NDArray
    meetings: NDArray | None = None
    """(opinion, opinion): roughly how often these meet."""

    @classmethod
    def mean_of(cls, answers: Sequence["Answer"]) -> "Answer":
        """Of answers whose errors are independent."""
        means, lows, highs = np.array([answer[:3] for answer in answers]).T
        below, above = (np.linalg.norm(bounds - means) / len(answers) for bounds in (lows, highs))
        by_draw = np.mean([answer.by_draw for answer in answers], axis=0)
        return cls(float(means.mean()), float(means.mean() - below), float(means.mean() + above), by_draw)


class Question:
    def __init__(
        self, scenario: Scenario, sweeps: int, outcome: str, protocol: Protocol, seed: int, opinion: int = -1
    ) -> None:
        """`opinion` is the one whose final share may be asked for."""
        require_choice("outcome", outcome, OUTCOMES)
        if outcome.endswith("_mean") and not scenario.scale.ordered:
            raise InputError(f"Choices have no mean. Ask for another outcome than {outcome}, such as {FINAL_SHARE}.")
        self.scenario, self.sweeps, self.outcome = scenario, require_count("sweeps", sweeps), outcome
        self._opinion, self._grid = opinion, protocol.grid(scenario.scale)
        small = protocol.is_debate and scenario.agents <= _LARGEST_POOLED
        self._pool = Replays(scenario, self.sweeps, seed) if small and protocol.moves_others else None

        work = scenario.agents * self.sweeps
        if protocol.is_game or protocol.reads:
            work = work * (_WORK_OF_AN_ANSWER if protocol.reads else 1) + _WORK_OF_A_START
        if outcome == TIPPING:
            work *= _RUNS_OF_A_SEARCH
        runs = _DEBATES_PER_ROUND // work
        self.draws = int(np.clip(runs // 4, _LEAST_DRAWS, _MOST_DRAWS))
        self._replicates = int(np.clip(runs // self.draws, 2, _MOST_REPLICATES))
        self._passes = int(np.clip(runs // (self.draws * self._replicates), 1, _MOST_PASSES))

    def answer(
        self, rules: Rule, rng: np.random.Generator, scenario: Scenario | None = None, band: Band | None = None
    ) -> Answer:
        """Each draw is run again and again, until the draws differ by clearly more than their runs' chance.

        `scenario` is the question's own, with its traits in the terms of the law. `band` is needed if the draws
        repeat a few laws.
        """
        values = np.empty((self.draws, 0))
        for _ in range(self._passes):
            more, counts = self._runs(rules, scenario or self.scenario, rng)
            values = np.hstack([values, more])
            by_draw, chance = values.mean(axis=1), values.var(axis=1, ddof=1).mean() / values.shape[1]
            total = max(by_draw.var(ddof=1), 1e-12)
            if total > 1.5 * chance:
                break
        # A difference below its own standard error is not known to be that small.
        lasting = max(total - chance, total * np.sqrt(2 / self.draws))
        bounds = (band or Band(self.draws)).bounds(by_draw)
        low, high = by_draw.mean() + np.sqrt(lasting / total) * (bounds - by_draw.mean())
        answer = Answer(float(by_draw.mean()), float(low), float(high), by_draw)
        if counts is None:
            return answer
        shares = _shares(self._grid.coarse(counts[: self.draws].sum(axis=2))).reshape(-1, self.scenario.scale.size)
        return answer._replace(meetings=shares.T @ shares)

    def _runs(self, rules: Rule, scenario: Scenario, rng: np.random.Generator) -> tuple[NDArray, NDArray | None]:
        """Outcomes by (draw, replicate), and the runs' counts. The shuffle gives a draw new societies of the pool."""
        order = rng.permutation(self.draws * self._replicates)
        repeated = jax.tree.map(lambda leaf: leaf[order // self._replicates], rules)
        schedule, counts = engine.default_schedule(rules, scenario.agents, self.sweeps), None
        if self.outcome == TIPPING:
            found = tipping.thresholds(repeated, scenario, schedule, int(rng.integers(2**32)))
            values = np.nan_to_num(found, nan=tipping.MOST)
        else:
            if self._pool:
                counts = judged = self._pool.run(repeated, rng)
            else:
                kept = engine.run(repeated, scenario, schedule, int(rng.integers(2**32)))
                counts = judged = kept.counts
                # As in a forecast, committed agents are no part of an outcome.
                if self.outcome in _OF_FREE_AGENTS and kept.free is not None:
                    judged = kept.free
            values = _OF_COUNTS.get(self.outcome, partial(_final_share, self._opinion))(self._grid, judged)
        return values[order.argsort()].reshape(self.draws, -1), counts
