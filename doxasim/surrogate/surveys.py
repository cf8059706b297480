"""Measures a society's network after each sweep, where agents read their neighbours or their ties change."""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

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
        same_side = running.same_side(batch) if with_sides and batch.networks else np.full(len(batch.keys), np.nan)
        return np.column_stack(np.broadcast_arrays(same_side, *self._degrees))
