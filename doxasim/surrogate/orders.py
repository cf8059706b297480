"""One sweep of one society, in which every agent calls one meeting."""

from collections.abc import Callable, Sequence
from functools import partial, reduce
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from numpy.typing import NDArray

from doxasim.protocols.steps import seen_step
from doxasim.records.ties import Ties
from doxasim.society.events import COMMITTED, Broadcast
from doxasim.surrogate import bits, neighbourhoods, partners
from doxasim.surrogate.behaviour import Tree
from doxasim.surrogate.rules import Discussed, General, Meetings, Moves, Remembering, Tabulated, lookup
from doxasim.surrogate.sharding import Adjacency, Sharded

BLOCKS = 4096
# The sequential order holds up to so many meetings at once, in a society so large that they seldom share an agent.
_AT_ONCE, _LARGE = 64, 4096


class World(NamedTuple):
    """What stays the same from one event to the next."""

    rule: General | Tabulated | Discussed | Remembering
    links: Adjacency | Sharded | None
    """None means a fully mixed population."""
    kind: Array | NDArray | None
    """Each agent's fit and whether it is committed, as in `scenario.Agents`."""
    broadcast: Broadcast | None = None


class State(NamedTuple):
    opinions: Array | NDArray
    tally: Array | NDArray | None = None
    """Debates so far, in `steps.tally_shape`, if they are being counted."""
    memory: Tree = None
    """Each agent's own state, if its law has one."""
    met: tuple[Array | NDArray, Array | NDArray] | None = None
    """After a synchronous sweep, each agent's first partner and the opinion that it held."""
    ties: Ties | None = None
    """Under the view protocol these take the place of a world's links, as they may change."""
    persona: Array | NDArray | None = None
    survey: Any = None
    """Under the view protocol, a `views.Survey` for each sweep so far."""


def sweep(order: str, blocks: int, world: World, streams: Array, state: State) -> State:
    if order == "synchronous":
        return synchronous(world, streams, state)
    return blocked(world, streams, state, blocks if order == "blocked" else None)


def synchronous(world: World, streams: Array, state: State) -> State:
    """Every meeting reads the sweep's start state.

    Returning `met` makes XLA compute it in short loops of its own, whose cache misses overlap. Fused with the rest
    of the meeting, ten million agents take twice as long.
    """
    opinions = jnp.asarray(state.opinions)
    caller = jnp.arange(len(opinions), dtype=jnp.int32)
    others = partners.draw(world.links, streams, len(caller), len(world.rule.protocol.roles) - 1)
    moves, tally = meet(world, streams, state, _census(world, opinions), (caller, *others), opinions)

    def if_met(new: Array, old: Array) -> Array:
        return jax.vmap(jnp.where)(others[0] == caller, old, new)

    memory = jax.tree.map(if_met, moves.memory[0], state.memory) if moves.memory else None
    return State(if_met(moves.opinions[0], opinions), tally, memory, (others[0], lookup(opinions, others[0])))


def blocked(world: World, streams: Array, state: State, blocks: int | None) -> State:
    """The shuffled sweep in `blocks` vectorised steps or, without `blocks`, in the exact sequential order.

    An agent in several meetings of one block keeps the result of one of them, *even if that is no move*.
    A hub then takes fewer steps than it should, but each is a true step of its own chain, so it spends the
    right share of time at each opinion. Summing its moves, or keeping only a real move, would not.
    """
    agents, rule = len(state.opinions), world.rule
    position = jnp.arange(bits.shuffle_size(agents), dtype=jnp.int32)
    # The turns that fill the shuffle are taken by a spare agent past the last one, which meets only itself.
    turns = jnp.minimum(bits.shuffled(streams, position, agents), agents)
    world = world._replace(kind=with_spare(world.kind))
    # Choosing partners in agent order reads the network front to back, which the cache rewards.
    chosen = [
        jnp.pad(partner, (0, 1), constant_values=agents)
        for partner in partners.draw(world.links, streams, agents, len(rule.protocol.roles) - 1)
    ]

    def seats_of(caller: Array) -> tuple[Array, ...]:
        return caller, *(lookup(partner, caller) for partner in chosen)

    def block(carry: tuple[State, Array | None], caller: Array) -> tuple[State, Array | None]:
        (state, census), seats = carry, seats_of(caller)
        moves, tally = meet(world, streams, state, census, seats, lookup(state.opinions, caller))
        # Of several writes to one agent the last stays, so an agent's own meeting is written after those it joined.
        movers = jnp.where(seats[1] == caller, agents, _rows([seats[seat] for seat in rule.mover_seats[::-1]]))
        after, movers = _rows(moves.opinions[::-1]), last_writes(movers, agents)

        def write(old: Array | NDArray, new: Array) -> Array:
            return jnp.asarray(old).at[movers].set(new, mode="promise_in_bounds", wrap_negative_indices=False)

        memory = jax.tree.map(lambda old, *new: write(old, jnp.stack(new)), state.memory, *moves.memory[::-1])
        opinions = write(state.opinions, after)
        if census is not None:
            census = recount(census, jnp.asarray(state.opinions), opinions, movers)
        return State(opinions, tally, memory), census

    start = State(with_spare(state.opinions), state.tally, with_spare(state.memory))
    census = _census(world, jnp.asarray(state.opinions))
    end, _ = in_steps(block, (start, census), turns, seats_of, agents, blocks, rule.aware)
    return State(end.opinions[:-1], end.tally, jax.tree.map(lambda leaf: leaf[:-1], end.memory))


def in_steps(
    block: Callable[[Any, Array], Any],
    start: Any,
    turns: Array,
    seats_of: Callable[[Array], Any],
    spare: int,
    blocks: int | None,
    aware: bool = False,
) -> Any:
    """Hold the meetings of `turns` in order, by calling `block` on the state and a few turns at a time.

    `spare` is the number of agents. As a turn and as an agent it stands for none. Without `blocks`, the result is that
    of one meeting at a time: a step ends before the first meeting that has an agent of an earlier one in it. Agents
    who are `aware` read their neighbours too, so each of their meetings is a step.
    """
    if blocks or aware or spare <= _LARGE:
        size = -(-len(turns) // blocks) if blocks else 1
        rows = jnp.pad(turns, (0, -len(turns) % size), constant_values=spare).reshape(-1, size)
        return jax.lax.scan(lambda state, row: (block(state, row), None), start, rows)[0]
    padded, place = jnp.pad(turns, (0, _AT_ONCE), constant_values=spare), jnp.arange(_AT_ONCE, dtype=jnp.int32)

    def step(carry: tuple[Array, Any]) -> tuple[Array, Any]:
        done, state = carry
        coming = jax.lax.dynamic_slice_in_dim(padded, done, _AT_ONCE)
        seats = list(seats_of(coming))
        share = reduce(jnp.logical_or, ((one[:, None] == other) & (other != spare) for one in seats for other in seats))
        held = jnp.where(share & (place < place[:, None]), place[:, None], _AT_ONCE).min()
        return done + held, block(state, jnp.where(place < held, coming, spare))

    return jax.lax.while_loop(lambda carry: carry[0] < len(turns), step, (jnp.int32(0), start))[1]


def last_writes(agents: Array, spare: int) -> Array:
    """With the spare agent in all but the last place of each. A CPU writes in order, and so needs none of this."""
    return jax.lax.platform_dependent(agents, cpu=lambda same: same, default=partial(only_last, spare=spare))


def only_last(agents: Array, spare: int) -> Array:
    order = jnp.argsort(agents.ravel(), stable=True)
    is_last = jnp.diff(agents.ravel()[order], append=-1) != 0
    kept = jnp.zeros_like(is_last).at[order].set(is_last, unique_indices=True)
    return jnp.where(kept.reshape(agents.shape), agents, spare)


def recount(census: Array, before: Array, after: Array, movers: Array) -> Array:
    """The census after a block. An agent that was written to twice has still moved only once."""
    agents = jnp.sort(movers.ravel())
    is_first = jnp.diff(agents, prepend=-1) > 0
    counted = is_first & (agents < len(before) - 1)
    return census.at[after[agents]].add(counted).at[before[agents]].subtract(counted)


def with_spare(by_agent: Tree) -> Tree:
    return jax.tree.map(lambda leaf: jnp.pad(leaf, [(0, 1)] + [(0, 0)] * (leaf.ndim - 1)), by_agent)


def _rows(vectors: Sequence[Array]) -> Array:
    """`jnp.stack`, which XLA compiles to code that is several times slower than these selections."""
    row, stacked = np.arange(len(vectors))[:, None], vectors[0][None]
    for index in range(1, len(vectors)):
        stacked = jnp.where(row == index, vectors[index], stacked)
    return stacked


def _census(world: World, opinions: Array) -> Array | None:
    """The count of each opinion, where that is every caller's neighbourhood."""
    return jnp.bincount(opinions, length=world.rule.grid.size) if world.rule.aware and world.links is None else None


def meet(
    world: World,
    streams: Array,
    state: State,
    census: Array | None,
    seats: Sequence[Array],
    own: Array,
    meeting: Array | None = None,
) -> tuple[Moves, Array | None]:
    """The moves in meetings that all read `state`, and the tally with them. `seats` has the agents in each role.

    A meeting's chance goes by its caller, unless it has a number of its own.
    """
    rule, caller, scale = world.rule, seats[0], world.rule.grid.scale
    held = own, *(lookup(state.opinions, agent) for agent in seats[1:])
    opinions = tuple(opinion.astype(jnp.int32) for opinion in held)
    ticket, situation = caller if meeting is None else meeting, list(seats)
    heard = hears_broadcast(world, streams, ticket)
    if world.broadcast is not None:
        opinions = opinions[0], jnp.where(heard, world.broadcast.opinion, opinions[1]), *opinions[2:]
        situation[1] = jnp.where(heard, -1, seats[1])
    now = Meetings(ticket, opinions, laws=(0,) * len(seats), committed=(False,) * len(seats))
    if world.kind is not None:
        kinds = [lookup(world.kind, agent).astype(jnp.int32) for agent in seats]
        kinds[1] |= heard * COMMITTED
        now = now._replace(laws=tuple(x % COMMITTED for x in kinds), committed=tuple(x >= COMMITTED for x in kinds))
    if rule.frozen:
        situation += map(rule.grid.stance_of, opinions)
        now = now._replace(ticket=bits.joined(streams[bits.OUTCOME], situation))
    if isinstance(rule, General | Tabulated) and rule.aware:
        neighbourhood, mark = neighbourhoods.of(scale, world.links, state.opinions, census, caller, opinions)
        now = now._replace(neighbourhood=neighbourhood)
        if rule.frozen:
            sees = sum(lookup(np.array(rule.aware_laws), law) for law in now.laws) > 0
            now = now._replace(ticket=now.ticket + jnp.where(sees, mark, 0).astype(jnp.uint32))
    if state.memory is not None:
        now = now._replace(memory=tuple(_of_agents(state.memory, seats[seat]) for seat in rule.mover_seats))

    moves = rule.meet(streams[bits.OUTCOME], now)
    after = list(moves.opinions)
    if world.kind is not None:
        after = [
            jnp.where(now.committed[seat], opinions[seat], after[turn]) for turn, seat in enumerate(rule.mover_seats)
        ]
    if world.broadcast is not None and 1 in rule.mover_seats:
        # The partner whose place the broadcaster took stays as it was.
        turn, memory = rule.mover_seats.index(1), list(moves.memory)
        after[turn] = jnp.where(heard, held[1], after[turn])
        if memory:
            memory[turn] = jax.tree.map(partial(jax.vmap(jnp.where), heard), now.memory[turn], memory[turn])
        moves = moves._replace(memory=tuple(memory))
    tally = None
    if state.tally is not None:
        discussant, opponent = opinions
        cell = now.neighbourhood, discussant, opponent, seen_step(scale, discussant, opponent, after[0])
        counted = (discussant != opponent) & (seats[1] != caller)
        tally = jnp.asarray(state.tally).at[cell].add(counted.astype(state.tally.dtype))
    return moves._replace(opinions=tuple(opinion.astype(own.dtype) for opinion in after)), tally


def hears_broadcast(world: World, streams: Array, meeting: Array) -> Array | bool:
    if world.broadcast is None:
        return False
    return bits.uniform(bits.substream(streams[bits.NEIGHBOUR], 0), meeting) < world.broadcast.share


def _of_agents(memory: Tree, agents: Array) -> Tree:
    return jax.tree.map(lambda leaf: lookup(leaf, agents), memory)
