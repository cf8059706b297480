"""Pajek's .net and .paj files. networkx would read a partition as edges, and join vertices that share a label."""

import re
from pathlib import Path
from typing import Any

from doxasim.errors import InputError, require_memory
from doxasim.importers import unpacking

_BYTES_PER_VERTEX = 200
_TIES = ("edges", "arcs", "edgeslist", "arcslist", "matrix")
# Each of these has a line *Vertices of its own, with a number for each vertex below it.
_OF_VERTICES = ("partition", "vector", "permutation", "cluster", "hierarchy")
_NUMBER = re.compile(r"[+-]?(\d+\.?\d*|\.\d+)([eE][+-]?\d+)?")

Lines = list[list[str]]


def read(nx: Any, path: Path) -> Any:
    """The graph, whose nodes are the vertices' numbers and have the attribute `label`."""
    sections = _of_network(unpacking.text(path))
    stated = [(sizes, lines) for kind, sizes, lines in sections if kind == "vertices"]
    if len(stated) > 1:
        raise InputError(f"{path} holds {len(stated)} networks. Save the one that you mean as a file of its own.")
    if not stated:
        raise ValueError("it needs *Vertices, and then *Edges, *Arcs or *Matrix")
    sizes, listed = stated[0]
    require_memory(f"Reading {path}", int(sizes[0]) * _BYTES_PER_VERTEX)

    directed = any(lines and not kind.startswith(("edges", "vertices")) for kind, _, lines in sections)
    graph = nx.MultiDiGraph() if directed else nx.MultiGraph()
    if len(listed) != int(sizes[0]):
        graph.add_nodes_from((str(number), {"label": str(number)}) for number in range(1, int(sizes[0]) + 1))
    for number, *rest in listed:
        # The label is followed by two coordinates, a shape, and then pairs of an attribute and its value.
        graph.add_nodes_from(
            [(number, dict(zip(rest[4::2], rest[5::2], strict=False)) | {"label": (rest or [number])[0]})]
        )
    if len(graph) != int(sizes[0]):
        raise ValueError(f"it announces {sizes[0]} vertices, and lists others")

    for kind, _, lines in sections:
        for source, target, weight in _ties(kind, lines, list(graph), int(sizes[1]) if sizes[1:] else 0):
            if source not in graph or target not in graph:
                raise ValueError(f"the edge {source} {target} has an end that is none of its {len(graph)} vertices")
            graph.add_edge(source, target, weight=weight)
            if directed and kind.startswith("edges"):
                graph.add_edge(target, source, weight=weight)
    return graph


def _of_network(text: str) -> list[tuple[str, list[str], Lines]]:
    """The sections that describe networks: each one's kind, the rest of its heading, and its lines as words."""
    sections, kind_before = [], ""
    for section in re.split(r"(?m)^[ \t]*\*", re.sub(r"(?m)^[ \t]*%.*", "", text))[1:]:
        words = (re.findall(r'"[^"]*"|\S+', line) for line in section.split("\n") if line.strip())
        (kind, *heading), *lines = ([word.strip('"') for word in line] for line in words)
        kind = kind.lower()
        if kind in _TIES or (kind == "vertices" and kind_before not in _OF_VERTICES):
            sections.append((kind, heading, lines))
        elif kind not in ("network", "vertices", "description", *_OF_VERTICES):
            raise ValueError(f"its section *{kind} is of an unknown kind")
        kind_before = kind
    return sections


def _ties(kind: str, lines: Lines, vertices: list[str], first_mode: int) -> list[tuple[str, str, float]]:
    """In a two-mode network, a matrix has a row for each vertex of the `first_mode`, and a column for each other."""
    if kind == "matrix":
        rows, columns = (vertices[:first_mode], vertices[first_mode:]) if first_mode else (vertices, vertices)
        if len(lines) != len(rows) or any(len(line) != len(columns) for line in lines):
            raise ValueError(f"its matrix needs {len(rows)} rows of {len(columns)} numbers")
        return [
            (source, target, float(cell))
            for source, line in zip(rows, lines, strict=True)
            for target, cell in zip(columns, line, strict=True)
            if float(cell)
        ]
    if kind.endswith("list"):
        return [(source, target, 1) for source, *targets in lines for target in targets]
    return [
        (line[0], line[1], float(line[2]) if line[2:] and _NUMBER.fullmatch(line[2]) else 1)
        for line in (lines if kind in _TIES else [])
    ]
