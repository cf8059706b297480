"""A sweep of a game in JAX: as many meetings as there are agents, each between a random agent and a neighbour."""

import jax
import jax.numpy as jnp
from jax import Array

from doxasim.surrogate import bits, orders, partners
from doxasim.surrogate.orders import State, World
from doxasim.surrogate.rules import lookup
from doxasim.surrogate.sharding import Sharded


def sweep(world: World, streams: Array, state: State, blocks: int) -> tuple[State, Array, Array]:
    """The state afterwards, and who said what, by (meeting, role). A seat that no agent took has the spare agent.

    The meetings run in `blocks` steps. An agent in several meetings of one block remembers one of them.
    """
    assert not isinstance(world.links, Sharded)
    agents = len(state.opinions)
    size = -(-agents // blocks)
    turn = jnp.arange(-(-agents // size) * size, dtype=jnp.int32)
    caller = bits.below(streams[bits.SHUFFLE], turn, agents)
    partner = partners.of_callers(world.links, streams, turn, caller, agents)
    seats = jnp.where((turn < agents) & (partner != caller), jnp.stack([caller, partner]), agents)
    world = world._replace(kind=orders.with_spare(world.kind))

    def block(state: State, meetings: tuple[Array, Array]) -> tuple[State, Array]:
        turn, seats = meetings
        moves, _ = orders.meet(world, streams, state, None, tuple(seats), lookup(state.opinions, seats[0]), turn)
        speakers = seats.at[1].set(jnp.where(orders.hears_broadcast(world, streams, turn), agents, seats[1]))

        def write(old: Array, *new: Array) -> Array:
            return old.at[orders.last_writes(speakers, agents)].set(jnp.stack(new))

        opinions, memory = jax.tree.map(write, (state.opinions, state.memory), *zip(*moves, strict=True))
        return State(opinions, None, memory), jnp.stack([speakers, jnp.stack(moves.opinions)])

    start = State(orders.with_spare(state.opinions), None, orders.with_spare(state.memory))
    in_blocks = turn.reshape(-1, size), seats.reshape(2, -1, size).swapaxes(0, 1)
    end, spoken = jax.lax.scan(block, start, in_blocks)
    return jax.tree.map(lambda leaf: leaf[:-1], end), spoken[:, 0].ravel(), spoken[:, 1].ravel()
