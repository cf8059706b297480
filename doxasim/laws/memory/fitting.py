"""Fits the memory law to games. `docs/laws.md` gives the mathematics."""

from collections.abc import Sequence
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
import pandas as pd
import xarray as xr
from jax import Array
from jax.scipy.special import gammaln
from numpy.typing import NDArray

from doxasim import progress, protocols
from doxasim.calibrate import fit_files, modes, priors
from doxasim.calibrate.fit import Fit
from doxasim.calibrate.recipe import Recipe
from doxasim.errors import InputError, require_count
from doxasim.laws import listed_moves
from doxasim.laws.memory import dynamics, features, habits
from doxasim.notices import Notice
from doxasim.records import conditions, files, meetings, run_datasets
from doxasim.records.runs import SocietyRun
from doxasim.scales.scale import Scale
from doxasim.surrogate import memories

DEFAULT_PRIORS = {"memory_main": "Normal(0, 2)", "memory_detail": "Normal(0, 0.7)", "likeness": "LogNormal(2, 1.5)"}
LONGEST = 10
_TINY = 1e-12
# In words said: what it is worth to know a memory's probabilities from the model itself.
WORTH_OF_CHANCES = 400


def fit(data: xr.Dataset, recipe: Recipe) -> xr.DataTree:
    games, scale, texts = run_datasets.societies_in(data), files.scale_of(data), recipe.prior_texts()
    remembered, said = decisions(games, _length(games))
    with jax.enable_x64(), progress.task("Fitting the memory law", 1) as advance:
        mode = _mode(remembered, said, scale, texts)
        advance(1)
    rng = np.random.default_rng(recipe.seed)
    points = rng.multivariate_normal(mode.point, mode.covariance, recipe.effort.draws, method="eigh")
    effects, likeness = points[:, :-1].astype(np.float32), np.exp(points[:, -1])
    draws = xr.Dataset({"effects": (("draw", "feature"), effects), "likeness": ("draw", likeness)})
    counted = {"memories": (("memory", "lag", "seat"), remembered), "said": (("memory", "opinion"), said)}

    so_far = xr.DataTree.from_dict({"constant_data": xr.Dataset(counted)})
    so_far.attrs["scale"] = scale.to_json()
    shown = habits.of(Fit(so_far, recipe.law), {"effects": effects, "likeness": likeness}, rng)
    method = "a normal approximation at the posterior's mode"
    tree = fit_files.build_independent(
        draws.merge(shown), [*map(str, shown), "likeness"], run_datasets.essentials(data), method
    )
    tree["constant_data"] = xr.Dataset(counted)
    if recipe.pointwise:
        tree.attrs["scale"] = scale.to_json()
        _add_pointwise(Fit(tree, recipe.law), games, rng)
    return fit_files.finish(tree, recipe, protocols.GAME, texts, _notices(remembered))


def _length(games: Sequence[SocietyRun]) -> int:
    lengths: set[Any] = {run.conditions.get("memory") for run in games}
    if None in lengths:
        raise InputError(
            "The memory law must know how many meetings an agent is shown. Give the runs a column `memory`, or "
            "import with --set memory=5."
        )
    if len(lengths) > 1:
        shown = sorted(map(conditions.show, lengths))
        raise InputError(f"The data mix memory {' and '.join(shown)}. Choose one with --where memory={shown[0]}.")
    return require_count("memory", lengths.pop(), most=LONGEST)


def _spoken(games: Sequence[SocietyRun], length: int) -> tuple[NDArray, NDArray, NDArray]:
    """For each word, meeting by meeting: the memory that it came from, the word, and whether its agent was free."""
    remembered, words, free = [], [], []
    for run in games:
        log, person = run.listed(), run.tables.person
        speaker = log.agent.ravel()
        spoken = pd.DataFrame({"said": log.after.ravel(), "heard": log.after[:, ::-1].ravel()}).groupby(speaker)
        by_lag = np.stack([spoken.shift(lag + 1).to_numpy() for lag in range(length)], axis=1)
        memory = np.where(np.isnan(by_lag), memories.filled(person["start"][speaker], length), by_lag)
        remembered.append(memory.astype(np.int8))
        words.append(log.after.ravel())
        free.append(run.spoke_freely.ravel())
    return np.concatenate(remembered), np.concatenate(words), np.concatenate(free)


def decisions(games: Sequence[SocietyRun], length: int) -> tuple[NDArray, NDArray]:
    """Each memory that a free agent spoke from, and how often it then said each opinion."""
    remembered, words, free = _spoken(games, length)
    if not free.any():
        raise InputError("Every agent in these runs is committed, so there is nothing to fit.")
    distinct, which = np.unique(remembered[free], axis=0, return_inverse=True)
    said = np.zeros((len(distinct), games[0].scale.size), np.int32)
    which, chances = which.ravel(), np.concatenate([_stated_chances(run) for run in games])[free]
    stated = chances.sum(axis=1) > 0
    np.add.at(said, (which[~stated], words[free][~stated]), 1)
    if not stated.any():
        return distinct, said
    # Asking again, or another persona, changes the mean and adds no certainty.
    shares = np.zeros(said.shape)
    np.add.at(shares, which[stated], chances[stated])
    return distinct, said + WORTH_OF_CHANCES * shares / np.maximum(shares.sum(axis=1, keepdims=True), _TINY)


def _stated_chances(run: SocietyRun) -> NDArray:
    """For each word, the probabilities with which its agent gave its scripted answer, or NaN."""
    unknown = np.full((run.tables.agents, run.scale.size), np.nan)
    return run.tables.person.get("chances", unknown)[run.listed().agent.ravel()]


def _add_pointwise(fit: Fit, games: Sequence[SocietyRun], rng: np.random.Generator) -> None:
    """An observation is a meeting. Each draw gets its memories' chances, which the fit had integrated out."""
    remembered, words, free = _spoken(games, dynamics.length_of(fit))
    distinct, which = np.unique(remembered, axis=0, return_inverse=True)
    log = meetings.joined([run.listed() for run in games])
    scored = listed_moves.left_out_singly(protocols.GAME, log, free.reshape(-1, 2))
    drawn = {name: fit.posterior[name].values[0] for name in ("effects", "likeness")}

    def of_meetings(weights: NDArray) -> NDArray:
        gammas = rng.gamma(weights) + _TINY
        chances = (gammas / gammas.sum(axis=1, keepdims=True))[which.ravel(), words]
        return (np.log(chances) * free).reshape(-1, 2).sum(axis=1)

    fit_files.add_pointwise(
        fit.tree,
        map(of_meetings, dynamics.weights(fit, distinct, drawn)),
        np.flatnonzero(scored),
    )


def _mode(remembered: NDArray, said: NDArray, scale: Scale, texts: dict[str, str]) -> modes.Mode:
    """Over the effects and the log of `likeness`. Each memory's own chances are integrated out."""
    numbers, main = features.of(remembered, scale), features.are_main(scale, remembered.shape[1])
    of_main, of_detail, of_likeness = (priors.parse(texts[name]) for name in DEFAULT_PRIORS)
    voiced, totals = np.nonzero(said), said.sum(axis=1)

    def log_density(point: Array) -> Array:
        effects, likeness = point[:-1], jnp.exp(point[-1])
        weight = likeness * jax.nn.softmax(effects[numbers].sum(axis=-1))[voiced] + _TINY
        of_data = (gammaln(weight + said[voiced]) - gammaln(weight)).sum()
        of_data += (gammaln(likeness) - gammaln(likeness + totals)).sum()
        of_effects = jnp.where(main, of_main.log_prob(effects), of_detail.log_prob(effects)).sum()
        return of_data + of_effects + of_likeness.log_prob(likeness) + point[-1]

    return modes.Climber(log_density).climb(np.append(np.zeros(len(main)), 2.0))


def _notices(remembered: NDArray) -> list[Notice]:
    if (remembered == memories.EMPTY).any():
        return []
    text = "Every agent in these runs began with a full memory, so the law only guesses at one without. Give --start."
    return [Notice("no-blank-memories", text)]
