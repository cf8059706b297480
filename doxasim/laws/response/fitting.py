"""Fits the response law to the answers in runs of the view protocol. `docs/laws.md` gives the mathematics."""

from __future__ import annotations

from collections.abc import Sequence
from operator import itemgetter
from typing import NamedTuple

import jax
import numpy as np
import pandas as pd
import xarray as xr
from numpy.typing import NDArray

from doxasim import protocols
from doxasim.calibrate import choices, fit_files
from doxasim.calibrate.personas import Vocabulary
from doxasim.calibrate.recipe import Recipe
from doxasim.errors import InputError, require_count, require_memory
from doxasim.laws import listed_answers
from doxasim.laws.response import factors, habits, terms
from doxasim.laws.response.factors import RUN, TOPIC, Factor
from doxasim.libraries import sparse
from doxasim.notices import Notice
from doxasim.records import conditions, files, run_datasets
from doxasim.records.runs import SocietyRun
from doxasim.scales.scale import Scale
from doxasim.society import traits

_MAIN_SPREAD, _DETAIL_GUESS, _RUN_GUESS = 4.0, 0.5, 0.2
# By the number of things that a factor crosses.
_FACTOR_GUESSES = {1: 0.7, 2: 0.2}
# The posterior's covariance is a dense matrix over all effects.
_MOST_EFFECTS = 7500
_ROWS_AT_A_TIME = 2**14
_STRETCHES = 5


class _Pooling(NamedTuple):
    """A *cell* is a persona in a run, whose agents all have the same habits."""

    factors: list[Factor]
    levels: pd.Index
    factor_of_level: NDArray
    membership: sparse.csr_array
    """(cell, level)"""


def fit(data: xr.Dataset, recipe: Recipe) -> xr.DataTree:
    runs, scale = run_datasets.societies_in(data), files.scale_of(data)
    responds = terms.Responds(scale, _answers_shown(runs))
    answers, notices = listed_answers.of(responds, runs)
    vocabulary, agents, of_traits = _agents(runs)
    by_answer = agents.iloc[answers.agent]
    # Situations that were asked directly belong to no run that could have a drift of its own.
    scripted = all(run.scripted for run in runs)
    cells = traits.Traits.of(by_answer.assign(**{RUN: ""}) if scripted else _in_stretches(by_answer, answers.sweep))
    pooling, of_pooling = _pooling(cells.personas, scale)
    openings = _openings(runs)

    # A slope on the topics' openings needs at least three of them.
    has_slope = len(openings) > 2
    lean = factors.opening_lean(openings.loc[cells.personas[TOPIC]].to_numpy()) * has_slope
    seen, which, chosen = answers.tallied(cells.rows)
    made = choices.Choices(_design(responds, seen, len(cells.personas)), _loadings(scale, pooling, lean), chosen)
    exact = all(run.origin.collection for run in runs) and (answers.chosen.max(axis=1) < 1).mean() > 0.5
    fitter = choices.fit_to_chances if exact else choices.fit
    posterior = fitter(made, _groups(scale, pooling), "Fitting the response law")

    drawn = posterior.draws(recipe.effort.draws, np.random.default_rng(recipe.seed))
    drawn[:, terms.coefficients(scale)] *= has_slope
    shown = habits.of(responds, answers, cells.personas, cells.rows, (made.loadings @ drawn.T).T.astype(np.float32))
    draws = _labelled(drawn.astype(np.float32), scale, pooling).merge(shown)
    tree = fit_files.build_independent(draws, list(map(str, shown)), run_datasets.essentials(data), choices.METHOD)
    spread = posterior.spread[-len(pooling.factors) * len(terms.HABITS) :].reshape(len(pooling.factors), -1)
    tree["constant_data"] = xr.Dataset(
        {"spread": (("factor", "kind"), spread), "opening": (("topic", "opinion"), openings.to_numpy())},
        {"factor": list(map(factors.name, pooling.factors)), "kind": list(terms.HABITS), "topic": list(openings.index)},
    )
    vocabulary.store(tree)
    if responds.shown is not None:
        tree.attrs["answers_shown"] = responds.shown
    if recipe.pointwise:
        observed = which * scale.size + answers.after
        fit_files.add_pointwise(tree, (made.log_chances(effects).ravel() for effects in drawn), observed)
    return fit_files.finish(tree, recipe, protocols.VIEW, {}, notices + of_traits + of_pooling)


def _answers_shown(runs: Sequence[SocietyRun]) -> int | None:
    """A scripted agent has no past but the one that it is shown."""
    stated = [run.conditions.get("memory", 1) for run in runs if run.scripted]
    return min(require_count("memory", memory, least=0) for memory in stated) if stated else None


def _labelled(drawn: NDArray, scale: Scale, pooling: _Pooling) -> xr.Dataset:
    """Without the runs' own effects, which no forecast takes."""
    usual, slope, effects = np.split(drawn, [terms.coefficients(scale), terms.coefficients(scale) + 1], axis=1)
    lasting = np.array([RUN not in factors.factor_of(level) for level in pooling.levels])
    variables = {
        "usual": (("draw", "coefficient"), usual),
        "follows_opening": ("draw", slope[:, 0]),
        "effects": (("draw", "level", "habit"), effects.reshape(len(drawn), len(lasting), -1)[:, lasting]),
    }
    return xr.Dataset(variables, {"level": pooling.levels[lasting].to_numpy(str)})


def _topic(run: SocietyRun) -> str:
    return conditions.show(run.conditions.get("topic"))


def _agents(runs: Sequence[SocietyRun]) -> tuple[Vocabulary, pd.DataFrame, list[Notice]]:
    """The agents of all runs, with their traits as the fit knows them, their topic and their run."""
    vocabulary, notices = Vocabulary.learn(pd.concat(map(traits.of_run, runs), ignore_index=True).fillna(""))
    sizes = [run.tables.agents for run in runs]
    of_runs = {TOPIC: np.repeat(list(map(_topic, runs)), sizes), RUN: np.repeat([run.name for run in runs], sizes)}
    return vocabulary, vocabulary.fitted.personas.iloc[vocabulary.fitted.rows].assign(**of_runs), notices


def _in_stretches(by_answer: pd.DataFrame, sweep: NDArray) -> pd.DataFrame:
    """Where no topic has a second run, how stretches of a run differ must stand in for how runs would."""
    if by_answer[RUN].nunique() > by_answer[TOPIC].nunique():
        return by_answer
    stretch = sweep * _STRETCHES // (sweep.max() + 1)
    return by_answer.assign(**{RUN: by_answer[RUN] + "/" + stretch.astype(str)})


def _openings(runs: Sequence[SocietyRun]) -> pd.DataFrame:
    """The mean start of each topic's runs, by (topic, opinion)."""
    return pd.DataFrame([run.shares[0] for run in runs]).groupby(np.array(list(map(_topic, runs)))).mean()


def _pooling(cells: pd.DataFrame, scale: Scale) -> tuple[_Pooling, list[Notice]]:
    """Choose the factors that there is room for. A trait that was left out would seem to make no difference."""
    room = (_MOST_EFFECTS - terms.coefficients(scale)) // len(terms.habit_of(scale))
    kept, left_out, members = [], [], []
    for factor in factors.candidates(cells):
        own = pd.Series(factors.levels(cells, factor))
        own = own[own != ""]
        if own.nunique() <= room:
            room -= own.nunique()
            kept.append(factor)
            members.append(own)
        elif factor == (TOPIC,):
            raise InputError(f"On this scale the response law has room for {room:,} topics. Choose some with --where.")
        elif factor == (RUN,) or len(factor) > 1:
            left_out.append(" by ".join(part.lstrip("/") for part in factor))
        else:
            raise InputError(
                f"The trait {factor[0]} has {own.nunique():,} values, and the response law has room for only {room:,} "
                "more. Merge some of its values, or leave a trait out of the table of agents."
            )
    listed = pd.concat(members)
    numbers, levels = pd.factorize(listed, sort=True)
    membership = sparse.csr_array((np.ones(len(listed)), (listed.index, numbers)), (len(cells), len(levels)))
    of_level = np.array([kept.index(factors.factor_of(level)) for level in levels])
    text = f"The response law has room for {_MOST_EFFECTS:,} effects, so it leaves out those of {', '.join(left_out)}."
    return _Pooling(kept, levels, of_level, membership), [Notice("too-many-effects", text)] if left_out else []


def _design(responds: terms.Responds, situations: tuple, cells: int) -> sparse.csr_array:
    """Its coefficients are the shared ones, and then each cell's habits."""
    scale, (*seen, cell) = responds.scale, situations
    own = len(terms.habit_of(scale))
    shared = terms.coefficients(scale) - own
    require_memory(f"Fitting {len(cell):,} answers", 600 * len(cell) * scale.size)
    parts = []
    for first in range(0, len(cell), _ROWS_AT_A_TIME):
        rows = slice(first, first + _ROWS_AT_A_TIME)
        numbers, values = terms.of_many(responds, *jax.tree.map(itemgetter(rows), seen))
        numbers = np.where(numbers < own, shared + own * cell[rows, None, None] + numbers, numbers - own)
        parts.append(choices.design_of(numbers, values.astype(float), shared + own * cells))
    return sparse.vstack(parts, format="csr")


def _loadings(scale: Scale, pooling: _Pooling, lean: NDArray) -> sparse.csr_array:
    """The effects are the usual coefficients, the weight of a topic's opening, and then each level's habits."""
    own, coefficients = len(terms.habit_of(scale)), terms.coefficients(scale)
    of_cells = [
        sparse.kron(np.ones((len(lean), 1)), sparse.eye_array(own, coefficients)),
        np.pad(lean, ((0, 0), (0, own - lean.shape[1]))).reshape(-1, 1),
        sparse.kron(pooling.membership, sparse.eye_array(own)),
    ]
    shared = sparse.eye_array(coefficients - own, coefficients, k=own)
    return sparse.block_array([[shared, None, None], of_cells], format="csr")


def _groups(scale: Scale, pooling: _Pooling) -> choices.Groups:
    """One for each block, one for the opening, and then one for each factor and habit."""
    blocks = terms.layout(scale).values()
    first_of_factors, of_factors = len(blocks) + 1, len(pooling.factors) * len(terms.HABITS)
    of_effect = [
        np.repeat(np.arange(len(blocks)), [block.size for block in blocks]),
        np.array([len(blocks)]),
        (first_of_factors + len(terms.HABITS) * pooling.factor_of_level[:, None] + terms.habit_of(scale)).ravel(),
    ]
    pooled = np.array([*(block.pooled for block in blocks), False])
    guesses = [_RUN_GUESS if RUN in factor else _FACTOR_GUESSES[len(factor)] for factor in pooling.factors]
    spread = np.append(np.where(pooled, _DETAIL_GUESS, _MAIN_SPREAD), np.repeat(guesses, len(terms.HABITS)))
    return choices.Groups(np.concatenate(of_effect), spread, np.append(pooled, [True] * of_factors))
