"""Posterior-predictive checks: some statistics of each held-out unit, pooled, and placed on their forecast."""

import re

import numpy as np
import xarray as xr
from numpy.typing import NDArray

from doxasim.forecast import outcomes
from doxasim.records import files
from doxasim.scales.scale import Scale

# With five checks, one of a right forecast's is flagged about one time in twenty.
FLAGGED = 0.01
CONSENSUS = 3
"""The place of the check that counts the sweeps or rounds without a consensus, up to the first or to the end."""
WITHOUT_CONSENSUS = "time without consensus"
_OF_WINNER = ["wins of the favourite", "time to lead for good"]
_OPPOSITES = {"high": "low", "late": "early", "often": "seldom"}
# How a failed check is told after "The forecast". If the forecast's value is too small, the word after "too" turns.
_FAULT = "puts the {name} too high: at {0:.3g}, and real {unit}s have {1:.3g}"
_OWN_FAULTS = {
    WITHOUT_CONSENSUS: "reaches a consensus too late: after {0:.1f} {step}s, and real {unit}s do after {1:.1f}",
    _OF_WINNER[0]: "lets its favourite win too often: in {0:.0%} of its draws, against {1:.0%} of real runs",
    _OF_WINNER[1]: "settles too late: the winner takes the lead for good at sweep {0:.1f}, and in real runs at {1:.1f}",
}


def population_statistics(
    scale: Scale, shares: NDArray, start: NDArray, averaged: bool, times: NDArray | None = None
) -> NDArray:
    """Compute mean, spread, polarisation, time to consensus and drift from shares by (..., sweep, opinion).

    A time average has one row, and shows nothing of a consensus. Choices have no mean: their centre is the share of
    the one that led at the start, and their spread is the chance that two agents differ.
    """
    sweeps = shares.shape[-2]
    weights = scale.values if scale.ordered else np.eye(scale.size, dtype=int)[start.argmax()]
    centre = shares @ weights
    time = np.nan_to_num(outcomes.consensus_time(scale, shares), nan=sweeps)
    if times is not None:
        time = times[np.minimum(time, sweeps - 1).astype(int)] + (time == sweeps)
    early = 0 if averaged else max(1, sweeps // 5)
    statistics = [
        centre.mean(axis=-1),
        outcomes.spread(scale, shares).mean(axis=-1),
        outcomes.polarisation(scale, shares).mean(axis=-1),
        np.full_like(time, np.nan) if averaged else time,
        centre[..., early] - start @ weights,
    ]
    return np.stack(statistics, axis=-1)


def winner_statistics(shares: NDArray, favourite: int) -> NDArray:
    """Say by (..., check) whether the favourite ends most common in these shares, and since when the winner has led."""
    leader = shares[..., 1:, :].argmax(axis=-1)
    behind = leader != leader[..., -1:]
    since = 1 + (behind * np.arange(1, leader.shape[-1] + 1)).max(axis=-1)
    return np.stack([leader[..., -1] == favourite, since], axis=-1)


def discussion_statistics(scale: Scale, opinion: NDArray) -> NDArray:
    """Compute final mean, spread, polarisation, time to agree and drift from opinions by (..., round, role)."""
    near, middle, end = scale.length / 8, scale.values.mean(), opinion[..., -1, :]
    agree = np.abs(opinion[..., 0] - opinion[..., 1]) < near
    statistics = [
        end.mean(axis=-1),
        end.std(axis=-1),
        (end.min(axis=-1) < middle - near) & (end.max(axis=-1) > middle + near),
        np.where(agree.any(axis=-1), agree.argmax(axis=-1), agree.shape[-1]),
        (opinion[..., 1, :] - opinion[..., 0, :]).mean(axis=-1),
    ]
    return np.stack(statistics, axis=-1)


def pooled(scores: xr.Dataset, unit: str, scale: Scale) -> xr.Dataset:
    """Replace each unit's `check_real` and `check_forecast` by their means, with a two-tailed p-value."""
    real, forecast = scores["check_real"].mean(unit), scores["check_forecast"].mean(unit)
    tail = np.minimum((forecast <= real + 1e-6).sum("draw"), (forecast >= real - 1e-6).sum("draw"))
    p = np.minimum(2 * (tail + 1) / (forecast.sizes["draw"] + 1), 1)
    means = {"check_real": real, "check_forecast": forecast, "check_p": xr.where(real.notnull(), p, np.nan)}
    centre = "mean opinion" if scale.ordered else "share of the first leader"
    names = [centre, "spread", "polarisation", WITHOUT_CONSENSUS, "drift", *_OF_WINNER]
    checked = scores.assign(means).assign_coords(check=names[: scores.sizes["check"]])
    return without_idle(checked.assign_attrs(scale=scale.to_json()))


def without_idle(validation: xr.Dataset) -> xr.Dataset:
    """Set the p-value of the consensus check to NaN where that check is uninformative.

    That is so if every draw has the real value, or if no consensus came and the forecast was not sure of one.
    """
    real, p = validation["check_real"].copy(), validation["check_p"].copy()
    if never_agreed(validation) and not p[CONSENSUS] < FLAGGED:
        real[CONSENSUS] = np.nan
    if not (abs(validation["check_forecast"] - real).isel(check=CONSENSUS) > 1e-6).any():
        p[CONSENSUS] = np.nan
    return validation.assign(check_real=real, check_p=p)


def never_agreed(validation: xr.Dataset) -> bool:
    """Say whether no held-out unit reached a consensus. Runs that give only a time average cannot tell."""
    if "round" in validation.dims:
        return not validation["check_real"][CONSENSUS] < validation.sizes["round"] + 1
    agreed = outcomes.agreed(files.scale_of(validation), validation["real_shares"].values)
    return not (validation["averaged"].all() or agreed.any())


def faults(validation: xr.Dataset, unit: str) -> list[str]:
    """Write a sentence on each check whose real value lies far out on the forecast."""
    sentences, step = [], "round" if "round" in validation.dims else "sweep"
    wrong = validation[["check_real", "check_forecast"]].mean("draw").isel(check=validation["check_p"].values < FLAGGED)
    for name, (real, forecast) in wrong.to_dataframe().iterrows():
        text = _OWN_FAULTS.get(name, _FAULT).format(forecast, real, name=name, unit=unit, step=step)
        if name == WITHOUT_CONSENSUS and never_agreed(validation):
            text = f"expects a consensus, but no real {unit} reached one"
        elif forecast < real:
            text = re.sub(r"(?<= too )\w+", lambda word: _OPPOSITES[word[0]], text)
        sentences.append(f"The forecast {text}.")
    return sentences
