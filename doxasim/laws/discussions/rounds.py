"""Plays the rounds of discussions for any law whose opinions lie anywhere on the axis of `scales.grid`."""

from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from doxasim.calibrate.law import Law, Opening
from doxasim.protocols import Protocol
from doxasim.surrogate.behaviour import Tree


class Turns(NamedTuple):
    """Agents who are about to answer, one in each row. A law reads these alike when it is fitted and simulated."""

    opening: Opening
    history: Any
    """(row, round, role): the opinions in the agent's discussion, from round 0 on."""
    round: Any
    role: Any

    def own(self, round_: Any) -> Any:
        """Return each agent's opinion after this round."""
        return self.history[np.arange(len(self.history)), round_, self.role]

    def other(self, round_: Any) -> Any:
        """Return its partner's opinion after this round."""
        return self.history[np.arange(len(self.history)), round_, 1 - self.role]

    def stance(self, role: Any) -> Any:
        """Return the index of the stance that was assigned to this role, in each row's discussion."""
        return self.opening.stance[np.arange(len(self.history)), role]


class DiscussionLaw(Law):
    """A law of continuous opinions in two-agent discussions, which simulates them with `play` and no `Behaviour`."""

    modelled = ("topic", "framing")

    def unmet_need(self, protocol: Protocol) -> str | None:
        return None if protocol.memory.lasts_rounds and protocol.seats == 2 else "two agents who discuss for rounds"


@partial(jax.jit, static_argnums=(0, 1))
def play(answer: Callable[[Tree, Array, Turns], Array], rounds: int, params: Tree, key: Array, start: Opening) -> Array:
    """Simulate discussions from round 0, drawing each opinion by `answer`. Return (discussion, round, role)."""

    def one_round(round_: Array, history: Array) -> Array:
        for role, own_key in enumerate(jax.random.split(jax.random.fold_in(key, round_))):
            history = history.at[:, round_, role].set(answer(params, own_key, Turns(start, history, round_, role)))
        return history

    return jax.lax.fori_loop(1, rounds + 1, one_round, jnp.repeat(start.opinion[:, None], rounds + 1, axis=1))
