"""What became of a society. Every function takes shares whose last axis is the opinion.

A *camp* is a stretch of neighbouring opinions, as wide as `Scale.camp_width`, or a single choice.
"""

import numpy as np
import xarray as xr
from numpy.typing import NDArray

from doxasim.scales.scale import Scale

OUTCOMES = ("consensus", "polarisation", "fragmentation", "dominance")
_NEARLY_ALL = 0.95
_MOST = 0.8
_LEAST_CAMP = 0.2
_ROUNDING = 1e-9


def as_shares(counts: NDArray) -> NDArray:
    """Turn counts into shares, which are NaN where there is no agent."""
    agents = np.einsum("...o->...", counts)[..., None]
    return counts / np.where(agents, agents, np.nan)


def in_stretches(shares: NDArray, stretches: int) -> NDArray:
    """Sum shares over so many equal stretches of the scale. The last also has the scale's top."""
    return np.add.reduceat(shares, np.ceil(np.arange(stretches) * (shares.shape[-1] - 1) / stretches).astype(int), -1)


def largest_camp(scale: Scale, shares: NDArray) -> NDArray:
    """Return the share of the agents that the largest camp holds."""
    camps = scale.size - scale.camp_width + 1
    # NumPy is slow to reduce a short last axis, so the camps come first.
    within = np.arange(scale.size) - np.arange(camps)[:, None]
    return np.tensordot((within >= 0) & (within < scale.camp_width), shares, (1, -1)).max(axis=0)


def agreed(scale: Scale, shares: NDArray) -> NDArray:
    """Say whether one camp holds nearly all agents."""
    return largest_camp(scale, shares) > _NEARLY_ALL + _ROUNDING


def poles(scale: Scale, shares: NDArray) -> tuple[NDArray, NDArray]:
    """Return the shares of the camps at the two ends of the scale, or of the two most common choices."""
    if not scale.ordered:
        ranked = np.sort(shares, axis=-1)
        return ranked[..., -2], ranked[..., -1]
    return shares[..., : scale.camp_width].sum(axis=-1), shares[..., -scale.camp_width :].sum(axis=-1)


def spread(scale: Scale, shares: NDArray) -> NDArray:
    """Return the standard deviation of the opinions or, among choices, the chance that two agents differ."""
    if not scale.ordered:
        return 1 - (shares**2).sum(axis=-1)
    return np.sqrt(np.maximum(shares @ scale.values**2 - (shares @ scale.values) ** 2, 0))


def polarisation(scale: Scale, shares: NDArray) -> NDArray:
    """Return four times the product of the `poles`, which is 1 if half of the agents are at each."""
    return 4 * np.multiply(*poles(scale, shares))


def classify(scale: Scale, shares: NDArray) -> NDArray:
    """Return the outcome that these shares amount to, as an index into `OUTCOMES`."""
    one, other = poles(scale, shares)
    polarised = (one + other >= _MOST - _ROUNDING) & (np.minimum(one, other) >= _LEAST_CAMP - _ROUNDING)
    # Two camps that hold most agents are thus always polarised or dominated, and never fragmented.
    dominated = largest_camp(scale, shares) > _MOST - _LEAST_CAMP + _ROUNDING
    return np.select([agreed(scale, shares), polarised, dominated], [0, 1, 3], default=2)


def consensus_time(scale: Scale, shares: NDArray) -> NDArray:
    """Return the first sweep with a consensus, or NaN, from shares by (..., sweep, opinion)."""
    return first_sweep(agreed(scale, shares))


def unanimity_time(counts: NDArray, within: NDArray | None) -> NDArray:
    """Return the time at which all first hold one opinion, or NaN, from counts by (draw, sweep, opinion).

    `within` has such times by (draw, sweep), where single answers were timed. Otherwise it is a whole sweep.
    """
    whole = first_sweep(np.einsum("dso->ds", (counts > 0).astype(np.int8)) == 1)
    return whole if within is None else np.fmin(whole, np.fmin.reduce(within, axis=1))


def flip_in_words(run: xr.Dataset) -> str:
    """Say how often committed agents win over the others and, if they have all left, how often that lasts."""
    flipped, told = run["flipped"], run["flipped"].attrs
    side = f" to the side of {told['challenger']}" if "challenger" in told else ""
    if not told.get("committed_have_left"):
        return f"The chance that the committed agents win over most of the others{side} is {flipped.mean():.0%}"
    ever = run["flip_time"].notnull()
    lasting = f". Of those flips, {flipped[ever].mean():.0%} outlast them to the end" if ever.any() else ""
    return f"The chance that the committed agents ever win over most of the others{side} is {ever.mean():.0%}{lasting}"


def first_sweep(reached: NDArray) -> NDArray:
    """Return the first sweep that is marked along the last axis, or NaN."""
    return np.where(reached.any(axis=-1), reached.argmax(axis=-1), np.nan)


def survival(scale: Scale, minority: NDArray) -> NDArray:
    """Return the share of the minority that ends on the side where it began, from its shares by sweep."""
    start, end = minority[..., 0, :], minority[..., -1, :]
    began = np.sign(start @ scale.sides) if scale.ordered else start.argmax(axis=-1)
    return (end * (scale.sides == began[..., None])).sum(axis=-1)


def flipped(scale: Scale, free: NDArray, challenger: int) -> NDArray:
    """Say whether more than half of the free agents are on the challenger's side, from their counts or shares."""
    return 2 * (free @ (scale.sides == scale.sides[challenger])) > free.sum(axis=-1) + _ROUNDING


def by_draw(scale: Scale, free: NDArray, shares: NDArray) -> xr.Dataset:
    """Return each draw's outcomes, from its free agents' counts by (draw, sweep, group, opinion) and shares."""
    minority = as_shares(free[:, [0, -1], -1])
    meanings = {"flag_values": list(range(len(OUTCOMES))), "flag_meanings": " ".join(OUTCOMES)}
    return xr.Dataset(
        {
            "outcome": ("draw", classify(scale, shares[:, -1]).astype(np.int8), meanings),
            "consensus_time": ("draw", consensus_time(scale, shares)),
            "minority_survival": ("draw", survival(scale, minority.astype(np.float32))),
        }
    )


def summary(run: xr.Dataset) -> xr.Dataset:
    """Summarise a forecast over its draws. A median time is NaN if it is not reached."""
    names = run["outcome"].attrs["flag_meanings"].split()
    chances = np.bincount(run["outcome"], minlength=len(names)) / run.sizes["draw"]
    summed = xr.Dataset(
        {
            "probability": xr.DataArray(chances, {"outcome": names}),
            "consensus_time": _median_time(run["consensus_time"]),
            "minority_survival": run["minority_survival"].mean().item(),
        }
    )
    if "flipped" in run:
        summed = summed.assign(flip_chance=run["flipped"].mean().item(), flip_time=_median_time(run["flip_time"]))
    return summed


def _median_time(times: xr.DataArray) -> float:
    """Return the median of times, in which a draw that never gets there counts as the longest."""
    time = np.quantile(times.fillna(np.inf), 0.5, method="lower")
    return time if np.isfinite(time) else np.nan


def by_fit(run: xr.Dataset, scale: Scale) -> tuple[str, xr.DataArray]:
    """Name a measure of where the followers of each fit end in a mixed society, and give it by (draw, fit)."""
    shares = run["final_shares_by_fit"]
    if scale.ordered:
        return "final mean opinion", shares.reduce(lambda own, axis: own @ scale.values, "opinion")
    leading = int(run["shares"][:, -1].mean("draw").values.argmax())
    return f"final share of “{scale.names[leading]}”", shares.isel(opinion=leading, drop=True)
