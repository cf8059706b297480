"""What the moves of different cells have in common, for the jump form. Staying has no features, and a logit of 0."""

from functools import cache
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from doxasim.calibrate import choices
from doxasim.protocols import steps
from doxasim.scales.scale import Scale

_KINDS = ("toward", "away", "between equals")
_FRACTIONS = 8


class Features(NamedTuple):
    """A move has one feature of each family. The arrays are (context, own, other, after, family)."""

    names: list[str]
    main: int
    """The first so many features are broad ones. The others are details, with a narrower prior."""
    which: NDArray
    value: NDArray

    def logits(self, effects: NDArray) -> NDArray:
        """Sum effects (draw, feature) to the logits of moves, by (draw, context, own, other, after)."""
        design = choices.design_of(self.which, self.value, len(self.names))
        return (design @ effects.T).T.reshape(len(effects), *self.which.shape[:-1])


class _Family(NamedTuple):
    names: list[str]
    which: NDArray | int
    value: NDArray | float = 1.0


@cache
def for_scale(scale: Scale, contexts: tuple[str, ...]) -> Features:
    """List the features of every move on a scale. Stored fits hold an effect for each, so they must never change."""
    context, own, other, after = np.indices((len(contexts), scale.size, scale.size, scale.size))
    kind = np.where(own == other, 2, np.minimum(steps.seen_step(scale, own, other, after), 1))

    def by_kind(what: str, levels: list[str], level: NDArray) -> _Family:
        return _Family([f"{name}, {what} {one}" for one in levels for name in _KINDS], level * len(_KINDS) + kind)

    main = [_Family(list(_KINDS), kind)]
    details = [
        _Family([f"from {label}" for label in scale.labels], own),
        _Family([f"to {label}" for label in scale.labels], after),
    ]
    if len(contexts) > 1:
        main.append(by_kind("given", list(contexts), context))
    if scale.ordered:
        size, gap = np.abs(after - own), np.abs(other - own)
        fraction = np.where(kind == 0, size / np.maximum(gap, 1), 0)
        lengths = [str(length) for length in range(scale.size)]
        main += [
            _Family(["upward"], 0, np.sign(after - own)),
            _Family(["to the other's opinion"], 0, after == other),
            _Family(["past the other's opinion"], 0, fraction > 1),
            _Family([f"{name}, by size" for name in _KINDS], kind, np.log(np.maximum(size, 1))),
            _Family([f"{name}, more than one step" for name in _KINDS], kind, size > 1),
            _Family([f"{name}, by gap" for name in _KINDS], kind, gap / scale.top),
            _Family(
                [f"{part}/{_FRACTIONS} of the way" for part in range(_FRACTIONS + 1)],
                np.rint(np.minimum(fraction, 1) * _FRACTIONS).astype(int),
                (kind == 0) & (gap > 1),
            ),
        ]
        details += [by_kind("size", lengths, size), by_kind("gap", lengths, gap)]

    names: list[str] = []
    index, value = [], []
    for family in main + details:
        index.append(np.broadcast_to(len(names) + family.which, own.shape))
        value.append(np.where(after == own, 0.0, family.value))
        names += family.names
    broad = sum(len(family.names) for family in main)
    return Features(names, broad, np.stack(index, axis=-1).astype(np.int32), np.stack(value, axis=-1))
