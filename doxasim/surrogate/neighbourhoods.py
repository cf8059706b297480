"""What each discussant sees of its neighbours, for many debates at once, at a cost linear in their edges."""

from collections.abc import Sequence
from functools import partial

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from numpy.typing import NDArray

from doxasim.protocols.steps import leaning, leanings, neighbourhood_of
from doxasim.scales.scale import Scale
from doxasim.surrogate import bits
from doxasim.surrogate.rules import lookup
from doxasim.surrogate.sharding import Adjacency, Sharded

_MARKING = np.array([0x243F6A88, 0x85A308D3], dtype=np.uint32)


def of(
    scale: Scale,
    links: Adjacency | Sharded | None,
    opinions: Array | NDArray,
    census: Array | None,
    discussant: Array,
    pair: Sequence[Array],
) -> tuple[Array, Array]:
    """The class of each debate's neighbourhood, and a *mark* that changes with the count of any opinion in it.

    `pair` has both debaters' opinions. A fully mixed population has no `links`, and a `census` in their place.
    """
    if isinstance(links, Sharded):
        lean, mark = links.summed(partial(_on_network, scale), discussant, opinions, *pair)
    elif links is not None:
        lean, mark = _on_network(scale, links, discussant, opinions, *pair)
    else:
        # The census includes the discussant, who leans to its own side.
        lean = (leanings(scale) @ jnp.asarray(census) + 1)[*pair]
        mark = _marks(jnp.arange(scale.size)) @ jnp.asarray(census)
    return neighbourhood_of(lean), mark


def _marks(opinions: Array) -> Array:
    """A fixed random number for each opinion. Their sums may wrap around."""
    return bits.bits(jnp.asarray(_MARKING), opinions).astype(jnp.int32)


def _on_network(
    scale: Scale, links: Adjacency, row: Array, opinions: Array | NDArray, own: Array, other: Array
) -> Array:
    """The sums of leanings and of marks, (2, debate), or zeros for a negative row.

    Degrees differ by orders of magnitude, so the debates' edges are laid end to end and read in even pieces.
    """
    debates = len(row)
    agent = jnp.clip(row, 0, len(links.offsets) - 2)
    first = lookup(links.offsets, agent)
    degree = jnp.where((own == other) | (row < 0), 0, lookup(links.offsets, agent + 1) - first)
    ends, piece = jnp.cumsum(degree), max(debates, 8)

    def read(number: Array, sums: Array) -> Array:
        slot = number * piece + jnp.arange(piece)
        passed = jnp.zeros(piece, jnp.int32).at[jnp.maximum(ends - number * piece, 0)].add(1, mode="drop")
        debate = jnp.minimum(jnp.cumsum(passed), debates - 1)
        edge = jnp.minimum(slot + lookup(first - ends + degree, debate), len(links.neighbours) - 1)
        held = lookup(opinions, lookup(links.neighbours, edge)).astype(jnp.int32)
        votes = leaning(scale, lookup(own, debate), lookup(other, debate), held)
        seen = jnp.stack([votes, _marks(held)], axis=1) * (slot < ends[-1])[:, None]
        return sums.at[debate].add(seen, indices_are_sorted=True)

    return jax.lax.fori_loop(0, -(-ends[-1] // piece), read, jnp.zeros((debates, 2), jnp.int32)).T
