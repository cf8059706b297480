"""What a tipping point's result says. This needs none of the engine that found it."""

import math
from collections.abc import Mapping

import numpy as np
import xarray as xr

from doxasim.forecast.bands import Band
from doxasim.records import files
from doxasim.society import placements

MOST = 0.9
# The luck of a small society makes the chance of a flip dip by less than this.
_LEAST_FALL = 0.2
_OF_ONE_PLACEMENT = ("no-flip", "extrapolation")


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
    who = f"{placements.AGENTS[committed['placement']]} committed to {committed['opinion']}"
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


def side_by_side(results: Mapping[str, xr.Dataset]) -> xr.Dataset:
    """Put together the tipping points of one society under several placements, whose draws share their luck."""
    names, found = xr.DataArray(list(results), dims="placement", name="placement"), list(results.values())
    shares = np.unique(np.concatenate([one["share"] for one in found]))
    parts = [
        one[["threshold", "flip_chance"]]
        .reindex(share=shares, method="ffill")
        .drop_attrs()
        .assign({key: one.attrs[key] for key in ("median", "low", "high")})
        for one in found
    ]
    attrs = {key: value for key, value in found[0].attrs.items() if key not in ("median", "low", "high")}
    result = xr.concat(parts, names).assign_attrs(attrs, kind="placements")
    notices = [x for x in files.notices_of(found[0]) if x.code not in _OF_ONE_PLACEMENT]
    for name, one in results.items():
        notices += [x._replace(text=f"{name}: {x.text}") for x in files.notices_of(one) if x.code in _OF_ONE_PLACEMENT]
    files.put_notices(result, notices)
    return result


def placements_in_words(result: xr.Dataset) -> str:
    """Say what share each placement takes, and in how many of the same societies the best one takes fewer."""
    scenario, table = files.get(result, "scenario"), result[["median", "low", "high"]].to_dataframe()
    told = []
    for name, row in table.iterrows():
        own = result.sel(placement=name).assign_attrs(row)
        taken = f"{_percent(row['median'])} ({_interval(own)})" if row.notna()["median"] else f"over {MOST:.0%}"
        told.append(f"{name} {taken}")
    best, second = table["median"].fillna(1).sort_values(kind="stable").index[:2]
    lead = result["threshold"].fillna(1).sel(placement=second) - result["threshold"].fillna(1).sel(placement=best)
    return (
        f"To bring most of {scenario['agents']:,} agents to the side of {scenario['committed']['opinion']}, the "
        f"committed share must be: {'; '.join(told)}. On the same societies, {best} takes fewer agents than {second} "
        f"in {(lead > 0).mean():.0%} of draws, and more in {(lead < 0).mean():.0%}."
    )
