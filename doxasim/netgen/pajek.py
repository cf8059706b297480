"""Reads Pajek's .net and .paj files. networkx would read a partition as edges, and join vertices that share a label."""

import re
from collections.abc import Iterator

import networkx as nx
import numpy as np

from doxasim.errors import require_memory

_BYTES_PER_VERTEX = 200
_TIES = ("edges", "arcs", "edgeslist", "arcslist", "matrix")
# Each of these has a line *Vertices of its own, with a number for each vertex below it.
_OF_VERTICES = ("partition", "vector", "permutation", "cluster", "hierarchy")
_NUMBER = re.compile(r"[+-]?(\d+\.?\d*|\.\d+)([eE][+-]?\d+)?")

Lines = list[list[str]]


def parse(text: str) -> nx.Graph:
    """Return the file's one network, whose nodes are the vertices' numbers and have the attribute `label`."""
    sections = list(_network_sections(text))
    stated = [(heading, lines) for kind, heading, lines in sections if kind == "vertices"]
    if len(stated) != 1:
        raise ValueError(f"it holds {len(stated)} networks, and needs one *Vertices and then *Edges, *Arcs or *Matrix")
    (size, *first_mode), listed = stated[0]
    require_memory("Reading this network", int(size) * _BYTES_PER_VERTEX)

    directed = any(lines and not kind.startswith(("edges", "vertices")) for kind, _, lines in sections)
    graph = nx.MultiDiGraph() if directed else nx.MultiGraph()
    if len(listed) != int(size):
        graph.add_nodes_from((str(number), {"label": str(number)}) for number in range(1, int(size) + 1))
    for number, *rest in listed:
        # The label is followed by two coordinates, a shape, and then pairs of an attribute and its value.
        graph.add_node(number, **dict(zip(rest[4::2], rest[5::2], strict=False), label=(rest or [number])[0]))
    vertices = list(graph)
    for kind, _, lines in sections:
        ties = _ties(kind, lines, vertices, int(first_mode[0]) if first_mode else 0) if kind in _TIES else []
        graph.add_weighted_edges_from(ties)
        if directed and kind.startswith("edges"):
            graph.add_weighted_edges_from((target, source, weight) for source, target, weight in ties)
    if len(graph) != int(size):
        raise ValueError(f"it names {list(graph)[-1]}, which is none of its {size} vertices")
    return graph


def _network_sections(text: str) -> Iterator[tuple[str, list[str], Lines]]:
    """Yield each section that describes a network: its kind, the rest of its heading, and its lines as words."""
    kind_before = ""
    for section in re.split(r"(?m)^[ \t]*\*", re.sub(r"(?m)^[ \t]*%.*", "", text))[1:]:
        words = (re.findall(r'"[^"]*"|\S+', line) for line in section.split("\n") if line.strip())
        (kind, *heading), *lines = ([word.strip('"') for word in line] for line in words)
        if (kind := kind.lower()) in _TIES or (kind == "vertices" and kind_before not in _OF_VERTICES):
            yield kind, heading, lines
        elif kind not in ("network", "vertices", "description", *_OF_VERTICES):
            raise ValueError(f"its section *{kind} is of an unknown kind")
        kind_before = kind


def _ties(kind: str, lines: Lines, vertices: list[str], first_mode: int) -> list[tuple[str, str, float]]:
    """List a section's weighted ties. A two-mode matrix has rows for the `first_mode`, and columns for the rest."""
    if kind == "matrix":
        rows, columns = (vertices[:first_mode], vertices[first_mode:]) if first_mode else (vertices, vertices)
        matrix = np.array(lines, float).reshape(len(rows), len(columns))
        return [(rows[row], columns[column], matrix[row, column]) for row, column in np.argwhere(matrix)]
    if kind.endswith("list"):
        return [(source, target, 1) for source, *targets in lines for target in targets]
    return [(one, other, float(rest[0]) if rest and _NUMBER.fullmatch(rest[0]) else 1) for one, other, *rest in lines]
