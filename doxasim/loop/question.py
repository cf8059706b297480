"""The question that the loop answers, and its forecast with the uncertainty that more data can remove."""

from collections.abc import Mapping, Sequence
from functools import cached_property
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from doxasim.calibrate.fit import Fit
from doxasim.calibrate.law import Draws
from doxasim.errors import InputError, require_choice, require_count
from doxasim.forecast import outcomes, rules, tipping
from doxasim.forecast.bands import Band
from doxasim.protocols import Protocol
from doxasim.scales.grid import Grid
from doxasim.society.scenario import Scenario
from doxasim.surrogate import engine, paths
from doxasim.surrogate.replays import Replays
from doxasim.surrogate.rules import Rule

_MOST_DRAWS, _LEAST_DRAWS = 500, 40
LARGE_DRAWS = 64
_MOST_REPLICATES, _WITHOUT_CHANCE = 12, 500_000
_MOST_PASSES = 30
_WORK_PER_ROUND = 2 * 10**8
# In meetings of two: the time that an agent takes to read its neighbours, and that of making a society.
_WORK_OF_A_READING, _WORK_OF_A_START = 100, 20_000
_RUNS_OF_A_SEARCH = 8
FINAL_SHARE, TIPPING = "final_share", "tipping_threshold"
_OF_FREE_AGENTS = ("minority_survival", *outcomes.OUTCOMES)
OUTCOMES = ("final_mean", "average_mean", *_OF_FREE_AGENTS, FINAL_SHARE, TIPPING)


class Responder(NamedTuple):
    """Posterior draws of one law under one wording, ready to run on the question's society."""

    rule: Rule
    scenario: Scenario
    """With its agents' traits in the terms of the law."""
    personas: NDArray
    """For each persona of the LLM agents, the number by which the law knows it."""

    def first(self, draws: int) -> "Responder":
        """Keep at most so many of the draws."""
        return self._replace(rule=self.rule.take(np.arange(min(draws, self.rule.draws))))

    def told(self, known_as: NDArray, rng: np.random.Generator) -> NDArray:
        """Map the fitted law's persona numbers to rows of the LLM's personas, at random where several match."""
        order, drawn = rng.permutation(len(self.personas)), np.zeros(self.personas.max() + 1, int)
        drawn[self.personas[order]] = order
        return drawn[known_as]


class Estimate(NamedTuple):
    """The posterior mean and credible interval of the expected outcome. The interval excludes run-to-run noise."""

    mean: float
    low: float
    high: float
    by_draw: NDArray

    def widened(self, times: float) -> "Estimate":
        """Return the estimate with an interval so many times as wide."""
        low, high = (self.mean + times * (bound - self.mean) for bound in (self.low, self.high))
        return self._replace(low=low, high=high)


class Question:
    """The outcome that the loop forecasts for one society, with the simulation effort that a round spends on it."""

    def __init__(
        self, scenario: Scenario, sweeps: int, outcome: str, protocol: Protocol, seed: int, opinion: int = -1
    ) -> None:
        """`opinion` is the one whose final share may be asked for."""
        require_choice("outcome", outcome, OUTCOMES)
        if outcome.endswith("_mean") and not scenario.scale.ordered:
            raise InputError(f"Choices have no mean. Ask for another outcome than {outcome}, such as {FINAL_SHARE}.")
        self.scenario, self.sweeps, self.outcome = scenario, require_count("sweeps", sweeps), outcome
        self._opinion, self._seed = opinion, seed
        is_plain = scenario.committed is None and scenario.traits is None
        self._protocol, self._is_large = protocol, scenario.agents >= paths.LEAST_AGENTS
        self._pool = Replays(scenario, self.sweeps, seed) if is_plain and not self._is_large else None

        work = scenario.agents * self.sweeps * (_WORK_OF_A_READING if protocol.seats == 1 else 1)
        work = (work + (0 if self._pool else _WORK_OF_A_START)) * (_RUNS_OF_A_SEARCH if outcome == TIPPING else 1)
        runs = _WORK_PER_ROUND // work
        self.draws = int(np.clip(runs // 4, _LEAST_DRAWS, _MOST_DRAWS))
        self._replicates = int(np.clip(runs // self.draws, 2, _MOST_REPLICATES))
        self._passes = int(np.clip(runs // (self.draws * self._replicates), 1, _MOST_PASSES))
        if self._is_large:
            # Chance is then a small part of an outcome, and in a very large society too small to take out.
            self.draws, self._passes = LARGE_DRAWS, 1
            self._replicates = 2 if scenario.agents < _WITHOUT_CHANCE else 1

    @cached_property
    def rehearsal(self) -> "Question":
        """The same question of a society that is small enough for brief rounds."""
        smaller = self.scenario.at_most(paths.LEAST_AGENTS)
        if smaller is self.scenario:
            return self
        return Question(smaller, self.sweeps, self.outcome, self._protocol, self._seed, self._opinion)

    def responder(self, fit: Fit, conditions: Mapping[str, str], place: int = 0) -> Responder:
        """Take posterior draws of a fit's law under these conditions. `place` offsets the seed of the draws."""
        rule, scenario = rules.from_fit(fit, self.scenario, Draws(self.draws, (self._seed + place) % 2**32), conditions)
        given = self.scenario.traits
        personas = np.zeros(len(given.personas) if given else 1, int)
        if given and scenario.traits:
            personas[given.rows] = scenario.traits.rows
        return Responder(rule, scenario, personas)

    def responders(self, fit: Fit) -> list[Responder]:
        """Take draws of the law of each wording in a fit."""
        return [
            self.responder(part, stated, place)
            for place, part in enumerate(fit.parts or [fit])
            for stated in part.conditions.drop_duplicates().to_dict("records") or [{}]
        ]

    def within_reach(self, answer: Estimate) -> Estimate:
        """Cut an interval down to the values that the outcome can take."""
        low, high = self.scenario.scale.values[[0, -1]] if self.outcome.endswith("_mean") else (0, 1)
        return answer._replace(low=max(answer.low, float(low)), high=min(answer.high, float(high)))

    def answer(self, laws: Sequence[Responder], rng: np.random.Generator, distinct: int = _MOST_DRAWS) -> Estimate:
        """Forecast the outcome's mean over these laws, whose fit has `distinct` posterior draws.

        Each draw is run again and again, until the draws differ by clearly more than their runs' chance.
        """
        values = np.empty((self.draws, 0))
        for _ in range(self._passes):
            values = np.hstack([values, np.mean([self._outcomes(law, rng) for law in laws], axis=0)])
            by_draw, chance = values.mean(axis=1), values.var(axis=1).mean() / max(values.shape[1] - 1, 1)
            total = max(by_draw.var(ddof=1), 1e-12)
            if total > 1.5 * chance:
                break
        # A difference below its own standard error is not known to be that small.
        lasting = max(total - chance, total * np.sqrt(2 / self.draws))
        bounds = Band(min(self.draws, distinct)).bounds(by_draw)
        low, high = by_draw.mean() + np.sqrt(lasting / total) * (bounds - by_draw.mean())
        # A few draws far from all others can pull the mean out of the interval.
        return Estimate(mean := float(by_draw.mean()), min(float(low), mean), max(float(high), mean), by_draw)

    def _outcomes(self, law: Responder, rng: np.random.Generator) -> NDArray:
        """Run each draw a few times, and return the outcomes by (draw, run)."""
        # The shuffle gives a draw new societies of the pool in each pass.
        order = rng.permutation(self.draws * self._replicates)
        schedule = engine.Schedule(self.sweeps, shared=paths.can_share(law.scenario, rewires=False))
        draws, seed = order // self._replicates, int(rng.integers(2**32))
        if self.outcome == TIPPING:
            found = tipping.thresholds(law.rule.take(draws), law.scenario, schedule, seed)
            values = np.nan_to_num(found, nan=tipping.MOST)
        elif self._pool:
            values = self._measure(law.rule.grid, self._pool.run(law.rule, rng, draws))
        else:
            kept = engine.run(law.rule.take(draws), law.scenario, schedule, seed)
            # As in a forecast, committed agents are no part of an outcome.
            free = kept.free if self.outcome in _OF_FREE_AGENTS else None
            values = self._measure(law.rule.grid, kept.counts if free is None else free)
        return values[order.argsort()].reshape(self.draws, -1)

    def _measure(self, grid: Grid, counts: NDArray) -> NDArray:
        """Return the outcome of each run, from its counts by (run, sweep, group, point)."""
        if self.outcome == "minority_survival":
            return outcomes.survival(grid.scale, _shares(grid.coarse(counts[:, [0, -1], -1])))
        shares = _shares(counts.sum(axis=(1, 2)) if self.outcome == "average_mean" else counts[:, -1].sum(axis=1))
        if self.outcome in outcomes.OUTCOMES:
            return outcomes.classify(grid.scale, grid.coarse(shares)) == outcomes.OUTCOMES.index(self.outcome)
        return grid.coarse(shares)[:, self._opinion] if self.outcome == FINAL_SHARE else shares @ grid.values


def _shares(counts: NDArray) -> NDArray:
    return counts / np.maximum(counts.sum(axis=-1, keepdims=True), 1)
