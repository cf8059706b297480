"""The points at which simulated opinions are counted.

In most protocols these are the scale's own opinions. In a discussion an opinion is a mean over answers and can lie
between them, so the grid is finer. Laws of discussions work on an *axis* from -2 to 2, whatever the scale is.
"""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from doxasim.scales.scale import LONGEST_RATING, Scale

AXIS_END = 2


@dataclass(frozen=True)
class Grid:
    """Evenly spaced points from the first opinion of a scale to its last."""

    scale: Scale
    per_step: int = 1
    """The number of points from one opinion of the scale to the next."""

    @classmethod
    def fine(cls, scale: Scale) -> Self:
        """Make the finest grid that has a point at each opinion, and is no slider unless the scale is one."""
        return cls(scale, max(1, (LONGEST_RATING - 1) // scale.top))

    @property
    def size(self) -> int:
        return self.scale.top * self.per_step + 1

    @property
    def values(self) -> NDArray:
        """Each point as a value on the scale."""
        return self.scale.values if self.per_step == 1 else self.from_axis(self.axis)

    @property
    def axis(self) -> NDArray:
        """The position of each point on the axis from -2 to 2."""
        return np.linspace(-AXIS_END, AXIS_END, self.size)

    @property
    def spacing(self) -> float:
        """The distance between two neighbouring points on the axis."""
        return 2 * AXIS_END / (self.size - 1)

    def to_axis(self, value: Any) -> Any:
        """Convert a value on the scale to its position on the axis."""
        return (value - self._middle) / self._stretch

    def from_axis(self, position: Any) -> Any:
        """Convert a position on the axis to its value on the scale."""
        return position * self._stretch + self._middle

    def point_of(self, position: Any) -> Any:
        """Return the index of the point that is nearest to a position on the axis."""
        return ((position + AXIS_END) / self.spacing + 0.5).astype("int32")

    def stance_of(self, point: Any) -> Any:
        """Return the index of the opinion nearest to a point. A tie goes toward the middle, for symmetry."""
        if self.per_step % 2:
            return (point + self.per_step // 2) // self.per_step
        return (point + self.per_step // 2 - (point > self.size // 2)) // self.per_step

    def coarse(self, counts: NDArray) -> NDArray:
        """Sum counts or shares by point, which lie along the last axis, into those by nearest opinion."""
        if self.per_step == 1:
            return counts
        _, firsts = np.unique(self.stance_of(np.arange(self.size)), return_index=True)
        return np.add.reduceat(counts, firsts, axis=-1)

    def summaries(self, shares: NDArray) -> NDArray:
        """Reduce shares along the last axis to the mean opinion. Shares of unordered choices stay as they are."""
        return (shares @ self.values)[..., None] if self.scale.ordered else shares

    @property
    def _middle(self) -> float:
        return self.scale.low + self.scale.top * self.scale.step / 2

    @property
    def _stretch(self) -> float:
        return self.scale.top * self.scale.step / (2 * AXIS_END)
