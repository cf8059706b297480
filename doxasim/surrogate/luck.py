"""Counter-based random numbers. Each is a hash of a stream and an index, so it needs no state.

An answer's luck goes by its place in the sweep and not by what happened before, so a what-if shares it with the plain
forecast. The 32-bit functions take JAX arrays and the kernels' vectors alike, so both paths have the same luck.
"""

from typing import Any

import numpy as np

from doxasim.scales.scale import MOST_POINTS
from doxasim.surrogate.kernels import inlined

CHANCE_BITS = 30
"""A table's thresholds are cumulative probabilities in units of 2 to the minus this."""
MARKS = np.random.default_rng(0).integers(2**32, size=MOST_POINTS, dtype=np.uint32)
"""A fixed random number for each opinion. Their sum over a neighbourhood changes with the count of any opinion."""
PARTS_OF_A_VOICE = 64
"""Weighted neighbours count in fractions, which such a sum tells apart down to this part of one."""


@inlined
def bits(stream: tuple, index: Any) -> Any:
    """Hash an index and a stream, which is a pair of 32-bit keys, into 32 random bits."""
    word = index ^ stream[0]
    word = (word ^ (word >> 16)) * np.uint32(0x7FEB352D) + stream[1]
    word = (word ^ (word >> 15)) * np.uint32(0x846CA68B)
    word = (word ^ (word >> 16)) * np.uint32(0x9E3779B1)
    return word ^ (word >> 15)


@inlined
def sweep_stream(key: tuple, sweep: Any) -> tuple:
    """Derive the pair of 32-bit keys for one sweep from a draw's key. Under frozen chance, callers pass sweep 0."""
    return bits(key, sweep * 2), bits(key, sweep * 2 + 1)


@inlined
def fold(index: Any, value: Any) -> Any:
    """Combine an index and one more value into a single 32-bit hash."""
    return index * np.uint32(0x9E3779B1) + value


def high_half(word: Any, other: Any) -> Any:
    """Return the upper 32 bits of a product of two 32-bit words, without the 64-bit numbers that JAX lacks."""
    (high, low), (other_high, other_low) = ((one >> 16, one & 0xFFFF) for one in (word, other))
    middle = high * other_low + (low * other_low >> 16)
    return high * other_high + (middle >> 16) + (low * other_high + (middle & 0xFFFF) >> 16)


def uniform(word: Any) -> Any:
    """Turn 32 random bits into a number from 0 up to, but not including, 1."""
    return (word >> 8).astype(np.float32) / 2**24


@inlined
def wide_bits(stream: Any, index: Any) -> np.uint64:
    """Hash a stream and an index into 64 random bits by SplitMix64 (Steele, Lea and Flood 2014), outside JAX."""
    word = np.uint64(stream) + np.uint64(index) * np.uint64(0x9E3779B97F4A7C15)
    word = (word ^ (word >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    word = (word ^ (word >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
    return word ^ (word >> np.uint64(31))


@inlined
def below(word: np.uint64, bound: Any) -> np.uint64:
    """Turn the high half of 64 random bits into a whole number from 0 to `bound` - 1."""
    return ((word >> np.uint64(32)) * np.uint64(bound)) >> np.uint64(32)


@inlined
def fraction(word: np.uint64) -> float:
    """Turn the high half of 64 random bits into a number from 0 up to, but not including, 1."""
    return np.uint32(word >> np.uint64(32)) / 2**32  # type: ignore[return-value]
