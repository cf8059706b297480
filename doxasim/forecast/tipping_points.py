"""What a tipping point's result says. This needs none of the engine that found it."""

import math

import xarray as xr

from doxasim.records import files

MOST = 0.9
QUANTILES = {"low": 0.05, "median": 0.5, "high": 0.95}


def in_words(result: xr.Dataset) -> str:
    scenario = files.get(result, "scenario")
    committed, agents, sweeps = scenario["committed"], scenario["agents"], result.sizes["sweep"] - 1
    who = f"{'hubs' if committed['placement'] == 'hubs' else 'random agents'} committed to {committed['opinion']}"
    low, median, high = (result.attrs[name] for name in QUANTILES)
    if math.isnan(median):
        return (
            f"In most draws, no share of {who}, up to {MOST:.0%}, flips these {agents:,} agents in {sweeps:,} sweeps."
        )
    upper = f"over {MOST:.0%}" if math.isnan(high) else _percent(high)
    return (
        f"It takes {_percent(median)} of the {agents:,} agents (90% interval: {_percent(low)} to {upper}), that is "
        f"{round(median * agents):,} {who}, to have most of the others on their side after {sweeps:,} sweeps."
    )


def _percent(share: float) -> str:
    return f"{100 * share:.3g}%"
