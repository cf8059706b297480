"""Scores the forecast of one society against what its LLM agents did."""

import json
from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np
import xarray as xr
from numpy.typing import NDArray

from doxasim.calibrate import checks
from doxasim.calibrate.scores import BAND
from doxasim.records.scale import distance
from doxasim.surrogate.rules import coarse, opinions_of


class Real(NamedTuple):
    name: str
    start: NDArray
    shares: NDArray
    """(sweep, state). A run with no time axis has its average as the one row."""
    averaged: bool
    scenario: Mapping[str, Any]


def compare(real: Real, shares: NDArray, replay: NDArray) -> xr.Dataset:
    """`shares` is the forecast, (draw, sweep, state), and `replay` has the form of the real shares."""
    values = opinions_of(shares.shape[-1])
    simulated = shares.mean(axis=1, keepdims=True) if real.averaged else shares
    low, high = np.quantile(simulated @ values, BAND, axis=0)
    inside = (low - 1e-9 <= real.shares @ values) & (real.shares @ values <= high + 1e-9)
    # The start is given, so it does not count toward coverage.
    forecast_only = slice(0 if real.averaged else 1, None)
    forecasts = {"score": simulated.mean(axis=0), "no_change": real.start, "replay": replay}
    figures = {name: distance(one, real.shares).mean() * (values[1] - values[0]) for name, one in forecasts.items()}
    figures |= {"coverage_90": inside[forecast_only].mean(), "width_90": (high - low)[forecast_only].mean()}

    shares, simulated, seen, start = map(coarse, (shares, simulated, real.shares, real.start))
    opinions, by_sweep = opinions_of(len(start)), ("sweep", "opinion")
    return xr.Dataset(
        {
            **figures,
            "averaged": real.averaged,
            "scenario": json.dumps({**real.scenario, "sweeps": shares.shape[1] - (not real.averaged)}),
            "real_shares": (by_sweep, np.full(shares.shape[1:], np.nan) if real.averaged else seen),
            "forecast_shares": (by_sweep, shares.mean(axis=0)),
            "forecast_band": (("bound", *by_sweep), np.quantile(shares, BAND, axis=0)),
            "real_average": ("opinion", seen.mean(axis=0)),
            "forecast_average": ("opinion", shares.mean(axis=(0, 1))),
            "average_band": (("bound", "opinion"), np.quantile(shares.mean(axis=1), BAND, axis=0)),
            "check_real": ("check", checks.of_population(seen, opinions, start, real.averaged)),
            "check_forecast": (("draw", "check"), checks.of_population(simulated, opinions, start, real.averaged)),
        },
        {"sweep": np.arange(shares.shape[1]), "opinion": opinions, "bound": list(BAND)},
    ).expand_dims(run=[real.name])
