"""Network files: doxasim's own, edge lists, GraphML, and tables of groups."""

from pathlib import Path
from typing import Any
from xml.etree.ElementTree import ParseError

import pandas as pd
import xarray as xr

from doxasim.errors import InputError, require_memory
from doxasim.netgen import edge_list, named
from doxasim.netgen.network import Network
from doxasim.notices import Notice
from doxasim.records import files, tables

NODE_COLUMNS = ("node", "name", "agent", "id")
_WRITTEN = (".nc", ".csv", ".graphml")
_ENDS = ("source", "target")
_DIRECTED = ("speaker", "listener")
_HEADERS = (_DIRECTED, _ENDS, ("from", "to"), ("node1", "node2"), ("src", "dst"))
_GRAPHML_BYTES_IN_MEMORY_PER_BYTE = 30
_NETWORKX_BYTES_PER_EDGE = 2000


def require_format(path: files.PathLike | None) -> None:
    if path is not None and Path(path).suffix.lower() not in _WRITTEN:
        raise InputError(f"The suffix of {path} picks the network's format, so it must be .nc, .csv or .graphml.")


def save(network: Network, stored: xr.Dataset, path: files.PathLike) -> None:
    if (suffix := Path(path).suffix.lower()) == ".nc":
        files.save(stored, path)
        return
    with files.atomic(path) as scratch:
        if suffix == ".csv":
            edge_list.write(network, scratch)
        else:
            import networkx as nx

            require_memory("Writing GraphML", stored.attrs["edges"] * _NETWORKX_BYTES_PER_EDGE)
            nx.write_graphml(network.to_networkx(), scratch)


def load(
    source: Any, groups: files.PathLike | None = None, honoured: named.Honoured = named.NOTHING
) -> tuple[Network, list[Notice]]:
    """The network in a file, a stored network or a networkx graph. A table of `groups` replaces its own."""
    labels = None if groups is None else by_node(Path(groups), ("group", "class", "community"))[1]
    if hasattr(source, "is_directed"):
        return named.from_networkx(source, labels, honoured)
    if isinstance(source, xr.Dataset) or Path(source).suffix.lower() == ".nc" or not Path(source).is_file():
        if honoured.directions:
            raise InputError("A generated network has no directions. Drop --directed.")
        network = Network.from_dataset(files.load(source, "network"))
        return (network, []) if labels is None else named.from_networkx(network.to_networkx(), labels)
    if (path := Path(source)).suffix.lower() == ".graphml":
        return named.from_networkx(_graphml(path), labels, honoured)
    edges, directed, notices = _edges(path)
    network, more = named.build(edges, _groups_in(edges) if labels is None else labels, directed, honoured)
    return network, notices + more


def by_node(path: Path, columns: tuple[str, ...]) -> tuple[pd.Series, pd.Series]:
    """A table with one row for each node: the first of `columns` that it has, by row and by the node's name."""
    table = tables.read(path)
    chosen = [next((name for name in names if name in table), names[0]) for names in (NODE_COLUMNS, columns)]
    tables.require_columns(path, table, chosen)
    names, values = (table[name] for name in chosen)
    tables.refuse_rows(path, names, (names == "") | names.duplicated(), "a node's name, listed once")
    tables.refuse_rows(path, values, values == "", "filled in")
    return values, values.set_axis(names)


def _graphml(path: Path) -> Any:
    import networkx as nx

    require_memory(f"Reading {path}", path.stat().st_size * _GRAPHML_BYTES_IN_MEMORY_PER_BYTE)
    try:
        return nx.read_graphml(path)
    except (ParseError, nx.NetworkXError, ValueError, KeyError) as error:
        raise InputError(f"{path} is not whole GraphML: {error}.") from error


def _edges(path: Path) -> tuple[pd.DataFrame, bool, list[Notice]]:
    """With whether the header says that they are directed."""
    cells = tables.read_text(path, spaced=path.suffix.lower() in (".txt", ".edges", ".edgelist"))
    notices = []
    if cells.shape[1] < 2 or cells.empty:
        raise InputError(f"{path} is no edge list: each line, the first too, needs two names.")
    first = set(cells.iloc[0].str.lower())
    if header := next((names for names in _HEADERS if first.issuperset(names)), None):
        edges = tables.headed(path, cells).rename(columns=dict(zip(header, _ENDS, strict=True)))
    elif cells.shape[1] > 3:
        raise InputError(f"{path} has more than three columns, so its first line must name source and target.")
    else:
        edges = cells.set_axis([*_ENDS, "weight"][: cells.shape[1]], axis=1)
        if not edges.iloc[1:, :2].isin(list(edges.iloc[0, :2])).any(axis=None):
            line = ",".join(edges.iloc[0, :2])
            text = f"The first line, {line}, is read as an edge. A header must read source,target."
            notices.append(Notice("no-header", text))
    for end in _ENDS:
        tables.refuse_rows(path, edges[end], edges[end] == "", "the name of a node, in a header or an edge")
    if "weight" in edges:
        # networkx writes {} for an edge without attributes.
        weight = tables.as_numbers(edges["weight"].replace(["", "{}"], "1"))
        tables.refuse_rows(path, edges["weight"], ~(weight >= 0), "a number that is not negative")
        edges = edges.assign(weight=weight)
    return edges, header == _DIRECTED, notices


def _groups_in(edges: pd.DataFrame) -> pd.Series:
    stated = [
        edges[[end, f"{end}_group"]].set_axis(["node", "group"], axis=1) for end in _ENDS if f"{end}_group" in edges
    ]
    if not stated:
        return pd.Series(dtype=object)
    rows = pd.concat(stated).query("group != ''")
    groups = rows.assign(key=rows["group"].str.lower()).drop_duplicates(["node", "key"]).set_index("node")["group"]
    if groups.index.has_duplicates:
        node = groups.index[groups.index.duplicated()][0]
        raise InputError(f"Node {node} is in two groups, {' and '.join(groups[node])}.")
    return groups
