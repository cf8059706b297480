"""Simulates held-out runs from their start, and scores the forecast against what the LLMs did."""

import json

import numpy as np
import xarray as xr
from numpy.typing import NDArray

from doxasim import progress
from doxasim.calibrate import forecast
from doxasim.errors import InputError, require_count
from doxasim.records import conditions, debates
from doxasim.records.debates import DebateRun
from doxasim.records.scale import LEVELS, OPINIONS, distance
from doxasim.surrogate import engine
from doxasim.surrogate.rules import Tabulated
from doxasim.surrogate.scenario import Scenario

LEAST_UNITS = 3
BAND = (0.05, 0.95)
# Starts nearer than this, in scale steps, are one start: discussants show a start only roughly.
_SAME_START = 0.15


def scorable(data: xr.Dataset, sweeps: int | None) -> NDArray:
    """Which runs have a population to compare with, refusing what cannot be scored."""
    runs = debates.from_dataset(data)
    kept = np.array([run.states == "average" or len(run.shares) > 1 for run in runs])
    if not kept.any():
        raise InputError("Validation needs whole runs of at least two sweeps, and these data have only debates.")
    if sweeps is not None:
        require_count("sweeps", sweeps, least=2)
        for run in runs:
            if run.states == "average" and sweeps != run.sweeps:
                raise InputError(
                    f"{run.name} gives only its average over {run.sweeps} sweeps, so it cannot be scored on "
                    f"{sweeps}. Leave --sweeps out."
                )
    return kept


def score(fit: xr.DataTree, data: xr.Dataset, sweeps: int | None, draws: int, seed: int) -> xr.Dataset:
    runs = debates.from_dataset(data)
    mutual = fit.attrs["protocol"] == "mutual"
    rules = Tabulated.of(forecast.tables(fit, require_count("draws", draws, least=20), seed), mutual)
    training = fit["training"].to_dataset()
    scored = []
    with progress.task("Simulating held-out runs", len(runs)) as advance:
        for run in runs:
            scenario, length = Scenario.of(run), min(sweeps or run.sweeps, run.sweeps)
            schedule = engine.Schedule(max(1, length - 1), engine.default_order(mutual, scenario.agents))
            shares = engine.run(rules, scenario, schedule, seed).counts.sum(axis=2) / scenario.agents
            compared = _compare(run, shares[:, :length], _replay(run, length, training))
            scored.append(compared.assign(scenario=("run", [json.dumps(scenario.describe() | {"sweeps": length})])))
            advance(1)
    return xr.concat(scored, "run", join="outer")


def _compare(run: DebateRun, shares: NDArray, replay: NDArray) -> xr.Dataset:
    """`shares` is the forecast, (draw, sweep, opinion). A run with no time axis is compared on average."""
    averaged = run.states == "average"
    real = run.average_shares[None] if averaged else run.shares[: shares.shape[1]]
    simulated = shares.mean(axis=1, keepdims=True) if averaged else shares
    low, high = np.quantile(simulated @ OPINIONS, BAND, axis=0)
    inside = (low - 1e-9 <= real @ OPINIONS) & (real @ OPINIONS <= high + 1e-9)
    # The start is given, so it does not count toward coverage.
    forecast_only = slice(0 if averaged else 1, None)
    by_sweep = ("sweep", "opinion")
    return xr.Dataset(
        {
            "score": distance(simulated.mean(axis=0), real).mean(),
            "no_change": distance(run.shares[0], real).mean(),
            "replay": distance(replay, real).mean(),
            "coverage_90": inside[forecast_only].mean(),
            "width_90": (high - low)[forecast_only].mean(),
            "averaged": averaged,
            "real_shares": (by_sweep, np.full(shares.shape[1:], np.nan) if averaged else real),
            "forecast_shares": (by_sweep, shares.mean(axis=0)),
            "forecast_band": (("bound", *by_sweep), np.quantile(shares, BAND, axis=0)),
            "real_average": ("opinion", real.mean(axis=0)),
            "forecast_average": ("opinion", shares.mean(axis=(0, 1))),
            "average_band": (("bound", "opinion"), np.quantile(shares.mean(axis=1), BAND, axis=0)),
        },
        {"sweep": np.arange(shares.shape[1]), "opinion": OPINIONS, "bound": list(BAND)},
    ).expand_dims(run=[run.name])


def _replay(run: DebateRun, length: int, training: xr.Dataset) -> NDArray:
    """The mean of the training runs of the nearest condition, in the form that `run` is scored in."""
    if run.states == "average":
        candidates = training["average_shares"].values[:, None]
    else:
        candidates = training["shares"].reindex(sweep=np.arange(length)).values
    starts = training["shares"].values[:, 0]
    usable = np.isfinite(candidates).all(axis=(1, 2)) & np.isfinite(starts).all(axis=1)
    if not usable.any():
        return np.full(LEVELS, np.nan)
    apart = np.where(usable, distance(starts, run.shares[0]), np.inf)
    like = apart <= apart.min() + _SAME_START

    stated = conditions.table(training, "run")
    homophily = np.array(stated.get("homophily", [None] * len(stated)), dtype=float)
    own = run.conditions.get("homophily", np.nan)
    # At homophily 1 the groups are cut off from each other, which makes it no neighbour of any other value.
    gap = np.nan_to_num(np.abs(homophily - own)) + ((homophily == 1) != (own == 1))
    gap += 2 * (np.isnan(homophily) != np.isnan(own))
    if "reverse" in stated and "reverse" in run.conditions:
        gap += 0.01 * (stated["reverse"] != run.conditions["reverse"]).to_numpy()
    return candidates[like & np.isclose(gap, gap[like].min())].mean(axis=0)
