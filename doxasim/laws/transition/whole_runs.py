"""Infers unlisted steps from runs that list only steps toward and their time-averaged population.

The likelihood of such an average cannot be written down, so the engine stands in for it and replays each run under
proposed rates. The accept rates keep the posterior that their counts gave them, so no evidence counts twice.
"""

import os
from collections.abc import Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import NamedTuple

import jax
import numpy as np
from numpy.typing import NDArray
from scipy import special

from doxasim import progress
from doxasim.calibrate import ensemble_kalman
from doxasim.laws.transition import pairs, run_tables
from doxasim.laws.transition.model import Priors
from doxasim.records.protocols import Protocol
from doxasim.records.runs import DebateRun
from doxasim.records.scale import Scale
from doxasim.society.scenario import Scenario
from doxasim.surrogate import engine
from doxasim.surrogate.rules import Tabulated

Values = dict[str, NDArray]

_LEAST_MEMBERS = 1000
_QUANTILES = 20_000


class WholeRun(NamedTuple):
    scenario: Scenario
    sweeps: int
    average_shares: NDArray

    @classmethod
    def of(cls, run: DebateRun) -> "WholeRun":
        return cls(Scenario.of(run), run.sweeps, run.average_shares)


class Unlisted:
    """The parameters that toward counts leave open, in coordinates in which their prior is standard normal."""

    def __init__(self, given: Priors, scale: Scale, mutual: bool, several_runs: bool) -> None:
        self._pairs = pairs.of(scale)
        self._rates = ("reject", "opponent_moves", "opponent_toward") if mutual else ("reject",)
        names = [f"{rate}_{part}" for rate in self._rates for part in ("mean", "drift")]
        names += ["unlisted_scale", "lasting"] if several_runs else ["unlisted_scale"]
        self._sorted = {name: np.sort(given[name].sample(jax.random.key(0), (_QUANTILES,))) for name in names}
        self.size = len(names) + len(self._rates) * self._pairs.size

    def law(self, points: NDArray, listed: Mapping[str, NDArray]) -> Values:
        """From (draw, `size`), and as many draws of the listed rates."""
        pooling, by_pair = np.split(points, [len(self._sorted)], axis=1)
        places = special.ndtr(pooling.T) * (_QUANTILES - 1)
        values = {
            name: np.interp(at, np.arange(_QUANTILES), self._sorted[name])
            for name, at in zip(self._sorted, places, strict=True)
        }
        chances = []
        for rate, own in zip(self._rates, np.split(by_pair, len(self._rates), axis=1), strict=True):
            centre = values[f"{rate}_mean"] + values[f"{rate}_drift"] * self._pairs.upward[:, None]
            chances.append(special.expit(centre + values["unlisted_scale"] * own.T).T)
        reject, *answer = chances
        accept = listed["accept"]
        values["reject"] = (1 - accept) * (reject if accept.ndim == reject.ndim else reject[:, None])
        if answer:
            moves, toward = answer
            values |= {"opponent_accept": moves * toward, "opponent_reject": moves * (1 - toward)}
        return {**listed, **values}


def infer(values: Values, runs: Sequence[WholeRun], protocol: Protocol, given: Priors, seed: int) -> Values:
    """Add the unlisted rates to `values`, which are draws (chain, draw, ...) of the accept rates."""
    rng, scale = np.random.default_rng([seed, 2]), runs[0].scenario.scale
    chains, draws = values["accept"].shape[:2]
    members = max(chains * draws, _LEAST_MEMBERS)
    unlisted = Unlisted(given, scale, protocol.moves_others, several_runs="spread" in values)
    listed: Values = {
        name: np.concatenate(values[name])[np.arange(members) % (chains * draws)]
        for name in ("accept", "spread")
        if name in values
    }
    replays = [engine.Replays(run.scenario, run.sweeps, [seed, index]) for index, run in enumerate(runs)]

    def law_of(points: NDArray) -> Values:
        return unlisted.law(points, {name: value[: len(points)] for name, value in listed.items()})

    def simulate(points: NDArray) -> NDArray:
        law = law_of(points)

        def one(replay: engine.Replays, rng: np.random.Generator) -> NDArray:
            return _below(replay.average(Tabulated.of(run_tables.draw(law, scale, rng), protocol, scale), rng))

        return np.stack(list(pool.map(one, replays, rng.spawn(len(runs)))), axis=1)

    with (
        progress.task("Replaying whole runs", ensemble_kalman.STEPS) as advance,
        ThreadPoolExecutor(os.cpu_count()) as pool,
    ):
        real = _below(np.array([run.average_shares for run in runs]))
        start = rng.normal(size=(members, unlisted.size))
        law = law_of(ensemble_kalman.condition(start, simulate, real, advance))
    return values | {name: x[: chains * draws].reshape(chains, draws, *x.shape[1:]) for name, x in law.items()}


def _below(shares: NDArray) -> NDArray:
    """The distribution function, whose differences add up to the score."""
    return np.cumsum(shares, axis=-1)[..., :-1]
