"""Fits the response law to the answers in runs of the view protocol. `docs/views.md` gives the mathematics."""

from collections.abc import Sequence
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
import pandas as pd
import xarray as xr
from numpy.typing import NDArray
from scipy import sparse

from doxasim.calibrate import choices, fit_files
from doxasim.calibrate.personas import Vocabulary
from doxasim.calibrate.recipe import Recipe
from doxasim.errors import InputError, require_memory
from doxasim.laws import listed_answers
from doxasim.laws.listed_answers import Answers
from doxasim.laws.response import factors, terms
from doxasim.laws.response.factors import RUN, TOPIC, Factor
from doxasim.notices import Notice
from doxasim.records import conditions, files, protocols, run_datasets
from doxasim.records.runs import SocietyRun
from doxasim.records.scale import Scale
from doxasim.society import traits
from doxasim.surrogate import behaviour

_MAIN_SPREAD, _DETAIL_GUESS, _FACTOR_GUESS = 4.0, 0.5, 0.7
# The posterior's covariance is a dense matrix over all effects.
_MOST_EFFECTS = 6000
_ROWS_AT_A_TIME = 2**14


class _Pooling(NamedTuple):
    """A *cell* is a persona in a run, whose agents all have the same habits."""

    factors: list[Factor]
    levels: pd.Index
    factor_of_level: NDArray
    membership: sparse.csr_array
    """(cell, level)"""


def fit(data: xr.Dataset, recipe: Recipe) -> xr.DataTree:
    runs, scale = run_datasets.societies_in(data), files.scale_of(data)
    answers, notices = listed_answers.of(terms.Responds(scale), runs)
    vocabulary, agents, of_traits = _agents(runs)
    cells = traits.Traits.of(agents.iloc[answers.agent])
    pooling, of_pooling = _pooling(cells.personas, scale)
    openings = _openings(runs)

    habits, coefficients = len(terms.habit_of(scale)), sum(block.size for block in terms.layout(scale).values())
    lean = factors.opening_lean(openings.loc[cells.personas[TOPIC]].to_numpy()) * (len(openings) > 2)
    design = _design(scale, answers, cells.rows, len(cells.personas))
    made = choices.Choices(design, _loadings(pooling, lean, habits, coefficients), answers.chosen)
    posterior = choices.fit(made, _groups(scale, pooling), "Fitting the response law")

    drawn = posterior.draws(recipe.effort.draws, np.random.default_rng(recipe.seed)).astype(np.float32)
    effects = drawn[:, coefficients + 1 :].reshape(len(drawn), -1, habits)
    lasting = np.array([RUN not in factors.factor_of(level) for level in pooling.levels])
    draws = xr.Dataset(
        {
            "usual": (("draw", "coefficient"), drawn[:, :coefficients]),
            "follows_opening": ("draw", drawn[:, coefficients] * (len(openings) > 2)),
            "effects": (("draw", "level", "habit"), effects[:, lasting]),
        },
        {"level": pooling.levels[lasting].to_numpy(str)},
    )
    spread = posterior.spread[-len(pooling.factors) * len(terms.HABITS) :].reshape(len(pooling.factors), -1)
    constants = xr.Dataset(
        {"spread": (("factor", "kind"), spread), "opening": (("topic", "opinion"), openings.to_numpy())},
        {"factor": list(map(factors.name, pooling.factors)), "kind": list(terms.HABITS), "topic": list(openings.index)},
    )
    shown = xr.Dataset()
    tree = fit_files.build_independent(draws.merge(shown), ["follows_opening"], run_datasets.essentials(data), choices.METHOD)
    tree["constant_data"] = constants
    vocabulary.store(tree)
    return fit_files.finish(tree, recipe, protocols.VIEW, {}, notices + of_traits + of_pooling)


def _topic(run: SocietyRun) -> str:
    return conditions.show(run.conditions.get("topic"))


def _agents(runs: Sequence[SocietyRun]) -> tuple[Vocabulary, pd.DataFrame, list[Notice]]:
    """The agents of all runs, with their traits as the fit knows them, their topic and their run."""
    vocabulary, notices = Vocabulary.learn(pd.concat(map(traits.of_run, runs), ignore_index=True).fillna(""))
    sizes = [run.tables.agents for run in runs]
    of_runs = {TOPIC: np.repeat(list(map(_topic, runs)), sizes), RUN: np.repeat([run.name for run in runs], sizes)}
    return vocabulary, vocabulary.fitted.personas.iloc[vocabulary.fitted.rows].assign(**of_runs), notices


def _openings(runs: Sequence[SocietyRun]) -> pd.DataFrame:
    """The mean start of each topic's runs, by (topic, opinion)."""
    return pd.DataFrame([run.shares[0] for run in runs]).groupby(np.array(list(map(_topic, runs)))).mean()


def _pooling(cells: pd.DataFrame, scale: Scale) -> tuple[_Pooling, list[Notice]]:
    """The factors for which there is room."""
    room = (_MOST_EFFECTS - sum(block.size for block in terms.layout(scale).values())) // len(terms.habit_of(scale))
    kept, left_out, members = [], [], []
    for factor in factors.candidates(cells):
        own = pd.Series(factors.levels(cells, factor))
        own = own[own != ""]
        if own.nunique() <= room:
            room -= own.nunique()
            kept.append(factor)
            members.append(own)
        elif kept:
            left_out.append(" by ".join(part.lstrip("/") for part in factor))
        else:
            raise InputError(f"On this scale the response law has room for {room:,} topics. Choose some with --where.")
    listed = pd.concat(members)
    numbers, levels = pd.factorize(listed, sort=True)
    membership = sparse.csr_array((np.ones(len(listed)), (listed.index, numbers)), (len(cells), len(levels)))
    of_level = np.array([kept.index(factors.factor_of(level)) for level in levels])
    text = f"The response law has room for {_MOST_EFFECTS:,} effects, so it leaves out those of {', '.join(left_out)}."
    return _Pooling(kept, levels, of_level, membership), [Notice("too-many-effects", text)] if left_out else []


def _design(scale: Scale, answers: Answers, cell: NDArray, cells: int) -> sparse.csr_array:
    """Its coefficients are the shared ones, and then each cell's habits."""
    options, habits = jnp.asarray(scale.values), len(terms.habit_of(scale))
    shared = sum(block.size for block in terms.layout(scale).values()) - habits
    require_memory(f"Fitting {len(cell):,} answers", 600 * len(cell) * scale.size)
    of_rows = jax.jit(jax.vmap(lambda *seen: terms.of(scale, behaviour.reading(options, *seen))))
    parts = []
    for first in range(0, len(cell), _ROWS_AT_A_TIME):
        rows = slice(first, first + _ROWS_AT_A_TIME)
        seen = jax.tree.map(lambda field, rows=rows: field[rows], (answers.own, answers.heard, answers.state))
        numbers, values = jax.device_get(of_rows(*seen))
        numbers = np.where(numbers < habits, shared + habits * cell[rows, None, None] + numbers, numbers - habits)
        parts.append(choices.design_of(numbers, values.astype(float), shared + habits * cells))
    return sparse.vstack(parts, format="csr")


def _loadings(pooling: _Pooling, lean: NDArray, habits: int, coefficients: int) -> sparse.csr_array:
    """The effects are the usual coefficients, the weight of a topic's opening, and then each level's habits."""
    of_cells = [
        sparse.kron(np.ones((len(lean), 1)), sparse.eye_array(habits, coefficients)),
        np.pad(lean, ((0, 0), (0, habits - lean.shape[1]))).reshape(-1, 1),
        sparse.kron(pooling.membership, sparse.eye_array(habits)),
    ]
    shared = sparse.eye_array(coefficients - habits, coefficients, k=habits)
    return sparse.block_array([[shared, None, None], of_cells], format="csr")


def _groups(scale: Scale, pooling: _Pooling) -> choices.Groups:
    """One for each block, one for the opening, and then one for each factor and habit."""
    blocks = terms.layout(scale).values()
    first_of_factors, of_factors = len(blocks) + 1, len(pooling.factors) * len(terms.HABITS)
    of_effect = [
        np.repeat(np.arange(len(blocks)), [block.size for block in blocks]),
        [len(blocks)],
        (first_of_factors + len(terms.HABITS) * pooling.factor_of_level[:, None] + terms.habit_of(scale)).ravel(),
    ]
    pooled = np.array([*(block.pooled for block in blocks), False])
    spread = np.append(np.where(pooled, _DETAIL_GUESS, _MAIN_SPREAD), [_FACTOR_GUESS] * of_factors)
    return choices.Groups(np.concatenate(of_effect), spread, np.append(pooled, [True] * of_factors))
