"""Reads graphs in the formats that networkx and SciPy know. It is imported late, since both are slow to load."""

import io
import re
from collections.abc import Callable, Collection
from pathlib import Path
from xml.etree.ElementTree import ParseError

import networkx as nx

from doxasim.errors import InputError, require_memory
from doxasim.importers import unpacking
from doxasim.netgen import named, pajek

_BYTES_PER_NODE = 200


def read(path: Path, known_nodes: Collection[str]) -> named.Edges:
    """Read a graph. Its nodes go by their names or labels where each has its own, unless other inputs use their ids."""
    form, parse, naming = _FORMATS[unpacking.plain_name(path).suffix]
    try:
        graph = parse(path)
    except InputError:
        raise
    except (ParseError, nx.NetworkXError, ValueError, KeyError, IndexError, StopIteration, TypeError) as error:
        raise InputError(f"{path} is not whole {form}: {error or 'it ends too early'}.") from error
    if isinstance(graph, named.Edges):
        return graph._replace(form=form)
    ids_are_known = all(str(node) in known_nodes for node in graph)
    for key in naming:
        names = {node: str(name) for node, name in graph.nodes(data=key) if name not in (None, "")}
        goes_by_ids = ids_are_known and not all(name in known_nodes for name in names.values())
        if len(set(names.values())) == len(graph) and not goes_by_ids:
            return named.from_networkx(nx.relabel_nodes(graph, names), form)
    return named.from_networkx(graph, form)


def _gml(path: Path) -> nx.Graph:
    # networkx refuses a repeated edge unless the file announces it, and takes other letters only as entities.
    opening = r"\bgraph\s*\[(?!\s*(directed 1\s*)?multigraph)"
    text = re.sub(opening, "graph [ multigraph 1 ", unpacking.text(path), count=1)
    return nx.parse_gml(text.encode("ascii", "xmlcharrefreplace").decode(), label=None)


def _adjacency_list(path: Path) -> nx.Graph:
    lines = [line.strip() for line in unpacking.text(path).splitlines() if line.strip()]
    return nx.parse_adjlist(lines, delimiter="\t" if any("\t" in line for line in lines) else None)


def _matrix_market(path: Path) -> named.Edges:
    """Read a Matrix Market file, whose nodes count from 1 as its entries do."""
    from scipy.io import mminfo, mmread

    # Network Repository writes the banner with one percent sign.
    content = re.sub(r"^%+", "%%", unpacking.text(path), count=1).encode()
    rows, _, entries, *_ = mminfo(io.BytesIO(content))
    require_memory(f"Reading {path}", (rows + entries) * _BYTES_PER_NODE)
    return named.from_matrix(path, mmread(io.BytesIO(content)), range(1, rows + 1))


# By suffix: the format's name, its reader, and the attributes that may hold the nodes' names in place of their ids.
_FORMATS: dict[str, tuple[str, Callable[[Path], nx.Graph | named.Edges], tuple[str, ...]]] = {
    ".graphml": ("GraphML", lambda path: nx.read_graphml(io.BytesIO(unpacking.content(path))), ("name",)),
    ".gexf": ("GEXF", lambda path: nx.read_gexf(io.BytesIO(unpacking.content(path))), ("label",)),
    ".gml": ("GML", _gml, ("name", "label")),
    **dict.fromkeys((".net", ".paj"), ("Pajek", lambda path: pajek.parse(unpacking.text(path)), ("label",))),
    ".adjlist": ("an adjacency list", _adjacency_list, ()),
    ".mtx": ("Matrix Market", _matrix_market, ()),
}
