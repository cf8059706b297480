"""Bounded confidence (Deffuant et al. 2000; Hegselmann and Krause 2002): average only with opinions near your own.

`confidence` is how near, as a share of the scale's length. An opinion less than a step past it counts in part.
"""

from collections.abc import Mapping

import jax.numpy as jnp
from jax import Array

from doxasim.laws.classical.textbook import Seen, Textbook
from doxasim.surrogate.readings import AVERAGES


def update(params: Mapping[str, Array], seen: Seen) -> Array:
    bound = params["confidence"] * seen.options[-1]
    within = jnp.clip(bound + 1 - jnp.abs(seen.options - seen.own), 0, 1)
    trusted = seen.shares * within
    pull = trusted @ (seen.options - seen.own) / (trusted.sum() + 1e-12)
    listens = jnp.max(within * (seen.shares > 0))
    return listens * seen.rounded(seen.own + params["weight"] * pull) + (1 - listens) * seen.rounded(seen.own)


LAW = Textbook("bounded-confidence", update, AVERAGES, ("weight", "confidence"))
