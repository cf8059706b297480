"""What became of a society. Every function takes shares whose last axis is the opinion, on either scale."""

import numpy as np
import xarray as xr
from numpy.typing import NDArray

OUTCOMES = ("consensus", "polarisation", "fragmentation")
_NEARLY_ALL = 0.95
_MOST = 0.8
_CAMP = 0.05


def agreed(shares: NDArray) -> NDArray:
    return (shares[..., 1:] + shares[..., :-1]).max(axis=-1) > _NEARLY_ALL + 1e-9


def camps(shares: NDArray) -> tuple[NDArray, NDArray]:
    """The shares at the two lowest opinions and at the two highest."""
    return shares[..., :2].sum(axis=-1), shares[..., -2:].sum(axis=-1)


def classify(shares: NDArray) -> NDArray:
    """An index into `OUTCOMES`."""
    low, high = camps(shares)
    return np.select([agreed(shares), (low + high >= _MOST) & (np.minimum(low, high) >= _CAMP - 1e-9)], [0, 1], 2)


def consensus_time(shares: NDArray) -> NDArray:
    """From (..., sweep, opinion): the first sweep with a consensus, or NaN."""
    reached = agreed(shares)
    return np.where(reached.any(axis=-1), reached.argmax(axis=-1), np.nan)


def survival(minority: NDArray) -> NDArray:
    """From the minority's shares (..., sweep, opinion): its share, at the end, on the side where it began."""
    side = np.sign(np.arange(minority.shape[-1]) - minority.shape[-1] // 2)
    began = np.sign(minority[..., 0, :] @ side)
    return (minority[..., -1, :] * (side == began[..., None])).sum(axis=-1)


def of_run(run: xr.Dataset) -> xr.Dataset:
    shares = run["shares"].values
    meanings = {"flag_values": list(range(len(OUTCOMES))), "flag_meanings": " ".join(OUTCOMES)}
    return xr.Dataset(
        {
            "outcome": ("draw", classify(shares[:, -1]).astype(np.int8), meanings),
            "consensus_time": ("draw", consensus_time(shares)),
            "minority_survival": ("draw", survival(run["group_shares"].sel(group="minority").values)),
        }
    )


def summary(run: xr.Dataset) -> xr.Dataset:
    """Over draws. The time is the median, in which a draw that never agrees counts as the longest."""
    time = np.quantile(run["consensus_time"].fillna(np.inf), 0.5, method="lower")
    chances = np.bincount(run["outcome"], minlength=len(OUTCOMES)) / run.sizes["draw"]
    return xr.Dataset(
        {
            "probability": xr.DataArray(chances, {"outcome": list(OUTCOMES)}),
            "consensus_time": time if np.isfinite(time) else np.nan,
            "minority_survival": run["minority_survival"].values.mean(),
        }
    )
