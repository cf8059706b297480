"""Synthetic runs of any pairwise rule in a fully mixed population, played without any of the package's code."""

import numpy as np
import pandas as pd


def table(rule, start, sweeps, runs, labels=None, seed=0):
    """`rule(own, other, rng)` gives both opinions afterwards. `labels` has how each opinion is written."""
    rng, rows, agents = np.random.default_rng(seed), [], len(start)
    for run in range(runs):
        opinions = list(start)
        for sweep in range(sweeps):
            for agent in rng.permutation(agents):
                other = (agent + rng.integers(1, agents)) % agents
                before = opinions[agent], opinions[other]
                opinions[agent], opinions[other] = rule(*before, rng)
                rows.append((f"run{run}", run, sweep, *before, opinions[agent], opinions[other]))
    opinions = ["discussant_opinion", "opponent_opinion", "discussant_after", "opponent_after"]
    rows = pd.DataFrame(rows, columns=["run", "repeat", "sweep", *opinions])
    return rows if labels is None else rows.assign(**{name: np.take(labels, rows[name]) for name in opinions})


def step_toward(own, other, rng):
    chance = 0.5 if other > own else 0.15
    return own + np.sign(other - own) * (rng.random() < chance), other


def adopt(own, other, rng):
    return other if rng.random() < (0.5 if other == 1 else 0.15) else own, other


def meet_halfway(own, other, rng):
    """The discussant may jump to the middle, and the opponent then follows half of the time."""
    if rng.random() < 0.6:
        return own, other
    middle = (own + other) // 2
    return middle, middle if rng.random() < 0.5 else other
