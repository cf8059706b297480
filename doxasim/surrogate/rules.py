"""What the engine asks of a law: given a meeting and a random stream, both agents' next opinions.

`Sampled` runs any law through its `sample`. `Tabulated` is the tuned path for a discrete law's table, and
`Discussed` for a dyad law's discussions. The first axis of each one's arrays is the draw, until the engine runs one.
"""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any, ClassVar, NamedTuple, Self

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from numpy.typing import NDArray

from doxasim.records.dyads import ANSWERS
from doxasim.records.scale import LEVELS, OPINIONS, Neighbourhood, Outcome, settle
from doxasim.surrogate import bits
from doxasim.surrogate.discussion import GRID

POINTS_PER_STANCE = (len(GRID) - 1) // (len(ANSWERS) - 1)
_STATIC = {"static": True}


class Meetings(NamedTuple):
    agent: Any
    own: Any
    other: Any
    neighbourhood: Any = 0
    own_law: Any = 0
    """In a population that mixes fits, which of them the agent follows."""
    other_law: Any = 0


@jax.tree_util.register_dataclass
@dataclass(frozen=True)
class Sampled:
    params: Any
    sample: Callable[[Any, Array, Array, Array], tuple[Array, Array]] = field(metadata=_STATIC)
    mutual: bool = field(metadata=_STATIC)
    aware: ClassVar = False
    states: ClassVar = LEVELS

    def meet(self, stream: Array, now: Meetings) -> tuple[Array, Array]:
        key = jax.random.fold_in(jax.random.wrap_key_data(stream, impl="threefry2x32"), now.agent[0])
        return self.sample(self.params, key, now.own, now.other)


@jax.tree_util.register_dataclass
@dataclass(frozen=True)
class Tabulated:
    thresholds: Any
    """Cumulative outcome probabilities in units of 2^-31, (outcome - 1, cell)."""
    mutual: bool = field(metadata=_STATIC)
    aware: bool = field(metadata=_STATIC)
    laws: int = field(metadata=_STATIC)
    states: ClassVar = LEVELS

    @classmethod
    def of(cls, tables: NDArray, mutual: bool) -> Self:
        """From outcome tables (draw, [[law, opponent's law,] neighbourhood,] discussant, opponent, outcome)."""
        cumulative = np.cumsum(np.asarray(tables, dtype=float), axis=-1)
        cumulative = (cumulative / cumulative[..., -1:]).reshape(len(tables), -1, len(Outcome))
        # A stubborn opponent's answer changes nothing, so the three rejects are one outcome.
        needed = cumulative[..., : len(Outcome) - 1 if mutual else Outcome.REJECT]
        thresholds = np.round(needed.swapaxes(1, 2) * 2.0**31).astype(np.uint32, order="C")
        aware = tables.ndim > 4 and tables.shape[-4] == len(Neighbourhood)
        return cls(thresholds, mutual, aware, tables.shape[1] if tables.ndim > 5 else 1)

    def meet(self, stream: Array, now: Meetings) -> tuple[Array, Array]:
        context = (now.own_law * self.laws + now.other_law) * (len(Neighbourhood) if self.aware else 1)
        cell = ((context + now.neighbourhood) * LEVELS + now.own) * LEVELS + now.other
        chance = bits.bits(stream, now.agent) >> 1
        outcome = sum((chance >= lookup(threshold, cell)).astype(jnp.int32) for threshold in self.thresholds)
        return settle(now.own, now.other, outcome)


@jax.tree_util.register_dataclass
@dataclass(frozen=True)
class Discussed:
    """Opinions are points of the grid. An agent takes the end of one of many discussions from its nearest stance."""

    ends: Any
    """(law, own stance, partner's stance, discussion)"""
    mutual: ClassVar = False
    aware: ClassVar = False
    states: ClassVar = len(GRID)

    def meet(self, stream: Array, now: Meetings) -> tuple[Array, Array]:
        discussions = self.ends.shape[-1]
        cell = (now.own_law * len(ANSWERS) + stance_of(now.own)) * len(ANSWERS) + stance_of(now.other)
        return lookup(self.ends.ravel(), cell * discussions + bits.below(stream, now.agent, discussions)), now.other


Rule = Sampled | Tabulated | Discussed


def stance_of(point: Any) -> Any:
    """The index of the nearest stance. A tie goes to the one nearer to neutral, so the scale stays symmetric."""
    return (point + POINTS_PER_STANCE // 2 - (point > len(GRID) // 2)) // POINTS_PER_STANCE


def opinions_of(states: int) -> NDArray:
    """What each state stands for: on the debate scale, among the five stances, or on the grid."""
    return next(values for values in (OPINIONS, ANSWERS, GRID) if len(values) == states)


def coarse(counts: NDArray) -> NDArray:
    """Counts or shares along the grid, summed by nearest stance. Those on the debate scale stay as they are."""
    if counts.shape[-1] != len(GRID):
        return counts
    return np.add.reduceat(counts, np.unique(stance_of(np.arange(len(GRID))), return_index=True)[1], axis=-1)


def lookup(values: Array, index: Array) -> Array:
    """`values[index]` without the bounds checks and negative-index wrapping that indexing compiles to."""
    return values.at[index].get(mode="promise_in_bounds", wrap_negative_indices=False)
