"""Simulation-based calibration of the whole-run method, on synthetic runs.

python benchmarks/whole_run_ranks.py [FITS]

Each trial draws the unlisted rates from their prior and the accept rates from the fit `llama3.1`, runs six societies,
and infers the unlisted rates from their time-averaged shares. The truth's rank among the draws should be uniform.
"""

import sys

import numpy as np
from scipy import stats

from doxasim.calibrate import ensemble_kalman, priors
from doxasim.laws.table import open_fit
from doxasim.laws.transition import model, run_tables, whole_runs
from doxasim.netgen import Homophily
from doxasim.records.protocols import MUTUAL
from doxasim.records.scale import DEBATE_SCALE
from doxasim.society.scenario import Scenario
from doxasim.surrogate import engine
from doxasim.surrogate.rules import Tabulated

SWEEPS, DRAWS = 20, 400
SCENARIOS = [
    Scenario(Homophily(100, 3, minority, homophily), reverse=reverse)
    for minority, reverse in ((0.5, False), (0.1, False), (0.1, True))
    for homophily in (0.0, 0.5)
]
GIVEN = {name: priors.parse(text) for name, text in model.DEFAULT_PRIORS.items()}


def observed(truth, scenario, rng):
    """With the mismatch that the likelihood allows for, since that is part of the model."""
    rules = Tabulated.of(run_tables.draw(truth, DEBATE_SCALE, rng), MUTUAL, DEBATE_SCALE)
    shares = engine.Replays(scenario, SWEEPS, rng.integers(2**32)).average(rules, rng)[0]
    mismatch = rng.normal(0, ensemble_kalman.MISMATCH, DEBATE_SCALE.size)
    mismatch[-1] = 0  # The shares still add up to 1.
    below = np.cumsum(shares) + mismatch
    return whole_runs.WholeRun(scenario, SWEEPS, np.diff(below, prepend=0))


def ranks(listed, unlisted, seed):
    rng = np.random.default_rng(seed)
    chosen = rng.integers(DRAWS, size=1)
    truth = unlisted.law(rng.normal(size=(1, unlisted.size)), {name: x[chosen] for name, x in listed.items()})
    runs = [observed(truth, scenario, rng) for scenario in SCENARIOS]
    drawn = whole_runs.infer({name: x[None] for name, x in listed.items()}, runs, MUTUAL, GIVEN, seed)
    return {
        name: np.mean(drawn[name].reshape(DRAWS, -1).mean(axis=1) < truth[name].mean())
        for name in truth.keys() - listed.keys()
    }


if __name__ == "__main__":
    known = open_fit("llama3.1").draws(DRAWS, seed=0)
    listed = {name: known[name] for name in ("accept", "spread")}
    unlisted = whole_runs.Unlisted(GIVEN, DEBATE_SCALE, mutual=True, several_runs=True)
    trials = [ranks(listed, unlisted, seed) for seed in range(int(sys.argv[1]) if sys.argv[1:] else 100)]
    print("| parameter | mean rank | p of uniform ranks | 90% interval holds |")
    for name in sorted(trials[0]):
        own = np.array([trial[name] for trial in trials])
        uniform, held = stats.kstest(own, "uniform").pvalue, np.mean(abs(own - 0.5) <= 0.45)
        print(f"| {name} | {own.mean():.2f} | {uniform:.3f} | {held:.0%} |")
