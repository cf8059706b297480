"""A sweep of a game in JAX: as many meetings as there are agents, each between a random agent and a neighbour."""

import jax
import jax.numpy as jnp
from jax import Array

from doxasim.surrogate import bits, orders, partners
from doxasim.surrogate.orders import State, World
from doxasim.surrogate.rules import lookup
from doxasim.surrogate.sharding import Sharded


def sweep(world: World, streams: Array, state: State, blocks: int | None) -> tuple[State, Array, Array]:
    """The state afterwards, and who said what, by (meeting, role). A seat that no agent took has the spare agent.

    Given `blocks`, the meetings run in so many steps, and an agent in several meetings of one step remembers only one
    of them. Otherwise the order is exactly sequential.
    """
    assert not isinstance(world.links, Sharded)
    agents = len(state.opinions)
    turn = jnp.arange(agents + 1, dtype=jnp.int32)
    caller = bits.below(streams[bits.SHUFFLE], turn, agents)
    partner = partners.of_callers(world.links, streams, turn, caller, agents)
    seats = jnp.where((turn < agents) & (partner != caller), jnp.stack([caller, partner]), agents)
    world = world._replace(kind=orders.with_spare(world.kind))

    def seats_of(turn: Array) -> Array:
        return jnp.stack([lookup(role, turn) for role in seats])

    def block(carry: tuple[State, Array], turn: Array) -> tuple[State, Array]:
        (state, spoken), seats = carry, seats_of(turn)
        moves, _ = orders.meet(world, streams, state, None, tuple(seats), lookup(state.opinions, seats[0]), turn)
        speakers = seats.at[1].set(jnp.where(orders.hears_broadcast(world, streams, turn), agents, seats[1]))

        def write(old: Array, *new: Array) -> Array:
            return old.at[orders.last_writes(speakers, agents)].set(jnp.stack(new))

        opinions, memory = jax.tree.map(write, (state.opinions, state.memory), *zip(*moves, strict=True))
        return State(opinions, None, memory), spoken.at[turn].set(
            jnp.stack([speakers.T, jnp.stack(moves.opinions).T], 1)
        )

    start = State(orders.with_spare(state.opinions), None, orders.with_spare(state.memory))
    silence = jnp.zeros((agents + 1, 2, 2), jnp.int32)
    end, spoken = orders.in_steps(block, (start, silence), turn[:-1], seats_of, agents, blocks)
    return jax.tree.map(lambda leaf: leaf[:-1], end), spoken[:-1, 0].ravel(), spoken[:-1, 1].ravel()
