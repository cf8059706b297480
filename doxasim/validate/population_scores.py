"""Scores the forecast of one society against what its LLM agents did."""

import json
from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np
import xarray as xr
from numpy.typing import NDArray

from doxasim.forecast.bands import BOUNDS, Band
from doxasim.scales.grid import Grid
from doxasim.validate import checks, scores


class Real(NamedTuple):
    name: str
    start: NDArray
    shares: NDArray
    """(sweep, point of the grid). A run with no time axis has its average as the one row."""
    averaged: bool
    scenario: Mapping[str, Any]


class Replay(NamedTuple):
    """Other real runs, as a forecast of this one. The first axis of each field is the run, and may be empty."""

    shares: NDArray
    """(run, sweep, point), in the form of the real shares."""
    starts: NDArray
    agents: NDArray

    def nearest_in_size(self, agents: int) -> "Replay":
        apart = np.abs(np.log(self.agents / agents))
        return Replay(*(field[apart <= apart.min(initial=np.inf)] for field in self))

    def matched(self, start: NDArray) -> NDArray:
        """Each run's changes, added to this start. The forecast is told the start, so its rival must be too."""
        moved = np.maximum(self.shares + (start - self.starts)[:, None], 0)
        return moved / moved.sum(axis=-1, keepdims=True)


def compare(real: Real, shares: NDArray, replay: Replay, grid: Grid, laws: int | None = None) -> xr.Dataset:
    """`shares` is the forecast, (draw, sweep, point). Its draws take `laws` laws in turn, or each has its own."""
    scale, band = grid.scale, Band.from_ends(shares[:, -1], np.arange(len(shares)) % (laws or len(shares)))
    simulated = shares.mean(axis=1, keepdims=True) if real.averaged else shares

    # The start is given, so it counts toward none of the figures.
    later = slice(0 if real.averaged else 1, None)
    rivals = replay.nearest_in_size(real.scenario["agents"])
    ensembles = {
        "crps": simulated,
        "crps_no_change": np.broadcast_to(real.start, (1, *real.shares.shape)),
        "crps_plain_replay": rivals.shares,
        "crps_matched_replay": rivals.matched(real.start),
    }
    figures = {}
    for name, members in ensembles.items():
        figures[name] = scores.crps_of_shares(grid, members, real.shares)[later].mean() if len(members) else np.nan
    figures |= _of_bands(simulated[:, later], real.shares[later], grid, band)
    figures["held_out_agents"] = real.scenario["agents"]

    shares, simulated, seen, start = map(grid.coarse, (shares, simulated, real.shares, real.start))
    sweeps = shares.shape[1] if real.averaged else shares.shape[1] - 1
    by_sweep = "sweep", "opinion"
    return xr.Dataset(
        {
            **figures,
            "averaged": real.averaged,
            "scenario": json.dumps({**real.scenario, "sweeps": sweeps}),
            "real_shares": (by_sweep, np.full(shares.shape[1:], np.nan) if real.averaged else seen),
            "forecast_shares": (by_sweep, shares.mean(axis=0)),
            "forecast_band": (("bound", *by_sweep), band.bounds(shares)),
            "real_average": ("opinion", seen.mean(axis=0)),
            "forecast_average": ("opinion", shares.mean(axis=(0, 1))),
            "average_band": (("bound", "opinion"), band.bounds(shares.mean(axis=1))),
            "check_real": ("check", checks.of_population(scale, seen, start, real.averaged)),
            "check_forecast": (("draw", "check"), checks.of_population(scale, simulated, start, real.averaged)),
        },
        {"sweep": np.arange(shares.shape[1]), "opinion": scale.coordinate, "bound": BOUNDS},
    ).expand_dims(run=[real.name])


def _of_bands(simulated: NDArray, real: NDArray, grid: Grid, band: Band) -> dict[str, float]:
    def inside(draws: NDArray, truth: NDArray) -> tuple[NDArray, NDArray]:
        """Whether the band holds each real value, and the band's width."""
        low, high = band.bounds(draws)
        return (low - 1e-9 <= truth) & (truth <= high + 1e-9), high - low

    holds, width = inside(grid.summaries(simulated), grid.summaries(real))
    holds_share, share_width = inside(grid.coarse(simulated), grid.coarse(real))
    # An opinion that nobody holds, in the forecast or in the real run, is no success.
    at_stake = (share_width > 0) | ~holds_share
    mean = simulated.mean(axis=0)
    return {
        "coverage_90": holds.mean(),
        "width_90": width.mean(),
        "share_coverage_90": holds_share[at_stake].mean() if at_stake.any() else np.nan,
        "draws_from_mean": grid.scale.distance(simulated, mean).mean() / grid.per_step,
        "real_from_mean": grid.scale.distance(real, mean).mean() / grid.per_step,
    }
