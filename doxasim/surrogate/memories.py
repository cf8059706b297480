"""An agent's memory of its last meetings, as an array and as one number.

The array is (..., lag, 2): what the agent said and what it heard, the latest first, and `EMPTY` before its first
meeting. In the number each lag is a digit, with the latest as the last, and 0 for an empty one.
"""

from typing import Any

import numpy as np
from numpy.typing import NDArray

EMPTY = -1
_MOST_LISTED = 20_000


def base(opinions: int) -> int:
    return opinions**2 + 1


def can_be_listed(opinions: int, length: int) -> bool:
    return base(opinions) ** length <= _MOST_LISTED


def number(memory: Any, opinions: int) -> Any:
    """In NumPy or JAX. Where memories are too many to be listed, it wraps around and is a hash."""
    said, heard = memory[..., 0].astype("int32"), memory[..., 1].astype("int32")
    digits = ((said * opinions + heard + 1) * (said != EMPTY)).astype("uint32")
    # An odd factor loses no bits when the number wraps.
    radix = base(opinions) if can_be_listed(opinions, memory.shape[-2]) else 0x9E3779B1
    places = np.array([pow(radix, lag, 2**32) for lag in range(memory.shape[-2])], dtype=np.uint32)
    return (digits * places).sum(axis=-1, dtype="uint32")


def every(opinions: int, length: int) -> NDArray:
    """All memories, by their number. Those with a gap never occur."""
    digits = np.arange(base(opinions) ** length)[:, None] // base(opinions) ** np.arange(length) % base(opinions)
    return np.where(digits[..., None] > 0, np.stack(np.divmod(digits - 1, opinions), axis=-1), EMPTY).astype(np.int8)


def aged(opinions: int, length: int) -> NDArray:
    """By a memory's number, that of the memory with room made for one more meeting."""
    listed = base(opinions) ** length
    return (np.arange(listed) * base(opinions) % listed).astype(np.uint16)


def filled(opinion: NDArray, length: int) -> NDArray:
    """Memories of nothing but agreement on these opinions, or empty ones for `EMPTY`."""
    return np.broadcast_to(np.asarray(opinion, np.int8)[..., None, None], (*np.shape(opinion), length, 2))
