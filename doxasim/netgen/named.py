"""Users' own graphs, whose nodes have names. Debates run both ways and pick neighbours evenly, so a graph's
directions and weights are dropped.
"""

import math
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from doxasim.errors import InputError
from doxasim.netgen.network import GROUPS, Network

if TYPE_CHECKING:
    import networkx as nx


def build(edges: pd.DataFrame, groups: pd.Series) -> tuple[Network, list[str]]:
    """`edges` has `source`, `target` and perhaps `weight`. `groups` has a label by node, and may be empty."""
    ends, names = pd.factorize(np.concatenate([groups.index, edges[["source", "target"]].to_numpy(object).ravel()]))
    ends, notices = np.sort(ends[len(groups) :].reshape(-1, 2), axis=1), []
    if "weight" in edges:
        if (bad := ~edges["weight"].between(0, math.inf)).any():
            source, target, weight = edges[bad].iloc[0][["source", "target", "weight"]]
            raise InputError(f"The edge {source},{target} has the weight {weight:g}, and a weight cannot be negative.")
        if (edges["weight"] != 1).any():
            notices.append("Weights are ignored, but that an edge of weight 0 is no edge.")
        ends = ends[edges["weight"].to_numpy() > 0]
    between_two = ends[ends[:, 0] != ends[:, 1]]
    if not len(between_two):
        raise InputError("The network has no edge between two different nodes.")
    distinct = np.divmod(np.unique(between_two @ [len(names), 1]), len(names))
    minority = _minority(groups.reindex(names), notices) if len(groups) else np.zeros(len(names))
    network = Network.from_edges(*distinct, minority, names)
    counts = {
        "edges from a node to itself were dropped": len(ends) - len(between_two),
        "repeated edges were dropped": len(between_two) - len(distinct[0]),
        "nodes have no neighbour and keep their opinion": int((network.degree == 0).sum()),
    }
    return network, notices + [f"{number:,} {what}." for what, number in counts.items() if number]


def _minority(labels: pd.Series, notices: list[str]) -> np.ndarray:
    if labels.isna().any():
        raise InputError(f"Node {labels.isna().idxmax()} has no group, though others do.")
    labels = labels.astype(str).str.lower()
    if labels.isin(GROUPS).all():
        return (labels == GROUPS[1]).to_numpy()
    sizes = labels.value_counts().sort_index().sort_values(ascending=False, kind="stable")
    if len(sizes) != len(GROUPS):
        raise InputError(f"There must be two groups, but the nodes have {len(sizes)}: {', '.join(sizes.index[:5])}.")
    notices.append(f"The group {sizes.index[1]} ({sizes.iloc[1]:,} of {len(labels):,} nodes) is the minority.")
    return (labels == sizes.index[1]).to_numpy()


def from_networkx(graph: "nx.Graph", groups: pd.Series | None = None) -> tuple[Network, list[str]]:
    """Groups are in the node attribute `group` unless they are given. A node without one is in the majority."""
    own = pd.Series({str(node): group for node, group in graph.nodes(data="group", default=GROUPS[0])}, dtype=object)
    if len(own) < len(graph):
        raise InputError("Two nodes have the same name when written as text, such as 7 and '7'.")
    rows = [(str(a), str(b), weight) for a, b, weight in graph.edges(data="weight", default=1)]
    edges = pd.DataFrame(rows, columns=["source", "target", "weight"])
    labels = own if groups is None else groups.reindex(own.index.union(groups.index, sort=False))
    network, notices = build(edges.assign(weight=pd.to_numeric(edges["weight"], errors="coerce")), labels)
    return network, ["The graph is directed; each edge is used both ways."] * graph.is_directed() + notices
