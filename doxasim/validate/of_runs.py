"""Simulates held-out runs from their start, and scores the forecast against what the LLMs did."""

from dataclasses import replace

import numpy as np
import pandas as pd
import xarray as xr
from numpy.typing import NDArray

from doxasim import progress
from doxasim.calibrate.fit import Fit
from doxasim.calibrate.law import Draws
from doxasim.errors import InputError, require_count
from doxasim.forecast.outcomes import as_shares
from doxasim.forecast.rules import Setting
from doxasim.records import conditions, societies
from doxasim.records.run_datasets import are_whole, essentials, from_dataset
from doxasim.records.runs import Run
from doxasim.society.scenario import Scenario
from doxasim.surrogate import engine
from doxasim.validate import population_scores
from doxasim.validate.population_scores import Replay

# Starts nearer than this share of the scale's length are one start: discussants show a start only roughly.
_SAME_START = 0.025


def scorable(data: xr.Dataset, sweeps: int | None) -> NDArray:
    """Which runs have a population to compare with, refusing what cannot be scored."""
    runs = from_dataset(data)
    kept = np.array([run.states == "average" or len(run.shares) > 1 for run in runs])
    if not kept.any():
        raise InputError(
            "Validation needs whole runs of at least two sweeps, and these data have only single meetings."
        )
    if sweeps is not None:
        require_count("sweeps", sweeps, least=2)
        for run in runs:
            if run.states == "average" and sweeps != run.sweeps:
                raise InputError(
                    f"{run.name} gives only its average over {run.sweeps} sweeps, so it cannot be scored on "
                    f"{sweeps}. Leave --sweeps out."
                )
    return kept


def score(fit: Fit, data: xr.Dataset, sweeps: int | None, draws: Draws) -> xr.Dataset:
    """Where the fit saw no whole run to replay, the other held-out runs are replayed."""
    runs, held_out, scored = from_dataset(data), essentials(data), []
    with progress.task("Simulating held-out runs", len(runs)) as advance:
        for index, run in enumerate(runs):
            length = min(sweeps or run.sweeps, run.sweeps)
            replay = replay_of(run, length, fit.training)
            if not len(replay.shares) and len(runs) > 1:
                replay = replay_of(run, length, held_out.drop_isel(run=index))
            forecast = as_shares(simulated(fit, run, length, draws).counts.sum(axis=2))[:, :length]
            scored.append(population_scores.compare(_real(run, length), forecast, replay, fit.grid))
            advance(1)
    return xr.concat(scored, "run", join="outer")


def simulated(fit: Fit, run: Run, length: int, draws: Draws) -> engine.Trajectories:
    """Each run has chance of its own, whichever others are scored with it."""
    scenario, own = Scenario.of(run), int(run.pattern, 16)
    rule = Setting([fit], fit.protocol).rule(draws._replace(run=own))
    schedule = engine.default_schedule(rule, scenario.agents, max(1, length - 1))
    return engine.run(rule, scenario, schedule, [draws.seed, own % 2**32])


def _real(run: Run, length: int) -> population_scores.Real:
    averaged = run.states == "average"
    # A network that was drawn from a recipe speaks for that recipe.
    scenario = Scenario.of(replace(run, graph=None) if "homophily" in run.conditions else run)
    seen = run.average_shares[None] if averaged else run.shares[:length]
    return population_scores.Real(run.name, run.shares[0], seen, averaged, scenario.describe())


def replay_of(run: Run, length: int, training: xr.Dataset) -> Replay:
    """The training runs of the nearest condition, in the form that `run` is scored in."""
    if run.states == "average":
        candidates = training["average_shares"].values[:, None]
    elif run.states == "said":
        longer = [societies.continued(shares, length) for shares in training["shares"].values]
        candidates = np.array([np.pad(x, ((0, length - len(x)), (0, 0)), constant_values=np.nan) for x in longer])
    else:
        candidates = training["shares"].reindex(sweep=np.arange(length)).values
    starts = training["shares"].values[:, 0]
    usable = np.isfinite(candidates).all(axis=(1, 2)) & np.isfinite(starts).all(axis=1) & are_whole(training)
    if not usable.any():
        return Replay(candidates[:0], starts[:0], np.empty(0))
    apart = np.where(usable, run.scale.distance(starts, run.shares[0]), np.inf)
    like = apart <= apart.min() + _SAME_START * run.scale.length

    stated = conditions.table(training, "run")
    homophily = pd.to_numeric(stated.reindex(columns=["homophily"])["homophily"], errors="coerce").to_numpy(float)
    own = pd.to_numeric(run.conditions.get("homophily", np.nan), errors="coerce")
    # At homophily 1 the groups are cut off from each other, which makes it no neighbour of any other value.
    gap = np.nan_to_num(np.abs(homophily - own)) + ((homophily == 1) != (own == 1))
    gap += 2 * (np.isnan(homophily) != np.isnan(own))
    if "reverse" in stated and "reverse" in run.conditions:
        gap += 0.01 * (stated["reverse"] != run.conditions["reverse"]).to_numpy()
    chosen = like & np.isclose(gap, gap[like].min())
    return Replay(candidates[chosen], starts[chosen], stated["agents"].to_numpy()[chosen].astype(float))
