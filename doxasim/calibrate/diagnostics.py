"""Bulk ESS, R-hat (Vehtari et al. 2021) and the highest-density interval, for all parameters at once.

They give ArviZ's numbers. Importing that and going through the parameters would take a third of a small fit's time:
see `benchmarks/libraries.py summary`. Draws are by (parameter, chain, draw).
"""

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from doxasim.libraries import special


def hdi(draws: NDArray, share: float) -> tuple[NDArray, NDArray]:
    ordered = np.sort(draws.reshape(len(draws), -1))
    inside = int(share * ordered.shape[1])
    first = (ordered[:, inside:] - ordered[:, : ordered.shape[1] - inside]).argmin(axis=1)
    return ordered[np.arange(len(draws)), first], ordered[np.arange(len(draws)), first + inside]


def ess_and_r_hat(draws: NDArray) -> tuple[NDArray, NDArray]:
    """A parameter that is the same in every draw, such as the rate of a step off the scale, has no R-hat."""
    half = draws.shape[2] // 2
    halves = np.concatenate([draws[..., :half], draws[..., -half:]], axis=1)
    bulk, tails = _normal_scores(halves), _normal_scores(abs(halves - np.median(halves, (1, 2), keepdims=True)))
    with np.errstate(invalid="ignore", divide="ignore"):
        ess, r_hat = _ess(bulk), np.maximum(_r_hat(bulk), _r_hat(tails))
    return np.where(np.ptp(halves, axis=(1, 2)) == 0, halves[0].size, ess), r_hat


def _normal_scores(draws: NDArray) -> NDArray:
    ranks = pd.DataFrame(draws.reshape(len(draws), -1).T).rank().to_numpy().T
    return special.ndtri((ranks - 3 / 8) / (ranks.shape[1] + 1 / 4)).reshape(draws.shape)


def _variances(draws: NDArray) -> tuple[NDArray, NDArray]:
    """Within the chains, and in all."""
    within = draws.var(axis=2, ddof=1).mean(axis=1)
    return within, within * (1 - 1 / draws.shape[2]) + draws.mean(axis=2).var(axis=1, ddof=1)


def _r_hat(draws: NDArray) -> NDArray:
    within, in_all = _variances(draws)
    return np.sqrt(in_all / within)


def _ess(draws: NDArray) -> NDArray:
    """Autocorrelations are summed in pairs for as long as those are positive, and are made to fall (Geyer 1992)."""
    length, (within, in_all) = draws.shape[2], _variances(draws)
    power = abs(np.fft.rfft(draws - draws.mean(axis=2, keepdims=True), 2 * length)) ** 2
    covariance = np.fft.irfft(power.mean(axis=1))[:, : (length - 1) // 2 * 2] / length
    correlation = 1 - (within[:, None] - covariance) / in_all[:, None]
    correlation[:, 0] = 1
    pairs = correlation[:, ::2] + correlation[:, 1::2]
    pairs[:, -1] = 0
    falling = np.minimum.accumulate(pairs, axis=1).clip(0)
    last = correlation[np.arange(len(draws)), 2 * (falling > 0).sum(axis=1)].clip(0)
    return draws[0].size / np.maximum(2 * falling.sum(axis=1) - 1 + last, 1 / np.log10(draws[0].size))
