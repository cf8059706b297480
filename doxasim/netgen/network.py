"""An undirected network as compressed adjacency lists."""

from dataclasses import dataclass
from typing import TYPE_CHECKING, Self

import numba
import numpy as np
import xarray as xr
from numpy.typing import NDArray

from doxasim.errors import InputError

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
        crossing = np.repeat(self.group, self.degree) != self.group[self.neighbours]
        return {
            "agents": self.agents,
            "edges": ends // 2,
            "minority_degree_share": float(self.degree.sum(where=self.group == 1) / max(ends, 1)),
            "cross_edges": int(np.count_nonzero(crossing)) // 2,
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

    @classmethod
    def from_names(cls, groups: dict[str, str], edges: list[tuple[str, str]]) -> tuple[Self, list[str]]:
        """A network of named agents, with notices of what was dropped or is idle."""
        if not edges:
            raise InputError("The network has no edges.")
        for name, group in groups.items():
            if group not in GROUPS:
                raise InputError(f"Node {name} has the group {group!r}; a group is 'majority' or 'minority'.")
        index = {name: position for position, name in enumerate(groups)}
        ends = np.sort(np.array([(index[a], index[b]) for a, b in edges], dtype=np.int32), axis=1)
        between_two = ends[ends[:, 0] != ends[:, 1]]
        distinct = np.unique(between_two, axis=0)
        codes = np.array([GROUPS.index(group) for group in groups.values()])
        network = cls.from_edges(distinct[:, 0], distinct[:, 1], codes, np.array(list(groups)))
        if not len(distinct):
            raise InputError("The network has no edge between two different nodes.")
        counts = {
            "edges from a node to itself were dropped": len(ends) - len(between_two),
            "repeated edges were dropped": len(between_two) - len(distinct),
            "nodes have no neighbour and keep their opinion": int((network.degree == 0).sum()),
        }
        return network, [f"{number:,} {what}." for what, number in counts.items() if number]

    @classmethod
    def from_networkx(cls, graph: "nx.Graph") -> tuple[Self, list[str]]:
        """Nodes without a `group` are in the majority."""
        if graph.is_directed():
            raise InputError("The graph is directed, and debates run both ways. Pass graph.to_undirected().")
        groups = {str(node): group for node, group in graph.nodes(data="group", default=GROUPS[0])}
        if len(groups) < len(graph):
            raise InputError("Two nodes have the same name when written as text, such as 7 and '7'.")
        return cls.from_names(groups, [(str(a), str(b)) for a, b in graph.edges()])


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
