"""A sweep of the view protocol: the ties may change, and then all agents at once read their neighbours and answer."""

from functools import partial
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jax import Array

from doxasim.records.panels import Panel
from doxasim.records.ties import Ties
from doxasim.scales.scale import Scale
from doxasim.society.events import COMMITTED
from doxasim.surrogate import behaviour, bits, orders
from doxasim.surrogate.behaviour import Behaviour, Tree
from doxasim.surrogate.orders import State, World
from doxasim.surrogate.rules import Reading, lookup

# Agents answer in pieces, since a law's terms for all of them at once would take most of a run's memory.
_AGENTS_AT_A_TIME = 2**14
_REWIRING, _READING = 1, 2


class Survey(NamedTuple):
    """The network after a sweep. An agent's neighbours are those that it listens to."""

    same_side: Array
    mean_neighbours: Array
    sd_neighbours: Array
    most_neighbours: Array
    share_alone: Array
    share_beyond_fit: Array


def sweep(world: World, streams: Array, state: State, number: Array) -> State:
    rule, opinions, ties = world.rule, jnp.asarray(state.opinions), state.ties
    assert isinstance(rule, Reading)
    size, agent = rule.grid.size, jnp.arange(len(opinions), dtype=jnp.int32)
    survey = jax.lax.cond(
        number == 0, lambda: state.survey.at[0].set(_survey(rule, state.ties, opinions)), lambda: state.survey
    )
    if ties is not None and rule.rewiring is not None:
        ties = rule.rewiring.step(bits.substream(streams[bits.NEIGHBOUR], _REWIRING), ties, opinions)
    heard = _heard(ties, opinions, size)
    if world.broadcast is not None:
        heard = heard.at[:, world.broadcast.opinion].add(orders.hears_broadcast(world, streams, agent))
    ticket = agent
    if rule.frozen:
        ticket = bits.joined(streams[bits.OUTCOME], [agent, opinions, *(heard * 64).round().T])
    if rule.reads:
        heard = _some(bits.substream(streams[bits.NEIGHBOUR], _READING), heard, rule.reads)

    kind = jnp.zeros_like(opinions) if world.kind is None else jnp.asarray(world.kind)
    persona = jnp.zeros_like(agent) if state.persona is None else state.persona
    each = opinions, heard, state.memory, persona, kind, bits.uniform(streams[bits.OUTCOME], ticket)
    after, memory = jax.lax.map(lambda one: _answer(rule, *one), each, batch_size=min(len(agent), _AGENTS_AT_A_TIME))
    survey = survey.at[number + 1].set(_survey(rule, ties, after))
    return state._replace(opinions=after, memory=memory, ties=ties, survey=survey)


def _answer(
    rule: Reading, own: Array, heard: Array, states: Tree, persona: Array, kind: Array, chance: Array
) -> tuple[Array, Tree]:
    options = jnp.asarray(rule.grid.values)
    views = [behaviour.reading(options, own, heard, state, persona) for state in states]
    fits = list(zip(rule.behaviours, rule.params, views, strict=True))
    choices = jnp.array([behaviour.choose(one.predict(params, view), chance) for one, params, view in fits])
    after = jnp.where(kind >= COMMITTED, own, choices[kind % COMMITTED]).astype(own.dtype)
    return after, tuple(one.remember(view, options[after]) for one, _, view in fits)


def _heard(ties: Ties | None, opinions: Array, size: int) -> Array:
    """By (agent, opinion), as in `records.panels`."""
    agents = len(opinions)
    if ties is None:
        return jnp.bincount(opinions, length=size) - jax.nn.one_hot(opinions, size, dtype=jnp.float32)
    weighed = jnp.zeros((agents, size), jnp.float32)
    weighed = weighed.at[ties.listener, lookup(opinions, ties.speaker)].add(ties.weight)
    weighed = weighed.at[ties.speaker, lookup(opinions, ties.listener)].add(ties.weight * ties.both_ways)
    return weighed * (_neighbours(ties, agents) / jnp.maximum(weighed.sum(axis=1), 1e-30))[:, None]


def _neighbours(ties: Ties, agents: int) -> Array:
    present = (ties.weight > 0).astype(jnp.int32)
    return jnp.zeros(agents, jnp.int32).at[ties.listener].add(present).at[ties.speaker].add(present * ties.both_ways)


def _some(stream: Array, heard: Array, most: int) -> Array:
    """What each agent hears of so many neighbours, drawn one after another without replacement."""
    agent = jnp.arange(len(heard), dtype=jnp.int32)

    def draw(turn: Array, read: Array) -> Array:
        chance = bits.uniform(stream, bits.joined(stream, [agent, turn]))
        drawn = jax.vmap(behaviour.choose)(jnp.log(jnp.maximum(heard - read, 0)), chance)
        return read + jax.nn.one_hot(drawn, heard.shape[1], dtype=heard.dtype)

    read = jax.lax.fori_loop(0, most, draw, jnp.zeros_like(heard))
    return jnp.where(heard.sum(axis=1, keepdims=True).round() > most, read, heard)


def _survey(rule: Reading, ties: Ties | None, opinions: Array) -> Array:
    agents, sides = len(opinions), lookup(rule.grid.scale.sides, opinions).astype(jnp.int8)
    if ties is None:
        neighbours, same_side = jnp.full(1, agents - 1), jnp.array(jnp.nan)
    else:
        neighbours, present = _neighbours(ties, agents), ties.weight > 0
        same_side = (present & (lookup(sides, ties.speaker) == lookup(sides, ties.listener))).sum() / present.sum()
    seen = jnp.minimum(neighbours, rule.reads) if rule.reads else neighbours
    degree = neighbours.astype(jnp.float32)
    beyond = (seen > rule.most_fitted).mean()
    return jnp.array(Survey(same_side, degree.mean(), degree.std(), degree.max(), (degree == 0).mean(), beyond), "f4")


@partial(jax.jit, static_argnames=("one", "scale"))
def states_along(one: Behaviour, scale: Scale, panel: Panel) -> tuple[Tree, Tree]:
    """Each agent's state at the end of a real run, and before each of its sweeps. No parameter enters them."""
    options = jnp.asarray(scale.values)

    def remember(own: Any, heard: Any, after: Any, answered: Any, state: Tree) -> Tree:
        later = one.remember(behaviour.reading(options, own, heard, state), options[after])
        return jax.tree.map(partial(jnp.where, answered), later, state)

    def one_sweep(states: Tree, now: Panel) -> tuple[Tree, Tree]:
        return jax.vmap(remember)(now.own, now.heard, now.after, now.answered, states), states

    return jax.lax.scan(one_sweep, jax.vmap(one.start, (0, None))(options[panel.own[0]], options), panel)
