"""The one way in for a user's graph, in any form, and the ways out for a network."""

import os
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

from doxasim.errors import InputError, require_memory
from doxasim.importers import cells, copies, tables, unpacking
from doxasim.netgen import edge_list, graph_tables, named
from doxasim.netgen.graph_tables import Hints
from doxasim.netgen.network import Network
from doxasim.notices import UNDERSTOOD, Notice, log
from doxasim.records import files

NODE_COLUMNS = ("node", "name", "agent", "id")
_WRITTEN = (".nc", ".csv", ".graphml")
_GRAPH_FORMATS = (".graphml", ".gexf", ".gml", ".net", ".paj", ".adjlist", ".mtx")
_NOT_READ = (".dl", ".dot", ".gdf", ".gephi", ".gv", ".json", ".tlp", ".vna", ".xml")
_NETWORKX_BYTES_PER_EDGE = 2000


def require_format(path: files.PathLike | None) -> None:
    """Refuse a name whose suffix is none in which a network can be written."""
    if path is not None and Path(path).suffix.lower() not in _WRITTEN:
        raise InputError(f"The suffix of {path} picks the network's format, so it must be .nc, .csv or .graphml.")


def save(network: Network, stored: xr.Dataset, path: files.PathLike) -> None:
    """Write a network in the format of the path's suffix. `stored` is the same network as a stamped result."""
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
    source: Any, groups: Any = None, honoured: named.Honoured = named.Honoured(), hints: Hints = Hints()
) -> tuple[Network, list[Notice]]:
    """Read a network from a file or an object, with notices of what was found. `groups` replaces the graph's own."""
    labels = None if groups is None else by_node(groups, "the groups", ("group", "class", "community"))[2]
    if labels is not None and not len(hints.nodes):
        hints = hints._replace(nodes=labels.index)
    is_path = isinstance(source, str | os.PathLike)
    if isinstance(source, xr.Dataset) or (is_path and Path(source).suffix.lower() == ".nc"):
        if honoured.directions:
            raise InputError("A generated network has no directions. Drop --directed.")
        network = Network.from_dataset(files.load(source, "network"))
        if labels is None:
            return network, []
        source, is_path = network.to_networkx(), False
    graph = _read_file(Path(source), hints) if is_path else _read_object(source, hints)
    if labels is not None:
        # A graph that lists all of its nodes keeps them in its own order.
        lists_all = graph.groups is not None and graph.groups.index.equals(pd.Index(graph.nodes))
        order = pd.Index(graph.nodes).union(labels.index, sort=False) if lists_all else labels.index
        graph = graph._replace(groups=labels.reindex(order))
    network, notices = named.build(graph, honoured)
    name = Path(source).name if is_path else "the network"
    if graph.unused:
        text = f"{name}: these columns were not used: {', '.join(graph.unused)}. Weights must be in a column `weight`."
        notices.append(Notice("unused-columns", text))
    edges = len(network.neighbours) // 2 if network.given is None else len(network.given.speaker)
    kind = "undirected" if network.given is None or network.given.both_ways else "directed"
    account = f"{name}: {graph.form} with {network.agents:,} agents and {edges:,} {kind} edges"
    return network, [*notices, Notice(UNDERSTOOD, account)]


def _read_file(path: Path, hints: Hints) -> named.Edges:
    if (suffix := unpacking.plain_name(path).suffix) in _NOT_READ:
        raise InputError(f"{path}: graphs in {suffix} files are not read. Save it as GraphML, or as an edge list.")
    if suffix not in _GRAPH_FORMATS:
        return graph_tables.read(path, hints)
    from doxasim.netgen import graph_formats

    return graph_formats.read(path, hints.nodes)


def _read_object(source: Any, hints: Hints) -> named.Edges:
    name, kind = Path("the network"), type(source).__name__
    if hasattr(source, "adj"):
        return named.from_networkx(source)
    is_square = isinstance(source, np.ndarray) and source.ndim == 2 and source.shape[0] == source.shape[1] > 2
    if hasattr(source, "tocsr") or is_square:
        return named.from_matrix(name, source, range(source.shape[0]))
    if isinstance(source, list | tuple | np.ndarray):
        source = pd.DataFrame(source, dtype=None if isinstance(source, np.ndarray) else object)
    elif not isinstance(source, pd.DataFrame):
        raise InputError(f"A network is a file, a networkx graph, a DataFrame, a matrix or edges, not a {kind}.")
    elif source.index.sort_values().equals(source.columns.sort_values()):
        source = source[source.index]
    return graph_tables.from_cells(name, cells.of_frame(source), hints)


def by_node(source: Any, name: str, columns: tuple[str, ...]) -> tuple[Path, pd.Series, pd.Series]:
    """Read a table with a row for each node. Return its name and the first of `columns` in it, by row and by node."""
    if isinstance(source, dict | pd.Series):
        source = pd.Series(source).rename(columns[0]).rename_axis("node").reset_index()
    path, table = tables.of_any(source, name, (*NODE_COLUMNS, *columns))
    chosen = [next((name for name in names if name in table), names[0]) for names in (NODE_COLUMNS, columns)]
    tables.require_columns(path, table, chosen)
    table = named_once(path, table, chosen[0], chosen[1:])
    names, values = (table[name] for name in chosen)
    tables.refuse_rows(path, values, values == "", "filled in")
    return path, values, values.set_axis(names.to_numpy(object))


def named_once(
    path: Path, table: pd.DataFrame, key: str, values: Sequence[str], also_by: Sequence[str] = ()
) -> pd.DataFrame:
    """Keep one row for each name in the column `key`, and for each value of `also_by`. Log what is passed over."""
    tables.refuse_rows(path, table[key], table[key] == "", "a name")
    by_id = table.assign(**{key: tables.ids(path, table[key])})
    once, dropped = copies.listed_once(path, by_id, [key, *also_by], values)
    log(tables.header_notices(path, table) + dropped)
    return once
