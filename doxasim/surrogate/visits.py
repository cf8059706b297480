"""Samples the situations in which the agents of a running batch answer."""

import jax
import numpy as np
from numpy.typing import NDArray

from doxasim.society import feeds
from doxasim.society.feeds import Leanings
from doxasim.surrogate.batches import Batch
from doxasim.surrogate.paths import Path
from doxasim.surrogate.rules import Rule

DRAWS = 16
"""So many of the first draws are watched."""
_SWEEPS, _CALLERS = 10, 32


def sweeps(of: int) -> list[int]:
    """Return the sweeps that are watched in a run of this length, evenly spread."""
    return np.unique((np.arange(_SWEEPS) + 0.5) * of // _SWEEPS).astype(int).tolist()


def sampled(path: Path, rule: Rule, batch: Batch, row: int, rng: np.random.Generator) -> NDArray:
    """Return some situations of one of a batch's draws, one in each row.

    A row is a reader's opinion and what it hears, the opinions in a meeting, or the memory of an agent without one.
    """
    protocol, society = rule.protocol, row // batch.lanes
    offsets, neighbours, _ = (array[society % len(batch.links.offsets)] for array in batch.links)
    opinions, callers = batch.opinions[row], rng.integers(batch.agents, size=_CALLERS)
    if rule.alone:
        callers = callers[batch.is_free(row, callers)]
        if len(offsets):
            lists = (opinions[neighbours[offsets[agent] : offsets[agent + 1]]] for agent in callers)
            heard = np.array([np.bincount(held, minlength=rule.grid.size) for held in lists], int)
        else:
            heard = np.bincount(opinions[:-1], minlength=rule.grid.size) - np.eye(rule.grid.size)[opinions[callers]]
        heard = heard.reshape(-1, rule.grid.size).astype(int)
        if batch.feed and path.scenario.reads:
            own = Leanings._make(np.broadcast_to(x, len(batch.keys))[row] for x in batch.feed)
            offer = feeds.offer(rule.grid.scale, own, np.bincount(opinions[:-1], minlength=rule.grid.size))
            heard = feeds.read(offer, opinions[callers], heard, path.scenario.reads, rng)
        return np.column_stack([opinions[callers], feeds.at_most(path.scenario.reads or batch.agents, heard, rng)])

    guests = rng.integers(batch.agents, size=(_CALLERS, protocol.seats - 1))
    if len(offsets):
        callers = callers[offsets[callers + 1] > offsets[callers]]
        guests = neighbours[rng.integers(offsets[callers], offsets[callers + 1], (protocol.seats - 1, len(callers))).T]
    seated = np.column_stack([callers, guests])
    if protocol.memory.holds_opinion:
        return rule.grid.stance_of(opinions[seated].astype(int))
    states = jax.tree.leaves(path.states(batch, (row, seated[batch.is_free(row, seated)]))[0])
    return states[-1].reshape(-1, np.prod(states[-1].shape[1:], dtype=int)) if states else np.empty((0, 0))
