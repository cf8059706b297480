"""What a classical law is: a rule for an agent who makes up its mind anew. `law.py` adds how often, and noise."""

from collections.abc import Callable, Mapping
from typing import NamedTuple

import jax.numpy as jnp
from jax import Array

from doxasim.surrogate.readings import AVERAGES, AVERAGES_WITH_FIRST


class Seen(NamedTuple):
    """Opinions are indices."""

    own: Array
    first: Array
    """The agent's opinion at the start."""
    shares: Array
    """Of each opinion among those that the agent hears."""

    @property
    def options(self) -> Array:
        return jnp.arange(len(self.shares))

    def rounded(self, position: Array) -> Array:
        """The chances of the two opinions around a position, which have it as their mean."""
        return jnp.maximum(1 - jnp.abs(self.options - position), 0)


class Textbook(NamedTuple):
    name: str
    update: Callable[[Mapping[str, Array], Seen], Array]
    """The chance of each opinion."""
    form: int
    """What `readings.Averaging` calls it."""
    shares: tuple[str, ...] = ()
    """Its own parameters, each between 0 and 1."""

    @property
    def averages(self) -> bool:
        """Whether it needs an ordered scale."""
        return self.form in (AVERAGES, AVERAGES_WITH_FIRST)

    @property
    def anchored(self) -> bool:
        """Whether it needs `Seen.first`."""
        return self.form == AVERAGES_WITH_FIRST
