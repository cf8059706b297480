"""The transition law: how a debate ends, given both opinions on the 0..6 scale and perhaps the neighbourhood.

The discussant accepts, rejects or ignores. After a reject the opponent does the same. That makes the five
members of `Outcome`.
"""

from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jax import Array
from jax.typing import ArrayLike
from numpy.typing import NDArray

from doxasim.records.scale import settle


class Params(NamedTuple):
    """Probabilities by (..., [neighbourhood,] discussant, opponent). What is left of each pair is "ignore"."""

    accept: Array | NDArray
    reject: Array | NDArray
    opponent_accept: Array | NDArray
    opponent_reject: Array | NDArray


def table(params: Params) -> Any:
    """Outcome probabilities, (..., discussant, opponent, outcome), in the kind of array that `params` holds."""
    accept, reject, opponent_accept, opponent_reject = params
    outcomes = [
        accept,
        1 - accept - reject,
        reject * (1 - opponent_accept - opponent_reject),
        reject * opponent_accept,
        reject * opponent_reject,
    ]
    arrays: Any = accept.__array_namespace__()
    return arrays.maximum(arrays.stack(arrays.broadcast_arrays(*outcomes), axis=-1), 0)


def log_prob(params: Params, cell: tuple[ArrayLike, ...], possible: ArrayLike) -> Array:
    """Log-probability that a debate in `cell` ended in one of the outcomes that `possible` (..., outcome) marks.

    An observation is a set of outcomes because sources leave steps out and the scale's ends censor them.
    """
    return jnp.log((table(params)[cell] * possible).sum(axis=-1))


def sample(params: Params, key: Array, discussant: Array, opponent: Array) -> tuple[Array, Array]:
    """Both agents' opinions after their debate."""
    outcome = jax.random.categorical(key, jnp.log(jnp.asarray(table(params))[discussant, opponent]))
    return settle(discussant, opponent, outcome)
