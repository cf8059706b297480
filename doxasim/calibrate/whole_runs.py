"""Infers unlisted steps from runs that list only steps toward and their time-averaged population.

The likelihood of such an average cannot be written down, so the engine stands in for it: it replays each run
under proposed rates, and a proposal is as likely as its replays are near the real average. The accept rates
keep the posterior that their counts gave them, so no evidence counts twice.

Averages cannot tell pairs apart, so each unlisted rate has one value upward and one downward.
"""

import os
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import jax
import numpy as np
from numpy.typing import NDArray
from scipy import special

from doxasim import progress
from doxasim.calibrate import emulated_smc, priors, run_tables
from doxasim.calibrate.transition_model import UPWARD, Priors
from doxasim.records.debates import DebateRun
from doxasim.records.scale import distance
from doxasim.surrogate import engine
from doxasim.surrogate.rules import Tabulated
from doxasim.surrogate.scenario import Scenario

Values = dict[str, NDArray]

_REPLAYS = 20
# A real average is a replay's plus a heavy-tailed error of about this size, in scale steps. The tail keeps
# one run that no rates explain from deciding them all.
_ERROR = 0.15
_TAIL = 2.5


def infer(values: Values, runs: Sequence[DebateRun], mutual: bool, given: Priors, seed: int) -> Values:
    """Add the unlisted rates to `values`, which are draws (chain, draw, ...) of the accept rates."""
    rng = np.random.default_rng([seed, 2])
    rates = ("reject", "opponent_moves", "opponent_toward") if mutual else ("reject",)
    names = [f"{rate}_{part}" for rate in rates for part in ("mean", "drift")] + ["lasting"] * ("spread" in values)
    chains, draws = values["accept"].shape[:2]
    listed = {name: values[name].reshape(chains * draws, -1) for name in ("accept", "spread") if name in values}
    replays = [(engine.Replays(Scenario.of(run), run.sweeps, seed), run.average_shares) for run in runs]

    def simulate(points: NDArray) -> NDArray:
        chosen = rng.integers(chains * draws, size=len(points) * _REPLAYS)
        proposed = dict(zip(names, np.repeat(points, _REPLAYS, axis=0).T, strict=True))
        law = _law({name: value[chosen] for name, value in listed.items()} | proposed)
        rules = Tabulated.of(run_tables.draw(law, rng), mutual)

        def one(replay: tuple[engine.Replays, NDArray], rng: np.random.Generator) -> NDArray:
            apart = distance(replay[0].average_shares(rules, rng), replay[1]).reshape(len(points), _REPLAYS)
            return np.log(np.mean((1 + (apart / _ERROR) ** 2) ** -_TAIL, axis=1))

        return np.sum(list(pool.map(one, replays, rng.spawn(len(replays)))), axis=0)

    @jax.jit
    def log_prior(points: NDArray) -> Any:
        return sum(priors.log_prob(given[name], column) for name, column in zip(names, points.T, strict=True))

    keys = jax.random.split(jax.random.key(seed), len(names))
    start = [given[name].sample(key, (emulated_smc.PARTICLES,)) for name, key in zip(names, keys, strict=True)]
    with (
        progress.task("Replaying whole runs", len(emulated_smc.TEMPERATURES)) as advance,
        ThreadPoolExecutor(os.cpu_count()) as pool,
    ):
        points = emulated_smc.sample(
            np.array(start, dtype=float).T, lambda x: np.asarray(log_prior(x)), simulate, chains * draws, rng, advance
        )
    return _law(values | dict(zip(names, points.T.reshape(-1, chains, draws), strict=True)))


def _law(values: Values) -> Values:
    def rate(name: str) -> NDArray:
        return special.expit(values[f"{name}_mean"][..., None] + values[f"{name}_drift"][..., None] * UPWARD)

    law = values | {"reject": (1 - values["accept"]) * rate("reject")}
    if "opponent_moves_mean" in values:
        moves, toward = rate("opponent_moves"), rate("opponent_toward")
        law |= {"opponent_accept": moves * toward, "opponent_reject": moves * (1 - toward)}
    return law
