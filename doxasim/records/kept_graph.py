"""One draw of a forecast, agent by agent: its ties, and everyone's opinion at each sweep."""

from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Self

import numpy as np
import pandas as pd
import xarray as xr
from numpy.typing import NDArray

from doxasim.errors import InputError, require_count
from doxasim.records import files
from doxasim.records.answers import UNKNOWN
from doxasim.records.run import Run
from doxasim.scales.scale import Scale

if TYPE_CHECKING:
    import networkx as nx


@dataclass(frozen=True)
class KeptGraph:
    """The agents of one simulated or real run, with their opinions and ties at every sweep."""

    names: NDArray
    groups: NDArray
    """The label of each agent's group."""
    values: NDArray
    """(sweep, agent): opinions as values of the scale. Words and choices count from 0."""
    edges: pd.DataFrame
    """`source` and `target` are agents' numbers. An edge is there from the sweep `first` to the sweep `last`."""
    directed: bool
    scale: Scale

    @classmethod
    def from_forecast(cls, run: xr.Dataset) -> Self:
        """Read the draw that a forecast kept agent by agent."""
        if "graph_opinions" not in run:
            raise InputError("This forecast kept no graph. Make it with --keep-graph, or keep_graph=True in Python.")
        values, labels = run["graph_opinions"].values, run.coords.get("group_label", run["group"]).values
        names = run["agent"].values if "agent" in run.coords else np.arange(values.shape[1])
        edges = pd.DataFrame({key: run[f"graph_{key}"].values for key in ("source", "target", "first", "last")})
        directed = bool(run["graph_source"].attrs["directed"])
        return cls(names, labels[run["graph_group"].values], values, edges, directed, files.scale_of(run))

    @classmethod
    def from_real_run(cls, run: Run) -> Self:
        """Follow the agents of a real run that lists its ties. Before its first answer, an agent has that answer."""
        roster, along, held = run.roster, run.ties_by_sweep(), run.opinions()
        assert roster is not None
        assert along is not None
        values = pd.DataFrame(np.where(held == UNKNOWN, np.nan, run.grid.values[held])).bfill().to_numpy()
        each = [pd.DataFrame({"source": now.speaker, "target": now.listener}) for now in along]
        listed = pd.concat(dict(enumerate(each)), names=["sweep"]).reset_index("sweep").reset_index(drop=True)
        # This stays the same for as long as a tie is listed without a gap.
        listed["spell"] = listed["sweep"] - listed.groupby(["source", "target"]).cumcount()
        edges = listed.groupby(["source", "target", "spell"])["sweep"].agg(["first", "last"]).reset_index()
        groups = np.full(len(roster.name), "")
        graph = cls(roster.name, groups, values, edges.drop(columns="spell"), not along[0].both_ways, run.scale)
        graph = graph.among(np.flatnonzero(np.isfinite(values[0])))
        return replace(graph, values=graph.values.astype(run.grid.values.dtype))

    def among(self, agents: NDArray) -> Self:
        """Return the graph of these agents, with the ties between them."""
        numbers = np.full(len(self.names), -1)
        numbers[agents] = np.arange(len(agents))
        edges = self.edges.assign(source=numbers[self.edges["source"]], target=numbers[self.edges["target"]])
        edges = edges[(edges["source"] >= 0) & (edges["target"] >= 0)]
        own = self.names[agents], self.groups[agents], self.values[:, agents]
        return type(self)(*own, edges, self.directed, self.scale)

    @property
    def sweeps(self) -> int:
        return len(self.values) - 1

    def indices(self, sweep: int | NDArray) -> NDArray:
        """Return each agent's nearest opinion at a sweep, as its index on the scale."""
        return self.scale.point(self.values[sweep].astype(float)).astype(np.uint8)

    def opinions(self, sweep: int) -> NDArray:
        """Return each agent's opinion at a sweep, as the number or word that users write."""
        return np.array(self.scale.words)[self.indices(sweep)] if self.scale.words else self.values[sweep]

    def edges_at(self, sweep: int) -> NDArray:
        """Return the two ends of each edge that is there at a sweep."""
        present = (self.edges["first"] <= sweep) & (sweep <= self.edges["last"])
        return self.edges.loc[present, ["source", "target"]].to_numpy()

    def changes(self) -> pd.DataFrame:
        """Return a table that says for each agent where it began and ended, and how often it moved."""
        moves = self.values[1:] != self.values[:-1]
        last_move = pd.array(self.sweeps - moves[::-1].argmax(axis=0), "Int64")
        last_move[~moves.any(axis=0)] = pd.NA
        return pd.DataFrame(
            {
                "agent": self.names,
                "group": self.groups,
                "neighbours": np.bincount(self.edges_at(0)[:, int(self.directed) :].ravel(), minlength=len(self.names)),
                "first_opinion": self.opinions(0),
                "last_opinion": self.opinions(-1),
                "changed": self.values[0] != self.values[-1],
                "moves": moves.sum(axis=0),
                "last_move": last_move,
            }
        )

    def to_networkx(self, sweep: int) -> "nx.Graph":
        """Return the graph at one sweep, with each agent's group and opinion as attributes."""
        import networkx as nx

        sweep = require_count("sweep", sweep, least=-self.sweeps - 1, most=self.sweeps) % (self.sweeps + 1)
        graph = nx.DiGraph() if self.directed else nx.Graph()
        columns = self.names, self.groups, self.opinions(sweep), self.opinions(0)
        for name, group, now, first in zip(*(column.tolist() for column in columns), strict=True):
            graph.add_node(name, group=group, opinion=now, first_opinion=first)
        graph.add_edges_from(self.names[self.edges_at(sweep)].tolist())
        return graph
