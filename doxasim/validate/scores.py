"""Scores of an ensemble forecast, whose members lie along the first axis."""

import numpy as np
from numpy.typing import NDArray

from doxasim.forecast.bands import Band
from doxasim.scales.grid import Grid

REPLAYS = ("crps_plain_replay", "crps_matched_replay")
FURTHER = {"agent_crps": "each agent's own opinion", "same_side_crps": "the ties within one side"}
"""The scores that only some runs have, with what they are of. Each has a baseline that ends in `_no_change`."""


def crps(ensemble: NDArray, real: NDArray) -> NDArray:
    """Return the continuous ranked probability score, by the estimator that is unbiased for any number of members."""
    members = len(ensemble)
    ranks = 2 * np.arange(members) - members + 1
    apart = np.tensordot(ranks, np.sort(ensemble, axis=0), 1) / (members * max(members - 1, 1))
    return np.abs(ensemble - real).mean(axis=0) - apart


def randomised_pit(ensemble: NDArray, real: NDArray, rng: np.random.Generator) -> NDArray:
    """Return the real value's rank from 0 to 1, with ties broken at random. It is uniform if the forecast is right."""
    below, ties = (ensemble < real).sum(axis=0), (ensemble == real).sum(axis=0)
    return (below + rng.random(np.shape(real)) * (ties + 1)) / (len(ensemble) + 1)


def crps_of_shares(grid: Grid, ensemble: NDArray, real: NDArray) -> NDArray:
    """Score distributions of opinions, which lie on the last axis, in the units of the scale.

    This sums the CRPS of the share at or below each threshold. Among choices it is half the sum over their shares.
    For one member it equals `Scale.distance`.
    """
    if not grid.scale.ordered:
        return crps(ensemble, real).sum(axis=-1) / 2
    at_or_below = (np.cumsum(shares, axis=-1)[..., :-1] for shares in (ensemble, real))
    return crps(*at_or_below).sum(axis=-1) * grid.scale.step / grid.per_step


def crps_of_opinions(grid: Grid, ensemble: NDArray, real: NDArray) -> NDArray:
    """Score single opinions, which are points of the grid, as `crps_of_shares` would score a society of one agent."""
    total, holds = np.zeros(real.shape), np.less_equal if grid.scale.ordered else np.equal
    for point in range(grid.size):
        chance = holds(ensemble, point).mean(axis=0)
        total += (chance - holds(real, point)) ** 2 - chance * (1 - chance) / max(len(ensemble) - 1, 1)
    return total / (grid.per_step / grid.scale.step if grid.scale.ordered else 2)


def band_scores(grid: Grid, band: Band, ensemble: NDArray, real: NDArray, slack: float = 0) -> dict[str, float]:
    """Measure how often the bands of these shares hold the real ones to within `slack`, and how wide they are."""

    def holds_and_width(draws: NDArray, truth: NDArray) -> tuple[NDArray, NDArray]:
        low, high = band.bounds(draws)
        return (low - slack - 1e-9 <= truth) & (truth <= high + slack + 1e-9), high - low

    holds, width = holds_and_width(grid.summaries(ensemble), grid.summaries(real))
    holds_share, share_width = holds_and_width(grid.coarse(ensemble), grid.coarse(real))
    # An opinion that nobody holds, in the forecast or in the real run, is no success.
    at_stake, mean = (share_width > 0) | ~holds_share, ensemble.mean(axis=0)
    return {
        "coverage_90": holds.mean(),
        "width_90": width.mean(),
        "share_coverage_90": holds_share[at_stake].mean() if at_stake.any() else np.nan,
        "draws_from_mean": grid.scale.distance(ensemble, mean).mean() / grid.per_step,
        "real_from_mean": grid.scale.distance(real, mean).mean() / grid.per_step,
    }
