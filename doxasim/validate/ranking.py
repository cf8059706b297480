"""Ranks laws by their forecasts of the same held-out units."""

from collections.abc import Callable, Mapping
from typing import Any

import numpy as np
import xarray as xr

from doxasim import progress
from doxasim.calibrate.fit import Fit
from doxasim.calibrate.law import Law
from doxasim.calibrate.recipe import Recipe
from doxasim.errors import InputError, require_choice
from doxasim.notices import Notice
from doxasim.records import files
from doxasim.records.experiments import Experiment
from doxasim.validate import workflow
from doxasim.validate.scores import FURTHER
from doxasim.validate.verdict import Estimate

_FIGURES = ("crps", "crps_se", "coverage_90", "width_90", *FURTHER, "verdict")
_BASELINES = ("crps_no_change", "crps_replay", *(f"{name}_no_change" for name in FURTHER))
# These say the same for every law, and nothing is lost without them.
_ROUTINE = ("partly-scored",)


def recipes(laws: Mapping[str, Law], options: Mapping[str, Any]) -> dict[str, Recipe]:
    """Make a recipe for each law, with those of the priors and options that it has."""
    priors = options.get("priors") or {}
    for name in priors:
        require_choice("parameter", name, {key: None for law in laws.values() for key in law.default_priors})
    made = {}
    for name, law in laws.items():
        own = {key: text for key, text in priors.items() if key in law.default_priors}
        made[name] = Recipe(law, **{**options, "priors": own, "by_level": law.has_levels and options["by_level"]})
    return made


def rank(
    data: Experiment, recipes: Mapping[str, Recipe], fitted: Callable[[Recipe], Fit], sweeps: int | None, draws: int
) -> xr.Dataset:
    """Fit and validate each recipe, and rank them. `fitted` must hold out the same units for all of them."""
    validations, refusals, notices = {}, {}, []
    with progress.task("Comparing laws", len(recipes)) as advance:
        for name, recipe in recipes.items():
            try:
                fit = fitted(recipe)
            except InputError as error:
                refusals[name] = error
                continue
            validations[name] = workflow.validate(fit, data, sweeps, draws, recipe.seed)
            notices += [Notice(code, f"{name}: {text}") for code, text in fit.notices]
            notices += [notice for notice in files.notices_of(validations[name]) if notice.code not in _ROUTINE]
            advance(1)
    if not validations:
        raise next(iter(refusals.values()))
    notices += [Notice("law-left-out", f"{name} is left out. {error}") for name, error in refusals.items()]
    settings = {"laws": list(recipes), "sweeps": sweeps, "draws": draws}
    settings |= {key: value for key, value in fit.settings.items() if key.startswith("holdout")}
    record: dict = {"settings": settings, "inputs": {"data": data.fingerprint}, "notices": notices}
    return files.stamp(_table(validations), "ranking", seed=recipe.seed, scale=fit.scale, **record)


def _table(validations: Mapping[str, xr.Dataset]) -> xr.Dataset:
    """List the laws from the best down, with how far each is behind it and the standard error of that difference."""
    ranked = sorted(validations, key=lambda name: validations[name].attrs["crps"])
    best = validations[ranked[0]]
    # A fit with laws by condition lists the same units in another order.
    by_unit = xr.concat([validations[name]["crps"].reset_coords(drop=True) for name in ranked], "law", join="inner")
    behind = [Estimate.from_units(own - by_unit[0]) for own in by_unit]
    columns = {key: [validations[name].attrs[key] for name in ranked] for key in _FIGURES if key in best.attrs}
    columns |= {"behind": [gap.mean for gap in behind], "behind_se": [gap.error for gap in behind]}
    table = xr.Dataset({key: ("law", np.array(values)) for key, values in columns.items()}, {"law": ranked})
    shared = {key: best.attrs[key] for key in (*_BASELINES, "units", "method") if key in best.attrs}
    return table.assign(unit_crps=by_unit).assign_attrs(shared)


def in_words(ranking: xr.Dataset) -> str:
    """Say which law is best, and how far behind the next one is."""
    best, *others = ranking["law"].values.tolist()
    text = f"Of these laws, {best} forecasts best, with a CRPS of {float(ranking['crps'][0]):.3f}."
    if not others:
        return text
    gap, error = float(ranking["behind"][1]), float(ranking["behind_se"][1])
    if np.isnan(error):
        return f"{text} Next is {others[0]}, {gap:.3f} behind; one held-out unit gives that no standard error."
    doubt = ", which chance could explain" if gap < 2 * error else ""
    return f"{text} Next is {others[0]}, {gap:.3f} ± {error:.3f} behind{doubt}."
