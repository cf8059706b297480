"""From a behaviour to the table that `landing_loop` runs."""

from functools import partial

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from doxasim.protocols import Protocol
from doxasim.scales.grid import Grid
from doxasim.surrogate.behaviour import Behaviour, Situation, Tree
from doxasim.surrogate.rules import General, Landed

_MOST_CELLS = 15_000


def of(general: General) -> General:
    """A table that would be too large leaves the rule as it is."""
    (one,) = general.behaviours
    if not can_be_listed(one, general.grid):
        return general
    cumulative = np.asarray(_landings(one, general.protocol, general.grid, *general.params), float).cumsum(axis=-1)
    thresholds = np.round(cumulative[..., :-1] / cumulative[..., -1:] * 2.0**31).astype(np.uint32)
    return Landed(**vars(general), thresholds=thresholds)


def can_be_listed(one: Behaviour, grid: Grid) -> bool:
    return _anchors(one, grid) * grid.size**3 <= _MOST_CELLS


def _anchors(one: Behaviour, grid: Grid) -> int:
    options = jnp.asarray(grid.values)
    return grid.size if jax.tree.leaves(jax.eval_shape(one.start, options[0], options)) else 1


@partial(jax.jit, static_argnames=("one", "protocol", "grid"))
def _landings(one: Behaviour, protocol: Protocol, grid: Grid, params: Tree) -> Array:
    options = jnp.asarray(grid.values)

    def chances(params: Tree, anchor: Array, own: Array, other: Array) -> Array:
        state, others = one.start(options[anchor], options), options[other][None]
        view = Situation("", options[own], others, others, options, state, heard=jax.nn.one_hot(other, grid.size))
        return jnp.array([jax.nn.softmax(one.predict(params, view._replace(role=role))) for role in protocol.movers])

    cells = jnp.indices((_anchors(one, grid), grid.size, grid.size))
    table = jax.vmap(jax.vmap(chances, (None, 0, 0, 0), 1), (0, None, None, None))(params, *cells.reshape(3, -1))
    return table.reshape(*table.shape[:2], *cells.shape[1:], grid.size)
