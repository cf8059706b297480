"""A fit of the transition law that needs no sampler, so that a round of the loop is brief.

A debate gives a vector of probabilities for accept, reject and ignore: the LLM's own, or a single 1 where only its
choice is known. A pair's rates are the mean of all such vectors, and a Dirichlet process gives that mean's posterior
whatever their distribution: the vectors weighted by Gamma(1) draws, plus a Dirichlet prior.
"""

import numpy as np
import xarray as xr
from numpy.typing import NDArray

from doxasim.calibrate import fit_files
from doxasim.calibrate.fit import Fit
from doxasim.calibrate.recipe import Recipe
from doxasim.laws import traits
from doxasim.laws.situations import joined_answers
from doxasim.laws.transition import fitting, pairs
from doxasim.laws.transition.law import Transition
from doxasim.protocols import steps
from doxasim.protocols.steps import NEIGHBOURHOODS, Outcome
from doxasim.records.answers import UNKNOWN
from doxasim.records.experiments import Experiment

# In meetings: how much a pair borrows from others like it.
_BORROWED = 1.5


class PairRates(Transition):
    """The transition law with free rates for each pair. Its fit is stored as any other of that law.

    At the ends of the scale a reject moves nobody, so there it counts only where the opponent is seen to answer it.
    """

    default_draws = 1000

    def fit(self, data: Experiment, recipe: Recipe) -> xr.DataTree:
        """Draw each pair's rates directly. If some debate is not a single step, fall back on the law's own fit."""
        answers, scale, unequal = joined_answers(data.runs), data.scale, pairs.on_scale(data.scale)
        answers = answers.take(answers.evidence[:, 0] & (answers.before[:, 0] != answers.before[:, 1]))
        settled, after = np.stack(steps.settled(scale), axis=-1)[*answers.before.T], answers.after[:, None]
        possible = ((settled == after) | (after == UNKNOWN)).all(axis=-1)
        if not possible.any(axis=1).all():
            return super().fit(data, recipe)

        chances = np.full((*answers.after.shape, scale.size), np.nan) if answers.chances is None else answers.chances
        rejected = (possible.argmax(axis=1) >= Outcome.REJECT) | np.isfinite(chances[:, 1, 0])
        told = np.where(np.isnan(chances), np.eye(scale.size)[answers.after], chances)
        steps_to = [steps.move(scale, answers.before, answers.before[:, ::-1], pull)[..., None] for pull in (1, -1)]
        toward, away = (np.take_along_axis(told, to, -1)[..., 0] * (to[..., 0] != answers.before) for to in steps_to)
        pair = unequal.number[*answers.before.T]
        away[:, 0] = np.where(unequal.can_step_away[pair], away[:, 0], rejected)
        told = np.stack([toward, away, 1 - toward - away], axis=-1)

        rng, draws = np.random.default_rng(recipe.seed), recipe.effort.draws
        classes = len(NEIGHBOURHOODS) if (answers.neighbourhood >= 0).all() else 1
        alike = 2 * unequal.upward + unequal.can_step_away
        cell = pair + unequal.size * answers.neighbourhood * (classes > 1)
        first = _posterior(cell, told[:, 0], np.tile(alike, classes), draws, rng)
        first = first.reshape(draws, classes, -1, 3) if classes > 1 else first
        rates = {"accept": first[..., 0], "reject": first[..., 1]}
        if data.protocol.moves_others:
            # The opponent sees no neighbourhood.
            answered = rejected & (answers.after[:, 1] != UNKNOWN)
            second = _posterior(pair[answered], told[answered, 1], alike, draws, rng)
            rates |= {"opponent_accept": second[..., 0], "opponent_reject": second[..., 1]}
        posterior = fitting.labelled(rates, data.protocol, scale, lead=("draw",))
        tree = fit_files.from_draws(posterior, list(rates), "a Dirichlet process for each cell")
        tree = fit_files.finish(tree, recipe, data, {}, [])
        fitting.add_pair_debates(tree, data)
        traits.add_to(Fit(tree, self), data, recipe.seed)
        return tree


def _posterior(cell: NDArray, told: NDArray, alike: NDArray, draws: int, rng: np.random.Generator) -> NDArray:
    """Draw each cell's mean vector, by (draw, cell, choice). Cells with one value of `alike` borrow from each other."""
    choices = told.shape[-1]
    totals, own = np.zeros((draws, len(alike), choices)), np.zeros((len(alike), choices))
    for index in np.unique(cell):
        vectors, times = np.unique(told[cell == index], axis=0, return_counts=True)
        # A drawn reject beside a stated chance of accepting can leave less than nothing for ignoring.
        totals[:, index] = np.maximum(rng.gamma(times, size=(draws, len(times))) @ vectors, 0)
        own[index] = np.maximum(times @ vectors, 0)
    # A cell with many meetings speaks for the others no louder than one with a few.
    votes = own / (own.sum(axis=1, keepdims=True) + _BORROWED)
    pooled = (alike[:, None] == alike) @ votes + 2 / choices
    totals += rng.gamma(_BORROWED * pooled / pooled.sum(axis=1, keepdims=True), size=totals.shape)
    return totals / totals.sum(axis=-1, keepdims=True)
