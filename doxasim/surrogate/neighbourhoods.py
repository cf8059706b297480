"""The class of each discussant's neighbourhood, for many debates at once, at a cost linear in their edges."""

from typing import NamedTuple

import jax
import jax.numpy as jnp
from jax import Array
from numpy.typing import NDArray

from doxasim.records.scale import Scale
from doxasim.records.steps import leaning, leanings, neighbourhood_of
from doxasim.surrogate.rules import Meetings, lookup


class Adjacency(NamedTuple):
    """The arrays of a `Network` that say who is linked to whom."""

    offsets: Array | NDArray
    neighbours: Array | NDArray


def on_network(scale: Scale, links: Adjacency, opinions: Array | NDArray, now: Meetings) -> Array:
    """Degrees differ by orders of magnitude, so the debates' edges are laid end to end and read in even pieces."""
    own, other = now.opinions
    debates = len(now.caller)
    agent = jnp.minimum(now.caller, len(links.offsets) - 2)
    first = lookup(links.offsets, agent)
    degree = jnp.where(own == other, 0, lookup(links.offsets, agent + 1) - first)
    ends, piece = jnp.cumsum(degree), max(debates, 8)

    def read(number: Array, lean: Array) -> Array:
        slot = number * piece + jnp.arange(piece)
        passed = jnp.zeros(piece, jnp.int32).at[jnp.maximum(ends - number * piece, 0)].add(1, mode="drop")
        debate = jnp.minimum(jnp.cumsum(passed), debates - 1)
        edge = jnp.minimum(slot + lookup(first - ends + degree, debate), len(links.neighbours) - 1)
        held = lookup(opinions, lookup(links.neighbours, edge)).astype(jnp.int32)
        votes = leaning(scale, lookup(own, debate), lookup(other, debate), held) * (slot < ends[-1])
        return lean.at[debate].add(votes, indices_are_sorted=True)

    return neighbourhood_of(jax.lax.fori_loop(0, -(-ends[-1] // piece), read, jnp.zeros(debates, jnp.int32)))


def when_mixed(scale: Scale, counts: Array, now: Meetings) -> Array:
    """Everyone else is a neighbour. `counts` includes the discussant, who leans to its own side."""
    lean = leanings(scale) @ counts + 1
    return neighbourhood_of(lean[now.opinions])
