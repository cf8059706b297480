"""How often the 90% interval of `contrast` holds the true difference.

python benchmarks/contrasts.py [TRUTHS]

Each truth is a game with a pull of its own. A fit of four small runs forecasts a society with and without committed
agents. The true difference comes from plain Python games, written apart from the engine.
"""

import logging
import sys
from functools import cache, partial
from pathlib import Path

import numpy as np

from doxasim import api

sys.path.insert(0, str(Path(__file__).parents[1] / "tests"))
import synthetic_games as made

AGENTS, COMMITTED, SWEEPS, TRUE_RUNS = 40, 6, 4, 300


def true_share(rng, law, committed):
    runs = (made.play(rng, AGENTS, SWEEPS, law=law, start=0, committed=range(committed)) for _ in range(TRUE_RUNS))
    return np.mean([np.array(list(run))[-AGENTS:, 2:].mean() for run in runs])


def one(seed):
    rng = np.random.default_rng(seed)
    chances = cache(partial(made.chances, pull=rng.uniform(0.4, 1.4)))

    def law(memory, *rest):
        return chances(tuple(memory), *rest)

    fit = api.calibrate(api.import_data(made.tables(range(4 * seed, 4 * seed + 4), law=law), choices="a,b"))
    society = {"agents": AGENTS, "start": [1, 0], "sweeps": SWEEPS}
    runs = [api.simulate(fit, **society, committed=x / AGENTS, committed_opinion="b") for x in (0, COMMITTED)]
    found, truth = api.contrast(runs, opinion="b"), true_share(rng, law, COMMITTED) - true_share(rng, law, 0)
    (low, high), single = found["interval"].values, np.ptp(found["single_run"].values)
    print(f"{truth:.3f} in {low:.3f} to {high:.3f}", flush=True)
    return low <= truth <= high, high - low, single


if __name__ == "__main__":
    logging.getLogger("doxasim").setLevel(logging.ERROR)
    held, width, single = np.mean([one(seed) for seed in range(int(sys.argv[1]) if sys.argv[1:] else 40)], axis=0)
    print(f"It holds {held:.0%} of the truths. It is {width:.3f} wide, and the band of single runs {single:.3f}.")
