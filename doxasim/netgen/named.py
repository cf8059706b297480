"""Turns a user's graph, whose nodes have names, into a `Network`."""

import math
from collections.abc import Iterable, Sequence
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
import pandas as pd

from doxasim.errors import InputError
from doxasim.importers import tables
from doxasim.libraries import sparse
from doxasim.netgen import groups
from doxasim.netgen.groups import TWO_GROUPS
from doxasim.netgen.network import Network
from doxasim.notices import Notice
from doxasim.records.ties import Ties

if TYPE_CHECKING:
    import networkx as nx

IN_MEMORY = Path("the network")
"""What messages call a graph that came as an object, and not as a file."""


class Edges(NamedTuple):
    """A graph as it was read. Along a directed edge, the source speaks and the target listens."""

    table: pd.DataFrame
    """It has the columns `source`, `target` and perhaps `weight`."""
    directed: bool
    nodes: np.ndarray
    """The nodes that are listed apart, and so may lack an edge."""
    form: str
    """What kind of file or object it came from, in words."""
    groups: pd.Series | None = None
    unused: Sequence[str] = ()
    """The columns that were not read."""


def build(graph: Edges, directed: bool | None = False, weighted: bool = False) -> tuple[Network, list[Notice]]:
    """Number a graph's nodes, and return its network with notices of all that was dropped."""
    edges, one_way = graph.table, graph.directed if directed is None else directed
    labels = pd.Series(dtype=object) if graph.groups is None else graph.groups
    listed = [labels.index, edges[["source", "target"]].to_numpy(object).ravel(), graph.nodes]
    numbers, names = pd.factorize(np.concatenate(listed))
    ends, weight = numbers[len(labels) :][: 2 * len(edges)].reshape(-1, 2), np.ones(len(edges))
    notices = []
    if graph.directed and not one_way:
        notices.append(Notice("directed", "The graph is directed; each edge is used both ways. See --directed."))
    if "weight" in edges:
        if (bad := ~edges["weight"].between(0, math.inf)).any():
            source, target, weight = edges[bad].iloc[0][["source", "target", "weight"]]
            raise InputError(f"The edge {source},{target} has the weight {weight:g}, and a weight cannot be negative.")
        weight = edges["weight"].to_numpy(float)
        if (weight != 1).any() and not weighted:
            text = "Weights are ignored, except that an edge of weight 0 is no edge. See --weighted."
            notices.append(Notice("weights", text))
        ends, weight = ends[weight > 0], weight[weight > 0]
    between_two, weight = ends[ends[:, 0] != ends[:, 1]], weight[ends[:, 0] != ends[:, 1]]
    if not len(between_two):
        raise InputError("The network has no edge between two different nodes.")
    sources, targets = np.divmod(np.unique(np.sort(between_two, axis=1) @ [len(names), 1]), len(names))

    group, ordered = _numbered(labels.reindex(names)) if len(labels) else (np.zeros(len(names)), TWO_GROUPS)
    network = Network.from_edges(sources, targets, group, names, ordered)
    distinct = len(sources)
    if one_way or (weighted and np.ptp(weight)):
        network = replace(network, given=_given(between_two, weight if weighted else None, one_way, names))
        distinct = len(network.ties().speaker)
    if len(ordered) == 2 and ordered[1] != TWO_GROUPS[1]:
        text = f"The group {ordered[1]} ({network.group_sizes[1]:,} of {network.agents:,} nodes) is the minority."
        notices.append(Notice("minority", text))
    alone = [label for label, size in zip(ordered, network.group_sizes, strict=True) if size == 1]
    if alone and len(ordered) > 2:
        text = f"{len(alone):,} groups have a single node, which may be a slip in a label: {', '.join(alone[:5])}."
        notices.append(Notice("one-node-groups", text))
    counts = {
        ("self-edges", "edges from a node to itself were dropped"): len(ends) - len(between_two),
        ("repeated-edges", "repeated edges were dropped"): len(between_two) - distinct,
        ("lone-nodes", "nodes have no neighbour"): int((network.degree == 0).sum()),
    }
    return network, notices + [Notice(code, f"{count:,} {what}.") for (code, what), count in counts.items() if count]


def _given(ends: np.ndarray, weight: np.ndarray | None, one_way: bool, names: np.ndarray) -> Ties:
    """Return each edge once, with its direction and weight. An edge with two different weights is refused."""
    rows = pd.DataFrame(ends if one_way else np.sort(ends, axis=1)).assign(weight=1 if weight is None else weight)
    rows = rows.drop_duplicates().sort_values([0, 1])
    if (clash := rows.duplicated([0, 1])).any():
        source, target = names[rows.loc[clash, [0, 1]].to_numpy()[0]]
        hint = "" if one_way else " If it runs both ways with two weights, give --directed."
        raise InputError(f"The edge {source},{target} is listed with two different weights.{hint}")
    return Ties.from_ends(rows[0].to_numpy(), rows[1].to_numpy(), not one_way, rows["weight"].to_numpy())


def _numbered(labels: pd.Series) -> tuple[np.ndarray, tuple[str, ...]]:
    """Return each node's group as a number, and the groups' labels from the largest, ignoring letter case."""
    if labels.isna().any():
        raise InputError(f"Node {labels.isna().idxmax()} has no group, though others do.")
    written = labels.astype(str)
    keys = written.str.normalize("NFKC").str.lower()
    if keys.isin(TWO_GROUPS).all():
        return keys.map(TWO_GROUPS.index).to_numpy(), TWO_GROUPS
    by_size = keys.value_counts().sort_index().sort_values(ascending=False, kind="stable").index
    groups.require_number(len(by_size))
    ordered = tuple(written.groupby(keys).agg(lambda spellings: spellings.mode()[0])[by_size])
    # A single group is a majority beside an empty minority.
    return by_size.get_indexer(keys), ordered if len(ordered) > 1 else (*ordered, TWO_GROUPS[1])


def from_networkx(graph: "nx.Graph", form: str = "a networkx graph") -> Edges:
    """Read a graph with groups in the node attribute `group`. If only one is named, the rest are the majority."""
    usual = graph.graph.get("node_default", {}).get("group")
    written = pd.Series([str(node) for node in graph], dtype=str, name="node")
    names = tables.ids(IN_MEMORY, written).to_numpy(object)
    own = pd.Series([_label(group) for _, group in graph.nodes(data="group", default=usual)], names, dtype=object)
    if own.index.has_duplicates:
        raise InputError("Two nodes have the same name when written as text, such as 7 and '7'.")
    if len(set(own.dropna().str.lower()) - {TWO_GROUPS[0]}) <= 1:
        own = own.where(own.notna(), TWO_GROUPS[0])
    name_of, usual = dict(zip(graph, names, strict=True)), graph.graph.get("edge_default", {}).get("weight", 1)
    rows = [(name_of[a], name_of[b], weight) for a, b, weight in graph.edges(data="weight", default=usual)]
    edges = pd.DataFrame(rows, columns=["source", "target", "weight"])
    edges["weight"] = pd.to_numeric(edges["weight"], errors="coerce")
    return Edges(edges, graph.is_directed(), names, form, own)


def from_matrix(path: Path, matrix: Any, names: Iterable[object]) -> Edges:
    """Read an adjacency matrix, in which a row's agent speaks to a column's. It is directed unless it is symmetric."""
    square, nodes = sparse.csr_array(matrix), np.array([str(name) for name in names], object)
    if square.shape[0] != square.shape[1] or square.dtype.kind == "c":
        raise InputError(f"{path} is no square matrix of real numbers: its shape is {square.shape}.")
    directed = bool((square != square.T).nnz)
    cells = sparse.coo_array(square if directed else sparse.triu(square))
    table = pd.DataFrame({"source": nodes[cells.row], "target": nodes[cells.col], "weight": cells.data.astype(float)})
    return Edges(table, directed, nodes, "an adjacency matrix")


def _label(group: object) -> str | None:
    """Return a group as text. igraph stores every number as a float, and a missing one as NaN."""
    if group is None or (isinstance(group, float) and math.isnan(group)):
        return None
    return str(int(group)) if isinstance(group, float) and group.is_integer() else str(group)
