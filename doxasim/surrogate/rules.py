"""What the engine runs: the behaviours of a population, with their parameters for each draw."""

from dataclasses import dataclass, field
from typing import Self

import jax
import jax.numpy as jnp
from jax import Array
from numpy.typing import NDArray

from doxasim.protocols import Protocol, steps
from doxasim.scales.grid import Grid
from doxasim.society.feeds import Leanings
from doxasim.surrogate.behaviour import Behaviour, Situation, Tree, blank
from doxasim.surrogate.rewiring import Rewiring

_STATIC = {"static": True}


@jax.tree_util.register_dataclass
@dataclass(frozen=True)
class Rule:
    """A population's behaviours, with parameters by draw. Methods that take a situation need a single draw."""

    params: tuple[Tree, ...]
    behaviours: tuple[Behaviour, ...] = field(metadata=_STATIC)
    """One for each law in the population. Every agent keeps a state for each, and decides by its own law."""
    protocol: Protocol = field(metadata=_STATIC)
    grid: Grid = field(metadata=_STATIC)
    frozen: bool = field(default=False, metadata=_STATIC)
    """Whether the same agents at the same opinions, seeing the same neighbours, have the same luck throughout a run."""
    rewiring: Rewiring | None = None
    most_fitted: int = field(default=0, metadata=_STATIC)
    """The most neighbours that any fitted agent read."""
    feed: Leanings | None = None
    """How the platform of the fitted runs chose posts."""

    @property
    def draws(self) -> int:
        return len(jax.tree.leaves(self)[0])

    def take(self, draws: NDArray) -> Self:
        """Return the rule of these draws."""
        return jax.tree.map(lambda leaf: leaf[draws], self)

    @property
    def movers(self) -> tuple[int, ...]:
        """The seats whose answers last beyond their meeting."""
        return self.protocol.mover_seats if self.protocol.moves_others else (0,)

    @property
    def aware(self) -> bool:
        """Whether any law sees which way the caller's neighbours lean."""
        return any(one.aware for one in self.behaviours)

    @property
    def alone(self) -> bool:
        """Whether an agent is alone in its meeting, and hears its neighbours in place of partners."""
        return self.protocol.seats == 1

    @property
    def is_answered(self) -> bool:
        """Whether a second mover learns which step the caller meant to take."""
        return self.movers == (0, 1) and self.protocol.has_steps

    @property
    def announces(self) -> bool:
        """Whether the step that the caller tells a second mover may differ from the step that it takes."""
        return self.is_answered and any(one.announces for one in self.behaviours)

    @property
    def options(self) -> Array:
        return jnp.asarray(self.grid.values)

    @jax.jit
    def first_states(self) -> Tree:
        """Return the initial state for each grid point and, if agents hold no opinions, for a blank start."""
        options = self.options
        starts = options if self.protocol.memory.holds_opinion else jnp.append(options, blank(options))
        return jax.vmap(lambda opinion: tuple(one.start(opinion, options) for one in self.behaviours))(starts)

    def logits(self, law: Array, view: Situation) -> Array:
        """Return the log-probability of each answer, up to a constant."""
        return jnp.stack([one.predict(params, own) for one, params, own in self._by_law(view)])[law]

    def weights(self, law: Array, view: Situation, turn: int) -> Array:
        """Return each answer's unnormalised probability, or each (answer, intent)'s if the caller announces."""
        logits = self.logits(law, view)
        weights = jnp.exp(logits - logits.max())
        if turn or not self.announces:
            return weights

        def intents(choice: Array) -> Array:
            own, other = map(self.grid.scale.point, (view.own, view.others[0]))
            seen = jax.nn.one_hot(steps.seen_step(self.grid.scale, own, other, choice), len(steps.STEPS))
            each = (one.intent(params, situation, choice) for one, params, situation in self._by_law(view))
            return jnp.stack([seen if meant is None else meant for meant in each])[law]

        return (weights[:, None] * jax.vmap(intents)(jnp.arange(len(weights)))).ravel()

    def remember(self, view: Situation, answer: Array) -> Tree:
        """Return the agent's states after it gave the answer with this index."""
        states = zip(self.behaviours, view.state, strict=True)
        return tuple(one.remember(view._replace(state=state), view.options[answer]) for one, state in states)

    def _by_law(self, view: Situation) -> list[tuple[Behaviour, Tree, Situation]]:
        """List each behaviour with its parameters, and with the situation that holds its own state."""
        views = (view._replace(state=state) for state in view.state)
        return list(zip(self.behaviours, self.params, views, strict=True))


def from_behaviour(one: Behaviour, params: Tree, protocol: Protocol, grid: Grid, frozen: bool = False) -> Rule:
    """Return the rule by which all agents follow one behaviour. The first axis of its parameters is the draw."""
    return Rule((params,), (one,), protocol, grid, frozen)
