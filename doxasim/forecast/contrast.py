"""The difference between scenarios in one outcome: what is expected, apart from what a single run may show.

All scenarios are run on the same posterior draws and the same luck. That is repeated with other luck, so that the
variance of the differences can be split into the fit's uncertainty and chance. Only the first is in the interval.
"""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np
import xarray as xr
from numpy.typing import NDArray

from doxasim import progress
from doxasim.errors import InputError, require_choice
from doxasim.forecast import outcomes, remaking, tipping, trust
from doxasim.forecast.bands import BOUNDS, Band
from doxasim.forecast.simulation import Forecast
from doxasim.notices import Notice
from doxasim.records import files
from doxasim.scales.scale import Scale

_SIGNS = {2: np.array([-1, 1]), 4: np.array([1, -1, -1, 1])}
# Repeats end once chance is at most this part of the variance between the draws' mean differences.
_LITTLE_CHANCE = 0.5


def measures(run: xr.Dataset, scale: Scale, opinion: Any = None) -> dict[str, NDArray]:
    """Return each outcome of a forecast by draw, the usual one first. A time that never comes counts as the last."""
    final = run.isel(sweep=-1)
    if "vote_accuracy" in run:
        return {name: final[name].values for name in ("vote_accuracy", "agent_accuracy", "talked_out", "talked_into")}
    found = {}
    if opinion is not None:
        found["final_share"] = final["shares"][:, scale.index_of(opinion, "The opinion")]
    if scale.ordered:
        found |= {"final_mean": final["mean_opinion"], "average_mean": run["mean_opinion"][:, 1:].mean("sweep")}
    found |= {name: run["outcome"] == index for index, name in enumerate(outcomes.OUTCOMES)}
    found |= {name: final[name] for name in ("minority_survival", "flipped", "same_side") if name in run}
    times = (name for name in ("consensus_time", "unanimity_time", "flip_time") if name in run)
    found |= {name: run[name].fillna(run.sizes["sweep"] - 1) for name in times}
    spread = outcomes.spread(scale, final["shares"].values)
    return {name: np.asarray(values, float) for name, values in found.items()} | {"spread": spread}


def between(scenarios: Mapping[str, dict[str, Any]], outcome: str | None, opinion: Any, repeats: int) -> xr.Dataset:
    """Contrast two scenarios, or the second pair's difference with the first pair's. Each is given by its options."""
    first = next(iter(scenarios.values()))
    shared = {"seed": first["seed"], "draws": min(one["draws"] for one in scenarios.values())}
    if shared["draws"] < 4:
        raise InputError("A contrast needs forecasts of at least 4 draws, and a 90% interval needs 19.")
    forecasts = [remaking.forecast(options | shared) for options in scenarios.values()]
    scale, signs, rounds = forecasts[0].fit.scale, _SIGNS[len(forecasts)], []
    for name, other in zip(scenarios, forecasts, strict=True):
        scale.require_same(other.fit.scale, next(iter(scenarios)), name)
    if outcome == "final_share" and opinion is None:
        raise InputError("final_share is that of one opinion, so give --opinion.")
    for luck in progress.each("Running the scenarios on the same luck", range(repeats)):
        with progress.hidden():
            found = [_measured(replace(one, luck=luck), outcome, opinion) for one in forecasts]
        outcome = outcome or next(iter(found[0]))
        for own in found:
            require_choice("outcome", outcome, own)
        rounds.append([own[outcome] for own in found])
        values = np.moveaxis(np.array(rounds), 0, -1)
        if np.isnan(values).any():
            raise InputError(f"Some of these runs have no {outcome}, as where a society has no minority.")
        differences = np.tensordot(signs, values, 1)
        if luck and _of_chance(differences) <= _LITTLE_CHANCE * differences.mean(axis=1).var(ddof=1):
            break
    band = Band(min(shared["draws"], *(one.fit.size for one in forecasts)))
    result = xr.Dataset(
        {
            "difference": (("draw", "repeat"), differences),
            "interval": ("bound", _interval(differences, band)),
            "single_run": ("bound", band.bounds(differences.ravel())),
            "mean": ("scenario", values.mean(axis=(1, 2))),
            "band": (("bound", "scenario"), band.bounds(values.reshape(len(signs), -1).T)),
        },
        {"scenario": list(scenarios), "bound": BOUNDS},
    )
    result.attrs.update(outcome=f"final share of {opinion}" if outcome == "final_share" else outcome, level=band.level)
    judged = {one.fit.identity: one.judged() for one in forecasts if isinstance(one, Forecast)}
    notices = [
        x for own in judged.values() for x in trust.verdict_notices(own, f"the fit of {own['model'] or 'these data'}")
    ]
    settings = {"outcome": outcome, "repeats": len(rounds)} | shared
    return files.stamp(result, "contrast", seed=shared["seed"], settings=settings, notices=notices, scale=scale)


def _measured(forecast: Any, outcome: str | None, opinion: Any) -> dict[str, NDArray]:
    if outcome != "threshold":
        return measures(forecast.simulated(), forecast.fit.scale, opinion)
    if not (isinstance(forecast, Forecast) and forecast.scenario.committed):
        raise InputError("threshold is an outcome of tipping points, and of forecasts with --committed.")
    found = forecast.in_turns(lambda job: xr.Dataset({"threshold": ("draw", tipping.thresholds(*job))}))
    return {"threshold": found["threshold"].fillna(1).values}


def _of_chance(differences: NDArray) -> float:
    """Return the variance that chance leaves in a draw's mean over its repeats."""
    return differences.var(axis=1, ddof=1).mean() / differences.shape[1]


def _interval(differences: NDArray, band: Band) -> NDArray:
    """Return the interval of the expected difference: that of the draws' means, with their chance shrunk away."""
    means, chance = differences.mean(axis=1), _of_chance(differences)
    if not (total := means.var(ddof=1)):
        return means[:2]
    # Where chance hides the fit's part, that is taken to be about as large as could go unnoticed.
    of_fit = max(total - chance, chance / np.sqrt(len(means)))
    return means.mean() + (band.bounds(means) - means.mean()) * np.sqrt((of_fit + total / len(means)) / total)


def inherited_notices(results: Mapping[str, xr.Dataset]) -> list[Notice]:
    """Pass on what the contrasted results say of their own scope."""
    codes = "extrapolation", "no-validation", "no-society-validation"
    listed = ((name, notice) for name, result in results.items() for notice in files.notices_of(result))
    return [Notice(code, f"{name}: {text}") for name, (code, text) in listed if code in codes]
