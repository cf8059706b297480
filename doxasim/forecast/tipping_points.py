"""What a tipping point's result says. This needs none of the engine that found it."""

import math

import numpy as np
import xarray as xr

from doxasim.forecast.bands import Band
from doxasim.records import files

MOST = 0.9
# The luck of a small society makes the chance of a flip dip by less than this.
_LEAST_FALL = 0.2


def falls(result: xr.Dataset) -> bool:
    """Say whether more committed agents make a flip clearly less likely somewhere, by over two standard errors."""
    return _steepest_fall(result) is not None


def _steepest_fall(result: xr.Dataset) -> tuple[int, int] | None:
    """Return the indices at which the flip chance's largest drop begins and ends, or None if it may be noise."""
    chance = result["flip_chance"].values
    lost = np.maximum.accumulate(chance) - chance
    end = int(lost.argmax())
    peak = int(chance[: end + 1].argmax())
    error = math.sqrt(sum(one * (1 - one) for one in chance[[peak, end]]) / result.sizes["draw"])
    return (peak, end) if lost[end] > max(_LEAST_FALL, 2 * error) else None


def in_words(result: xr.Dataset) -> str:
    """Say in a sentence or two which committed share flips the society."""
    scenario = files.get(result, "scenario")
    committed, agents, sweeps = scenario["committed"], scenario["agents"], result.sizes["sweep"] - 1
    who = f"{'hubs' if committed['placement'] == 'hubs' else 'random agents'} committed to {committed['opinion']}"
    median = result.attrs["median"]
    if math.isnan(median):
        text = (
            f"In most draws, no share of {who}, up to {MOST:.0%}, flips these {agents:,} agents in {sweeps:,} sweeps."
        )
    else:
        text = (
            f"It takes {_percent(median)} of the {agents:,} agents ({_interval(result)}), that is "
            f"{round(median * agents):,} {who}, to have most of the others on their side after {sweeps:,} sweeps."
        )
    if (fall := _steepest_fall(result)) is None:
        return text
    peak, end = (f"{result['flip_chance'].values[x]:.0%} at {_percent(result['share'].values[x])}" for x in fall)
    return f"{text} More committed agents can hurt: the chance of a flip falls from {peak} to {end} committed."


def _interval(result: xr.Dataset) -> str:
    band, low, high = Band.from_run(result), result.attrs["low"], result.attrs["high"]
    if band.distinct == 1:
        return "one draw gives no interval"
    upper = _percent(high) if not math.isnan(high) else "never" if falls(result) else f"over {MOST:.0%}"
    return f"{band.level:.0%} interval: {_percent(low)} to {upper}"


def _percent(share: float) -> str:
    return f"{100 * share:.3g}%"
