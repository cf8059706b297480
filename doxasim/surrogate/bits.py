"""Counter-based random bits: a hash of a sweep's key and an index, so a debate's chance needs no state.

JAX's own generator makes each sweep's key. Using it for each debate too would be most of a sweep's cost.
"""

import math
from collections.abc import Sequence

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

NEIGHBOUR, OUTCOME, SHUFFLE = 0, 1, 2
_SHUFFLE_ROUNDS = 6


def sweep_streams(key: Array, sweep: Array | int) -> Array:
    """Two words for each independent stream of one sweep, (stream, 2)."""
    return jax.random.bits(jax.random.fold_in(key, sweep), (SHUFFLE + _SHUFFLE_ROUNDS, 2), jnp.uint32)


def bits(stream: Array, index: Array) -> Array:
    """32 bits for each index. The second word enters midway, so no stream is a shifted copy of another."""
    word = index.astype(jnp.uint32) ^ stream[0]
    word = (word ^ (word >> 16)) * np.uint32(0x7FEB352D) + stream[1]
    word = (word ^ (word >> 15)) * np.uint32(0x846CA68B)
    word = (word ^ (word >> 16)) * np.uint32(0x9E3779B1)
    return word ^ (word >> 15)


def joined(stream: Array, indices: Sequence[Array]) -> Array:
    """One index that stands for all of these, in their order."""
    index = indices[0].astype(jnp.uint32)
    for further in indices[1:]:
        index = bits(stream, index) + further.astype(jnp.uint32)
    return index


def substream(stream: Array, number: int) -> Array:
    """One of several independent streams that are made of one. Its words lie past any agent's index."""
    return bits(stream, np.uint32(2**31 + 2 * number) + jnp.arange(2, dtype=jnp.uint32))


def uniform(stream: Array, index: Array) -> Array:
    """A number from 0 up to, but not including, 1 for each index."""
    return (bits(stream, index) >> 8).astype(jnp.float32) / 2**24


def below(stream: Array, index: Array, bound: Array | int) -> Array:
    """A whole number from 0 to `bound` - 1 for each index: the high word of `bits` times `bound`.

    It is multiplied in halves because `lax.mulhi` does not compile for several devices in JAX 0.10.
    """
    word, bound = bits(stream, index), jnp.asarray(bound).astype(jnp.uint32)
    (word_high, word_low), (bound_high, bound_low) = ((x >> 16, x & 0xFFFF) for x in (word, bound))
    middle = word_high * bound_low + (word_low * bound_low >> 16)
    carry = (word_low * bound_high + (middle & 0xFFFF)) >> 16
    return (word_high * bound_high + (middle >> 16) + carry).astype(jnp.int32)


def shuffle_size(items: int) -> int:
    """The range that `shuffled` permutes: `items`, rounded up to a nearly square grid."""
    return math.prod(_grid(items))


def shuffled(streams: Array, position: Array, items: int) -> Array:
    """What stands at each position of a random permutation, by a Feistel network in place of a sort."""
    rows, columns = _grid(items)
    row, column = jax.lax.div(position, np.int32(columns)), jax.lax.rem(position, np.int32(columns))
    for turn in range(SHUFFLE, SHUFFLE + _SHUFFLE_ROUNDS, 2):
        row = _wrap(row + below(streams[turn], column, rows), rows)
        column = _wrap(column + below(streams[turn + 1], row, columns), columns)
    return row * columns + column


def _wrap(value: Array, size: int) -> Array:
    return jnp.where(value >= size, value - size, value)


def _grid(items: int) -> tuple[int, int]:
    rows = math.isqrt(items - 1) + 1
    return rows, -(-items // rows)
