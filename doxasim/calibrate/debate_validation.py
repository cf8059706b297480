"""Simulates held-out runs from their start, and scores the forecast against what the LLMs did."""

from dataclasses import replace

import numpy as np
import xarray as xr
from numpy.typing import NDArray

from doxasim import progress
from doxasim.calibrate import population_scores, run_tables, transition_fit
from doxasim.errors import InputError, require_count
from doxasim.records import conditions, debates
from doxasim.records.debates import DebateRun
from doxasim.records.scale import LEVELS, distance
from doxasim.surrogate import engine
from doxasim.surrogate.rules import Tabulated
from doxasim.surrogate.scenario import Scenario

UNIT = "run"
LEAST_UNITS = 3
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
    """Where the fit saw no whole run to replay, the other held-out runs are replayed."""
    runs, mutual = debates.from_dataset(data), fit.attrs["protocol"] == "mutual"
    training, held_out, scored = fit["training"].to_dataset(), transition_fit.training(data), []
    with progress.task("Simulating held-out runs", len(runs)) as advance:
        for index, run in enumerate(runs):
            scenario, length, own = Scenario.of(run), min(sweeps or run.sweeps, run.sweeps), int(run.fingerprint, 16)
            rules = Tabulated.of(run_tables.of_fit(fit, draws, seed, own), mutual)
            schedule = engine.Schedule(max(1, length - 1), engine.default_order(mutual, scenario.agents))
            shares = engine.run(rules, scenario, schedule, [seed, own % 2**32]).counts.sum(axis=2) / scenario.agents
            averaged = run.states == "average"
            # A network that was drawn from a recipe speaks for that recipe.
            described = Scenario.of(replace(run, graph=None)) if "homophily" in run.conditions else scenario
            seen = run.average_shares[None] if averaged else run.shares[:length]
            real = population_scores.Real(run.name, run.shares[0], seen, averaged, described.describe())
            replay = _replay(run, length, training)
            if np.isnan(replay).any() and len(runs) > 1:
                replay = _replay(run, length, held_out.drop_isel(run=index))
            scored.append(population_scores.compare(real, shares[:, :length], replay))
            advance(1)
    return xr.concat(scored, UNIT, join="outer")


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
