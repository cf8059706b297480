"""Fits a law of single sweeps to runs whose opinions were surveyed only in some, by inferring what lay between.

This is stochastic EM: it draws the hidden opinions under the last fit, and fits the law to them again.
"""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
import pandas as pd
import xarray as xr
from numpy.typing import NDArray

from doxasim import progress
from doxasim.calibrate import fit_files
from doxasim.calibrate.fit import Fit
from doxasim.calibrate.law import Draws
from doxasim.calibrate.personas import NOBODY, Cast, Vocabulary
from doxasim.calibrate.recipe import Recipe
from doxasim.libraries import special
from doxasim.notices import Notice
from doxasim.records import conditions, files
from doxasim.records.answers import UNKNOWN, Answers
from doxasim.records.experiments import Experiment, Run
from doxasim.scales.grid import Grid
from doxasim.society import feeds
from doxasim.society.feeds import Leanings
from doxasim.society.traits import Traits
from doxasim.surrogate import behaviour
from doxasim.surrogate.behaviour import Behaviour, Situation, Tree

_ROUNDS, _POOLED, _DRAWS = 8, 3, 8
_NUMBERS_AT_A_TIME = 2**18
# Before any fit, an agent is taken to move so seldom.
_FIRST_MOVES, _NEVER = 0.1, 1e-12


def fit(data: Experiment, recipe: Recipe, feed: Leanings | None) -> tuple[xr.DataTree, Experiment]:
    """Return the fit, whose posterior pools those of the last rounds, and the data as they were last filled in."""
    rng, trees = np.random.default_rng([recipe.seed, 6]), list[xr.DataTree]()
    beliefs: list[NDArray | None] = [None] * len(data)
    for _ in progress.each("Inferring the sweeps between the surveys", range(_ROUNDS)):
        last, runs = Fit(trees[-1], recipe.law) if trees else None, list(data.runs)
        for number, run in enumerate(runs):
            if not run.surveyed.all():
                runs[number], beliefs[number] = _filled(run, last, beliefs[number], feed, rng)
        with progress.hidden():
            trees.append(recipe.law.fit(filled := data.seen_as(runs), recipe))
    tree, posteriors = trees[-1], [one["posterior"].to_dataset() for one in trees[-_POOLED:]]
    if "sample_stats" not in tree.children and all(one.sizes == posteriors[-1].sizes for one in posteriors):
        parts = [one.isel(draw=slice(place, None, _POOLED)) for place, one in enumerate(posteriors)]
        tree["posterior"] = pooled = xr.concat(parts, "draw", data_vars="minimal").sortby("draw")
        shown = dict.fromkeys(name.partition("[")[0] for name in tree["summary"].coords["parameter"].values)
        tree["summary"] = fit_files.summarise(pooled[list(shown)])
    hidden = np.concatenate([~run.surveyed for run in data.runs]).mean()
    text = f"{hidden:.0%} of the sweeps had no survey. The opinions there are inferred, and the law is for one sweep."
    files.put_notices(tree, [*files.notices_of(tree), Notice("inferred-sweeps", text)])
    return tree, filled


class _Posts(NamedTuple):
    """What a run's agents read, as far as it is known, and how its feed chose that."""

    posts: NDArray
    """(sweep, agent, post, opinion): the chance of each opinion. Without a log, one post stands for all."""
    followed: NDArray
    """(sweep, agent, opinion)"""
    offers: list[feeds.Offer] | None

    def read(self, sweep: int, agents: NDArray) -> tuple[NDArray, NDArray]:
        """Return by (agent, its opinion) what it has then read, and how likely a feed is to have shown it those posts.

        A like-minded feed gives away a reader's hidden opinion, which would otherwise pass for the posts' influence.
        """
        posts, followed = self.posts[sweep, agents], self.followed[sweep, agents]
        if self.offers is None:
            return posts.sum(axis=1, keepdims=True).repeat(posts.shape[-1], axis=1), np.ones(followed.shape)
        (weights, crowd, beyond), number = self.offers[sweep], posts.sum(axis=(1, 2))[:, None]
        favour, size = (posts @ weights.T).clip(1e-30), followed.sum(axis=1, keepdims=True)
        usual = ((1 - beyond) * followed / size.clip(1) + beyond * crowd + 1e-9) @ weights.T
        logs = (posts.sum(axis=2, keepdims=True) * np.log(favour / usual[:, None])).sum(axis=1)
        # The more of those that it follows an agent is shown, the less the choice tells.
        told = beyond + (1 - beyond) * ((size - number) / (size - 1).clip(1)).clip(0, 1)
        return np.einsum("apk,apo->aok", posts, 1 / favour) * weights, special.softmax(told * logs, axis=1)


def _filled(
    run: Run, fit: Fit | None, beliefs: NDArray | None, feed: Leanings | None, rng: np.random.Generator
) -> tuple[Run, NDArray]:
    """Draw an answer for each agent and sweep. Also return the chance of each opinion by (sweep, agent, opinion)."""
    assert run.roster is not None
    seen, size = np.full((run.sweeps, len(run.roster.name)), UNKNOWN), run.scale.size
    sweep, agent, opinion = run.stated_opinions()
    seen[sweep, agent] = opinion
    seen = np.where(run.roster.committed == UNKNOWN, seen, run.roster.committed)
    known, sweeps = np.where(seen[..., None] == UNKNOWN, 1, np.eye(size)[seen]), range(run.sweeps - 1)
    if beliefs is None:
        beliefs = _bridged([_sticky(size)] * len(sweeps), known.copy(), rng)[1]
    shown, chances, pieces = _shown(run, beliefs, feed), _law_of(run, fit), []
    width = max(1, min(256, _NUMBERS_AT_A_TIME // size**2))
    for first in range(0, seen.shape[1], width):
        agents = np.minimum(np.arange(first, first + width), seen.shape[1] - 1)
        heard, signs = map(np.array, zip(*(shown.read(sweep, agents) for sweep in sweeps), strict=True))
        moves = [chances(sweep > 0, heard[sweep], agents) for sweep in sweeps]
        held, later = _bridged(moves, known[:, agents] * np.append(signs + _NEVER, signs[:1] * 0 + 1, axis=0), rng)
        pieces.append((held, later, np.take_along_axis(heard, held[:-1, :, None, None], axis=2)[:, :, 0]))
    held, later, heard = (np.concatenate(parts, axis=1)[:, : seen.shape[1]] for parts in zip(*pieces, strict=True))

    sweep, agent = np.indices(held[1:].shape).reshape(2, -1, 1)
    read = heard.reshape(-1, size).astype(np.float32).round(4)
    answers = Answers.listed(sweep[:, 0], agent, held[sweep, agent], held[sweep + 1, agent], heard=read)
    # Before an agent's first survey and after its last, nothing bears on its answers.
    counts = (seen != UNKNOWN).cumsum(axis=0)[:-1]
    is_free = (run.roster.committed == UNKNOWN) & (True if run.roster.held_out is None else ~run.roster.held_out)
    evidence = (counts > 0) & (counts < (seen != UNKNOWN).sum(axis=0)) & is_free
    return replace(run, answers=answers._replace(evidence=evidence.reshape(-1, 1))), later


def _shown(run: Run, beliefs: NDArray, feed: Leanings | None) -> _Posts:
    """Work out what the agents were shown, from the chances of their opinions by (sweep, agent, opinion)."""
    followed, along = beliefs[:-1].sum(axis=1, keepdims=True) - beliefs[:-1], run.ties_by_sweep()
    for now, ties in enumerate(own.one_way() for own in (along or [])[1:]):
        usual = np.bincount(ties.listener, ties.weight)[ties.listener] / np.bincount(ties.listener)[ties.listener]
        followed[now] = 0
        np.add.at(followed[now], ties.listener, (ties.weight / usual)[:, None] * beliefs[now, ties.speaker])
    if run.exposures is None:
        read = np.minimum(1, (run.reads or np.inf) / followed.sum(axis=-1, keepdims=True).clip(1))
        return _Posts((followed * read)[:, :, None], followed, None)
    sweep, agent, source, opinion = (run.exposures[key] for key in ("sweep", "agent", "source", "opinion"))
    place = pd.Series(sweep).groupby([sweep, agent]).cumcount().to_numpy()
    posts = np.zeros((*followed.shape[:2], place.max(initial=0) + 1, run.scale.size), np.float32)
    posts[sweep, agent, place] = np.where(
        opinion[:, None] == UNKNOWN, beliefs[sweep, source], np.eye(run.scale.size)[opinion]
    )
    mean = feed and Leanings._make(map(np.mean, feed))
    return _Posts(posts, followed, mean and [feeds.offer(run.scale, mean, now.sum(axis=0)) for now in beliefs[:-1]])


def _law_of(run: Run, fit: Fit | None) -> Callable[[bool, NDArray, NDArray], NDArray]:
    """Return a function for the chances of some agents' moves, by (agent, opinion before, after)."""
    assert run.roster is not None
    size, personas, persona = run.scale.size, NOBODY.personas, np.zeros(len(run.roster.name), int)
    if fit is None:
        return lambda *_: _sticky(size)
    if vocabulary := Vocabulary.from_fit(fit.tree):
        traits = Traits.from_table(vocabulary.in_ranges(run.roster.traits))
        personas, persona = traits.personas, traits.rows
    stated = {key: conditions.show(value) for key, value in run.conditions.items()}
    law = fit.law.behaviour(
        fit, Draws(_DRAWS, 0), Cast(personas, stated.get("topic", ""), run.tallies.shares[0], stated)
    )
    of_run = partial(_chances, *law, run.grid, run.protocol.movers[0])
    return lambda later, heard, agents: np.asarray(of_run(later, heard, persona[agents]), float)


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

    each = jax.vmap(jax.vmap(of_agent, (None, 0, None, 0)), (None, 0, 0, None))
    return jax.lax.map(lambda own: each(own, jnp.asarray(heard), jnp.asarray(persona), options), params).mean(axis=0)


def _bridged(moves: Sequence[NDArray], ahead: NDArray, rng: np.random.Generator) -> tuple[NDArray, NDArray]:
    """Draw opinions by (sweep, agent), with their chances. This overwrites the likelihoods in `ahead`."""
    for sweep in reversed(range(len(moves))):
        ahead[sweep] *= ((moves[sweep] + _NEVER) @ ahead[sweep + 1][..., None])[..., 0]
        ahead[sweep] /= ahead[sweep].sum(axis=1, keepdims=True)
    beliefs, held = [ahead[0]], [rng.multinomial(1, ahead[0]).argmax(axis=1)]
    for step, later in zip(moves, ahead[1:], strict=True):
        given = (step + _NEVER) * later[:, None]
        given /= given.sum(axis=-1, keepdims=True)
        beliefs.append(np.einsum("ao,aon->an", beliefs[-1], given))
        held.append(rng.multinomial(1, given[np.arange(len(given)), held[-1]]).argmax(axis=1))
    return np.array(held), np.array(beliefs)


def _sticky(size: int) -> NDArray:
    return ((1 - _FIRST_MOVES) * np.eye(size) + _FIRST_MOVES / size)[None]
