"""Posterior-predictive checks: five statistics of each held-out unit, pooled, and placed on their forecast."""

import numpy as np
import xarray as xr
from numpy.typing import NDArray

from doxasim.calibrate import outcomes

CHECKS = ["mean opinion", "spread", "polarisation", "time to consensus", "drift"]
# With five checks, one of a right forecast's is flagged about one time in twenty.
FLAGGED = 0.01
_NEAR = 0.5


def of_population(shares: NDArray, values: NDArray, start: NDArray, averaged: bool) -> NDArray:
    """From (..., sweep, opinion) to (..., check). A time average has one row, and shows no time to consensus."""
    sweeps, mean, (low, high) = shares.shape[-2], shares @ values, outcomes.camps(shares)
    time = np.nan_to_num(outcomes.consensus_time(shares), nan=sweeps)
    statistics = [
        mean.mean(axis=-1),
        np.sqrt(np.maximum(shares @ values**2 - mean**2, 0)).mean(axis=-1),
        (4 * low * high).mean(axis=-1),
        time * np.nan if averaged else time,
        mean[..., 0 if averaged else max(1, sweeps // 5)] - start @ values,
    ]
    return np.stack(statistics, axis=-1)


def of_discussions(opinion: NDArray) -> NDArray:
    """From (..., round, role) to (..., check)."""
    end, near = opinion[..., -1, :], np.abs(opinion[..., 0] - opinion[..., 1]) < _NEAR
    statistics = [
        end.mean(axis=-1),
        end.std(axis=-1),
        (end.min(axis=-1) < -_NEAR) & (end.max(axis=-1) > _NEAR),
        np.where(near.any(axis=-1), near.argmax(axis=-1), near.shape[-1]),
        (opinion[..., 1, :] - opinion[..., 0, :]).mean(axis=-1),
    ]
    return np.stack(statistics, axis=-1)


def pooled(scores: xr.Dataset, unit: str) -> xr.Dataset:
    """Replace each unit's `check_real` and `check_forecast` by their means, with a two-tailed p-value."""
    real, forecast = scores["check_real"].mean(unit), scores["check_forecast"].mean(unit)
    tail = np.minimum((forecast <= real + 1e-6).sum("draw"), (forecast >= real - 1e-6).sum("draw"))
    p = np.minimum(2 * (tail + 1) / (forecast.sizes["draw"] + 1), 1)
    means = {"check_real": real, "check_forecast": forecast, "check_p": xr.where(real.notnull(), p, np.nan)}
    return scores.assign(means).assign_coords(check=CHECKS)


def faults(validation: xr.Dataset) -> list[str]:
    """The checks whose real value lies far out on the forecast, in words."""
    if "check_p" not in validation:
        return []
    wrong = validation[["check_real", "check_forecast"]].mean("draw").isel(check=validation["check_p"].values < FLAGGED)
    return [
        f"{name} too {'high' if forecast > real else 'low'} ({forecast:.3g} against {real:.3g})"
        for name, (real, forecast) in wrong.to_dataframe().iterrows()
    ]
