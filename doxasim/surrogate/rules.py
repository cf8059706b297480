"""What the engine asks of a law: given two agents' opinions and a random stream, their next opinions.

`Sampled` runs any law through its `sample`. `Tabulated` is the tuned path for a discrete law's table.
"""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any, Self

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from numpy.typing import NDArray

from doxasim.records.scale import LEVELS, Outcome, settle
from doxasim.surrogate import bits


@jax.tree_util.register_dataclass
@dataclass(frozen=True)
class Sampled:
    params: Any
    sample: Callable[[Any, Array, Array, Array], tuple[Array, Array]] = field(metadata={"static": True})
    mutual: bool = field(metadata={"static": True})

    def meet(self, stream: Array, agent: Array, own: Array, other: Array) -> tuple[Array, Array]:
        key = jax.random.fold_in(jax.random.wrap_key_data(stream, impl="threefry2x32"), agent[0])
        own_after, other_after = self.sample(self.params, key, own, other)
        return own_after.astype(own.dtype), other_after.astype(other.dtype)


@jax.tree_util.register_dataclass
@dataclass(frozen=True)
class Tabulated:
    thresholds: Any
    """Cumulative outcome probabilities in units of 2^-31, (outcome - 1, cell)."""
    mutual: bool = field(metadata={"static": True})

    @classmethod
    def of(cls, tables: NDArray | Array, mutual: bool) -> Self:
        """From outcome tables (draw, discussant, opponent, outcome)."""
        cumulative = np.cumsum(np.asarray(tables, dtype=float), axis=-1)
        cumulative = (cumulative / cumulative[..., -1:]).reshape(len(tables), LEVELS**2, -1)
        # A stubborn opponent's answer changes nothing, so the three rejects are one outcome.
        needed = cumulative[..., : len(Outcome) - 1 if mutual else Outcome.REJECT]
        return cls(np.round(needed.swapaxes(1, 2) * 2.0**31).astype(np.uint32), mutual)

    def meet(self, stream: Array, agent: Array, own: Array, other: Array) -> tuple[Array, Array]:
        discussant, opponent = own.astype(jnp.int32), other.astype(jnp.int32)
        cell = discussant * LEVELS + opponent
        chance = bits.bits(stream, agent) >> 1
        outcome = sum((chance >= lookup(threshold, cell)).astype(jnp.int32) for threshold in self.thresholds)
        own_after, other_after = settle(discussant, opponent, outcome)
        return own_after.astype(own.dtype), other_after.astype(other.dtype)


Rule = Sampled | Tabulated


def lookup(values: Array, index: Array) -> Array:
    """`values[index]` without the bounds checks and negative-index wrapping that indexing compiles to."""
    return values.at[index].get(mode="promise_in_bounds", wrap_negative_indices=False)
