"""An undirected network as compressed adjacency lists."""

from dataclasses import dataclass
from typing import TYPE_CHECKING, Self

import numba
import numpy as np
import xarray as xr
from numpy.typing import NDArray

if TYPE_CHECKING:
    import networkx as nx

GROUPS = ("majority", "minority")


@dataclass(frozen=True)
class Network:
    """Agent `i` has the neighbours `neighbours[offsets[i]:offsets[i + 1]]` and is in `GROUPS[group[i]]`."""

    offsets: NDArray[np.int32]
    neighbours: NDArray[np.int32]
    group: NDArray[np.uint8]
    names: NDArray | None = None

    @classmethod
    def from_edges(cls, sources: NDArray, targets: NDArray, group: NDArray, names: NDArray | None = None) -> Self:
        offsets, neighbours = _adjacency(sources, targets, len(group))
        return cls(offsets, neighbours, np.asarray(group, dtype=np.uint8), names)

    @property
    def agents(self) -> int:
        return len(self.group)

    @property
    def degree(self) -> NDArray[np.int32]:
        return np.diff(self.offsets)

    def edges(self) -> tuple[NDArray, NDArray]:
        """Each edge once, from its earlier agent to its later one."""
        sources = np.repeat(np.arange(self.agents, dtype=np.int32), self.degree)
        forward = sources < self.neighbours
        return sources[forward], self.neighbours[forward]

    def summary(self) -> dict[str, float]:
        ends = len(self.neighbours)
        of_minority, crossing = _minority_ends(self.offsets, self.neighbours, self.group)
        return {
            "agents": self.agents,
            "edges": ends // 2,
            "minority_degree_share": of_minority / max(ends, 1),
            "cross_edges": crossing,
        }

    def to_dataset(self) -> xr.Dataset:
        return xr.Dataset(
            {
                "offsets": ("boundary", self.offsets),
                "neighbours": ("edge_end", self.neighbours),
                "group": ("agent", self.group, {"flag_values": [0, 1], "flag_meanings": " ".join(GROUPS)}),
            },
            coords={} if self.names is None else {"agent": self.names},
            attrs=self.summary(),
        )

    @classmethod
    def from_dataset(cls, data: xr.Dataset) -> Self:
        names = data["agent"].values if "agent" in data.coords else None
        return cls(data["offsets"].values, data["neighbours"].values, data["group"].values, names)

    def to_networkx(self) -> "nx.Graph":
        """Nodes carry their `group`, "majority" or "minority"."""
        import networkx as nx

        names = np.arange(self.agents) if self.names is None else self.names
        graph = nx.Graph()
        graph.add_nodes_from((name, {"group": GROUPS[g]}) for name, g in zip(names.tolist(), self.group, strict=True))
        graph.add_edges_from(zip(*(names[ends].tolist() for ends in self.edges()), strict=True))
        return graph


@numba.njit(cache=True, nogil=True)
def _adjacency(sources: NDArray, targets: NDArray, agents: int) -> tuple[NDArray, NDArray]:
    """A counting sort of the edge ends, whose cursors end up as the offsets."""
    offsets = np.zeros(agents + 2, dtype=np.int32)
    for edge in range(len(sources)):
        offsets[sources[edge] + 2] += 1
        offsets[targets[edge] + 2] += 1
    for agent in range(2, agents + 2):
        offsets[agent] += offsets[agent - 1]
    neighbours = np.empty(2 * len(sources), dtype=np.int32)
    for edge in range(len(sources)):
        for own, other in (sources[edge], targets[edge]), (targets[edge], sources[edge]):
            neighbours[offsets[own + 1]] = other
            offsets[own + 1] += 1
    return offsets[:-1], neighbours


@numba.njit(cache=True, nogil=True)
def _minority_ends(offsets: NDArray, neighbours: NDArray, group: NDArray) -> tuple[int, int]:
    """All of them, and those whose other end is in the majority. A loop needs no array as long as the edges."""
    ends = within = 0
    for agent in range(len(group)):
        if group[agent]:
            ends += offsets[agent + 1] - offsets[agent]
            for neighbour in neighbours[offsets[agent] : offsets[agent + 1]]:
                within += group[neighbour]
    return ends, ends - within
