"""Fits the conformity law to single answers, to counts of answers, to the shares of runs, or to all of those."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
import pandas as pd
import xarray as xr
from jax import Array
from numpy.typing import NDArray

from doxasim.calibrate import choices, fisher_scoring, fit_files, roots, sampled_runs
from doxasim.calibrate.fisher_scoring import Residuals
from doxasim.calibrate.recipe import Recipe
from doxasim.calibrate.sampled_runs import Intervals
from doxasim.errors import InputError, require_memory
from doxasim.laws import situations
from doxasim.laws.conformity.dynamics import Conforms
from doxasim.libraries import sparse
from doxasim.records import conditions
from doxasim.records.experiments import Experiment, Run
from doxasim.surrogate.behaviour import Situation

# One prompt's probabilities are worth at most so many drawn answers.
_MOST_WORTH = 1000
_AT_A_TIME = 512
Part = Callable[[NDArray], Residuals]
"""A function from the coefficients by (cell, coefficient) to residuals whose slopes are on those."""


class _Pooling(NamedTuple):
    """How the effects make the coefficients of each *cell*, which is a run, or all that was asked on one topic."""

    topics: pd.Index
    cell_of_run: NDArray
    loadings: sparse.csr_array
    """(cell and coefficient, effect)"""
    groups: choices.Groups
    level: NDArray
    """By effect: 0 if it is a usual one, 1 if a topic's, and 2 if a run's."""


def fit(data: Experiment, recipe: Recipe) -> xr.DataTree:
    """Fit the law by a Laplace approximation, and return the finished fit."""
    runs, spans = data.runs, sampled_runs.intervals(data.runs)
    memories = {run.conditions["memory"] for run in runs if "memory" in run.conditions}
    conforms, listing = Conforms(data.scale, memories != {0}), [run for run in runs if not run.is_sampled]
    if not listing and spans is None:
        raise InputError("There is nothing to fit: no run has shares at two times.")
    notices = situations.with_listed_movers(data)[1]
    found = situations.from_runs(conforms, runs) if listing else None
    is_exact = found is not None and _are_probabilities(runs, found)
    pooling = _pooling(conforms, runs, by_run=not is_exact)
    sizes = [found.seen.heard.sum(axis=1)] if found else []
    sizes += [] if spans is None else [spans.agents + spans.joiners.sum(axis=2).max(axis=1)]
    usual, crowd = np.percentile(np.concatenate(sizes), [50, 100]).clip(1).tolist()
    parts = [] if found is None else [_of_answers(conforms, crowd, runs, found, pooling, is_exact)]
    parts += [] if spans is None else [_of_shares(conforms, crowd, runs[0], spans, pooling)]

    def residuals(effects: NDArray) -> list[Residuals]:
        by_cell = (pooling.loadings @ effects).reshape(pooling.cell_of_run.max() + 1, -1).astype(np.float32)
        return [own._replace(slopes=own.slopes @ pooling.loadings) for own in (part(by_cell) for part in parts)]

    posterior = fisher_scoring.fit(residuals, pooling.groups, "Fitting the conformity law")
    draws, constants = _labelled(conforms, pooling, posterior, recipe)
    shown = _habits(conforms, crowd, usual, draws, constants)
    tree = fit_files.from_draws(draws.merge(shown), list(map(str, shown)), choices.METHOD)
    tree["constant_data"] = constants
    tree.attrs.update(knows_own=int(conforms.knows_own), usual_crowd=usual, largest_crowd=crowd)
    return fit_files.finish(tree, recipe, data, {}, notices)


def _are_probabilities(runs: list[Run], found: situations.Situations) -> bool:
    """Say whether all answers are the model's own probabilities, and each situation has only one set of them."""
    if not (all(run.origin.collection for run in runs) and situations.are_stated(runs, found).all()):
        return False
    return situations.agree(found.weights, found.distinct()[1])


def _pooling(conforms: Conforms, runs: list[Run], by_run: bool) -> _Pooling:
    """Give effects to each topic and, where a topic has several cells, to each run that took its own course."""
    topic_of_run, topics = pd.factorize(pd.Series([conditions.show(run.conditions.get("topic")) for run in runs]), True)
    is_whole = np.array([by_run and not run.scripted for run in runs])
    cell_of_run = pd.factorize(np.where(is_whole, np.arange(len(runs)), -1 - topic_of_run))[0]
    firsts = np.unique(cell_of_run, return_index=True)[1]
    topic, own_runs = topic_of_run[firsts], np.flatnonzero(is_whole[firsts] & (len(firsts) > len(topics)))
    blocks = list(conforms.blocks.values())
    kind = np.repeat(np.arange(len(blocks)), [block.size for block in blocks])
    priors = np.array([[block.usual, block.topic, block.run] for block in blocks]).T
    members = (
        np.ones((len(firsts), 1)),
        sparse.eye_array(len(topics)).tocsr()[topic],
        sparse.eye_array(len(firsts)).tocsc()[:, own_runs],
    )
    topic_of_member, loadings, of_effect, block = [[roots.SHARED], range(len(topics)), topic[own_runs]], [], [], []
    for level, (prior, member, own_topic) in enumerate(zip(priors, members, topic_of_member, strict=True)):
        varying = np.flatnonzero(prior[kind])
        loadings.append(sparse.kron(member, np.eye(len(kind))[:, varying], format="csr"))
        of_effect.append(np.tile(level * len(blocks) + kind[varying], member.shape[1]))
        block.append(np.repeat(own_topic, len(varying)))
    learnt = np.append([one.is_detail for one in blocks], priors[1:].ravel() > 0)
    groups = choices.Groups(np.concatenate(of_effect), priors.ravel(), learnt, np.concatenate(block).astype(int))
    joined = sparse.hstack(loadings, format="csr")
    joined.eliminate_zeros()
    return _Pooling(topics, cell_of_run, joined, groups, groups.of_effect // len(blocks))


def _in_pieces(function: Callable, by_cell: NDArray, cell: NDArray, rows: tuple) -> list[NDArray]:
    """Apply a compiled function to each row with its cell's coefficients, in pieces of one size."""
    require_memory(
        f"Fitting {len(cell):,} observations", 60 * len(cell) * by_cell.shape[1] * jax.tree.leaves(rows)[1][0].size
    )
    places = np.minimum(np.arange(len(cell) + -len(cell) % _AT_A_TIME), len(cell) - 1).reshape(-1, _AT_A_TIME)
    pieces = [function(by_cell[cell[own]], jax.tree.map(lambda leaf, own=own: leaf[own], rows)) for own in places]
    return [np.concatenate(parts)[: len(cell)].astype(float) for parts in zip(*pieces, strict=True)]


def _by_cell(slopes: NDArray, cell: NDArray, cells: int) -> sparse.csr_array:
    """Lay out slopes by (row, observation, coefficient) as a matrix whose columns are each cell's coefficients."""
    columns = np.broadcast_to(cell[:, None, None] * slopes.shape[2] + np.arange(slopes.shape[2]), slopes.shape)
    return choices.design_of(columns, slopes, cells * slopes.shape[2])


def _of_answers(
    conforms: Conforms, crowd: float, runs: list[Run], found: situations.Situations, pooling: _Pooling, is_exact: bool
) -> Part:
    """Return the residuals of the answers, which are counted by their situations."""
    cell = pooling.cell_of_run[situations.agents_in(runs).index.to_numpy()[found.agent]]
    own = found.seen.own if conforms.knows_own else np.full_like(found.seen.own, found.grid.values[0])
    distinct = replace(found, seen=found.seen._replace(persona=cell, own=own)).distinct()[0]
    # A prompt's probabilities tell no more for having come up often.
    counts = distinct.weights / distinct.weights.sum(axis=1, keepdims=True) if is_exact else distinct.weights
    cell, seen = distinct.seen.persona, (distinct.seen.own, distinct.seen.heard)

    def part(by_cell: NDArray) -> Residuals:
        logs, slopes = _in_pieces(partial(_answer_slopes, conforms, crowd), by_cell, cell, seen)
        deviation, values, squares, expected = fisher_scoring.of_counts(counts, logs)
        slopes = _by_cell(deviation[..., None] * slopes, cell, len(by_cell))
        return Residuals(slopes, values.ravel(), squares, expected, 1 / _MOST_WORTH if is_exact else 1)

    return part


def _log_chances(conforms: Conforms, crowd: float, coefficients: Array, own: Array, heard: Array) -> Array:
    options = jnp.asarray(conforms.scale.values)
    view = Situation("", own, options[:0], options[:0], options, (), heard=heard)
    return jax.nn.log_softmax(conforms.predict(conforms.params(coefficients, crowd), view))


@partial(jax.jit, static_argnums=0)
def _answer_slopes(conforms: Conforms, crowd: float, coefficients: Array, seen: tuple) -> tuple[Array, Array]:
    """Return the log-probabilities by (situation, opinion), and their slopes on the coefficients."""
    logs = partial(_log_chances, conforms, crowd)
    return jax.vmap(logs)(coefficients, *seen), jax.vmap(jax.jacrev(logs))(coefficients, *seen)


def _of_shares(conforms: Conforms, crowd: float, like: Run, spans: Intervals, pooling: _Pooling) -> Part:
    """Return the residuals of the shares at the end of each interval."""

    @jax.jit
    @jax.vmap
    def whitened(coefficients: Array, one: Intervals) -> tuple[Array, Array]:
        def gap(coefficients: Array) -> tuple[Array, tuple[Array, Array]]:
            both = sampled_runs.residual(conforms, like, conforms.params(coefficients, crowd), one)
            return both[0], both

        slopes, (values, root) = jax.jacrev(gap, has_aux=True)(coefficients)
        return tuple(jax.scipy.linalg.solve_triangular(root, x, lower=True) for x in (values, -slopes))  # type: ignore[return-value]

    def part(by_cell: NDArray) -> Residuals:
        cell = pooling.cell_of_run[spans.run]
        values, slopes = _in_pieces(whitened, by_cell, cell, spans)
        return Residuals(_by_cell(slopes, cell, len(by_cell)), values.ravel(), (values**2).sum(), values.size)

    return part


def _labelled(
    conforms: Conforms, pooling: _Pooling, posterior: choices.Posterior, recipe: Recipe
) -> tuple[xr.Dataset, xr.Dataset]:
    """Return the draws of the effects that forecasts take, and the spreads of those that they draw anew."""
    rng, number = np.random.default_rng(recipe.seed), recipe.effort.draws
    drawn, of_runs = posterior.draws(number, rng).astype(np.float32), np.flatnonzero(pooling.level == 2)
    factor = choices.scales(posterior, pooling.groups, of_runs, number, rng) if len(of_runs) else np.zeros(number)
    variables = {
        "usual": (("draw", "coefficient"), drawn[:, pooling.level == 0]),
        "effects": (
            ("draw", "topic", "varying"),
            drawn[:, pooling.level == 1].reshape(number, len(pooling.topics), -1),
        ),
        "run_spread": ("draw", factor),
    }
    sizes = [block.size for block in conforms.blocks.values()]
    _, by_topic, by_run = np.repeat(posterior.spread.reshape(3, -1), sizes, axis=1)
    constants = xr.Dataset({"topic_spread": ("coefficient", by_topic), "run_spread": ("coefficient", by_run)})
    return xr.Dataset(variables, {"topic": pooling.topics.to_numpy(str)}), constants


def _habits(conforms: Conforms, crowd: float, usual: float, draws: xr.Dataset, constants: xr.Dataset) -> xr.Dataset:
    """Return by draw and topic what an agent answers to an even crowd, and how often it follows four in five."""
    size, coefficients = conforms.scale.size, np.repeat(draws["usual"].values[:, None], draws.sizes["topic"], axis=1)
    coefficients[..., constants["topic_spread"].values > 0] += draws["effects"].values
    led = 0.8 * np.eye(size) + 0.2 * (1 - np.eye(size)) / (size - 1)
    heard = usual * np.vstack([np.full((size, size), 1 / size), led]).astype(np.float32)
    # Each opinion is held in an even crowd. Against a leader, the agent holds the next one.
    own = conforms.scale.values[np.append(np.arange(size), np.roll(np.arange(size), -1))]
    in_all = jax.jit(jax.vmap(jax.vmap(partial(_log_chances, conforms, crowd), (None, 0, 0)), (0, None, None)))
    chances = np.exp(np.stack([in_all(of_topic, own, heard) for of_topic in coefficients.swapaxes(0, 1)], axis=1))
    variables = {
        "follows": (("draw", "topic"), chances[:, :, size:].diagonal(axis1=2, axis2=3).mean(axis=-1)),
        "pull": (("draw", "topic", "opinion"), chances[:, :, :size].mean(axis=2)),
    }
    return xr.Dataset(variables, {"opinion": conforms.scale.coordinate})
