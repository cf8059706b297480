"""Fits any law to the units that are not held out."""

import xarray as xr

from doxasim.calibrate import splits
from doxasim.calibrate.fit import Fit
from doxasim.calibrate.recipe import Recipe
from doxasim.records import conditions, files, units


def calibrate(
    data: xr.Dataset, recipe: Recipe, holdout: float | None = None, holdout_where: conditions.Filters | None = None
) -> Fit:
    held_out = splits.held_out(units.table(data), holdout, holdout_where or {}, recipe.seed)
    training = units.take(data, ~held_out)
    units.require_one_llm(training)
    tree = recipe.law.fit(training, recipe)
    tree.attrs.update(units=int((~held_out).sum()), held_out=int(held_out.sum()))
    split = {"holdout": holdout, "holdout_where": holdout_where or {}}
    files.put(tree, "settings", files.get(tree, "settings") | split)
    files.put(tree, "inputs", {"data": units.fingerprint(data)})
    return Fit(tree, recipe.law)
