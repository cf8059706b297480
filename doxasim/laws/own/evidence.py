"""Listed moves as a likelihood. Those that are alike are computed once."""

from collections.abc import Callable
from typing import NamedTuple

import jax.numpy as jnp
from jax import Array
from numpy.typing import NDArray

from doxasim.surrogate.behaviour import Tree


class Evidence(NamedTuple):
    log_chances: Callable[[Tree], Array]
    """From the parameters to the log-probability of each distinct event."""
    times: NDArray
    """How often each happened."""
    observed: NDArray
    """The event of each observation."""

    def log_likelihood(self, params: Tree) -> Array:
        return jnp.where(self.times > 0, self.log_chances(params), 0) @ self.times
