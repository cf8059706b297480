"""The memory law, and how it is fitted. `docs/laws.md` gives the mathematics."""

from collections.abc import Iterable, Sequence
from dataclasses import replace

import jax
import jax.numpy as jnp
import numpy as np
import xarray as xr
from jax import Array
from jax.scipy.special import gammaln
from numpy.typing import NDArray

from doxasim.calibrate import choices, fit_files, modes, priors
from doxasim.calibrate.fit import Fit
from doxasim.calibrate.law import Draws, Law
from doxasim.calibrate.personas import NOBODY, Cast
from doxasim.calibrate.recipe import Recipe
from doxasim.errors import InputError, require_count
from doxasim.laws import exchanges, situations, traits
from doxasim.laws.memory import dynamics, features
from doxasim.notices import Notice
from doxasim.protocols import Protocol
from doxasim.records import conditions
from doxasim.records.answers import UNKNOWN
from doxasim.records.experiments import Experiment, Run
from doxasim.scales.scale import Scale
from doxasim.surrogate.behaviour import Behaviour, Tree

_PRIORS = {"memory_main": "Normal(0, 2)", "memory_detail": "Normal(0, 0.7)", "likeness": "LogNormal(2, 1.5)"}
_TINY = 1e-12
# In words said: what it is worth to know a memory's probabilities from the model itself.
_WORTH_OF_CHANCES = 400


class Memory(Law):
    """A law for games: a Dirichlet-multinomial of the next word, given the agent's memory of its last meetings."""

    name = "memory"
    default_priors = _PRIORS
    positive = ("likeness",)

    def unmet_need(self, protocol: Protocol) -> str | None:
        suits = protocol.seats == 2 and exchanges.are_needed(protocol) and not protocol.memory.holds_opinion
        return None if suits else "pairs of agents who speak at once, from the memory of their last meetings"

    def behaviour(self, fit: Fit, draws: Draws, cast: Cast = NOBODY) -> tuple[Behaviour, Tree]:
        plain = dynamics.Remembers(fit.scale, dynamics.length_of(fit))
        return traits.shifted(plain, dynamics.draw(fit, draws), fit, draws, cast)

    def fit(self, data: Experiment, recipe: Recipe) -> xr.DataTree:
        scale, texts, rng = data.scale, recipe.prior_texts(), np.random.default_rng(recipe.seed)
        found = situations.from_runs(dynamics.Remembers(scale, _length(data.runs)), data.runs)
        # Both roles speak by one law.
        distinct, row = replace(found, turn=0 * found.turn).distinct()
        remembered, said = distinct.seen.state, _words_said(data.runs, found, row)
        with jax.enable_x64():
            mode = _mode(remembered, said, scale, texts)
        points = rng.multivariate_normal(mode.point, mode.covariance, recipe.effort.draws, method="eigh")
        drawn = {"effects": points[:, :-1].astype(np.float32), "likeness": np.exp(points[:, -1])}
        counted = xr.Dataset(
            {"memories": (("memory", "lag", "seat"), remembered), "said": (("memory", "opinion"), said)}
        )

        with_blank = np.concatenate([remembered, np.full_like(remembered[:1], UNKNOWN)])
        shown = _habits(remembered, said, dynamics.draw_chances(counted, scale, with_blank, drawn, rng))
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


def _words_said(games: Sequence[Run], found: situations.Situations, row: NDArray) -> NDArray:
    """Count the words by (memory, opinion). Where the model's probabilities are known, those stand for the words."""
    stored = situations.joined_answers(games).chances
    chances = np.zeros((len(row), 1)) if stored is None else stored[found.meeting, found.turn]
    stated, (said, shares) = chances.sum(axis=1) > 0, np.zeros((2, row.max() + 1, found.grid.size))
    np.add.at(said, (row[~stated], found.answer[~stated]), 1)
    np.add.at(shares, row[stated], chances[stated])
    # Asking again, or another persona, changes the mean and adds no certainty.
    return said + _WORTH_OF_CHANCES * shares / np.maximum(shares.sum(axis=1, keepdims=True), _TINY)


def _mode(remembered: NDArray, said: NDArray, scale: Scale, texts: dict[str, str]) -> modes.Mode:
    """Find the mode of the effects and the log of `likeness`. Each memory's own chances are integrated out."""
    numbers, main = features.numbers(remembered, scale), features.are_main(scale, remembered.shape[1])
    of_main, of_detail, of_likeness = (priors.parse(texts[name]) for name in _PRIORS)
    voiced, totals = np.nonzero(said), said.sum(axis=1)

    def log_density(point: Array) -> Array:
        effects, likeness = point[:-1], jnp.exp(point[-1])
        weight = likeness * jax.nn.softmax(effects[numbers].sum(axis=-1))[voiced] + _TINY
        of_data = (gammaln(weight + said[voiced]) - gammaln(weight)).sum()
        of_data += (gammaln(likeness) - gammaln(likeness + totals)).sum()
        of_effects = jnp.where(main, of_main.log_prob(effects), of_detail.log_prob(effects)).sum()
        return of_data + of_effects + of_likeness.log_prob(likeness) + point[-1]

    return modes.highest(log_density, [np.append(np.zeros(len(main)), 2.0)])


def _habits(remembered: NDArray, said: NDArray, chances: Iterable[NDArray]) -> xr.Dataset:
    """Return by (draw, opinion) the probabilities of a first word, and of keeping or adopting one after a meeting.

    Each draw's `chances` are those of the `remembered`, and then those of an empty memory.
    """
    (own, heard), times = remembered[:, 0].T[..., None] == np.arange(said.shape[1]), said.sum(axis=1)
    cases = {
        "keeps_after_success": own & heard,
        "keeps_after_failure": own & ~heard,
        "adopts_after_failure": heard & ~own,
    }
    shares = np.array([case * times[:, None] / np.maximum(times @ case, 1) for case in cases.values()])
    habits = np.stack([np.vstack([one[-1], (shares * one[:-1]).sum(axis=1)]) for one in chances], axis=1)
    return xr.Dataset({name: (("draw", "opinion"), x) for name, x in zip(["first_word", *cases], habits, strict=True)})
