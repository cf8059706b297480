"""Graphs in the formats that networkx and SciPy read."""

import io
import re
from collections.abc import Callable, Collection
from pathlib import Path
from typing import Any
from xml.etree.ElementTree import ParseError

import numpy as np

from doxasim.errors import InputError, require_memory
from doxasim.importers import unpacking
from doxasim.netgen import graph_tables, named, pajek
from doxasim.netgen.named import Edges

_BYTES_PER_NODE = 200


def read(path: Path, nodes: Collection[str]) -> Edges:
    """`nodes` are those that other inputs name."""
    import networkx as nx

    form, parse, naming = FORMATS[unpacking.plain_name(path).suffix]
    try:
        graph = parse(nx, path)
    except InputError:
        raise
    except (ParseError, nx.NetworkXError, ValueError, KeyError, IndexError, StopIteration, TypeError) as error:
        raise InputError(f"{path} is not whole {form}: {error or 'it ends too early'}.") from error
    if isinstance(graph, Edges):
        return graph._replace(form=form)
    for key in naming:
        names = {node: str(name) for node, name in graph.nodes(data=key) if name not in (None, "")}
        goes_by_ids = (
            len(nodes) and all(str(node) in nodes for node in graph) and not all(x in nodes for x in names.values())
        )
        if len(set(names.values())) == len(graph) and not goes_by_ids:
            return named.of_networkx(nx.relabel_nodes(graph, names))._replace(form=form)
    return named.of_networkx(graph)._replace(form=form)


def _graphml(nx: Any, path: Path) -> Any:
    return nx.read_graphml(io.BytesIO(unpacking.content(path)))


def _gexf(nx: Any, path: Path) -> Any:
    return nx.read_gexf(io.BytesIO(unpacking.content(path)))


def _gml(nx: Any, path: Path) -> Any:
    # networkx refuses a repeated edge unless the file announces it, and takes other letters only as entities.
    text = re.sub(
        r"\bgraph\s*\[(?!\s*(directed 1\s*)?multigraph)", "graph [ multigraph 1 ", unpacking.text(path), count=1
    )
    return nx.parse_gml(text.encode("ascii", "xmlcharrefreplace").decode(), label=None)


def _adjacency_list(nx: Any, path: Path) -> Any:
    lines = [line.strip() for line in unpacking.text(path).splitlines() if line.strip()]
    return nx.parse_adjlist(lines, delimiter="\t" if any("\t" in line for line in lines) else None)


def _matrix_market(_: Any, path: Path) -> Edges:
    """Its nodes count from 1, as its entries do."""
    from scipy.io import mminfo, mmread

    # Network Repository writes the banner with one percent sign.
    content = re.sub(r"^%+", "%%", unpacking.text(path), count=1).encode()
    rows, _, entries, *_ = mminfo(io.BytesIO(content))
    require_memory(f"Reading {path}", (rows + entries) * _BYTES_PER_NODE)
    return graph_tables.of_sparse(path, mmread(io.BytesIO(content)), np.arange(1, rows + 1).astype(str).astype(object))


# By suffix: the format's name, its reader, and the attributes that may hold the nodes' names in place of their ids.
FORMATS: dict[str, tuple[str, Callable[[Any, Path], Any], tuple[str, ...]]] = {
    ".graphml": ("GraphML", _graphml, ("name",)),
    ".gexf": ("GEXF", _gexf, ("label",)),
    ".gml": ("GML", _gml, ("name", "label")),
    ".net": ("Pajek", pajek.read, ("label",)),
    ".paj": ("Pajek", pajek.read, ("label",)),
    ".adjlist": ("an adjacency list", _adjacency_list, ()),
    ".mtx": ("Matrix Market", _matrix_market, ()),
}
