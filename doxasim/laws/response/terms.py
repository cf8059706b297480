"""What an agent's answer depends on. The logit of each opinion is a sum of terms: a value times a coefficient.

The first coefficients are the agent's *habits*, which differ by topic and trait. All agents share the others.
`docs/laws.md` lists them.
"""

from dataclasses import dataclass
from functools import cache, partial
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from numpy.typing import NDArray

from doxasim.scales.scale import Scale
from doxasim.surrogate.behaviour import Behaviour, Situation, reading

# On a longer scale, pairs and triples of opinions have no coefficients of their own.
MOST_DETAILED = 7
# How long an agent has held its opinion is told apart up to this many sweeps. One more class is for the start.
_LONGEST_TENURE = 4
AT_START = _LONGEST_TENURE + 1
_SITUATIONS_AT_A_TIME = 512
HABITS = ("pull", "holds_out", "conforms", "heeds_one_voice")


class Past(NamedTuple):
    """An agent's state. Opinions are indices."""

    first: Any
    previous: Any
    tenure: Any
    """The sweeps for which it has kept its opinion, up to `_LONGEST_TENURE`, or `AT_START`."""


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


def blocks(scale: Scale, own: Any, heard: Any, past: Past) -> dict[str, Block]:
    """For one agent, beginning with `HABITS`."""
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
    if size <= MOST_DETAILED:
        move, voice = own * size + option, jnp.arange(size)
        made["move"] = Block(size**2, move, 1, pooled=True)
        made["heard"] = Block(size**2, option * size + voice, shares, pooled=True)
        made["voiced"] = Block(size**2, option * size + voice, voiced, pooled=True)
        made["move_heard"] = Block(size**3, move * size + voice, shares, pooled=True)
        made["move_previous"] = Block(size**3, move * size + previous, 1, pooled=True)
        made["move_first"] = Block(size**3, move * size + first, 1, pooled=True)
        made["move_tenure"] = Block(size**2 * (AT_START + 1), move + size**2 * tenure, 1, pooled=True)
    return made


@cache
def layout(scale: Scale) -> dict[str, Block]:
    """The blocks, for their sizes and kinds."""
    return blocks(scale, 0, jnp.zeros(scale.size), Past(*jnp.zeros(len(Past._fields), int)))


def coefficients(scale: Scale) -> int:
    return sum(block.size for block in layout(scale).values())


def habit_of(scale: Scale) -> NDArray:
    """For each of a persona's own coefficients, its index in `HABITS`."""
    return np.repeat(np.arange(len(HABITS)), [scale.size] + [1] * (len(HABITS) - 1))


def as_shown(past: Past, own: Array, shown: int) -> Past:
    """What an agent knows of its past from its last `shown` answers alone."""
    if shown < 2:
        return Past(own, own, jnp.zeros_like(own))
    return Past(own, past.previous, jnp.where(past.tenure == AT_START, AT_START, jnp.minimum(past.tenure, shown - 1)))


def of(scale: Scale, view: Situation, shown: int | None = None) -> tuple[Array, Array]:
    """Each term's coefficient and its value, by (option, term)."""
    numbers, values, first, own = [], [], 0, view.own - scale.low
    for block in blocks(
        scale, own, view.heard, view.state if shown is None else as_shown(view.state, own, shown)
    ).values():
        number, value, _ = jnp.broadcast_arrays(first + block.number, block.value, jnp.zeros((scale.size, 1)))
        numbers.append(number.astype(jnp.int32))
        values.append(value.astype(jnp.float32))
        first += block.size
    return jnp.hstack(numbers), jnp.hstack(values)


def of_many(responds: "Responds", own: NDArray, heard: NDArray, past: Past) -> tuple[NDArray, NDArray]:
    """The same by (situation, option, term). They go in pieces of one size, whose code is compiled once."""
    pieces = []
    for first in range(0, len(own), _SITUATIONS_AT_A_TIME):
        rows = np.minimum(first + np.arange(_SITUATIONS_AT_A_TIME), len(own) - 1)
        state = Past(*(np.asarray(field, np.int8)[rows] for field in past))
        piece = _of_piece(responds, own[rows].astype(np.int32), heard[rows].astype(np.float32), state)
        pieces.append(jax.device_get(piece))
    numbers, values = (np.concatenate(parts)[: len(own)] for parts in zip(*pieces, strict=True))
    return numbers, values


@partial(jax.jit, static_argnums=0)
def _of_piece(responds: "Responds", own: Array, heard: Array, past: Past) -> tuple[Array, Array]:
    options = jnp.asarray(responds.scale.values)
    return jax.vmap(lambda *seen: of(responds.scale, reading(options, *seen), responds.shown))(own, heard, past)


@dataclass(frozen=True)
class Responds(Behaviour):
    scale: Scale
    shown: int | None = None
    """How many of its answers an agent sees, where the fit knows nothing of any longer past."""

    def predict(self, params: Params, view: Situation) -> Array:
        numbers, values = of(self.scale, view, self.shown)
        habits, own = params.habits[view.persona], len(HABITS)
        of_habits = (values[:, :own] * habits[numbers[:, :own]]).sum(axis=1)
        return of_habits + (values[:, own:] * params.shared[numbers[:, own:] - len(habits)]).sum(axis=1)

    def start(self, opinion: Array, options: Array) -> Past:
        index = (opinion - options[0]).astype(jnp.int8)
        return Past(index, index, jnp.int8(AT_START))

    def remember(self, view: Situation, after: Array) -> Past:
        longer = jnp.minimum(view.state.tenure % AT_START + 1, _LONGEST_TENURE)
        tenure = jnp.where(after == view.own, longer, 0).astype(jnp.int8)
        return Past(view.state.first, (view.own - view.options[0]).astype(jnp.int8), tenure)
