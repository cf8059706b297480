"""Validates a fit on held-out data, or cross-validates a recipe, for any law and any protocol."""

from types import ModuleType

import numpy as np
import xarray as xr
from numpy.typing import NDArray

from doxasim import progress
from doxasim.calibrate import fit_files, splits
from doxasim.calibrate.fit import Fit
from doxasim.calibrate.law import Draws
from doxasim.calibrate.recipe import Recipe
from doxasim.calibrate.workflow import calibrate
from doxasim.errors import InputError, require_count
from doxasim.forecast import cases
from doxasim.notices import Notice
from doxasim.records import conditions, files
from doxasim.records.experiments import Experiment
from doxasim.scales.scale import ANSWERS, RIGHT_OR_WRONG
from doxasim.validate import checks, discussions, questions, runs, verdict

_NOT_CLEAN = Notice(
    "no-clean-holdout",
    "This is no clean hold-out: the fitted agents took part in the scored runs, and heard the others throughout. It "
    "shows what a share of the LLM calls can do, and not how the forecast does on a new run.",
)


def _scorer(data: Experiment, sweeps: int | None, in_parts: bool = False) -> ModuleType:
    """Return the scoring module: `discussions` for lone or partly fitted discussions, and otherwise `runs`."""
    if sweeps is not None:
        require_count("sweeps", sweeps)
    if data.scale == ANSWERS:
        return questions
    return discussions if data.protocol.memory.lasts_rounds and (in_parts or not data.societies) else runs


def validate(fit: Fit, whole: Experiment, sweeps: int | None, draws: int, seed: int) -> xr.Dataset:
    """Score a fit on the units that it has not seen, or on the parts of them that it has not, and give a verdict."""
    if not (fit.protocol.includes(whole.protocol) or whole.protocol.includes(fit.protocol)):
        raise InputError(
            f"This fit is of the {fit.protocol.name} protocol, but these data are of {whole.protocol.name}."
        )
    fit.scale.require_same(whole.scale, "The fit", "the data")
    draws = require_count("draws", draws, least=20)
    split = splits.Split.within_runs_of(fit)
    data, notices = whole.without_copies()
    (seen, of_likeness), partly = fit.has_seen(data), splits.partly_fitted(fit, data)
    fitted, scorer = seen & ~partly, _scorer(data, sweeps, bool(partly.any()))
    if fitted.all():
        raise InputError(
            f"The fit was trained on all {len(data):,} of these {data.unit}s, and a score on training data means "
            "nothing. Calibrate with --holdout or --holdout-where, or use `doxasim crossval`."
        )
    scored, firsts = ~fitted, partly * (split.holdout_after or 0)
    scored[~fitted] = scorer.scorable(data.take(~fitted), sweeps)
    targets = data.take(scored)
    notices += of_likeness + _foreign(fit, targets)
    if not scored[is_run := np.array([run.counts is None for run in data.listed])].all():
        text = f"{fitted[is_run].sum():,} were fitted, and {(~fitted & ~scored)[is_run].sum():,} cannot be scored"
        notices.append(Notice("partly-scored", f"Scored {len(targets):,} of {is_run.sum():,} {data.unit}s: {text}."))
    validation = _conclude(_scores(scorer, fit, targets, firsts[scored], sweeps, Draws(draws, seed)), scorer.UNIT, data)
    method = split.in_words() if partly[scored].any() else f"held-out {scorer.UNIT}s"
    validation.attrs.update(law=fit.law.name, fit_identity=fit.identity, method=method)
    if partly[scored].any() and split.holdout_agents:
        notices.append(_NOT_CLEAN)
        if validation.attrs["verdict"] == "passes":
            reason = f"These {scorer.UNIT}s show no fault, but cannot earn a pass, since the fitted agents took part."
            validation.attrs.update(verdict="too little data", reason=reason)
    settings, inputs = {"sweeps": sweeps, "draws": draws}, {"fit": fit.identity, "data": whole.fingerprint}
    return files.stamp(validation, "validation", seed=seed, settings=settings, inputs=inputs, notices=notices)


def crossval(whole: Experiment, recipe: Recipe, by: str, sweeps: int | None, draws: int) -> xr.Dataset:
    """Leave out each fold in turn, and score it by a fit of the rest. The verdict speaks for a fit of all the data."""
    data, notices = whole.without_copies()
    scorer = _scorer(data, sweeps)
    scorable, scores = scorer.scorable(data, sweeps), []
    if by == "run" and data.protocol.memory.lasts_rounds:
        by, folds = "fifth of the repeats", splits.fifths(data.conditions, recipe.seed)
    else:
        folds = splits.folds(data.conditions, by)
    with progress.task(f"Leaving out each {by} in turn", len(folds)) as advance:
        for label, held_out in folds.items():
            if (held_out & scorable).any():
                fit, targets = calibrate(data.take(~held_out), recipe), data.take(held_out & scorable)
                scores += _scores(scorer, fit, targets, np.zeros(len(targets), int), sweeps, Draws(draws, recipe.seed))
                notices += [Notice(x.code, f"Without {label}: {x.text}") for x in fit_files.sampling_notices(fit.tree)]
            advance(1)
    validation = _conclude(scores, scorer.UNIT, data)
    identities = {"fit_identity": recipe.identity(whole), "released_fit_identity": recipe.released_identity(whole)}
    validation.attrs.update(identities, law=recipe.law.name, method=f"leaving out each {by} in turn")
    settings, inputs = {"by": by, "sweeps": sweeps, **recipe.settings()}, {"data": whole.fingerprint}
    return files.stamp(validation, "validation", seed=recipe.seed, settings=settings, inputs=inputs, notices=notices)


def _scores(scorer: ModuleType, fit: Fit, data: Experiment, firsts: NDArray, sweeps: int | None, draws: Draws) -> list:
    """Score each unit by the law of its own conditions, or by the pooled law if the fit never saw those."""
    if not fit.parts:
        return list(scorer.score(fit, data, firsts, sweeps, draws))
    stated, scores = data.law_conditions.reindex(columns=fit.split_by, fill_value=conditions.UNSTATED), []
    for values in stated.drop_duplicates().to_dict("records"):
        laws, own = cases.laws_for(fit, values), (stated == values).all(axis=1).to_numpy()
        scores += scorer.score(laws[0] if len(laws) == 1 else fit, data.take(own), firsts[own], sweeps, draws)
    return scores


def _conclude(scores: list[xr.Dataset], unit: str, data: Experiment) -> xr.Dataset:
    """Join the units' scores, label them with their conditions, and add the checks and the verdict."""
    scale = RIGHT_OR_WRONG if data.scale == ANSWERS else data.scale
    validation = checks.pooled(xr.concat(scores, unit, join="outer", data_vars="minimal"), unit, scale)
    stated = {run.name: run.conditions for run in (data.listed if unit == data.unit else data.societies)}
    # A user's condition may be called as a score is.
    taken = {*validation.variables, *validation.dims}
    coords = conditions.to_coords((stated[str(name)] for name in validation[unit].values), unit)
    validation = validation.assign_coords({f"condition_{key}" if key in taken else key: x for key, x in coords.items()})
    return verdict.conclude(validation, unit)


def _foreign(fit: Fit, data: Experiment) -> list[Notice]:
    """Warn where the held-out data come from another experiment than the fit's."""
    training, held_out, notices = fit.data.conditions, data.conditions, []
    if data.chances != [fit.chance]:
        text = f"The forecast has {fit.chance} chance, as its fit does, but not all of these data had."
        notices.append(Notice("other-chance", text))
    for key in dict.fromkeys(["model", "aware", "prompt", "memory", "wording", "temperature", *fit.split_by]):
        if key in training and key in held_out and (others := sorted(set(held_out[key]) - {"", *training[key]})):
            text = f"The fit has never seen {key}={', '.join(others)}, so this verdict is on another experiment's data."
            notices.append(Notice("other-model", text))
    if topics := fit.law.topics(fit):
        new = [run for run in data.runs if conditions.show(run.conditions.get("topic")) not in topics]
        if new and any(run.counts for run in fit.data.listed):
            text = f"The fit has no probes on the topic of {len(new):,} runs, such as {new[0].name}."
            notices.append(Notice("new-topic", text))
    return notices
