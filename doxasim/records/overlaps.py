"""For callers that still hold a Dataset."""

from typing import Any

from numpy.typing import NDArray

from doxasim.records import identity, units


def with_any(known: Any, data: Any) -> NDArray:
    return identity.overlapping(units.opened(known), units.opened(data))
