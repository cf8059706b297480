"""Fits any law to the units that are not held out."""

from collections.abc import Sequence
from dataclasses import replace
from itertools import compress
from typing import Any

import numpy as np
import xarray as xr

from doxasim.calibrate import condition_effects, fit_files, splits, tie_changes
from doxasim.calibrate.fit import Fit
from doxasim.calibrate.part_runs import Part
from doxasim.calibrate.recipe import Recipe
from doxasim.errors import InputError
from doxasim.notices import Notice
from doxasim.records import conditions, files, identity, panels, run_datasets, units
from doxasim.records.experiments import Experiment
from doxasim.records.runs import SocietyRun

_WHOLE = Part()


def calibrate(
    experiment: Experiment | xr.Dataset,
    recipe: Recipe,
    holdout: float | None = None,
    holdout_where: conditions.Filters | None = None,
    part: Part = _WHOLE,
) -> Fit:
    data = Experiment.load(experiment).stored
    if sum([holdout is not None or bool(holdout_where), part.after is not None, part.agents is not None]) > 1:
        raise InputError("Give only one of --holdout, --holdout-where, --holdout-after and --holdout-agents.")
    held_out = splits.held_out(units.table(data), holdout, holdout_where or {}, recipe.seed)
    training = units.take(data, ~held_out)
    units.require_same(training, "aware", "protocol")
    if part:
        part.require_possible(training)
        training = part.fitted(training)
    split = {"holdout": holdout, "holdout_where": holdout_where or {}} | part.settings()
    tree = _fitted(training, recipe, split)
    of_parts = _add_parts(tree, training, recipe, split)
    tree.attrs.update(units=int((~held_out).sum()), held_out=int(held_out.sum()))
    if held_out.any():
        tree["other_units"] = identity.to_dataset(list(compress(identity.traces(data, fitted=False), held_out)))
    files.put_notices(tree, files.notices_of(tree) + of_parts)
    files.put(tree, "inputs", {"data": units.fingerprint(data)})
    return Fit(tree, recipe.law)


def _fitted(training: xr.Dataset, recipe: Recipe, split: dict[str, Any]) -> xr.DataTree:
    tree = recipe.law.fit(Experiment.load(training), recipe)
    if Fit(tree, recipe.law).protocol.reads:
        _add_network(tree, run_datasets.societies_in(training), recipe.seed)
    files.put(tree, "settings", files.get(tree, "settings") | split)
    return tree


def _add_parts(fit: xr.DataTree, training: xr.Dataset, recipe: Recipe, split: dict[str, Any]) -> list[Notice]:
    """Fit a law for each value of the conditions that matter, since their average is an LLM that never existed."""
    effects, notices = condition_effects.find(training, recipe.law.modelled), []
    files.put(fit, "condition_p_values", effects.p_values)
    if not effects.keys:
        return []
    stated = units.law_conditions(training)[effects.keys]
    for number in range(effects.law_of_unit.max() + 1):
        own = effects.law_of_unit == number
        which = " or ".join(map(conditions.describe, stated[own].drop_duplicates().to_dict("records")))
        try:
            tree = _fitted(units.take(training, own), replace(recipe, pointwise=False), split)
        except InputError as error:
            raise InputError(
                f"Agents answer differently by {' and '.join(effects.keys)}, but the data with {which} cannot be "
                f"fitted by themselves. {error} To leave them out, choose the others with --where."
            ) from error
        fit[f"parts/{number}"] = tree
        notices += [Notice(code, f"With {which}: {text}") for code, text in fit_files.sampling_notices(tree)]
    files.put(fit, "split_by", effects.keys)
    text = (
        f"Agents answer differently by {' and '.join(effects.keys)}, so the fit has {number + 1} laws. A forecast "
        f"spans them all, unless you choose with --given, as in --given {effects.keys[0]}={stated.iloc[0, 0][:40]}."
    )
    return [Notice("law-by-condition", text), *notices]


def _add_network(fit: xr.DataTree, runs: Sequence[SocietyRun], seed: int) -> None:
    """What any law of the view protocol needs to know: how many neighbours the agents read, and how ties change."""
    read = np.concatenate([panel.heard[panel.evidence].sum(axis=-1) for panel in map(panels.of, runs)])
    fit.attrs.update(answers=len(read), most_neighbours=round(float(read.max())))
    caps = {panels.reads(run) for run in runs}
    if len(caps) == 1 and None not in caps:
        fit.attrs["reads"] = caps.pop()
    tie_changes.add_to(fit, runs, seed)
