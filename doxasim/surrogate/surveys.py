"""Measures a society's network after each sweep, where agents read their neighbours or their ties change."""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from doxasim import compiling
from doxasim.surrogate.batches import Batch
from doxasim.surrogate.lanes import running


class Survey(NamedTuple):
    """Network statistics after a sweep: the share of links within one side of the scale, and agents' degrees."""

    same_side: Any
    mean_neighbours: Any
    sd_neighbours: Any
    most_neighbours: Any
    share_alone: Any
    share_beyond_fit: Any


class Surveyor:
    """Computes a batch's network statistics after each sweep. Degrees are recounted only when links change."""

    def __init__(self, batch: Batch, reads: int | None, most_fitted: float) -> None:
        self._batch, self._reads, self._most_fitted = batch, reads or np.inf, most_fitted
        self._links: object = None

    def survey(self, with_sides: bool = True) -> NDArray:
        """Return the fields of `Survey` by (draw, field). Without `with_sides`, the first one is NaN."""
        batch = self._batch
        if batch.links is not self._links:
            degree = np.diff(batch.links.offsets) if batch.networks else np.array([[batch.agents - 1]])
            beyond = (degree > self._most_fitted).mean(axis=1) * (self._reads > self._most_fitted)
            self._degrees = (
                degree.mean(axis=1),
                degree.std(axis=1),
                degree.max(axis=1),
                (degree == 0).mean(axis=1),
                beyond,
            )
            self._links = batch.links
        same_side = _same_side(batch) if with_sides and batch.networks else np.full(len(batch.keys), np.nan)
        by_draw = (np.repeat(values, len(batch.keys) // len(values)) for values in self._degrees)
        return np.column_stack([same_side, *by_draw])


def _same_side(batch: Batch) -> NDArray:
    """Return each draw's share of links within one side. A plain list of ties is the quickest to go through."""
    listed = [network.given for network in batch.networks if network.given is not None]
    if len(listed) < len(batch.keys):
        return running.same_side(batch)
    sides = batch.grid.scale.sides[batch.grid.stance_of(np.arange(batch.grid.size))].astype(np.int8)
    return np.array(
        [_share_alike(*ties[:3], sides.take(held)) for ties, held in zip(listed, batch.opinions, strict=True)]
    )


@compiling.jit(nogil=True)
def _share_alike(speaker: NDArray, listener: NDArray, weight: NDArray, sides: NDArray) -> float:
    alike = present = 0
    for tie in range(len(weight)):
        present += weight[tie] > 0
        alike += (weight[tie] > 0) & (sides[np.uint32(speaker[tie])] == sides[np.uint32(listener[tie])])
    return alike / present if present else np.nan
