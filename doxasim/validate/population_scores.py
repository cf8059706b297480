"""Scores the forecast of one society against what its LLM agents did."""

import json
from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np
import xarray as xr
from numpy.typing import NDArray

from doxasim.forecast.outcomes import BAND
from doxasim.records.grid import Grid
from doxasim.validate import checks


class Real(NamedTuple):
    name: str
    start: NDArray
    shares: NDArray
    """(sweep, point of the grid). A run with no time axis has its average as the one row."""
    averaged: bool
    scenario: Mapping[str, Any]


def compare(real: Real, shares: NDArray, replay: NDArray, grid: Grid) -> xr.Dataset:
    """`shares` is the forecast, (draw, sweep, point), and `replay` has the form of the real shares."""
    scale = grid.scale
    simulated = shares.mean(axis=1, keepdims=True) if real.averaged else shares
    forecasts = {"score": simulated.mean(axis=0), "no_change": real.start, "replay": replay}
    figures = {name: scale.distance(one, real.shares).mean() / grid.per_step for name, one in forecasts.items()}

    low, high = np.quantile(grid.summaries(simulated), BAND, axis=0)
    truth = grid.summaries(real.shares)
    inside = (low - 1e-9 <= truth) & (truth <= high + 1e-9)
    # The start is given, so it does not count toward coverage.
    first = 0 if real.averaged else 1
    figures |= {"coverage_90": inside[first:].mean(), "width_90": (high - low)[first:].mean()}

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
            "forecast_band": (("bound", *by_sweep), np.quantile(shares, BAND, axis=0)),
            "real_average": ("opinion", seen.mean(axis=0)),
            "forecast_average": ("opinion", shares.mean(axis=(0, 1))),
            "average_band": (("bound", "opinion"), np.quantile(shares.mean(axis=1), BAND, axis=0)),
            "check_real": ("check", checks.of_population(scale, seen, start, real.averaged)),
            "check_forecast": (("draw", "check"), checks.of_population(scale, simulated, start, real.averaged)),
        },
        {"sweep": np.arange(shares.shape[1]), "opinion": scale.coordinate, "bound": list(BAND)},
    ).expand_dims(run=[real.name])
