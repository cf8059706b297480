"""Whom each agent meets in a sweep: different neighbours, drawn uniformly."""

from functools import partial

import jax.numpy as jnp
from jax import Array

from doxasim.surrogate import bits
from doxasim.surrogate.rules import lookup
from doxasim.surrogate.sharding import Adjacency, Sharded


def draw(links: Adjacency | Sharded | None, streams: Array, agents: int, number: int) -> tuple[Array, ...]:
    """So many partners for each agent. One with too few neighbours gets itself. No `links` means fully mixed."""
    if isinstance(links, Sharded):
        return links.map(partial(_of_network, number=number), streams, agents)
    agent = jnp.arange(agents, dtype=jnp.int32)
    if links is None:
        return tuple(other + (other >= agent) for other in _different(streams, agent, agents - 1, number))
    return _of_network(links, streams, agent, number)


def of_callers(links: Adjacency | None, streams: Array, meeting: Array, caller: Array, agents: int) -> Array:
    """A partner in each meeting, where an agent may call several."""
    if links is None:
        other = bits.below(streams[bits.NEIGHBOUR], meeting, agents - 1)
        return other + (other >= caller)
    first = lookup(links.offsets, caller)
    degree = lookup(links.offsets, caller + 1) - first
    slot = jnp.minimum(first + bits.below(streams[bits.NEIGHBOUR], meeting, degree), len(links.neighbours) - 1)
    return jnp.where(degree > 0, lookup(links.neighbours, slot), caller)


def _of_network(links: Adjacency, streams: Array, agent: Array, number: int) -> tuple[Array, ...]:
    first, degree, last_slot = links.offsets[:-1], jnp.diff(links.offsets), len(links.neighbours) - 1
    slots = [jnp.minimum(first + place, last_slot) for place in _different(streams, agent, degree, number)]
    return tuple(jnp.where(degree >= number, lookup(links.neighbours, slot), agent) for slot in slots)


def _different(streams: Array, agent: Array, bound: Array | int, number: int) -> list[Array]:
    """So many different whole numbers below `bound` for each agent, where there are that many."""
    drawn = [bits.below(streams[bits.NEIGHBOUR], agent, bound)]
    for turn in range(1, number):
        place = bits.below(bits.substream(streams[bits.NEIGHBOUR], turn), agent, jnp.maximum(bound - turn, 1))
        # It was drawn among the places that are left, so it moves up past each taken one.
        for taken in jnp.sort(jnp.stack(drawn), axis=0):
            place += place >= taken
        drawn.append(place)
    return drawn
