"""Fits any law to the runs that are not held out."""

from dataclasses import replace
from itertools import compress

import numpy as np
import xarray as xr
from numpy.typing import NDArray

from doxasim.calibrate import condition_effects, fit_files, gaps, platform, tie_changes
from doxasim.calibrate.fit import Fit
from doxasim.calibrate.recipe import Recipe
from doxasim.calibrate.splits import Split
from doxasim.errors import InputError
from doxasim.notices import Notice
from doxasim.records import conditions, files, identity
from doxasim.records.answers import Answers
from doxasim.records.experiments import Experiment
from doxasim.scales.scale import ANSWERS


def calibrate(data: Experiment, recipe: Recipe, split: Split | None = None) -> Fit:
    """Fit the recipe's law to the data that the split does not hold out."""
    split = split or Split()
    held_out, training = split.held_out(data.conditions, recipe.seed), split.training(data, recipe.seed)
    if split.within_runs and training.fingerprint == data.fingerprint:
        cause = f"--holdout-after {split.holdout_after} holds out nothing: no run lists a later sweep."
        if split.holdout_agents:
            cause = f"--holdout-agents {split.holdout_agents} holds out nothing: the runs name too few agents, or none."
        raise InputError(f"{cause} Hold out whole runs, with --holdout or --holdout-where.")
    if crowd := next((run for run in training.runs if run.crowd), None):
        raise InputError(
            f"The run {crowd.name} keeps only its shares, which serve to validate a fit. To fit its model, calibrate "
            "the prompts.nc in its collection's folder."
        )
    if not recipe.law.fits_shares and (sampled := next((run for run in training.runs if run.is_sampled), None)):
        raise InputError(
            f"The {recipe.law.name} law needs answers, and the run {sampled.name} has only shares. Take --law "
            "conformity, or fit the probes alone with --only probes."
        )
    if data.scale == ANSWERS and not recipe.law.models_all_conditions:
        raise InputError(
            f"The {recipe.law.name} law cannot tell easy questions from hard ones. Take --law deliberation."
        )
    training.require_same("aware", "protocol")
    tree = _fit_one_law(training, recipe, split)
    notices = [] if recipe.law.models_all_conditions else _add_laws_by_condition(tree, training, recipe, split)
    tree.attrs.update(units=len(training), held_out=int(held_out.sum()))
    if held_out.any():
        tree["other_units"] = identity.to_dataset(list(compress(identity.traces(data, fitted=False), held_out)))
    files.put_notices(tree, files.notices_of(tree) + notices)
    files.put(tree, "inputs", {"data": data.fingerprint})
    return Fit(tree, recipe.law)


def _fit_one_law(data: Experiment, recipe: Recipe, split: Split) -> xr.DataTree:
    """Fit the law, and add what the data show under any law: how ties change, and what agents were shown."""
    is_whole = data.scale == ANSWERS or all(run.surveyed.all() for run in data.runs)
    feed = platform.fit(data, recipe.seed)
    tree, filled = (recipe.law.fit(data, recipe), data) if is_whole else gaps.fit(data, recipe, feed and feed.leanings)
    tie_changes.add_to(tree, filled, recipe.seed)
    listed = [run.answers for run in filled.runs if run.answers is not None]
    if read := [answers.heard[answers.evidence[:, 0]].sum(axis=1) for answers in listed if answers.heard is not None]:
        read += [
            run.conditions["agents"] - 1 + np.full(1, run.joiners.most if run.joiners else 0)
            for run in data.runs
            if run.is_sampled
        ]
        given = sum(answers.weight[answers.evidence[:, 0]].sum() for answers in listed)
        tree.attrs.update(answers=round(given), most_neighbours=round(float(np.concatenate(read).max())))
        if len(caps := {run.reads for run in data.runs}) == 1 and None not in caps:
            tree.attrs["reads"] = caps.pop()
    if feed:
        feed.add_to(tree)
    if listed and data.protocol.memory.holds_opinion and data.scale != ANSWERS and not data.scale.is_slider:
        situations = np.unique(np.vstack([_situations(data, answers) for answers in listed]), axis=0)
        tree["covered"] = xr.Dataset({"situations": (("situation", "part"), situations.astype(np.int32))})
    files.put(tree, "settings", files.get(tree, "settings") | split.settings())
    return tree


def _situations(data: Experiment, answers: Answers) -> NDArray:
    """Return a row for each meeting with evidence: the opinions that its agents came with, and what a reader heard."""
    answers = answers.take(np.flatnonzero(answers.evidence.any(axis=1)))
    stances = data.protocol.grid(data.scale).stance_of(answers.before)
    return stances if answers.heard is None else np.column_stack([stances, answers.heard.round()])


def _add_laws_by_condition(fit: xr.DataTree, data: Experiment, recipe: Recipe, split: Split) -> list[Notice]:
    """Add to the fit a separate fit for each value of the conditions that change answers, and return notices."""
    effects, notices = condition_effects.find(data, recipe.law.modelled), []
    files.put(fit, "condition_p_values", effects.p_values)
    if not effects.keys:
        return []
    stated = data.law_conditions[effects.keys]
    for number in range(effects.law_of_unit.max() + 1):
        own = effects.law_of_unit == number
        which = " or ".join(map(conditions.describe, stated[own].drop_duplicates().to_dict("records")))
        try:
            tree = _fit_one_law(data.take(own), replace(recipe, pointwise=False), split)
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
