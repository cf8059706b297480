"""Synthetic debates from a known law, played by the plain reference."""

import numpy as np
import pandas as pd

from doxasim.surrogate import reference, transition

DISCUSSANT, OPPONENT = np.indices((7, 7))
UPWARD = OPPONENT > DISCUSSANT


def law(accept_up=0.45, accept_down=0.25, reject=0.25, opponent_accept=0.5, opponent_reject=0.1):
    rates = np.where(UPWARD, accept_up, accept_down), reject, opponent_accept, opponent_reject
    return transition.Params(*(np.broadcast_to(rate, (7, 7)) for rate in rates))


def table(params):
    return np.asarray(transition.table(params), dtype=float)


def debates(params, scenario, sweeps, seed, mutual=True):
    rng = np.random.default_rng(seed)
    played = reference.debates(table(params), scenario.realise(rng), sweeps, rng, mutual=mutual, synchronous=not mutual)
    return pd.DataFrame(played)


def runs(params, scenario, sweeps, seeds):
    """A tidy table of several runs."""
    return pd.concat(debates(params, scenario, sweeps, seed).assign(run=f"run{seed}", repeat=seed) for seed in seeds)
