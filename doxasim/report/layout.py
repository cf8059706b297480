"""Places for the agents of a network in the unit square, and a sample of a network that is too large to draw."""

import numpy as np
from numpy.typing import NDArray

from doxasim.libraries import sparse

_STEPS = 150
# Each agent is pushed by so many others in a step. networkx uses all pairs, which takes too long for thousands.
_PUSHERS = 200
_WALKERS = 20
_LONGEST_WALK = 5000


def places(agents: int, edges: NDArray, order: NDArray) -> NDArray:
    """Place the agents by Fruchterman and Reingold's method, as (agent, x or y). Without edges they fill a disc."""
    turns = np.argsort(order)
    at = np.sqrt((turns + 0.5) / agents) * np.exp(1j * turns * np.pi * (3 - np.sqrt(5)))
    if len(edges):
        at = _relaxed(at.astype(np.complex64), *edges.T)
    at -= complex(at.real.max() + at.real.min(), at.imag.max() + at.imag.min()) / 2
    square = np.column_stack([at.real, at.imag])
    return 0.5 + 0.46 * square / max(np.abs(square).max(), 1e-9)


def _relaxed(at: NDArray, sources: NDArray, targets: NDArray) -> NDArray:
    """Move places in the complex plane, so that all agents push each other away and neighbours pull together."""
    agents, random = len(at), np.random.default_rng(0)
    spacing = agents**-0.5
    ends = np.concatenate([sources, targets])
    for stride in np.geomspace(0.3, 0.003, _STEPS):
        apart = at[:, None] - at[random.permutation(agents)[:_PUSHERS]]
        force = (apart / (apart.real**2 + apart.imag**2 + spacing**2 / 50)).mean(axis=1)
        along = at[targets] - at[sources]
        pull = along * np.abs(along) / spacing * min(1, agents / len(sources))
        pulls = np.concatenate([pull, -pull])
        force += np.bincount(ends, pulls.real, agents) + 1j * np.bincount(ends, pulls.imag, agents)
        # A pull to the middle keeps lone agents and islands near.
        force -= 0.8 * at
        at = (at + stride * force / np.maximum(np.abs(force), 1)).astype(np.complex64)
    return at


def sample(agents: int, edges: NDArray, most: int) -> NDArray:
    """Choose the first agents that a few random walks reach, so that the sample hangs together as the network does."""
    if agents <= most:
        return np.arange(agents)
    random = np.random.default_rng(0)
    ends = np.concatenate([edges, edges[:, ::-1]])
    graph = sparse.csr_array((np.ones(len(ends), bool), tuple(ends.T)), (agents, agents))
    degree, walkers = np.diff(graph.indptr), random.integers(agents, size=_WALKERS)
    reached = dict.fromkeys(walkers.tolist())
    for _ in range(_LONGEST_WALK):
        walkers = walkers[degree[walkers] > 0]
        walkers = graph.indices[graph.indptr[walkers] + random.integers(degree[walkers])]
        reached |= dict.fromkeys(walkers.tolist())
        if len(reached) >= most:
            break
    reached |= dict.fromkeys(random.choice(agents, most, replace=False).tolist())
    return np.sort(list(reached)[:most])
