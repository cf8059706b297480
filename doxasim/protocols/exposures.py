"""An *exposure* says whom an agent hears when it answers."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

import numpy as np
from numpy.typing import NDArray

from doxasim.errors import require_choice


@dataclass(frozen=True)
class Partners:
    """An agent calls a meeting with some of its neighbours, drawn at random, one for each further role."""

    hears: Literal["all", "earlier", "afterwards"] = "all"
    """Whose opinions an agent knows when it answers: all of its partners', those that have answered before it, or
    none until all have answered."""

    def __post_init__(self) -> None:
        require_choice("way of hearing", self.hears, ("all", "earlier", "afterwards"))

    def seats(self, roles: Sequence[str]) -> int:
        """Return the number of agents who take part in one meeting."""
        return len(roles)

    def audible(self, seats: int) -> NDArray[np.bool_]:
        """Say, by (listener's seat, speaker's seat), whose opinion an agent knows at the time of its answer."""
        listener, speaker = np.indices((seats, seats))
        return {"all": listener != speaker, "earlier": speaker < listener, "afterwards": listener < 0}[self.hears]

    def guests(self, neighbours: NDArray, seats: int, rng: np.random.Generator) -> list[int] | None:
        """Draw the agents who join a caller with these neighbours, or return None if it has too few."""
        if len(neighbours) < seats - 1:
            return None
        return [int(rng.choice(neighbours))] if seats == 2 else rng.choice(neighbours, seats - 1, False).tolist()


@dataclass(frozen=True)
class Neighbours:
    """An agent reads how many of its neighbours hold each opinion. A society may cap how many it reads."""

    def seats(self, roles: Sequence[str]) -> int:
        """Return 1: the reader is alone in its meeting, since those that it reads take no part."""
        return 1

    def audible(self, seats: int) -> NDArray[np.bool_]:
        """Return a mask that is all false, since a reader has no partner in its meeting to hear."""
        return np.zeros((seats, seats), dtype=bool)

    def guests(self, neighbours: NDArray, seats: int, rng: np.random.Generator) -> list[int] | None:
        return []


Exposure = Partners | Neighbours
