"""Calibrate, validate and cross-validate, for any law and the kind of data that it takes."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from itertools import compress

import xarray as xr

from doxasim import progress
from doxasim.calibrate import debate_validation, fits, nuts, splits, transition_fit, verdict
from doxasim.errors import InputError, require_choice
from doxasim.records import conditions, debates, files

LAWS = {"transition": "debates"}


@dataclass(frozen=True)
class Recipe:
    """Everything about a fit but its data."""

    law: str
    priors: Mapping[str, str] = field(default_factory=dict)
    effort: nuts.Effort = field(default_factory=nuts.Effort)
    seed: int = 0

    def __post_init__(self) -> None:
        require_choice("law", self.law, LAWS)


def calibrate(
    data: xr.Dataset, recipe: Recipe, holdout: float | None, holdout_where: conditions.Filters
) -> xr.DataTree:
    runs = debates.from_dataset(data)
    held_out = splits.held_out(debates.units(runs), holdout, holdout_where, recipe.seed)
    fit = transition_fit.fit(list(compress(runs, ~held_out)), recipe.priors, recipe.effort, recipe.seed)
    fit.attrs.update(units=int((~held_out).sum()), held_out=int(held_out.sum()))
    files.put(fit, "settings", files.get(fit, "settings") | {"holdout": holdout, "holdout_where": holdout_where})
    files.put(fit, "inputs", _inputs(data))
    return fit


def validate(fit: xr.DataTree, data: xr.Dataset, sweeps: int | None, draws: int, seed: int) -> xr.Dataset:
    runs = debates.from_dataset(data)
    fitted = set(fit["training"].dataset["fingerprint"].values)
    unseen = [run for run in runs if run.fingerprint not in fitted]
    if not unseen:
        raise InputError(
            f"The fit was trained on all {len(runs)} of these runs, and a score on training data means nothing. "
            "Calibrate with --holdout or --holdout-where, or use `doxasim crossval`."
        )
    scorable = debate_validation.scorable(unseen, sweeps)
    notices = _foreign(fit, scorable)
    if len(scorable) < len(runs):
        notices.append(
            f"Scored {len(scorable)} of {len(runs)} runs: {len(runs) - len(unseen)} were fitted, and "
            f"{len(unseen) - len(scorable)} have no population to compare with."
        )
    scores = debate_validation.combine(debate_validation.score(fit, scorable, sweeps, draws, seed), scorable)
    validation = verdict.conclude(scores, "run", debate_validation.LEAST_RUNS)
    validation.attrs.update(law=fit.attrs["law"], fit_identity=fit.attrs["identity"], method="held-out units")
    settings = {"sweeps": sweeps, "draws": draws}
    inputs = {"fit": fit.attrs["identity"], **_inputs(data)}
    return files.stamp(validation, "validation", seed=seed, settings=settings, inputs=inputs, notices=notices)


def crossval(data: xr.Dataset, recipe: Recipe, by: str, sweeps: int | None, draws: int) -> xr.Dataset:
    runs = debates.from_dataset(data)
    scorable = {run.name for run in debate_validation.scorable(runs, sweeps)}
    folds = splits.folds(debates.units(runs), by)
    scores, notices = [], []
    with progress.task(f"Leaving out each {by} in turn", len(folds)) as advance:
        for label, held_out in folds.items():
            if targets := [run for run in compress(runs, held_out) if run.name in scorable]:
                fit = transition_fit.fit(list(compress(runs, ~held_out)), recipe.priors, recipe.effort, recipe.seed)
                scores += debate_validation.score(fit, targets, sweeps, draws, recipe.seed)
                notices += [f"Without {label}: {notice}" for notice in fits.sampling_notices(fit)]
            advance(1)
    validation = verdict.conclude(debate_validation.combine(scores, runs), "run", debate_validation.LEAST_RUNS)
    # Cross-validation speaks for the same recipe fitted to all of the data.
    identity = fits.identity(recipe.law, (run.fingerprint for run in runs), recipe.priors)
    validation.attrs.update(law=recipe.law, fit_identity=identity, method=f"leaving out each {by} in turn")
    settings = {"by": by, "sweeps": sweeps, "draws": draws, "priors": recipe.priors, **vars(recipe.effort)}
    return files.stamp(
        validation, "validation", seed=recipe.seed, settings=settings, inputs=_inputs(data), notices=notices
    )


def _inputs(data: xr.Dataset) -> dict[str, str]:
    return {"data": files.fingerprint(*data["fingerprint"].values)}


def _foreign(fit: xr.DataTree, runs: list[debates.DebateRun]) -> list[str]:
    training, held_out = conditions.table(fit["training"].to_dataset(), "run"), debates.units(runs)
    return [
        f"The fit has never seen {key}={', '.join(sorted(others))}, so this scores one LLM's law on another's runs."
        for key in ("model", "aware")
        if key in training and key in held_out
        if (others := set(held_out[key]) - set(training[key].map(conditions.show)) - {""})
    ]
