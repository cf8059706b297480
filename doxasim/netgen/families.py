"""The edges of the classical random graphs, without self-links or repeats. Time grows with the edges alone."""

from itertools import combinations_with_replacement

import numpy as np
from numpy.typing import NDArray

_REWIRING_TRIES = 50


def random_pairs(agents: int, edges: int, rng: np.random.Generator) -> NDArray:
    """Return so many different pairs of agents, by (end, edge): the graph of Erdős and Rényi."""
    ranks = _distinct(agents * (agents - 1) // 2, edges, rng)
    # Pair number `rank` joins an agent on a ring to one that is at most half of the ring ahead.
    step, first = np.divmod(ranks, agents)
    return np.array([first, (first + step + 1) % agents])


def blocks(sizes: NDArray, chances: NDArray, rng: np.random.Generator) -> NDArray:
    """Link each pair with the chance of its two groups, whose members are numbered one group after another."""
    firsts, parts = np.cumsum(sizes) - sizes, []
    for one, other in combinations_with_replacement(range(len(sizes)), 2):
        size, other_size = int(sizes[one]), int(sizes[other])
        pairs = size * (size - 1) // 2 if one == other else size * other_size
        if edges := rng.binomial(pairs, chances[one, other]):
            if one == other:
                parts.append(random_pairs(size, edges, rng) + firsts[one])
            else:
                parts.append(np.divmod(_distinct(pairs, edges, rng), other_size) + firsts[[one, other], None])
    return np.hstack([np.empty((2, 0), int), *parts])


def small_world(agents: int, links: int, rewiring: float, rng: np.random.Generator) -> NDArray:
    """Link each agent to the next `links` on a ring, and move each far end by chance (Watts and Strogatz 1998).

    An end moves to an agent that its edge's owner has no edge with. It stays if several tries find none.
    """
    owner = np.repeat(np.arange(agents), links)
    far = (owner + np.tile(np.arange(1, links + 1), agents)) % agents
    moving = np.flatnonzero(rng.random(len(far)) < rewiring)
    for _ in range(_REWIRING_TRIES):
        if not len(moving):
            break
        tried = rng.integers(agents, size=len(moving))
        pairs, first = np.unique(_pair_numbers(owner[moving], tried, agents), return_index=True)
        first = first[~np.isin(pairs, _pair_numbers(owner, far, agents)) & (tried != owner[moving])[first]]
        far[moving[first]], moving = tried[first], np.delete(moving, first)
    return np.array([owner, far])


def _distinct(choices: int, number: int, rng: np.random.Generator) -> NDArray:
    return np.sort(rng.choice(choices, number, replace=False, shuffle=False))


def _pair_numbers(one: NDArray, other: NDArray, agents: int) -> NDArray:
    return np.minimum(one, other) * agents + np.maximum(one, other)
