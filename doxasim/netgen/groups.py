"""Groups of agents. They are listed from the largest to the smallest, and the last one is the minority."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np
from numpy.typing import NDArray

from doxasim.errors import InputError, require_choice

TWO_GROUPS = ("majority", "minority")
MOST_GROUPS = 1000


@dataclass(frozen=True)
class Groups:
    """The labels of a society's groups, with each group's share of the agents."""

    labels: tuple[str, ...]
    shares: tuple[float, ...]

    @classmethod
    def from_minority(cls, share: float) -> Self:
        """Make a plain majority, and a minority with this share of the agents."""
        return cls(TWO_GROUPS, (1 - share, share))

    @classmethod
    def from_sizes(cls, sizes: Mapping[str, float]) -> Self:
        """Make groups from each one's share or count of the agents, by its label."""
        require_number(len(sizes), least=2)
        if len({str(label).lower() for label in sizes}) < len(sizes):
            raise InputError("Two groups have the same label. Letter case makes no difference.")
        for label, size in sizes.items():
            if isinstance(size, str) or not 0 < size < np.inf:
                raise InputError(f"The share of the group {label} must be a number above 0, not {size}.")
        labels = sorted(sizes, key=lambda label: -sizes[label])
        return cls(tuple(map(str, labels)), tuple(sizes[label] / sum(sizes.values()) for label in labels))

    def sizes(self, agents: int) -> NDArray:
        """Count each group's agents. Rounding starts at the minority, to bring it as near to its share as can be."""
        from_the_end = np.round(np.cumsum(self.shares[:0:-1]) * agents).astype(int)
        return np.diff([0, *from_the_end, agents])[::-1]

    def index_of(self, label: object) -> int:
        """Find a group by its label in any letter case. Two groups also answer to majority and minority."""
        known = [*self.labels, *(TWO_GROUPS if len(self.labels) == 2 else ())]
        if str(label).lower() not in (lowered := [name.lower() for name in known]):
            require_choice("group", str(label), self.labels)
        return lowered.index(str(label).lower()) % len(self.labels)

    def members(self, agents: int) -> NDArray:
        """Return each agent's group, with the groups one after another."""
        return np.repeat(np.arange(len(self.labels), dtype=index_type(self.labels)), self.sizes(agents))


def index_type(labels: Sequence[str]) -> np.dtype:
    """Return the smallest type of integer that can number these groups."""
    return np.min_scalar_type(len(labels) - 1)


def require_number(groups: int, least: int = 1) -> None:
    """Refuse too few groups, or too many."""
    if not least <= groups <= MOST_GROUPS:
        raise InputError(f"There must be {least} to {MOST_GROUPS:,} groups, not {groups:,}.")
