"""How one agent decides: all that the engine's general path asks of a law."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from numpy.typing import NDArray

from doxasim.protocols import VIEW, Protocol
from doxasim.scales.grid import Grid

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

    def intent(self, params: Tree, view: Situation, choice: Array) -> Array | None:
        """Return the chance that the agent meant each of `steps.STEPS` by this choice, or None if it is the step seen.

        The next mover learns the intent, as `Situation.announced`, even where the agent could not move.
        """
        return None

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


@dataclass(frozen=True)
class Discussing(Behaviour):
    """The agent takes the opinion at which a whole discussion between its own stance and its partner's may end.

    Its parameters are the log-probabilities of those ends, by (own stance, partner's stance, point of the grid).
    """

    grid: Grid

    def predict(self, params: Array, view: Situation) -> Array:
        stances = (jnp.round(x - self.grid.scale.low).astype(jnp.int32) for x in (view.own, view.others[0]))
        return jnp.asarray(params)[*stances]


def play(
    protocol: Protocol,
    options: Array,
    before: Array | NDArray,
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
    known = (jnp.array(opinions, options.dtype) for opinions in (others, others_now))
    view = Situation(protocol.roles[seat], came_with[seat], *known, options, state)
    return _counting_others(view) if heard is None else view._replace(heard=heard)


def _counting_others(view: Situation) -> Situation:
    return view._replace(heard=(view.others[:, None] == view.options).sum(axis=0, dtype=jnp.float32))


def reading(options: Array, own: Array, heard: Array, state: Tree, persona: Array | int = 0) -> Situation:
    """Return the situation of an agent who reads its neighbours. `own` is an index into `options`."""
    return situation(VIEW, options, 0, [own], [own], state, heard)._replace(persona=persona)


def blank(options: Array) -> Array:
    """Return the value that stands for an opinion which an agent does not have, or cannot hear."""
    return options[0] - 1


def afterwards(
    protocol: Protocol, views: Sequence[Situation], decisions: Sequence[Array], before: Any = None
) -> list[Situation]:
    """Return the situations by which the movers remember a meeting.

    Agents who heard nobody while they answered now learn what the others said. For a seat that does not move, that
    is its entry in `before`.
    """
    if protocol.seats == 1 or protocol.exposure.audible(protocol.seats).any():
        return list(views)
    said = dict(enumerate([] if before is None else before)) | dict(zip(protocol.mover_seats, decisions, strict=True))
    told = []
    for seat, view in zip(protocol.mover_seats, views, strict=True):
        others = view.options[jnp.array([said[other] for other in range(protocol.seats) if other != seat])]
        told.append(_counting_others(view._replace(others=others, others_now=others)))
    return told


def choose(logits: Array, chance: Array) -> Array:
    """The option on which a uniform `chance` falls. Like laws then choose alike, which what-ifs gain from."""
    cumulative = jnp.cumsum(jnp.exp(logits - logits.max()))
    return (cumulative[:-1] <= chance * cumulative[-1]).sum(dtype=jnp.int32)
