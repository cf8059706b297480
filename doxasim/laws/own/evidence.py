"""Listed moves as a likelihood. Those that are alike are computed once."""

from collections.abc import Callable
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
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


def distinct(rows: Tree) -> tuple[Tree, NDArray]:
    """The distinct ones of some rows, which lie along the first axis of every leaf, and which of those each row is."""
    columns = np.hstack([leaf.reshape(len(leaf), -1).astype(float) for leaf in jax.tree.leaves(rows)])
    _, first, which = np.unique(columns, axis=0, return_index=True, return_inverse=True)
    return jax.tree.map(lambda leaf: leaf[first], rows), which.ravel()
