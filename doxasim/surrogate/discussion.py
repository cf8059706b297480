"""What every dyad law starts a discussion from, and the grid on which their opinions are counted."""

from typing import Any, NamedTuple

import numpy as np

from doxasim.records.dyads import END

WIDTH = 0.1
GRID = np.linspace(-END, END, round(2 * END / WIDTH) + 1)


class Opening(NamedTuple):
    """Discussions at round 0. The first axis of each field is the discussion."""

    opinion: Any
    """(discussion, role)"""
    level: Any
    """(discussion, role): the assigned stance, from -2 to 2."""
    topic: Any
    """An index into the fit's topics."""
    framing: Any
    """1, or -1 for the negated statement."""


def bin_of(opinion: Any) -> Any:
    """The index of the nearest point of `GRID`."""
    return ((opinion + END) / WIDTH + 0.5).astype("int32")
