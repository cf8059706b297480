"""The situations that the agents of a forecast find themselves in, and how much each matters."""

from collections import deque
from collections.abc import Iterable
from operator import itemgetter

import jax
import numpy as np
import pandas as pd
from numpy.typing import NDArray

from doxasim.llm.answering.runs import feeds_along
from doxasim.llm.answering.situations import Feed, Round, Situation
from doxasim.society.events import COMMITTED
from doxasim.surrogate import memories
from doxasim.surrogate.batches import Batch
from doxasim.surrogate.rules import Remembering, Rule

Visits = dict[Situation, float]


def of_game(rule: Rule, course: Iterable[Batch], most: int, rng: np.random.Generator) -> Visits:
    """A player speaks about as often as it has neighbours, so those of few count less."""
    rows, weights = [], []
    for batch in course:
        memory = batch.state.memory
        memory = memories.every(rule.grid.size, rule.length)[memory] if isinstance(rule, Remembering) else memory[0]
        degree = np.ones(batch.group.shape) if batch.links is None else np.diff(batch.links.offsets)
        weight = (degree + degree.mean()) * _free(batch) * _undecided(batch)[:, None]
        rows.append(memory.reshape(weight.size, -1))
        weights.append(weight.ravel())
    visited = _sampled(rows, weights, most, rng)
    pasts = (zip(row[-2::-2], row[::-2], strict=True) for row in visited)
    met = (tuple(pair for pair in past if pair[0] != memories.EMPTY) for past in pasts)
    return {Round(0, past): weight for past, weight in zip(met, visited.values(), strict=True)}


def of_view(
    rule: Rule, course: Iterable[Batch], persona: NDArray, memory: int, most: int, rng: np.random.Generator
) -> Visits:
    """An answer matters to its agent and to all who read it, so a hub's counts for many."""
    shown: deque[NDArray] = deque(maxlen=max(memory, 1))
    size, rows, weights = rule.grid.size, [], []
    for batch in course:
        shown.append(np.asarray(batch.state.opinions))
        own = np.stack([np.full(batch.group.shape, -1)] * (max(memory, 1) - len(shown)) + list(shown), axis=-1)
        for draw, (now, free) in enumerate(zip(shown[-1].astype(int), _free(batch), strict=True)):
            ties, readers = jax.tree.map(itemgetter(draw), batch.state.ties), np.zeros(len(now), int)
            if ties is not None:
                ties = ties.take(ties.weight > 0).one_way()
                readers = np.bincount(ties.speaker, minlength=len(now))
            heard = feeds_along(ties, now, size, getattr(rule, "reads", None), rng)
            rows.append(np.column_stack([persona, own[draw], heard]))
            weights.append((1 + readers) * free)
    return {
        Feed(row[0], tuple(opinion for opinion in row[1:-size] if opinion >= 0), row[-size:]): weight
        for row, weight in _sampled(rows, weights, most, rng).items()
    }


def _free(batch: Batch) -> NDArray:
    return np.ones(batch.group.shape, dtype=bool) if batch.kind is None else batch.kind < COMMITTED


def _undecided(batch: Batch) -> NDArray:
    """By draw. Once the committed agents have won nearly all, little that is said changes the outcome."""
    free, opinions = _free(batch), np.asarray(batch.state.opinions)
    theirs = np.take_along_axis(opinions, free.argmin(axis=1)[:, None], axis=1)
    won = ((opinions == theirs) & free).sum(axis=1) > 0.9 * free.sum(axis=1)
    return np.where(won & ~free.all(axis=1), 0.05, 1)


def _sampled(rows: list[NDArray], weights: list[NDArray], most: int, rng: np.random.Generator) -> dict[tuple, float]:
    """At most so many distinct rows, by priority sampling (Duffield, Lund and Thorup 2007).

    A light row that is kept stands for those that are not. So hubs are heard of, though no two are alike.
    """
    table = pd.DataFrame(np.concatenate(rows))
    total = pd.Series(np.concatenate(weights)).groupby([table[column] for column in table]).sum()
    total = total[total > 0]
    priority = (total / (1 - rng.random(len(total)))).sort_values(ascending=False, kind="stable")
    least = priority.iloc[most] if len(priority) > most else 0
    return total[priority.index[:most]].clip(lower=least).to_dict()
