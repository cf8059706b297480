"""One sweep of one society, in which every agent debates one uniformly drawn neighbour."""

from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jax import Array

from doxasim.surrogate import bits
from doxasim.surrogate.rules import Rule, lookup

ORDERS = ("synchronous", "sequential", "blocked")
BLOCKS = 4096


class Adjacency(NamedTuple):
    offsets: Any
    neighbours: Any


def opponents(links: Adjacency | None, streams: Array, agent: Array, agents: int) -> Array:
    """One neighbour of each agent; itself if it has none. No links means a fully mixed population."""
    if links is None:
        other = bits.below(streams[bits.NEIGHBOUR], agent, agents - 1)
        return other + (other >= agent)
    first = lookup(links.offsets, agent)
    degree = lookup(links.offsets, agent + 1) - first
    slot = jnp.minimum(first + bits.below(streams[bits.NEIGHBOUR], agent, degree), len(links.neighbours) - 1)
    return jnp.where(degree > 0, lookup(links.neighbours, slot), agent)


def synchronous(rule: Rule, links: Adjacency | None, streams: Array, opinions: Array) -> Array:
    """Every debate reads the sweep's start state."""
    agent = jnp.arange(len(opinions), dtype=jnp.int32)
    other = opponents(links, streams, agent, len(opinions))
    after, _ = rule.meet(streams[bits.OUTCOME], agent, opinions, lookup(opinions, other))
    return jnp.where(other == agent, opinions, after)


def blocked(rule: Rule, links: Adjacency | None, streams: Array, opinions: Array, blocks: int) -> Array:
    """The shuffled sweep in `blocks` vectorised steps; exactly sequential when a block is one debate.

    An agent in several debates of one block keeps the result of one of them, *even if that is no move*.
    A hub then takes fewer steps than it should, but each is a true step of its own chain, so it spends the
    right share of time at each opinion. Summing its moves, or keeping only a real move, would not.
    """
    agents = len(opinions)
    positions = bits.shuffle_size(agents)
    size = -(-positions // blocks)
    position = jnp.arange(-(-positions // size) * size, dtype=jnp.int32)
    # Padding debates with itself in a spare slot past the last agent.
    turns = jnp.where(position < positions, jnp.minimum(bits.shuffled(streams, position, agents), agents), agents)
    # Choosing opponents in agent order reads the network front to back, which the cache rewards.
    everyone = jnp.arange(agents + 1, dtype=jnp.int32)
    chosen = jnp.where(everyone < agents, opponents(links, streams, jnp.minimum(everyone, agents - 1), agents), agents)
    # Selecting by role stands in for jnp.stack, which XLA compiles to code several times slower.
    is_discussant = jnp.array([[False], [True]] if rule.mutual else [[True]])

    def block(opinions: Array, agent: Array) -> tuple[Array, None]:
        other = lookup(chosen, agent)
        mine, theirs = rule.meet(streams[bits.OUTCOME], agent, lookup(opinions, agent), lookup(opinions, other))
        movers = jnp.where(other == agent, agents, jnp.where(is_discussant, agent, other))
        after = jnp.where(is_discussant, mine, theirs)
        return opinions.at[movers].set(after, mode="promise_in_bounds", wrap_negative_indices=False), None

    return jax.lax.scan(block, jnp.pad(opinions, (0, 1)), turns.reshape(-1, size))[0][:-1]


def sweep(order: str, blocks: int, rule: Rule, links: Adjacency | None, streams: Array, opinions: Array) -> Array:
    if order == "synchronous":
        return synchronous(rule, links, streams, opinions)
    return blocked(rule, links, streams, opinions, blocks if order == "blocked" else bits.shuffle_size(len(opinions)))
