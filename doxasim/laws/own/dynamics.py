"""A user's functions as a behaviour, and the ways to run it outside the engine: along a log, and in discussions."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from numpy.typing import NDArray

from doxasim.calibrate.law import Opening
from doxasim.errors import InputError
from doxasim.laws.own.definition import AgentLaw
from doxasim.protocols import Protocol
from doxasim.records import meetings
from doxasim.records.meetings import Log
from doxasim.scales.grid import Grid
from doxasim.surrogate.behaviour import Behaviour, Situation, Tree, afterwards, blank, choose, play


@dataclass(frozen=True)
class OwnBehaviour(Behaviour):
    law: AgentLaw
    protocol: Protocol
    grid: Grid

    @property
    def options(self) -> Array:
        return jnp.asarray(self.grid.values)

    def predict(self, params: Tree, view: Situation) -> Array:
        logits = jnp.asarray(self.law.logits(params, view), dtype=float)
        if logits.shape != view.options.shape:
            raise InputError(
                f"`logits` of the law {self.law.name} must give one number for each of the {len(view.options)} "
                f"`view.options`, and gives the shape {logits.shape}."
            )
        return logits

    def start(self, opinion: Array, options: Array) -> Tree:
        """A state that starts as a whole number and later holds fractions is made a float from the start."""
        if self.law.start is None:
            return ()
        state = jax.tree.map(jnp.asarray, self.law.start(opinion))
        if self.law.remember is None:
            return state
        others, heard = jnp.full(len(self.protocol.roles) - 1, opinion), (options == opinion) * 1.0
        for role in self.protocol.movers:
            later = self.law.remember(Situation(role, opinion, others, others, options, state, heard=heard), opinion)
            if jax.tree.map(jnp.shape, later) != jax.tree.map(jnp.shape, state):
                raise InputError(f"`start` and `remember` of the law {self.law.name} must give states of one shape.")
            state = jax.tree.map(lambda first, then: first.astype(jnp.result_type(first, then)), state, later)
        return state

    def remember(self, view: Situation, after: Array) -> Tree:
        if self.law.remember is None:
            return view.state
        return jax.tree.map(lambda new, old: jnp.asarray(new, old.dtype), self.law.remember(view, after), view.state)

    def views(self, before: Array | NDArray, after: Array | NDArray, states: Sequence[Tree]) -> list[Situation]:
        """What each mover saw in a meeting that is known to have ended so."""
        seats = self.protocol.mover_seats
        return play(self.protocol, self.options, before, states, lambda turn, _: jnp.asarray(after)[seats[turn]])[0]

    def log_prob(
        self, params: Tree, before: Array | NDArray, after: Array | NDArray, states: Sequence[Tree], free: Any = True
    ) -> Array:
        """Of the moves in one meeting, by the movers who are `free`."""
        seen = zip(self.protocol.mover_seats, self.views(before, after, states), strict=True)
        each = jnp.array([jax.nn.log_softmax(self.predict(params, view))[after[seat]] for seat, view in seen])
        return jnp.where(free, each, 0).sum()

    def states_along(self, log: Log) -> list[Tree]:
        """Each mover's state before each meeting. States do not depend on the parameters, so this is done once."""
        seats, options = self.protocol.mover_seats, self.options
        if self.law.start is None:
            return [() for _ in seats]

        def one_meeting(memory: Tree, meeting: Log) -> tuple[Tree, list[Tree]]:
            states = [_of_agent(memory, meeting.agent[seat]) for seat in seats]
            views = afterwards(self.protocol, self.views(meeting.before, meeting.after, states), list(meeting.after))
            for seat, view in zip(seats, views, strict=True):
                memory = _with_agent(memory, meeting.agent[seat], self.remember(view, options[meeting.after[seat]]))
            return memory, states

        first = jax.vmap(self.start, (0, None))(
            jnp.append(options, blank(options))[meetings.first_opinions(log)], options
        )
        return jax.device_get(jax.lax.scan(one_meeting, first, log)[1])

    def signature(self, params: Tree) -> NDArray:
        """The log-probabilities of fixed, made-up meetings. They tell this law from another of the same name."""
        roles, rng = len(self.protocol.roles), np.random.default_rng(0)
        before, after = rng.integers(self.grid.size, size=(2, 48, roles))
        agent = np.arange(before.size).reshape(before.shape) % (8 * roles)
        states = self.states_along(Log(agent[:, 0], agent[:, 0], agent, before, after))
        return np.exp(jax.vmap(self.log_prob, (None, 0, 0, 0))(params, before, after, states), dtype=float)


def _of_agent(memory: Tree, agent: Array | NDArray) -> Tree:
    return jax.tree.map(lambda leaf: leaf[agent], memory)


def _with_agent(memory: Tree, agent: Array | NDArray, state: Tree) -> Tree:
    return jax.tree.map(lambda leaf, new: leaf.at[agent].set(new), memory, state)


@partial(jax.jit, static_argnames=("behaviour", "rounds"))
def discuss(params: Tree, key: Array, opening: Opening, behaviour: OwnBehaviour, rounds: int) -> Array:
    """Free runs in which each round is one meeting. An agent's state lasts as long as its discussion."""
    options, grid = behaviour.options, behaviour.grid

    def one_round(carry: tuple[Array, list[Tree]], chances: Array) -> tuple[tuple[Array, list[Tree]], Array]:
        before, states = carry

        def decide(turn: int, view: Situation) -> Array:
            return choose(behaviour.predict(params, view), chances[turn])

        views, decisions = play(behaviour.protocol, options, before, states, decide)
        states = [behaviour.remember(view, options[after]) for view, after in zip(views, decisions, strict=True)]
        return (jnp.array(decisions), states), jnp.array(decisions)

    def one_discussion(first: Array, chances: Array) -> Array:
        states = [behaviour.start(options[point], options) for point in first]
        return jax.lax.scan(one_round, (first, states), chances)[1]

    first = jnp.asarray(opening.opinion)
    later = jax.vmap(one_discussion)(grid.point_of(first), jax.random.uniform(key, (len(first), rounds, 2)))
    return jnp.concatenate([first[:, None], jnp.asarray(grid.axis)[later]], axis=1)
