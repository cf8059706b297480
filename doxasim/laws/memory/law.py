"""The memory law, and how it is fitted. `docs/laws.md` gives the mathematics."""

from collections.abc import Sequence
from dataclasses import replace

import jax
import numpy as np
import xarray as xr
from numpy.typing import NDArray

from doxasim.calibrate import choices, fit_files
from doxasim.calibrate.fit import Fit
from doxasim.calibrate.law import Draws, Law
from doxasim.calibrate.personas import NOBODY, Cast
from doxasim.calibrate.recipe import Recipe
from doxasim.errors import InputError, require_count
from doxasim.laws import exchanges, situations, traits
from doxasim.laws.memory import dynamics, posterior
from doxasim.notices import Notice
from doxasim.protocols import Protocol
from doxasim.records import conditions
from doxasim.records.answers import UNKNOWN
from doxasim.records.experiments import Experiment, Run
from doxasim.surrogate.behaviour import Behaviour, Tree

_TINY = 1e-12
# In words said: what it is worth to know a memory's probabilities from the model itself.
_WORTH_OF_CHANCES = 400


class Memory(Law):
    """A law for games: a Dirichlet-multinomial of the next word, given the agent's memory of its last meetings."""

    name = "memory"
    default_priors = posterior.PRIORS
    positive = ("likeness",)

    def unmet_need(self, protocol: Protocol) -> str | None:
        suits = protocol.seats == 2 and exchanges.are_needed(protocol) and not protocol.memory.holds_opinion
        return None if suits else "pairs of agents who speak at once, from the memory of their last meetings"

    def behaviour(self, fit: Fit, draws: Draws, cast: Cast = NOBODY) -> tuple[Behaviour, Tree]:
        plain = dynamics.Remembers(fit.scale, dynamics.length_of(fit))
        return traits.shifted(plain, dynamics.draw(fit, draws), fit, draws, cast)

    def covered(self, fit: Fit) -> NDArray:
        return fit.constants["memories"].values.reshape(fit.constants.sizes["memory"], -1)

    def fit(self, data: Experiment, recipe: Recipe) -> xr.DataTree:
        scale, texts, rng = data.scale, recipe.prior_texts(), np.random.default_rng(recipe.seed)
        found = situations.from_runs(dynamics.Remembers(scale, _length(data.runs)), data.runs)
        # Both roles speak by one law.
        distinct, row = replace(found, turn=0 * found.turn).distinct()
        remembered, (said, read) = distinct.seen.state, _words_said(data.runs, found, row)
        counted = xr.Dataset(
            {"memories": (("memory", "lag", "seat"), remembered), "said": (("memory", "opinion"), said)}
        ).assign(read=("memory", read))
        design = posterior.Design.of(remembered, scale)
        with jax.enable_x64():
            mode = posterior.mode(counted, design, scale, texts)
        points = rng.multivariate_normal(mode.point, mode.covariance, recipe.effort.draws, method="eigh")
        drawn = {"effects": points[:, :-1].astype(np.float32), "likeness": np.exp(points[:, -1])}

        shown = posterior.habits(counted, design, scale, drawn, rng)
        draws = xr.Dataset(
            {"effects": (("draw", "feature"), drawn["effects"]), "likeness": ("draw", drawn["likeness"])}
        )
        draws = draws.merge(shown).assign_coords(opinion=scale.coordinate)
        tree = fit_files.from_draws(draws, [*map(str, shown), "likeness"], choices.METHOD)
        tree["constant_data"] = counted
        text = (
            "Every agent in these runs began with a full memory, so the law only guesses at one without. Give --start."
        )
        notices = [] if (remembered == UNKNOWN).any() else [Notice("no-blank-memories", text)]
        fit = Fit(fit_files.finish(tree, recipe, data, texts, notices), self)
        traits.add_to(fit, data, recipe.seed)
        if recipe.pointwise:
            situations.score_meetings(fit, data, fit.tree)
        return fit.tree


def _length(games: Sequence[Run]) -> int:
    """Return the number of past meetings that agents were shown, which all runs must state and share."""
    lengths = {conditions.show(run.conditions.get("memory")) for run in games}
    if "" in lengths:
        raise InputError(
            "The memory law must know how many meetings an agent is shown. Give the runs a column `memory`, or "
            "import with --set memory=5."
        )
    if len(lengths) > 1:
        shown = sorted(lengths)
        raise InputError(f"The data mix memory {' and '.join(shown)}. Choose one with --where memory={shown[0]}.")
    return require_count("memory", games[0].conditions["memory"], most=exchanges.LONGEST)


def _words_said(games: Sequence[Run], found: situations.Situations, row: NDArray) -> tuple[NDArray, NDArray]:
    """Count the words by (memory, opinion), and mark the memories whose chances are known exactly.

    Where the model's probabilities are stored, those stand for the words.
    """
    stored = situations.joined_answers(games).chances
    chances = np.zeros((len(row), 1)) if stored is None else stored[found.meeting, found.turn]
    stated, (said, shares) = chances.sum(axis=1) > 0, np.zeros((2, row.max() + 1, found.grid.size))
    np.add.at(said, (row[~stated], found.answer[~stated]), 1)
    np.add.at(shares, row[stated], chances[stated])
    read = shares.any(axis=1) & (stated.any() and situations.agree(chances[stated], row[stated]))
    # Asking again, or another persona, changes the mean and adds no certainty.
    worth = _WORTH_OF_CHANCES * shares / np.maximum(shares.sum(axis=1, keepdims=True), _TINY)
    return said * ~read[:, None] + worth, read
