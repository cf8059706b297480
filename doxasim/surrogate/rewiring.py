"""Ties that change: before a sweep, each may be dropped, and its keeper may then draw a new one."""

from dataclasses import dataclass, field
from typing import Any

import jax
import jax.numpy as jnp
from jax import Array

from doxasim.records.ties import NEXT_AGE, Age, Ties
from doxasim.surrogate import bits

KEEPERS = ("speaker", "listener", "either")
_DROP, _REPLACE, _END, _ALIKE, _WHOM = range(5)


@jax.tree_util.register_dataclass
@dataclass(frozen=True)
class Rewiring:
    """The first axis of each array is the draw, until the engine runs one."""

    drop: Any
    """The chance that a tie is dropped, by (age, speaker's opinion, listener's opinion)."""
    replace: Any
    """The chance that a dropped tie is replaced."""
    likeness: Any
    """The share of new ties that go to an agent of the keeper's opinion. The others go to anyone."""
    keeper: str = field(metadata={"static": True})
    """The end that stays when a tie is replaced. It is "either" where ties go both ways."""

    def step(self, stream: Array, ties: Ties, opinions: Array) -> Ties:
        number = jnp.arange(len(ties.speaker), dtype=jnp.int32)

        def chance(purpose: int) -> Array:
            return bits.uniform(bits.substream(stream, purpose), number)

        dropped = chance(_DROP) < self.drop[ties.age, opinions[ties.speaker], opinions[ties.listener]]
        by_speaker = chance(_END) < 0.5 if self.keeper == "either" else self.keeper == "speaker"
        keeper = jnp.where(by_speaker, ties.speaker, ties.listener)
        found = self._found(bits.substream(stream, _WHOM), number, keeper, opinions, chance(_ALIKE) < self.likeness)
        return ties._replace(
            speaker=jnp.where(dropped & jnp.logical_not(by_speaker), found, ties.speaker),
            listener=jnp.where(dropped & by_speaker, found, ties.listener),
            weight=jnp.where(dropped & (chance(_REPLACE) >= self.replace), 0, ties.weight),
            age=jnp.where(dropped, Age.NEW, jnp.asarray(NEXT_AGE)[ties.age]).astype(jnp.uint8),
        )

    def _found(self, stream: Array, number: Array, keeper: Array, opinions: Array, alike: Array) -> Array:
        """Another agent for each keeper: of its own opinion, where `alike` asks for that and there is one."""
        agents = len(opinions)
        census = jnp.bincount(opinions, length=self.drop.shape[-1]).astype(jnp.int32)
        by_opinion = jnp.argsort(opinions, stable=True).astype(jnp.int32)
        own = opinions[keeper]
        alike &= census[own] > 1
        first, count = (jnp.cumsum(census) - census)[own], census[own]
        like = by_opinion[first + bits.below(stream, number, count - 1)]
        # The last of them was left out of the draw, and takes the place of the keeper itself.
        like = jnp.where(like == keeper, by_opinion[first + count - 1], like)
        anyone = bits.below(stream, number, agents - 1)
        return jnp.where(alike, like, anyone + (anyone >= keeper))
