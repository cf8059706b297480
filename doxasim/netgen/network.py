"""An undirected network as compressed adjacency lists."""

import json
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING, Self

import numpy as np
import xarray as xr
from numpy.typing import NDArray

from doxasim.netgen import groups
from doxasim.records.ties import Ties

if TYPE_CHECKING:
    import networkx as nx

# With more edge ends than this, the offsets have 64 bits.
MOST_NARROW_ENDS = 2**31 - 1


@dataclass(frozen=True)
class Network:
    """Agent `i` has the neighbours `neighbours[offsets[i]:offsets[i + 1]]` and is in the group `labels[group[i]]`."""

    offsets: NDArray
    neighbours: NDArray[np.int32]
    group: NDArray
    names: NDArray | None = None
    labels: tuple[str, ...] = groups.TWO_GROUPS
    given: Ties | None = None
    """The edges with their directions and weights, where a user's graph has any and they are honoured."""

    @classmethod
    def from_edges(
        cls,
        sources: NDArray,
        targets: NDArray,
        group: NDArray,
        names: NDArray | None = None,
        labels: tuple[str, ...] | None = None,
    ) -> Self:
        """Make a network. Without `labels`, two groups are the majority and the minority, and more are numbered."""
        if labels is None:
            count = int(np.max(group)) + 1
            labels = groups.TWO_GROUPS if count <= 2 else tuple(str(number + 1) for number in range(count))
        offsets, neighbours = adjacency_lists(sources, targets, len(group), np.empty(2 * len(sources), np.int32))
        return cls(offsets, neighbours, np.asarray(group, dtype=groups.index_type(labels)), names, labels)

    @property
    def agents(self) -> int:
        return len(self.group)

    @property
    def node_names(self) -> NDArray:
        """Each agent's name, or its number if it has none."""
        return np.arange(self.agents) if self.names is None else self.names

    @property
    def degree(self) -> NDArray[np.int32]:
        return np.diff(self.offsets)

    @cached_property
    def group_sizes(self) -> NDArray:
        return np.bincount(self.group, minlength=len(self.labels))

    def edges(self) -> tuple[NDArray, NDArray]:
        """Return each edge once, from its earlier agent to its later one."""
        sources = np.repeat(np.arange(self.agents, dtype=np.int32), self.degree)
        forward = sources < self.neighbours
        return sources[forward], self.neighbours[forward]

    def ties(self) -> Ties:
        """Return the edges as ties, with any directions and weights that are honoured."""
        return Ties.from_ends(*self.edges(), both_ways=True) if self.given is None else self.given

    def summary(self) -> dict[str, float]:
        """Count the agents, the edges, those between groups, and the smallest group's share of all edge ends."""
        ends, own_group = len(self.neighbours), np.repeat(self.group, self.degree)
        at_minority = np.count_nonzero(own_group == len(self.labels) - 1)
        return {
            "agents": self.agents,
            "edges": ends // 2,
            "minority_degree_share": at_minority / max(ends, 1),
            "cross_edges": int(np.count_nonzero(own_group != self.group[self.neighbours])) // 2,
        }

    def to_dataset(self) -> xr.Dataset:
        meanings = " ".join(name.replace(" ", "_") for name in self.labels)
        flags = {"flag_values": list(range(len(self.labels))), "flag_meanings": meanings}
        return xr.Dataset(
            {
                "offsets": ("boundary", self.offsets),
                "neighbours": ("edge_end", self.neighbours),
                "group": ("agent", self.group, flags),
            },
            coords={} if self.names is None else {"agent": self.names},
            attrs=self.summary() | {"groups": json.dumps(self.labels)},
        )

    @classmethod
    def from_dataset(cls, data: xr.Dataset) -> Self:
        names = data["agent"].values if "agent" in data.coords else None
        labels = tuple(json.loads(data.attrs["groups"])) if "groups" in data.attrs else groups.TWO_GROUPS
        return cls(data["offsets"].values, data["neighbours"].values, data["group"].values, names, labels)

    def to_networkx(self) -> "nx.Graph":
        """Return the network as a graph whose nodes have their group's label in the attribute `group`."""
        import networkx as nx

        names, graph = self.node_names, nx.Graph()
        attributes = [{"group": label} for label in self.labels]
        graph.add_nodes_from((name, attributes[group]) for name, group in zip(names.tolist(), self.group, strict=True))
        graph.add_edges_from(zip(*(names[ends].tolist() for ends in self.edges()), strict=True))
        return graph


def adjacency_lists(
    sources: NDArray, targets: NDArray, agents: int, room: NDArray, links: int = 0
) -> tuple[NDArray, NDArray]:
    """Sort edges into offsets and neighbours, writing the neighbours into `room`.

    If each agent from the `links`-th on made `links` edges in turn, the sources follow from that and may be empty.
    """
    from doxasim.netgen import loops

    offsets = np.zeros(agents + 2, np.int32 if len(room) <= MOST_NARROW_ENDS else np.int64)
    loops.sort_ends(sources, targets, links, offsets, room)
    return offsets[:-1], room
