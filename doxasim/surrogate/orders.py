"""One sweep of one society, in which every agent debates one uniformly drawn neighbour."""

from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jax import Array

from doxasim.records.scale import LEVELS, TALLY_SHAPE, seen_step
from doxasim.surrogate import bits, neighbourhoods
from doxasim.surrogate.neighbourhoods import Adjacency
from doxasim.surrogate.rules import Meetings, Rule, lookup
from doxasim.surrogate.scenario import COMMITTED
from doxasim.surrogate.sharding import Sharded

ORDERS = ("synchronous", "sequential", "blocked")
BLOCKS = 4096


class World(NamedTuple):
    """What stays the same through a run."""

    rule: Rule
    links: Adjacency | Sharded | None
    """None means a fully mixed population."""
    kind: Any
    """As `Society` has it."""


class State(NamedTuple):
    opinions: Any
    tally: Any = None
    """Debates so far, in `TALLY_SHAPE`, if they are being counted."""
    met: Any = None
    """After a synchronous sweep, each agent's opponent and the opinion that it held."""


def opponents(links: Adjacency | Sharded | None, streams: Array, agents: int) -> Array:
    """One neighbour of each agent; itself if it has none."""
    if isinstance(links, Sharded):
        return links.map(_neighbour, streams, agents)
    agent = jnp.arange(agents, dtype=jnp.int32)
    if links is None:
        other = bits.below(streams[bits.NEIGHBOUR], agent, agents - 1)
        return other + (other >= agent)
    return _neighbour(links, streams, agent)


def _neighbour(links: Adjacency, streams: Array, agent: Array) -> Array:
    first, degree = links.offsets[:-1], jnp.diff(links.offsets)
    slot = jnp.minimum(first + bits.below(streams[bits.NEIGHBOUR], agent, degree), len(links.neighbours) - 1)
    return jnp.where(degree > 0, lookup(links.neighbours, slot), agent)


def synchronous(world: World, streams: Array, state: State) -> State:
    """Every debate reads the sweep's start state.

    Returning `met` makes XLA compute it in short loops of its own, whose cache misses overlap. Fused with the rest
    of the debate, ten million agents take twice as long.
    """
    agent = jnp.arange(len(state.opinions), dtype=jnp.int32)
    other = opponents(world.links, streams, len(agent))
    after, _, tally = _debate(world, streams, state, _census(world, state.opinions), agent, other, state.opinions)
    return State(jnp.where(other == agent, state.opinions, after), tally, (other, lookup(state.opinions, other)))


def blocked(world: World, streams: Array, state: State, blocks: int) -> State:
    """The shuffled sweep in `blocks` vectorised steps; exactly sequential when a block is one debate.

    An agent in several debates of one block keeps the result of one of them, *even if that is no move*.
    A hub then takes fewer steps than it should, but each is a true step of its own chain, so it spends the
    right share of time at each opinion. Summing its moves, or keeping only a real move, would not.
    """
    agents = len(state.opinions)
    positions = bits.shuffle_size(agents)
    size = -(-positions // blocks)
    position = jnp.arange(-(-positions // size) * size, dtype=jnp.int32)
    # Padding debates with itself in a spare slot past the last agent.
    turns = jnp.where(position < positions, jnp.minimum(bits.shuffled(streams, position, agents), agents), agents)
    world = world._replace(kind=jax.tree.map(lambda kind: jnp.pad(kind, (0, 1)), world.kind))
    # Choosing opponents in agent order reads the network front to back, which the cache rewards.
    chosen = jnp.pad(opponents(world.links, streams, agents), (0, 1), constant_values=agents)
    # Selecting by role stands in for jnp.stack, which XLA compiles to code several times slower.
    is_discussant = jnp.array([[False], [True]] if world.rule.mutual else [[True]])

    def block(carry: tuple[State, Any], agent: Array) -> tuple[tuple[State, Any], None]:
        state, census = carry
        other = lookup(chosen, agent)
        mine, theirs, tally = _debate(world, streams, state, census, agent, other, lookup(state.opinions, agent))
        movers = jnp.where(other == agent, agents, jnp.where(is_discussant, agent, other))
        after = jnp.where(is_discussant, mine, theirs)
        if census is not None:
            census = census.at[after].add(movers < agents).at[state.opinions[movers]].subtract(movers < agents)
        opinions = state.opinions.at[movers].set(after, mode="promise_in_bounds", wrap_negative_indices=False)
        return (State(opinions, tally), census), None

    start = state._replace(opinions=jnp.pad(state.opinions, (0, 1))), _census(world, state.opinions)
    (state, _), _ = jax.lax.scan(block, start, turns.reshape(-1, size))
    return state._replace(opinions=state.opinions[:-1])


def sweep(order: str, blocks: int, world: World, streams: Array, state: State) -> State:
    if order == "synchronous":
        return synchronous(world, streams, state)
    return blocked(world, streams, state, blocks if order == "blocked" else bits.shuffle_size(len(state.opinions)))


def _census(world: World, opinions: Array) -> Array | None:
    """The count of each opinion, where that is every discussant's neighbourhood."""
    return jnp.bincount(opinions, length=LEVELS) if world.rule.aware and world.links is None else None


def _debate(
    world: World, streams: Array, state: State, census: Any, agent: Array, other: Array, own: Array
) -> tuple[Array, Array, Any]:
    """Both agents' opinions after debates that all read `state`, and the tally with them."""
    now = Meetings(agent, own.astype(jnp.int32), lookup(state.opinions, other).astype(jnp.int32))
    if census is not None:
        now = now._replace(neighbourhood=neighbourhoods.when_mixed(census, now))
    elif world.rule.aware and isinstance(world.links, Adjacency):
        now = now._replace(neighbourhood=neighbourhoods.on_network(world.links, state.opinions, now))
    if world.kind is not None:
        own_kind, other_kind = (lookup(world.kind, who).astype(jnp.int32) for who in (agent, other))
        now = now._replace(own_law=own_kind % COMMITTED, other_law=other_kind % COMMITTED)
    mine, theirs = world.rule.meet(streams[bits.OUTCOME], now)
    if world.kind is not None:
        mine = jnp.where(own_kind >= COMMITTED, now.own, mine)
        theirs = jnp.where(other_kind >= COMMITTED, now.other, theirs)
    tally = state.tally
    if tally is not None:
        cell = now.neighbourhood, now.own, now.other, seen_step(now.own, now.other, mine - now.own)
        tally = tally.reshape(TALLY_SHAPE).at[cell].add((now.own != now.other).astype(tally.dtype))
    return mine.astype(own.dtype), theirs.astype(own.dtype), tally
