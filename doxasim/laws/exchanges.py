"""The memory of an agent that hears its partners only after it has answered, as in a game.

It is an array by (lag, speaker) of points of the grid. The agent itself is the first speaker and its latest meeting the
first lag. A meeting that has not taken place is `UNKNOWN`.
"""

import jax
import jax.numpy as jnp
from jax import Array

from doxasim.protocols import Protocol
from doxasim.records.answers import UNKNOWN
from doxasim.surrogate.behaviour import Situation

LONGEST = 10
"""The most meetings that a built-in law lets an agent remember."""


def are_needed(protocol: Protocol) -> bool:
    """Say whether agents need a memory of past exchanges, because they hear nobody before they answer."""
    return protocol.seats > 1 and not protocol.exposure.audible(protocol.seats).any()


def point(opinion: Array, options: Array) -> Array:
    """Return the index of an opinion among the options, or `UNKNOWN` for the blank that stands for none."""
    index = jnp.round((opinion - options[0]) / (options[1] - options[0])).astype(jnp.int32)
    return jnp.where((index >= 0) & (index < len(options)), index, UNKNOWN)


def start(opinion: Array, options: Array, length: int, seats: int) -> Array:
    """Return a first memory in which all speakers always said this opinion. A blank opinion gives an empty one."""
    return jnp.full((length, seats), point(opinion, options), jnp.int8)


def remember(memory: Array, view: Situation, after: Array) -> Array:
    """Add the meeting that has just ended, and forget the oldest."""
    latest = point(jnp.append(after, view.others_now), view.options)
    return jnp.concatenate([latest[None].astype(jnp.int8), memory[:-1]])


def own_and_heard(protocol: Protocol, view: Situation, lags: int = 1) -> tuple[Array, Array]:
    """Return the point that an agent holds, and how often it hears each point.

    One who can only go by its memory, which is the last array of its state, holds what it said last, and hears what it
    heard in so many of its latest meetings.
    """
    own = point(view.own, view.options)
    if not are_needed(protocol):
        return own, view.heard
    memory = jax.tree.leaves(view.state)[-1][:lags]
    heard = jax.nn.one_hot(memory[:, 1:], len(view.options), dtype=jnp.float32).sum(axis=(0, 1))
    return jnp.where(own == UNKNOWN, memory[0, 0], own), heard
