"""What a memory says for each opinion that an agent could voice. A logit is the sum of its features' effects."""

import math
from typing import Any

import numpy as np
from numpy.typing import NDArray

from doxasim.records.answers import UNKNOWN
from doxasim.scales.scale import Scale

# What one remembered meeting has to do with an opinion.
PARTS = ("nothing yet", "agreed on it", "said it in vain", "heard it", "agreed on another", "disagreed on others")
_NOTHING, _AGREED, _SAID, _HEARD, _AGREED_ELSE, _OTHERS = range(len(PARTS))
_MAIN = ("lag", "absent", "first", "word")


def kinds(scale: Scale, length: int) -> dict[str, tuple[int, ...]]:
    """Return each kind of feature, with the number of values of each thing that it combines."""
    parts, times = len(PARTS), length + 1
    shapes = {
        "lag": (length, parts),
        "absent": (2, times),
        "first": (scale.size, 2),
        "word": (scale.size, 2),
        "word and last": (scale.size, parts),
        "latest": (parts,) * min(length, 2),
        "latest three": (parts,) * min(length, 3),
        "oldest": (times, parts),
        "agreed and heard": (times, times),
        "said and heard": (times, times),
    }
    return shapes | ({"distance said": (scale.size + 1,), "distance heard": (scale.size + 1,)} if scale.ordered else {})


def are_main(scale: Scale, length: int) -> NDArray:
    """Mark the features that are few and matter much. The others are details, with a tighter prior."""
    shapes = kinds(scale, length)
    return np.repeat(
        [kind in _MAIN or kind.startswith("distance") for kind in shapes], [*map(math.prod, shapes.values())]
    )


def numbers(memory: Any, scale: Scale) -> Any:
    """Return the indices (..., opinion, feature) of the features of memories (..., lag, speaker), in NumPy or JAX."""
    arrays, length = memory.__array_namespace__(), memory.shape[-2]
    opinion = np.arange(scale.size)
    said, heard = (memory[..., None, :, seat].astype("int32") for seat in (0, 1))
    says, hears = said == opinion[:, None], heard == opinion[:, None]
    cases = [said == UNKNOWN, says & hears, says, hears, said == heard]
    part = arrays.select(arrays.broadcast_arrays(*cases), [_NOTHING, _AGREED, _SAID, _HEARD, _AGREED_ELSE], _OTHERS)
    by_lag = [part[..., lag] for lag in range(length)]
    agreed, in_vain, was_heard = ((part == one).sum(axis=-1) for one in (_AGREED, _SAID, _HEARD))
    known, present = (part != _NOTHING).sum(axis=-1), (says | hears).any(axis=-1) * 1
    oldest = (part * (np.arange(length) == known[..., None] - 1)).sum(axis=-1)

    values = [("lag", (lag, one)) for lag, one in enumerate(by_lag)] + [
        ("absent", (present, known)),
        ("first", (opinion, (known == 0) * 1)),
        ("word", (opinion, present)),
        ("word and last", (opinion, by_lag[0])),
        ("latest", by_lag[:2]),
        ("latest three", by_lag[:3]),
        ("oldest", (known, oldest)),
        ("agreed and heard", (agreed, was_heard)),
        ("said and heard", (in_vain, was_heard)),
    ]
    if scale.ordered:
        for kind, last in ("distance said", said[..., 0]), ("distance heard", heard[..., 0]):
            values.append((kind, [arrays.where(last == UNKNOWN, scale.size, abs(opinion - last))]))
    shapes = kinds(scale, length)
    firsts = dict(zip(shapes, np.cumsum([0, *map(math.prod, shapes.values())]).tolist(), strict=False))
    return arrays.stack([firsts[kind] + _flat(combined, shapes[kind]) + 0 * known for kind, combined in values], -1)


def _flat(values: Any, shape: tuple[int, ...]) -> Any:
    """Return the position of an entry in a flattened array of this shape."""
    number = 0
    for value, size in zip(values, shape, strict=True):
        number = number * size + value
    return number
