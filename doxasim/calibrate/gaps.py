"""Fits a law of single sweeps to runs whose opinions were surveyed only in some, by inferring what lay between.

This is stochastic EM: it draws the hidden opinions under the last fit, and fits the law to them again.
"""

from collections.abc import Iterator
from dataclasses import replace
from functools import partial

import jax
import jax.numpy as jnp
import numpy as np
import xarray as xr
from numpy.typing import NDArray

from doxasim import progress
from doxasim.calibrate import fit_files
from doxasim.calibrate.fit import Fit
from doxasim.calibrate.law import Draws
from doxasim.calibrate.personas import NOBODY, Cast, Vocabulary
from doxasim.calibrate.recipe import Recipe
from doxasim.notices import Notice
from doxasim.records import conditions, files
from doxasim.records.answers import UNKNOWN, Answers
from doxasim.records.experiments import Experiment, Run
from doxasim.scales.grid import Grid
from doxasim.society.traits import Traits
from doxasim.surrogate import behaviour
from doxasim.surrogate.behaviour import Behaviour, Situation, Tree

_ROUNDS, _POOLED, _DRAWS = 8, 3, 8
_NUMBERS_AT_A_TIME = 2**18
# Before any fit, an agent is taken to move so seldom.
_FIRST_MOVES = 0.1


def fit(data: Experiment, recipe: Recipe) -> tuple[xr.DataTree, Experiment]:
    """Return the fit, whose posterior pools those of the last rounds, and the data as they were last filled in."""
    rng, trees = np.random.default_rng([recipe.seed, 6]), list[xr.DataTree]()
    beliefs: list[NDArray | None] = [None] * len(data)
    for _ in progress.each("Inferring the sweeps between the surveys", range(_ROUNDS)):
        last, runs = Fit(trees[-1], recipe.law) if trees else None, list(data.runs)
        for number, run in enumerate(runs):
            if not run.surveyed.all():
                runs[number], beliefs[number] = _filled(run, last, beliefs[number], rng)
        with progress.hidden():
            trees.append(recipe.law.fit(filled := data.seen_as(runs), recipe))
    tree, posteriors = trees[-1], [one["posterior"].to_dataset() for one in trees[-_POOLED:]]
    if "sample_stats" not in tree.children and all(one.sizes == posteriors[-1].sizes for one in posteriors):
        parts = [one.isel(draw=slice(place, None, _POOLED)) for place, one in enumerate(posteriors)]
        tree["posterior"] = pooled = xr.concat(parts, "draw", data_vars="minimal").sortby("draw")
        shown = dict.fromkeys(name.partition("[")[0] for name in tree["summary"]["parameter"].values)
        tree["summary"] = fit_files.summarise(pooled[list(shown)])
    hidden = np.concatenate([~run.surveyed for run in data.runs]).mean()
    text = f"{hidden:.0%} of the sweeps had no survey. The opinions there are inferred, and the law is for one sweep."
    files.put_notices(tree, [*files.notices_of(tree), Notice("inferred-sweeps", text)])
    return tree, filled


def _filled(run: Run, fit: Fit | None, beliefs: NDArray | None, rng: np.random.Generator) -> tuple[Run, NDArray]:
    """Draw an answer for each agent and sweep. Also return the chance of each opinion by (sweep, agent, opinion)."""
    assert run.roster is not None
    seen, size = np.full((run.sweeps, len(run.roster.name)), UNKNOWN), run.scale.size
    sweep, agent, opinion = run.stated_opinions()
    seen[sweep, agent] = opinion
    seen = np.where(run.roster.committed == UNKNOWN, seen, run.roster.committed)
    heard = np.zeros((run.sweeps - 1, seen.shape[1], size)) if beliefs is None else _heard(run, beliefs)
    pieces = [_bridged(moves, seen[:, agents], rng) for agents, moves in _moves(run, fit, heard)]
    held, later = (np.concatenate(parts, axis=1) for parts in zip(*pieces, strict=True))
    heard = _heard(run, later) if beliefs is None else heard

    sweep, agent = np.indices(held[1:].shape).reshape(2, -1, 1)
    answers = Answers.listed(
        sweep[:, 0], agent, held[sweep, agent], held[sweep + 1, agent], heard=heard.reshape(-1, size)
    )
    # Before an agent's first survey and after its last, nothing bears on its answers.
    counts = (seen != UNKNOWN).cumsum(axis=0)[:-1]
    is_free = (run.roster.committed == UNKNOWN) & (True if run.roster.held_out is None else ~run.roster.held_out)
    evidence = (counts > 0) & (counts < (seen != UNKNOWN).sum(axis=0)) & is_free
    return replace(run, answers=answers._replace(evidence=evidence.reshape(-1, 1))), later


def _heard(run: Run, beliefs: NDArray) -> NDArray:
    """Return what each agent is expected to have read, by (sweep, agent, opinion)."""
    heard, along = np.zeros(beliefs[1:].shape, np.float32), run.ties_by_sweep()
    if (posts := run.exposures) is not None:
        stated = np.eye(run.scale.size)[posts["opinion"]]
        opinions = np.where(posts["opinion"][:, None] == UNKNOWN, beliefs[posts["sweep"], posts["source"]], stated)
        np.add.at(heard, (posts["sweep"], posts["agent"]), opinions)
        return heard
    for sweep, now in enumerate(beliefs[:-1]):
        if along is None:
            heard[sweep] = now.sum(axis=0) - now
        else:
            ties = along[sweep + 1].one_way()
            totals = np.bincount(ties.listener, ties.weight)[ties.listener] / np.bincount(ties.listener)[ties.listener]
            np.add.at(heard[sweep], ties.listener, (ties.weight / totals)[:, None] * now[ties.speaker])
    return heard * np.minimum(1, (run.reads or np.inf) / heard.sum(axis=-1, keepdims=True).clip(1))


def _moves(run: Run, fit: Fit | None, heard: NDArray) -> Iterator[tuple[slice, NDArray]]:
    """Yield some agents at a time, with the chances of their moves by (sweep, agent, opinion before, after)."""
    assert run.roster is not None
    (sweeps, agents, size), persona = heard.shape, np.zeros(heard.shape[1], int)
    width = max(1, min(128, _NUMBERS_AT_A_TIME // size**2))
    if fit is not None:
        stated, personas = {key: conditions.show(value) for key, value in run.conditions.items()}, NOBODY.personas
        if vocabulary := Vocabulary.from_fit(fit.tree):
            traits = Traits.from_table(vocabulary.in_ranges(run.roster.traits))
            personas, persona = traits.personas, traits.rows
        cast = Cast(personas, stated.get("topic", ""), run.tallies.shares[0], stated)
        law = fit.law.behaviour(fit, Draws(_DRAWS, 0), cast)
    for first in range(0, agents, width):
        own = np.minimum(np.arange(first, first + width), agents - 1)
        moves = np.tile((1 - _FIRST_MOVES) * np.eye(size) + _FIRST_MOVES / size, (sweeps, width, 1, 1))
        for sweep in range(sweeps) if fit is not None else ():
            moves[sweep] = _chances(*law, run.grid, run.protocol.movers[0], sweep > 0, heard[sweep, own], persona[own])
        yield slice(first, first + width), moves[:, : agents - first]


@partial(jax.jit, static_argnums=(0, 2, 3))
def _chances(
    law: Behaviour, params: Tree, grid: Grid, role: str, later: bool, heard: NDArray, persona: NDArray
) -> Tree:
    """Return the mean chances over the draws by (agent, opinion before, after), for agents who have not just moved."""
    options = jnp.asarray(grid.values)

    def of_agent(params: Tree, heard: jax.Array, persona: jax.Array, own: jax.Array) -> jax.Array:
        view = Situation(role, own, options[:0], options[:0], options, law.start(own, options), 0, behaviour.SILENT)
        view = view._replace(heard=heard, persona=persona)
        state = jax.tree.map(partial(jnp.where, later), law.remember(view, own), view.state)
        return jax.nn.softmax(law.predict(params, view._replace(state=state)))

    each = jax.vmap(jax.vmap(of_agent, (None, None, None, 0)), (None, 0, 0, None))
    return jax.lax.map(lambda own: each(own, heard, persona, options), params).mean(axis=0)


def _bridged(moves: NDArray, seen: NDArray, rng: np.random.Generator) -> tuple[NDArray, NDArray]:
    """Draw paths through the opinions that were `seen`, by (sweep, agent). Also return each opinion's chance there."""
    size, moves = moves.shape[-1], moves + 1e-12
    ahead = np.where(seen[..., None] == UNKNOWN, 1, np.eye(size)[seen])
    for sweep in reversed(range(len(moves))):
        ahead[sweep] *= np.einsum("aon,an->ao", moves[sweep], ahead[sweep + 1])
        ahead[sweep] /= ahead[sweep].sum(axis=1, keepdims=True)
    beliefs, held = [ahead[0]], [rng.multinomial(1, ahead[0]).argmax(axis=1)]
    for step, later in zip(moves, ahead[1:], strict=True):
        given = step * later[:, None] / (step * later[:, None]).sum(axis=-1, keepdims=True)
        beliefs.append(np.einsum("ao,aon->an", beliefs[-1], given))
        held.append(rng.multinomial(1, given[np.arange(len(given)), held[-1]]).argmax(axis=1))
    return np.array(held), np.array(beliefs)
