"""Runs held-out societies of the view protocol freely, and scores their shares, their agents and their ties."""

from dataclasses import replace

import jax
import numpy as np
import pandas as pd
import xarray as xr
from numpy.typing import NDArray

from doxasim import progress
from doxasim.calibrate.fit import Fit
from doxasim.calibrate.law import Draws
from doxasim.calibrate.part_runs import Part
from doxasim.errors import InputError, require_count
from doxasim.forecast import casting, scope
from doxasim.forecast.bands import Band
from doxasim.forecast.outcomes import as_shares
from doxasim.forecast.rules import Setting
from doxasim.records import conditions, panels, run_datasets, ties
from doxasim.records.debates import UNKNOWN
from doxasim.records.runs import SocietyRun
from doxasim.scales.scale import Scale
from doxasim.society.scenario import Scenario
from doxasim.surrogate import engine, views
from doxasim.validate import population_scores, scores
from doxasim.validate.population_scores import Replay

# Replay narrows its runs by one condition after another, as long as it keeps this many.
_LEAST_REPLAYED = 3
_NEAREST_STARTS = 12


def scorable(data: xr.Dataset, sweeps: int | None) -> NDArray:
    if sweeps is not None:
        require_count("sweeps", sweeps)
    kept = np.isfinite(data["shares"].values[:, :, 0]).sum(axis=1) > 1
    if not kept.any():
        raise InputError("Validation needs runs with a sweep after their start, and these data have none.")
    return kept


def partly_fitted(fit: Fit, data: xr.Dataset) -> NDArray:
    """Which runs the fit saw just a part of, by `--holdout-after` or `--holdout-agents`."""
    part = Part.of_settings(fit.settings, fit.tree.attrs["seed"])
    if not part:
        return np.zeros(data.sizes["run"], dtype=bool)
    seen = part.fitted(data)["fingerprint"].values
    return np.isin(seen, fit.training["fingerprint"].values) & (seen != data["fingerprint"].values)


def score(fit: Fit, data: xr.Dataset, sweeps: int | None, draws: Draws) -> xr.Dataset:
    """A run whose first sweeps were fitted is forecast from the last of those."""
    runs, partly, scored = run_datasets.societies_in(data), partly_fitted(fit, data), []
    # A fit of scripted situations saw no run to replay, so the other held-out ones are replayed.
    replayed = fit.training if run_datasets.are_whole(fit.training).any() else run_datasets.essentials(data)
    replayed = replayed.isel(run=run_datasets.are_whole(replayed))
    rivals = replayed, conditions.table(replayed, "run")
    with progress.task("Simulating held-out runs", len(runs)) as advance:
        for run, was_fitted in zip(runs, partly, strict=True):
            first = fit.settings["holdout_after"] or 0 if was_fitted else 0
            span = range(first, min(len(run.shares), first + 1 + (sweeps or len(run.shares))))
            scored.append(_scored(fit, run, span, _replay(run, span, *rivals), draws))
            advance(1)
    return xr.concat(scored, "run", join="outer")


def _scored(fit: Fit, run: SocietyRun, span: range, replay: Replay, draws: Draws) -> xr.Dataset:
    topic, own = conditions.show(run.conditions.get("topic")), int(run.pattern, 16)
    scenario, cast, _ = casting.of(fit, Scenario.of_views(run, span.start), topic)
    setting = Setting([fit], fit.protocol, cast=cast._replace(opening=run.shares[0]), reads=scenario.reads)
    rule = setting.general(draws._replace(run=own))
    if span.start:
        past = jax.tree.map(lambda field: field[: span.start], panels.of(run))
        scenario = replace(
            scenario, memory=(jax.device_get(views.states_along(rule.behaviours[0], run.scale, past)[0]),)
        )
    schedule = engine.Schedule(len(span) - 1, "synchronous", history=True)
    played = engine.run(rule, scenario, schedule, [draws.seed, own % 2**32])
    assert played.opinions is not None
    assert played.survey is not None

    # The real shares are those of the agents who answered, so the forecast's are too.
    answered, held = panels.answered(run)[span], panels.opinions(run)[span]
    counts = [((played.opinions == opinion) & answered).sum(axis=-1) for opinion in range(run.scale.size)]
    described = scenario.describe() | scenario.commitment() | casting.described(setting) | scope.of_collected(run)
    real = population_scores.Real(run.name, run.shares[span.start], run.shares[span], False, described)
    scored = population_scores.compare(real, as_shares(np.stack(counts, axis=-1)), replay, fit.grid).isel(run=0)

    free = answered & (run.tables.person["committed"] == UNKNOWN)
    free[0] = False
    more: dict = {"first_sweep": span.start}
    for name, members in {"agent_crps": played.opinions, "agent_crps_no_change": played.opinions[:1, :1]}.items():
        more[name] = _of_agents(run.scale, members, held)[free].mean() if free.any() else np.nan
    if along := panels.ties_of(run):
        # Until it first answers, an agent counts with the opinion that it has at the forecast's start.
        filled = np.where(held == UNKNOWN, scenario.opinions, held)  # type: ignore[arg-type]
        more |= _of_ties(run.scale, played.survey[..., 0], [along[sweep] for sweep in span], filled)
    return scored.assign(more).expand_dims("run")


def _of_agents(scale: Scale, opinions: NDArray, real: NDArray) -> NDArray:
    """The CRPS of each agent's own opinion, by (sweep, agent). It is summed as in `scores.crps_of_shares`."""
    members, total = len(opinions), np.zeros(real.shape)
    holds = np.less_equal if scale.ordered else np.equal
    for opinion in range(scale.size):
        chance = holds(opinions, opinion).mean(axis=0)
        total += (chance - holds(real, opinion)) ** 2 - chance * (1 - chance) / max(members - 1, 1)
    return total if scale.ordered else total / 2


def _of_ties(scale: Scale, forecast: NDArray, along: list[ties.Ties], held: NDArray) -> dict:
    real = np.array([ties.same_side(own, scale.sides[now]) for own, now in zip(along, held, strict=True)])
    return {
        "same_side_crps": scores.crps(forecast, real)[1:].mean(),
        "same_side_crps_no_change": np.abs(real - real[0])[1:].mean(),
        "real_same_side": ("sweep", real),
        "forecast_same_side": ("sweep", forecast.mean(axis=0)),
        "same_side_band": (("bound", "sweep"), Band(len(forecast)).bounds(forecast)),
    }


def _replay(run: SocietyRun, span: range, training: xr.Dataset, stated: pd.DataFrame) -> Replay:
    """The fitted runs of the same topic and the most alike conditions, or else those of the nearest start."""
    shares = training["shares"].reindex(sweep=list(span)).values
    chosen = np.isfinite(shares).all(axis=(1, 2)) & (training["pattern"].values != run.pattern)
    alike = {key: (stated[key] == value).to_numpy() for key, value in run.conditions.items() if key in stated}
    if (of_topic := chosen & alike.pop("topic", True)).any():
        chosen = of_topic
        for same in alike.values():
            if (chosen & same).sum() >= _LEAST_REPLAYED:
                chosen &= same
    else:
        apart = np.where(chosen, run.scale.distance(shares[:, 0], run.shares[span.start]), np.inf)
        chosen &= np.argsort(np.argsort(apart, kind="stable")) < _NEAREST_STARTS
    return Replay(shares[chosen], shares[chosen, 0], stated["agents"].to_numpy()[chosen].astype(float))
