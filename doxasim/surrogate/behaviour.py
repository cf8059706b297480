"""How one agent decides, and what it knows when it does. This is all that the engine asks of a law."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from numpy.typing import NDArray

from doxasim.protocols import Protocol
from doxasim.scales.grid import Grid

Tree = Any
"""Any nest of tuples and dicts of arrays."""
SILENT = -1
"""Stands in `Situation.announced` if nobody has announced anything."""
_TINY = 1e-30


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
    """The one of `steps.STEPS` that the agent who decided just before this one meant to take."""
    heard: Any = None
    """How many of the others hold each of `options`. An agent who reads its neighbours has no `others`."""
    persona: Array | int = 0
    """Which of the society's combinations of traits the agent has."""


class Behaviour(ABC):
    """How one agent answers and remembers. JAX traces its methods, and equal behaviours share their compiled code."""

    aware = False
    """Whether it looks at `Situation.neighbourhood`."""

    @abstractmethod
    def predict(self, params: Tree, view: Situation) -> Array:
        """Return the log-probability of each of `view.options`, up to a constant."""

    @property
    def announces(self) -> bool:
        """Whether it overrides `intent`, so that the step it means may differ from the step it takes."""
        return type(self).intent is not Behaviour.intent

    def intent(self, params: Tree, view: Situation, choice: Array) -> Array | None:
        """Return the chance that the agent meant each of `steps.STEPS` by this choice, or None if it is the step seen.

        The next mover learns the intent, as `Situation.announced`, even where the agent could not move.
        """
        return None

    def start(self, opinion: Array, options: Array) -> Tree:
        """Return the state of an agent that starts at this opinion. A `blank` one means that it has no past."""
        return ()

    def remember(self, view: Situation, after: Array) -> Tree:
        """Return the agent's state once it has taken the opinion `after`."""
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

    @property
    def announces(self) -> bool:
        return self.plain.announces

    def intent(self, params: Tree, view: Situation, choice: Array) -> Array | None:
        """Return the intents of the two halves, weighted by how likely each was to make this choice."""
        if not self.announces:
            return None
        halves = list(zip(self._views(view), (choice, len(view.options) - 1 - choice), strict=True))
        weights = jnp.array([jax.nn.softmax(self.plain.predict(params, one))[made] + _TINY for one, made in halves])
        return weights / weights.sum() @ jnp.array([self.plain.intent(params, one, made) for one, made in halves])

    def start(self, opinion: Array, options: Array) -> Tree:
        return self.plain.start(opinion, options), self.plain.start(_mirror(opinion, options), options)

    def remember(self, view: Situation, after: Array) -> Tree:
        straight, mirrored = self._views(view)
        return self.plain.remember(straight, after), self.plain.remember(mirrored, _mirror(after, view.options))

    def _views(self, view: Situation) -> tuple[Situation, Situation]:
        """Return the situation as it is and its mirror image, each with its own state."""
        own, others, others_now = (_mirror(x, view.options) for x in (view.own, view.others, view.others_now))
        straight_state, mirrored_state = view.state
        mirrored = view._replace(own=own, others=others, others_now=others_now, state=mirrored_state)
        mirrored = mirrored._replace(heard=view.heard[::-1])
        return view._replace(state=straight_state), mirrored


def _mirror(opinion: Array, options: Array) -> Array:
    """Reflect an opinion about the middle of the scale. A `blank` one stays as it is."""
    return jnp.where(opinion < options[0], opinion, options[0] + options[-1] - opinion)


@dataclass(frozen=True)
class Discussing(Behaviour):
    """The agent takes the opinion at which a whole discussion between its own stance and its partner's may end.

    Its parameters are the log-probabilities of those ends, by (persona, own stance, partner's stance, point).
    """

    grid: Grid

    def predict(self, params: Array, view: Situation) -> Array:
        stances = map(self.grid.scale.point, (view.own, view.others[0]))
        return jnp.asarray(params)[view.persona if len(params) > 1 else 0, *stances]


def play(
    protocol: Protocol,
    options: Array,
    before: Array | NDArray | Sequence[Array],
    states: Sequence[Tree],
    decide: Callable[[int, Situation], Array],
    neighbourhood: Array | int = 0,
    personas: Any = None,
    heard: Any = None,
) -> tuple[list[Situation], list[Array]]:
    """Hold one meeting under any protocol, and return each mover's situation and decision.

    Simulating a law and fitting it both go through here. `before` and `personas` have an entry for each seat, and
    `states` one for each mover. Opinions are indices into `options`, or -1 if unknown. `heard` counts the neighbours
    of an agent who reads them. `decide` gets a mover's turn and situation, and returns the index of its answer.
    """
    now, views, decisions = list(before), [], []
    for turn, seat in enumerate(protocol.mover_seats):
        view = situation(protocol, options, seat, list(before), now, states[turn], heard)
        views.append(view._replace(neighbourhood=neighbourhood, persona=0 if personas is None else personas[seat]))
        decisions.append(decide(turn, views[-1]))
        now[seat] = decisions[-1]
    return views, decisions


def situation(
    protocol: Protocol, options: Array, seat: int, before: Sequence, now: Sequence, state: Tree, heard: Any = None
) -> Situation:
    """Return what the agent in this seat knows, given the opinions that all seats came with and hold now.

    Agents who hear each other know the opinions that they came with. One who is heard in one direction only is known
    by its answer. Whatever an agent cannot know is `blank`.
    """
    audible, values = protocol.exposure.audible(protocol.seats), jnp.append(options, blank(options))
    came_with = [values[opinion] if protocol.memory.holds_opinion else blank(options) for opinion in before]
    others, others_now = [], []
    for other in np.delete(range(protocol.seats), seat):
        has_answered = other < seat and other in protocol.mover_seats
        latest = values[now[other]] if has_answered else came_with[other]
        others_now.append(latest if audible[seat, other] else blank(options))
        others.append(came_with[other] if audible[seat, other] and audible[other, seat] else others_now[-1])
    known, known_now = jnp.array(others, options.dtype), jnp.array(others_now, options.dtype)
    view = Situation(protocol.roles[seat], came_with[seat], known, known_now, options, state)
    return _counting_others(view) if heard is None else view._replace(heard=heard)


def _counting_others(view: Situation) -> Situation:
    """Fill in `heard` from the opinions of the others in the meeting."""
    return view._replace(heard=(view.others[:, None] == view.options).sum(axis=0, dtype=jnp.float32))


def blank(options: Array) -> Array:
    """Return the value that stands for an opinion which an agent does not have, or cannot hear."""
    return options[0] - jnp.maximum(1, options[1] - options[0])


def afterwards(
    protocol: Protocol, views: Sequence[Situation], decisions: Sequence[Array], before: Any = None
) -> list[Situation]:
    """Return the situations by which the movers remember a meeting. A seat that does not move says its `before`."""
    said = dict(enumerate([] if before is None else before)) | dict(zip(protocol.mover_seats, decisions, strict=True))
    return [remembered(protocol, view, seat, said) for seat, view in zip(protocol.mover_seats, views, strict=True)]


def remembered(protocol: Protocol, view: Situation, seat: int, said: Any) -> Situation:
    """Return the situation that a mover remembers. Where all answer unheard, as in a game, it adds their answers."""
    if protocol.seats == 1 or protocol.exposure.audible(protocol.seats).any():
        return view
    others = view.options[jnp.array([said[other] for other in range(protocol.seats) if other != seat])]
    return _counting_others(view._replace(others=others, others_now=others))


def choose(logits: Array, chance: Array) -> Array:
    """Sample an option from logits by inverse CDF, so that similar laws choose alike for one uniform `chance`."""
    return pick(jnp.exp(logits - logits.max()), chance)


def pick(weights: Array, chance: Array) -> Array:
    """Sample an index from unnormalised probabilities by inverse CDF, given a uniform `chance`."""
    cumulative = jnp.cumsum(weights)
    return (cumulative[:-1] <= chance * cumulative[-1]).sum(dtype=jnp.int32)
