"""Fits any law to the units that are not held out."""

from collections.abc import Sequence
from dataclasses import replace
from itertools import compress
from typing import Any

import numpy as np
import xarray as xr

from doxasim.calibrate import fit_files, splits, tie_changes
from doxasim.calibrate.fit import Fit
from doxasim.calibrate.part_runs import Part
from doxasim.calibrate.recipe import Recipe
from doxasim.errors import InputError
from doxasim.notices import Notice
from doxasim.records import conditions, files, identity, panels, run_datasets, units
from doxasim.records.runs import SocietyRun

_WHOLE = Part()
_MOST_WORDINGS = 12


def calibrate(
    data: xr.Dataset,
    recipe: Recipe,
    holdout: float | None = None,
    holdout_where: conditions.Filters | None = None,
    part: Part = _WHOLE,
) -> Fit:
    if sum([holdout is not None or bool(holdout_where), part.after is not None, part.agents is not None]) > 1:
        raise InputError("Give only one of --holdout, --holdout-where, --holdout-after and --holdout-agents.")
    held_out = splits.held_out(units.table(data), holdout, holdout_where or {}, recipe.seed)
    training = units.take(data, ~held_out)
    units.require_one_llm(training)
    if part:
        part.require_possible(training)
        training = part.fitted(training)
    split = {"holdout": holdout, "holdout_where": holdout_where or {}} | part.settings()
    tree = _fitted(training, recipe, split)
    of_wordings = _add_wordings(tree, training, recipe, split)
    tree.attrs.update(units=int((~held_out).sum()), held_out=int(held_out.sum()))
    if held_out.any():
        tree["other_units"] = identity.to_dataset(list(compress(identity.traces(data, fitted=False), held_out)))
    files.put_notices(tree, files.notices_of(tree) + units.pooling_notices(training) + of_wordings)
    files.put(tree, "inputs", {"data": units.fingerprint(data)})
    return Fit(tree, recipe.law)


def _fitted(training: xr.Dataset, recipe: Recipe, split: dict[str, Any]) -> xr.DataTree:
    tree = recipe.law.fit(training, recipe)
    if Fit(tree, recipe.law).protocol.reads:
        _add_network(tree, run_datasets.societies_in(training), recipe.seed)
    files.put(tree, "settings", files.get(tree, "settings") | split)
    return tree


def _add_wordings(fit: xr.DataTree, training: xr.Dataset, recipe: Recipe, split: dict[str, Any]) -> list[Notice]:
    """A law of the average wording has the narrow band of an LLM that never existed, so each gets its own too."""
    by_wording, notices = units.by_wording(training), []
    if len(by_wording) > _MOST_WORDINGS:
        text = f"These data have {len(by_wording):,} wordings. So many are fitted as one, which narrows the band."
        return [Notice("pooled-wordings", text)]
    for number, (wording, own) in enumerate(by_wording.items() if len(by_wording) > 1 else ()):
        try:
            tree = _fitted(units.take(training, own), replace(recipe, pointwise=False), split)
        except InputError as error:
            text = f"The wording {wording} cannot be fitted by itself, so forecasts leave it out. {error}"
            notices.append(Notice("unfitted-wording", text))
            continue
        tree.attrs["wording"] = wording
        fit[f"wordings/{number}"] = tree
        notices += [
            Notice(code, f"In the wording {wording}: {text}") for code, text in fit_files.sampling_notices(tree)
        ]
    return notices


def _add_network(fit: xr.DataTree, runs: Sequence[SocietyRun], seed: int) -> None:
    """What any law of the view protocol needs to know: how many neighbours the agents read, and how ties change."""
    read = np.concatenate([panel.heard[panel.evidence].sum(axis=-1) for panel in map(panels.of, runs)])
    fit.attrs.update(answers=len(read), most_neighbours=round(float(read.max())))
    caps = {panels.reads(run) for run in runs}
    if len(caps) == 1 and None not in caps:
        fit.attrs["reads"] = caps.pop()
    tie_changes.add_to(fit, runs, seed)
