"""What an agent's answer depends on. The logit of each opinion is a sum of terms: a value times a coefficient.

The first coefficients are the agent's *habits*, which differ by topic and trait. All agents share the others.
`docs/laws.md` lists them.
"""

from dataclasses import dataclass
from functools import cached_property, partial
from operator import itemgetter
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from numpy.typing import NDArray

from doxasim.calibrate import choices
from doxasim.errors import require_memory
from doxasim.laws import exchanges
from doxasim.laws.memory import features
from doxasim.libraries import sparse
from doxasim.protocols import Protocol, steps
from doxasim.records.answers import UNKNOWN
from doxasim.scales.grid import Grid
from doxasim.scales.scale import Scale
from doxasim.surrogate.behaviour import Behaviour, Situation, Tree, blank

# On a longer scale, pairs and triples of opinions have no coefficients of their own.
_MOST_DETAILED = 7
# How long an agent has held its opinion is told apart up to this many sweeps. One more class is for the start.
_LONGEST_TENURE = 4
AT_START = _LONGEST_TENURE + 1
_SITUATIONS_AT_A_TIME = 512
HABITS = ("pull", "holds_out", "conforms", "heeds_one_voice")


class Past(NamedTuple):
    """An agent's state. Opinions are points of the grid."""

    first: Any
    previous: Any
    tenure: Any
    """The answers for which it has kept its opinion, up to `_LONGEST_TENURE`, or `AT_START`."""


class Block(NamedTuple):
    """Coefficients of one kind."""

    size: int
    number: Any
    """Which of them each term takes, by (option, term) or anything that broadcasts to that."""
    value: Any
    pooled: bool = False
    """Whether they are details, whose spread is learnt."""


class Params(NamedTuple):
    habits: Array | NDArray
    """(persona, coefficient)"""
    shared: Array | NDArray


@dataclass(frozen=True)
class Responds(Behaviour):
    """The response law's behaviour. Its state is a `Past` or, if it hears nobody first, its last meetings."""

    protocol: Protocol
    grid: Grid
    shown: int | None = None
    """How many of its answers or meetings an agent sees, where the fit knows nothing of any longer past."""
    aware: bool = False

    def predict(self, params: Params, view: Situation) -> Array:
        numbers, values = self.terms(view, self.protocol.movers.index(view.role))
        habits, own = params.habits[view.persona], len(HABITS)
        of_habits = (values[:, :own] * habits[numbers[:, :own]]).sum(axis=1)
        return of_habits + (values[:, own:] * params.shared[numbers[:, own:] - len(habits)]).sum(axis=1)

    def start(self, opinion: Array, options: Array) -> Tree:
        if exchanges.are_needed(self.protocol):
            return exchanges.start(opinion, options, self.shown or 1, self.protocol.seats)
        own = exchanges.point(opinion, options).astype(jnp.int8)
        return Past(own, own, jnp.int8(AT_START)) if self.shown is None or self.shown > 1 else ()

    def remember(self, view: Situation, after: Array) -> Tree:
        if not isinstance(view.state, Past):
            return exchanges.remember(view.state, view, after) if exchanges.are_needed(self.protocol) else ()
        longer = jnp.minimum(view.state.tenure % AT_START + 1, _LONGEST_TENURE)
        previous, tenure = exchanges.point(view.own, view.options), jnp.where(after == view.own, longer, 0)
        return Past(view.state.first, previous.astype(jnp.int8), tenure.astype(jnp.int8))

    @cached_property
    def layout(self) -> list[tuple[int, bool]]:
        """The size of each block, and whether it is pooled."""
        sizes: list[tuple[int, bool]] = []
        # Tracing tells the sizes without compiling anything.
        jax.eval_shape(lambda: sizes.extend((x.size, x.pooled) for x in self.blocks(self.settled(0, 0, 1), 0).values()))
        return sizes

    @property
    def coefficients(self) -> int:
        """The number of coefficients in all blocks."""
        return sum(size for size, _ in self.layout)

    @property
    def habit_of(self) -> NDArray:
        """For each of a persona's own coefficients, its index in `HABITS`."""
        return np.repeat(np.arange(len(HABITS)), [self.grid.size] + [1] * (len(HABITS) - 1))

    def settled(self, own: Any, voice: Any, voices: float) -> Situation:
        """Make up a situation in which an agent has long held `own`, and hears `voices` others hold `voice`.

        If that is `UNKNOWN` they are spread evenly, and an agent who can only go by its memory has an empty one.
        """
        options, size, protocol = jnp.asarray(self.grid.values), self.grid.size, self.protocol
        heard = voices * jnp.where(voice == UNKNOWN, 1 / size, jnp.arange(size) == voice)
        state, others = self.start(options[own], options), jnp.full(protocol.seats - 1, options[voice])
        if exchanges.are_needed(protocol):
            state = jnp.where(voice == UNKNOWN, UNKNOWN, state.at[:, 1:].set(jnp.int8(voice)))
        elif isinstance(state, Past):
            state = state._replace(tenure=jnp.int8(2))
        held = options[own] if protocol.memory.holds_opinion else blank(options)
        return Situation(None, held, others, others, None, state, heard=heard)  # type: ignore[arg-type]

    def terms(self, view: Situation, turn: Any) -> tuple[Array, Array]:
        """Return each term's coefficient index and value, by (option, term). `turn` is the mover's index."""
        numbers, values, first = [], [], 0
        for block in self.blocks(view, turn).values():
            number, value, _ = jnp.broadcast_arrays(first + block.number, block.value, jnp.zeros((self.grid.size, 1)))
            numbers.append(number.astype(jnp.int32))
            values.append(value.astype(jnp.float32))
            first += block.size
        return jnp.hstack(numbers), jnp.hstack(values)

    def blocks(self, view: Situation, turn: Any) -> dict[str, Block]:
        """Return the blocks of one agent's terms, beginning with `HABITS`."""
        scale, options = Scale(self.grid.size, ordered=self.grid.scale.ordered), jnp.asarray(self.grid.values)
        own, heard = exchanges.own_and_heard(self.protocol, view._replace(options=options), exchanges.LONGEST)
        made = _of_opinions(scale, jnp.maximum(own, 0), heard, self._past(view.state, jnp.maximum(own, 0)))
        if self.protocol.seats > 1:
            caller, answer = (exchanges.point(others[0], options) for others in (view.others, view.others_now))
            around = jnp.maximum(view.neighbourhood, 0) if self.aware else 0
            context = len(steps.STEPS) * turn + jnp.where(turn, steps.seen_step(scale, caller, own, answer), around)
            made |= _of_meeting(scale, own, heard, context, len(steps.STEPS) * len(self.protocol.movers))
        if exchanges.are_needed(self.protocol):
            made |= {name: x._replace(value=x.value * (own != UNKNOWN)) for name, x in made.items() if name != "pull"}
            count = len(features.are_main(scale, len(view.state)))
            made["memory"] = Block(count, features.numbers(view.state, scale), 1, pooled=True)
        return made

    def _past(self, state: Tree, own: Array) -> Past:
        """Return what an agent knows of its past, which may be only its last few answers."""
        if not isinstance(state, Past):
            return Past(own, own, 0)
        if self.shown is None:
            return state
        tenure = jnp.where(state.tenure == AT_START, AT_START, jnp.minimum(state.tenure, self.shown - 1))
        return Past(own, state.previous, tenure)


def _of_opinions(scale: Scale, own: Array, heard: Array, past: Past) -> dict[str, Block]:
    """Return the blocks that the law has under every protocol."""
    size, option = scale.size, jnp.arange(scale.size)[:, None]
    first, previous, tenure = (jnp.asarray(field, jnp.int32) for field in past)
    stays, neighbours = option == own, heard.sum()
    shares, voiced = heard / jnp.maximum(neighbours, 1e-6), jnp.minimum(heard, 1)
    made = {
        "pull": Block(size, option, 1),
        "holds_out": Block(1, 0, stays),
        "conforms": Block(1, 0, shares[option]),
        "heeds_one_voice": Block(1, 0, voiced[option]),
        "voices": Block(1, 0, jnp.log1p(heard[option])),
        "returns": Block(1, 0, (option == previous) & ~stays),
        "anchors": Block(1, 0, option == first),
        "tenure": Block(AT_START + 1, tenure, stays, pooled=True),
        "alone": Block(1, 0, stays & (neighbours == 0)),
    }
    if scale.ordered and size > 2:
        made["far_from_own"] = Block(1, 0, jnp.abs(option - own) / scale.top)
        made["far_from_heard"] = Block(1, 0, (scale.gap(option, jnp.arange(size)) @ shares)[:, None] / scale.top)
        made["step"] = Block(2 * size - 1, option - own + scale.top, 1, pooled=True)
    if size <= _MOST_DETAILED:
        move, voice = own * size + option, jnp.arange(size)
        made["move"] = Block(size**2, move, 1, pooled=True)
        made["heard"] = Block(size**2, option * size + voice, shares, pooled=True)
        made["voiced"] = Block(size**2, option * size + voice, voiced, pooled=True)
        made["move_heard"] = Block(size**3, move * size + voice, shares, pooled=True)
        made["move_previous"] = Block(size**3, move * size + previous, 1, pooled=True)
        made["move_first"] = Block(size**3, move * size + first, 1, pooled=True)
        made["move_tenure"] = Block(size**2 * (AT_START + 1), move + size**2 * tenure, 1, pooled=True)
    return made


def _of_meeting(scale: Scale, own: Array, heard: Array, context: Array, contexts: int) -> dict[str, Block]:
    """Return the blocks of an agent with few partners, who often takes one step toward them and seldom reaches them.

    The `context` is its role with the caller's step or, for the first mover, with the class of its neighbourhood.
    """
    option, shares = jnp.arange(scale.size)[:, None], heard / jnp.maximum(heard.sum(), 1e-6)
    direction = jnp.sign(option - own)
    toward = direction * (direction[:, 0] @ shares) if scale.ordered else shares[option]
    return {
        "conforms": Block(1, 0, toward),
        "agrees": Block(1, 0, (option == own) & (shares[own] == 1)),
        "leaps": Block(1, 0, scale.gap(option, own) > 1),
        "context_stays": Block(contexts, context, option == own),
        "context_toward": Block(contexts, context, toward),
    }


def design(responds: Responds, seen: Situation, turn: NDArray) -> "sparse.csr_array":
    """Return the map from coefficients to logits by (situation and option).

    The shared coefficients come first, and then each persona's habits.
    """
    require_memory(f"Fitting {len(turn):,} answers", 600 * len(turn) * responds.grid.size)
    columns, pieces = responds.coefficients + len(responds.habit_of) * np.max(seen.persona), []
    # Pieces of one size are compiled once.
    for first in range(0, len(turn), _SITUATIONS_AT_A_TIME):
        rows = np.minimum(first + np.arange(_SITUATIONS_AT_A_TIME), len(turn) - 1)
        piece = jax.device_get(_terms(responds, *jax.tree.map(itemgetter(rows), (seen, turn))))
        numbers, values = (part[: len(turn) - first] for part in piece)
        pieces.append(choices.design_of(numbers, values.astype(float), columns))
    return sparse.vstack(pieces, format="csr")


@partial(jax.jit, static_argnums=0)
def _terms(responds: Responds, seen: Situation, turn: Array) -> tuple[Array, Array]:
    """Return the column numbers and values of many situations' terms, with the columns ordered as in `design`."""
    (numbers, values), own = jax.vmap(responds.terms)(seen, turn), len(responds.habit_of)
    first_habit = responds.coefficients - own + own * jnp.reshape(seen.persona, (-1, 1, 1))
    return jnp.where(numbers < own, first_habit + numbers, numbers - own), values
