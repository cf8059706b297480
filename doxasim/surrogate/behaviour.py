"""How one agent decides: all that the engine's general path asks of a law."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jax import Array
from numpy.typing import NDArray

from doxasim.protocols import VIEW, Protocol

Tree = Any
"""Any nest of tuples and dicts of arrays."""
SILENT = -1


class Situation(NamedTuple):
    """What one agent sees as it decides. Opinions are values on the scale; words and choices count from 0."""

    role: str
    own: Array
    others: Array
    """The opinions that the other agents came with, in the order of their roles."""
    others_now: Array
    """The same, after the moves of those who decided before this agent."""
    options: Array
    """Every opinion that the agent could take."""
    state: Tree
    neighbourhood: Array | int = 0
    """The caller's `steps.Neighbourhood`, for a behaviour that is `aware`."""
    announced: Array | int = SILENT
    """What the agent who decided just before this one said of its decision."""
    heard: Any = None
    """How many of the others hold each of `options`. Under the view protocol this stands in place of `others`."""
    persona: Array | int = 0
    """Which of the society's combinations of traits the agent has."""


class Behaviour(ABC):
    """Its methods are for one agent, and are traced by JAX. Equal behaviours share their compiled code."""

    aware = False

    @abstractmethod
    def predict(self, params: Tree, view: Situation) -> Array:
        """The log-probability of each of `view.options`, up to a constant."""

    def announce(self, params: Tree, view: Situation, choice: Array, chance: Array) -> Array | int:
        """What the next mover learns of this choice. It can matter although the agent does not move, or may not."""
        return SILENT

    def start(self, opinion: Array, options: Array) -> Tree:
        """The state of an agent that starts at this opinion. In a game, one off the scale means no past."""
        return ()

    def remember(self, view: Situation, after: Array) -> Tree:
        """Its state once it has taken the opinion `after`."""
        return view.state


@dataclass(frozen=True)
class Symmetric(Behaviour):
    """The mean of a behaviour and its mirror image. An agent keeps a second state, of its mirrored history."""

    plain: Behaviour

    @property
    def aware(self) -> bool:  # type: ignore[override]
        return self.plain.aware

    def predict(self, params: Tree, view: Situation) -> Array:
        straight, mirrored = (jax.nn.log_softmax(self.plain.predict(params, one)) for one in self._views(view))
        return jnp.logaddexp(straight, mirrored[::-1])

    def announce(self, params: Tree, view: Situation, choice: Array, chance: Array) -> Array | int:
        """The half that made the choice announces it. One chance picks the half, and what is left of it serves that."""
        straight, mirrored = self._views(view)
        mirrored_choice = len(view.options) - 1 - choice
        weight = jax.nn.softmax(self.plain.predict(params, straight))[choice]
        share = weight / (weight + jax.nn.softmax(self.plain.predict(params, mirrored))[mirrored_choice])
        return jnp.where(
            chance < share,
            self.plain.announce(params, straight, choice, chance / share),
            self.plain.announce(params, mirrored, mirrored_choice, (chance - share) / (1 - share)),
        )

    def start(self, opinion: Array, options: Array) -> Tree:
        return self.plain.start(opinion, options), self.plain.start(_mirror(opinion, options), options)

    def remember(self, view: Situation, after: Array) -> Tree:
        straight, mirrored = self._views(view)
        return self.plain.remember(straight, after), self.plain.remember(mirrored, _mirror(after, view.options))

    def _views(self, view: Situation) -> tuple[Situation, Situation]:
        own, others, others_now = (_mirror(x, view.options) for x in (view.own, view.others, view.others_now))
        straight_state, mirrored_state = view.state
        mirrored = view._replace(own=own, others=others, others_now=others_now, state=mirrored_state)
        mirrored = mirrored._replace(heard=view.heard[::-1])
        return view._replace(state=straight_state), mirrored


def _mirror(opinion: Array, options: Array) -> Array:
    return options[0] + options[-1] - opinion


def play(
    protocol: Protocol,
    options: Array,
    before: Array | NDArray,
    states: Sequence[Tree],
    decide: Callable[[int, Situation], Array],
    neighbourhood: Array | int = 0,
) -> tuple[list[Situation], list[Array]]:
    """One meeting, in which the movers decide in turn. Simulating a law and fitting it both go through here.

    `before` has each role's opinion as an index into `options`, and `states` each mover's state. `decide` gets the
    mover's turn and its view, and gives the index of its next opinion. The result is each mover's view and decision.
    """
    came_with = now = jnp.full(len(before), blank(options)) if protocol.is_game else options[before]
    views, decisions = [], []
    for turn, seat in enumerate(protocol.mover_seats):
        others = jnp.array([other for other in range(len(protocol.roles)) if other != seat])
        view = Situation(
            protocol.roles[seat], came_with[seat], came_with[others], now[others], options, states[turn], neighbourhood
        )
        view = _with_heard(view)
        views.append(view)
        decisions.append(decide(turn, view))
        if not protocol.is_game:
            now = now.at[seat].set(options[decisions[-1]])
    return views, decisions


def _with_heard(view: Situation) -> Situation:
    return view._replace(heard=(view.others[:, None] == view.options).sum(axis=0, dtype=jnp.float32))


def reading(options: Array, own: Array, heard: Array, state: Tree, persona: Array | int = 0) -> Situation:
    """What an agent sees under the view protocol. `own` is an index into `options`."""
    nobody = jnp.zeros(0, options.dtype)
    return Situation(VIEW.movers[0], options[own], nobody, nobody, options, state, heard=heard, persona=persona)


def blank(options: Array) -> Array:
    """What stands for an opinion that a player of a game does not have, or cannot see."""
    return options[0] - 1


def afterwards(protocol: Protocol, views: Sequence[Situation], decisions: Sequence[Array]) -> Sequence[Situation]:
    """The views to remember a meeting by. The players of a game now know what the other one said."""
    if not protocol.is_game:
        return views
    heard = [view.options[decision][None] for view, decision in zip(views, decisions[::-1], strict=True)]
    return [_with_heard(view._replace(others=word, others_now=word)) for view, word in zip(views, heard, strict=True)]


def choose(logits: Array, chance: Array) -> Array:
    """The option on which a uniform `chance` falls. Like laws then choose alike, which what-ifs gain from."""
    cumulative = jnp.cumsum(jnp.exp(logits - logits.max()))
    return (cumulative[:-1] <= chance * cumulative[-1]).sum(dtype=jnp.int32)
