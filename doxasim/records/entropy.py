"""The entropy of a probe's answers, in nats: its bounds, and what it says of the next shift."""

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from doxasim.libraries import special
from doxasim.records.experiments import Experiment
from doxasim.scales.scale import Scale

_BINS = 20
_RESAMPLES = 500
_LEAST_IN_BIN = 10


def from_probabilities(answers: NDArray) -> NDArray:
    """Return the entropy of probabilities that lie along the last axis."""
    return special.entr(answers).sum(axis=-1)


def least(scale: Scale, opinion: NDArray) -> NDArray:
    """Return the least entropy that this mean opinion allows, which has all mass on two answers."""
    low, high = scale.values[np.array(np.triu_indices(scale.size, 1))]
    upper = (np.clip(opinion, scale.low, scale.values[-1])[..., None] - low) / (high - low)
    # A pair of answers that the opinion does not lie between gives minus infinity.
    return np.abs(special.entr(upper) + special.entr(1 - upper)).min(axis=-1)


def greatest(scale: Scale, opinion: NDArray) -> NDArray:
    """Return the greatest entropy that this mean opinion allows, which is that of the Gibbs distribution."""
    gibbs = special.softmax(np.linspace(-20, 20, 8001)[:, None] * scale.values, axis=1)
    return np.interp(opinion, gibbs @ scale.values, from_probabilities(gibbs), left=0, right=0)


def next_shift_variance(data: Experiment, seed: int = 0) -> pd.DataFrame:
    """Return the variance of the next shift in even bins of entropy, with 95% intervals that resample discussions.

    The first round is left out, as the influence law leaves entropy out of it.
    """
    stored = Experiment.load(data).stored
    entropy, shift = stored["entropy"].values[:, 1:-1], np.diff(stored["opinion"].values, axis=1)[:, 1:]
    known = np.isfinite(entropy + shift)
    discussion, entropy, shift = np.nonzero(known)[0], entropy[known], shift[known]
    where = np.digitize(entropy, np.histogram_bin_edges(entropy, _BINS)[1:-1])
    sums = np.zeros((len(known), _BINS, 4))
    np.add.at(sums, (discussion, where), np.column_stack([np.ones(len(shift)), shift, shift**2, entropy]))
    sums = sums[:, sums[..., 0].sum(axis=0) >= _LEAST_IN_BIN]

    def variance(totals: NDArray) -> NDArray:
        count = np.maximum(totals[..., 0], 2)
        return (totals[..., 2] - totals[..., 1] ** 2 / count) / (count - 1)

    rng, totals = np.random.default_rng(seed), sums.sum(axis=0)
    weights = (np.bincount(rng.integers(len(sums), size=len(sums)), minlength=len(sums)) for _ in range(_RESAMPLES))
    low, high = np.quantile([variance(np.tensordot(weight, sums, 1)) for weight in weights], [0.025, 0.975], axis=0)
    columns = {"entropy": totals[:, 3] / totals[:, 0], "shifts": totals[:, 0], "variance": variance(totals)}
    return pd.DataFrame(columns | {"low": low, "high": high})
