"""Calibrate, validate and cross-validate, for any law and the kind of data that it takes."""

from types import ModuleType

import xarray as xr

from doxasim import progress
from doxasim.calibrate import (
    checks,
    debate_validation,
    dyad_validation,
    fits,
    influence_fit,
    kernel_fit,
    society_validation,
    splits,
    transition_fit,
    verdict,
)
from doxasim.calibrate.recipe import Recipe, require_kind
from doxasim.errors import InputError, require_count
from doxasim.records import conditions, files, units

_FITTERS = {"transition": transition_fit.fit, "influence": influence_fit.fit, "kernel": kernel_fit.fit}


def calibrate(
    data: xr.Dataset, recipe: Recipe, holdout: float | None, holdout_where: conditions.Filters
) -> xr.DataTree:
    require_kind(recipe.law, data)
    held_out = splits.held_out(units.table(data), holdout, holdout_where, recipe.seed)
    fit = _fit(units.take(data, ~held_out), recipe)
    fit.attrs.update(units=int((~held_out).sum()), held_out=int(held_out.sum()))
    files.put(fit, "settings", files.get(fit, "settings") | {"holdout": holdout, "holdout_where": holdout_where})
    files.put(fit, "inputs", _inputs(data))
    return fit


def validate(fit: xr.DataTree, data: xr.Dataset, sweeps: int | None, draws: int, seed: int) -> xr.Dataset:
    require_kind(fit.attrs["law"], data)
    scorer, unit = _scorer(data), units.dimension(data)
    draws = require_count("draws", draws, least=20)
    fitted = data["fingerprint"].to_series().isin(fits.fitted(fit)).to_numpy()
    if fitted.all():
        raise InputError(
            f"The fit was trained on all {len(fitted):,} of these {unit}s, and a score on training data means "
            "nothing. Calibrate with --holdout or --holdout-where, or use `doxasim crossval`."
        )
    unseen = units.take(data, ~fitted)
    targets = units.take(unseen, scorer.scorable(unseen, sweeps))
    notices = _foreign(fit, targets)
    if targets.sizes[unit] < len(fitted):
        notices.append(
            f"Scored {targets.sizes[unit]:,} of {len(fitted):,} {unit}s: {fitted.sum():,} were fitted, and "
            f"{unseen.sizes[unit] - targets.sizes[unit]:,} cannot be scored."
        )
    validation = _conclude([scorer.score(fit, targets, sweeps, draws, seed)], data)
    validation.attrs.update(law=fit.attrs["law"], fit_identity=fit.attrs["identity"], method=f"held-out {scorer.UNIT}s")
    settings = {"sweeps": sweeps, "draws": draws}
    inputs = {"fit": fit.attrs["identity"], **_inputs(data)}
    return files.stamp(validation, "validation", seed=seed, settings=settings, inputs=inputs, notices=notices)


def crossval(data: xr.Dataset, recipe: Recipe, by: str, sweeps: int | None, draws: int) -> xr.Dataset:
    require_kind(recipe.law, data)
    scorer = _scorer(data)
    scorable = scorer.scorable(data, sweeps)
    if by == "run" and data.attrs["kind"] == "dyads":
        by, folds = "fifth of the repeats", splits.fifths(units.table(data), recipe.seed)
    else:
        folds = splits.folds(units.table(data), by)
    scores, notices = [], []
    with progress.task(f"Leaving out each {by} in turn", len(folds)) as advance:
        for label, held_out in folds.items():
            if (held_out & scorable).any():
                fit = _fit(units.take(data, ~held_out), recipe)
                scores.append(scorer.score(fit, units.take(data, held_out & scorable), sweeps, draws, recipe.seed))
                notices += [f"Without {label}: {notice}" for notice in fits.sampling_notices(fit)]
            advance(1)
    validation = _conclude(scores, data)
    # Cross-validation speaks for the same recipe fitted to all of the data.
    validation.attrs.update(law=recipe.law, fit_identity=recipe.identity(data), method=f"leaving out each {by} in turn")
    settings = {"by": by, "sweeps": sweeps, **recipe.settings()}
    return files.stamp(
        validation, "validation", seed=recipe.seed, settings=settings, inputs=_inputs(data), notices=notices
    )


def _fit(data: xr.Dataset, recipe: Recipe) -> xr.DataTree:
    units.require_one_llm(data)
    return _FITTERS[recipe.law](data, recipe)


def _scorer(data: xr.Dataset) -> ModuleType:
    if data.attrs["kind"] == "debates":
        return debate_validation
    return society_validation if "society" in data.dims else dyad_validation


def _conclude(scores: list[xr.Dataset], data: xr.Dataset) -> xr.Dataset:
    scorer = _scorer(data)
    validation = checks.pooled(xr.concat(scores, unit := scorer.UNIT, join="outer", data_vars="minimal"), unit)
    if unit in data.dims:
        stated = conditions.table(data, unit).loc[validation[unit].values]
        validation = validation.assign_coords(conditions.to_coords(stated.to_dict("records"), unit))
    return verdict.conclude(validation.assign_attrs(data_kind=data.attrs["kind"]), unit, scorer.LEAST_UNITS)


def _inputs(data: xr.Dataset) -> dict[str, str]:
    return {"data": files.fingerprint(*data["fingerprint"].values)}


def _foreign(fit: xr.DataTree, data: xr.Dataset) -> list[str]:
    training, held_out = units.table(fit["training"].to_dataset()), units.table(data)
    return [
        f"The fit has never seen {key}={', '.join(sorted(others))}, so this scores one LLM's law on another's data."
        for key in ("model", "aware")
        if key in training and key in held_out
        if (others := set(held_out[key]) - set(training[key]) - {""})
    ]
