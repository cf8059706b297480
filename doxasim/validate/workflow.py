"""Validate and cross-validate, for any law and the kind of data that it takes."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
import xarray as xr
from numpy.typing import NDArray

from doxasim import progress, protocols
from doxasim.calibrate import fit_files, splits
from doxasim.calibrate.fit import Fit
from doxasim.calibrate.law import Draws
from doxasim.calibrate.part_runs import Part
from doxasim.calibrate.recipe import Recipe
from doxasim.calibrate.workflow import calibrate
from doxasim.errors import InputError, require_count
from doxasim.forecast import cases
from doxasim.notices import Notice
from doxasim.records import chance, conditions, files, run_datasets, units
from doxasim.validate import checks, of_discussions, of_dyad_societies, of_games, of_runs, of_views, verdict

_NOT_CLEAN = Notice(
    "no-clean-holdout",
    "This is no clean hold-out: the fitted agents took part in the scored runs, and heard the others throughout. It "
    "shows what a share of the LLM calls can do, and not how the forecast does on a new run.",
)


class Scorer(NamedTuple):
    unit: str
    least_units: int
    """For a verdict."""
    scorable: Callable[[xr.Dataset, int | None], NDArray]
    """Which of the data's units can be scored on so many sweeps."""
    score: Callable[[Fit, xr.Dataset, int | None, Draws], xr.Dataset]


def validate(fit: Fit, data: xr.Dataset, sweeps: int | None, draws: int, seed: int) -> xr.Dataset:
    _require_alike(fit, data)
    scorer, unit = _scorer(data), units.kind_of(data).unit
    draws = require_count("draws", draws, least=20)
    distinct, of_copies = units.without_copies(data)
    fitted, notices = fit.has_seen(distinct)
    part = Part.of_settings(fit.settings, fit.tree.attrs["seed"])
    if part:
        fitted &= ~of_views.partly_fitted(fit, distinct)
    if fitted.all():
        raise InputError(
            f"The fit was trained on all {len(fitted):,} of these {unit}s, and a score on training data means "
            "nothing. Calibrate with --holdout or --holdout-where, or use `doxasim crossval`."
        )
    unseen = units.take(distinct, ~fitted)
    targets = units.take(unseen, _scorable(scorer, unseen, sweeps))
    notices += of_copies + _foreign(fit, targets)
    if targets.sizes[unit] < len(fitted):
        text = (
            f"Scored {targets.sizes[unit]:,} of {len(fitted):,} {unit}s: {fitted.sum():,} were fitted, and "
            f"{unseen.sizes[unit] - targets.sizes[unit]:,} cannot be scored."
        )
        notices.append(Notice("partly-scored", text))
    validation = _conclude(_scores(scorer, fit, targets, sweeps, Draws(draws, seed)), data)
    validation.attrs.update(law=fit.law.name, fit_identity=fit.identity, method=f"held-out {scorer.unit}s")
    if part and of_views.partly_fitted(fit, targets).any():
        validation.attrs["method"] = part.in_words()
        if part.agents is not None:
            notices.append(_NOT_CLEAN)
            validation = verdict.without_pass(validation, "the fitted agents took part in the scored runs")
    settings = {"sweeps": sweeps, "draws": draws}
    inputs = {"fit": fit.identity, "data": units.fingerprint(data)}
    return files.stamp(validation, "validation", seed=seed, settings=settings, inputs=inputs, notices=notices)


def crossval(whole: xr.Dataset, recipe: Recipe, by: str, sweeps: int | None, draws: int) -> xr.Dataset:
    data, notices = units.without_copies(whole)
    scorer = _scorer(data)
    scorable = _scorable(scorer, data, sweeps)
    if by == "run" and "run" not in data.dims:
        by, folds = "fifth of the repeats", splits.fifths(units.table(data), recipe.seed)
    else:
        folds = splits.folds(units.table(data), by)
    scores = []
    with progress.task(f"Leaving out each {by} in turn", len(folds)) as advance:
        for label, held_out in folds.items():
            if (held_out & scorable).any():
                fit = calibrate(units.take(data, ~held_out), recipe)
                scores += _scores(scorer, fit, units.take(data, held_out & scorable), sweeps, Draws(draws, recipe.seed))
                for code, text in fit_files.sampling_notices(fit.tree):
                    notices.append(Notice(code, f"Without {label}: {text}"))
            advance(1)
    validation = _conclude(scores, data)
    # Cross-validation speaks for the same recipe fitted to all of the data.
    method = f"leaving out each {by} in turn"
    validation.attrs.update(law=recipe.law.name, fit_identity=recipe.identity(whole), method=method)
    validation.attrs["released_fit_identity"] = recipe.released_identity(whole)
    settings = {"by": by, "sweeps": sweeps, **recipe.settings()}
    inputs = {"data": units.fingerprint(whole)}
    return files.stamp(validation, "validation", seed=recipe.seed, settings=settings, inputs=inputs, notices=notices)


def _scorable(scorer: Scorer, data: xr.Dataset, sweeps: int | None) -> NDArray:
    if "run" not in data.dims:
        return scorer.scorable(data, sweeps)
    whole = run_datasets.are_whole(data)
    if not whole.any():
        raise InputError("Validation needs whole runs, and these situations were asked outside any society.")
    return whole & scorer.scorable(data, sweeps)


def _scores(scorer: Scorer, fit: Fit, data: xr.Dataset, sweeps: int | None, draws: Draws) -> list[xr.Dataset]:
    """Each unit is forecast by the law of its own conditions, or by the pooled law if the fit never saw those."""
    if not fit.parts:
        return [scorer.score(fit, data, sweeps, draws)]
    stated = units.law_conditions(data).reindex(columns=fit.split_by, fill_value=conditions.UNSTATED)
    scores = []
    for values, rows in stated.reset_index(drop=True).groupby(fit.split_by, sort=False):
        laws = cases.laws_for(fit, dict(zip(fit.split_by, values, strict=True)))
        own = units.take(data, np.isin(np.arange(len(stated)), rows.index))
        scores.append(scorer.score(laws[0] if len(laws) == 1 else fit, own, sweeps, draws))
    return scores


def _require_alike(fit: Fit, data: xr.Dataset) -> None:
    stated = protocols.from_result(data) if "protocol" in data.attrs else None
    if data.attrs["kind"] != fit.protocol.kind or stated not in (None, fit.protocol):
        held = f"of the {stated.name} protocol" if stated else data.attrs["kind"]
        raise InputError(f"This fit is of the {fit.protocol.name} protocol, but these data are {held}.")
    fit.scale.require_same(files.scale_of(data), "The fit", "the data")


def _scorer(data: xr.Dataset) -> Scorer:
    if "run" in data.dims and units.protocol_of(data).is_game:
        return Scorer("run", 3, of_games.scorable, of_games.score)
    if "run" in data.dims and units.protocol_of(data).reads:
        return Scorer("run", 3, of_views.scorable, of_views.score)
    if "run" in data.dims:
        return Scorer("run", 3, of_runs.scorable, of_runs.score)
    if "society" in data.dims:
        return Scorer("run", 3, of_dyad_societies.scorable, of_dyad_societies.score)
    return Scorer("discussion", 20, of_discussions.scorable, of_discussions.score)


def _conclude(scores: list[xr.Dataset], data: xr.Dataset) -> xr.Dataset:
    unit, least_units, _, _ = _scorer(data)
    scale = files.scale_of(data)
    validation = checks.pooled(xr.concat(scores, unit, join="outer", data_vars="minimal"), unit, scale)
    if unit in data.dims:
        stated = conditions.table(data, unit).loc[validation[unit].values]
        # A user's condition may be called as a score is.
        stated = stated.rename(
            columns={name: f"condition_{name}" for name in [*validation.variables, *validation.dims]}
        )
        validation = validation.assign_coords(conditions.to_coords(stated.to_dict("records"), unit))
    validation.attrs.update(data_kind=data.attrs["kind"], scale=scale.to_json())
    return verdict.conclude(validation, unit, least_units)


def _foreign(fit: Fit, data: xr.Dataset) -> list[Notice]:
    training, held_out = units.table(fit.training), units.table(data)
    notices = []
    if chance.of_units(data) != [fit.chance]:
        text = f"The forecast has {fit.chance} chance, as its fit does, but not all of these data had."
        notices.append(Notice("other-chance", text))
    for key in dict.fromkeys(["model", "aware", "prompt", "memory", "wording", "temperature", *fit.split_by]):
        if key in training and key in held_out:
            others = ", ".join(sorted(set(held_out[key]) - set(training[key]) - {""}))
            if others:
                text = f"The fit has never seen {key}={others}, so this verdict is on another experiment's data."
                notices.append(Notice("other-model", text))
    return notices
