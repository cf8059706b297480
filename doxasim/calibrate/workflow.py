"""Fits any law to the units that are not held out."""

from itertools import compress

import xarray as xr

from doxasim.calibrate import splits
from doxasim.calibrate.fit import Fit
from doxasim.calibrate.recipe import Recipe
from doxasim.records import conditions, files, identity, units


def calibrate(
    data: xr.Dataset, recipe: Recipe, holdout: float | None = None, holdout_where: conditions.Filters | None = None
) -> Fit:
    held_out = splits.held_out(units.table(data), holdout, holdout_where or {}, recipe.seed)
    training = units.take(data, ~held_out)
    units.require_one_llm(training)
    tree = recipe.law.fit(training, recipe)
    tree.attrs.update(units=int((~held_out).sum()), held_out=int(held_out.sum()))
    if held_out.any():
        tree["other_units"] = identity.to_dataset(list(compress(identity.traces(data, fitted=False), held_out)))
    files.put_notices(tree, files.notices_of(tree) + units.pooling_notices(training))
    split = {"holdout": holdout, "holdout_where": holdout_where or {}}
    files.put(tree, "settings", files.get(tree, "settings") | split)
    files.put(tree, "inputs", {"data": units.fingerprint(data)})
    return Fit(tree, recipe.law)
