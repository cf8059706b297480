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
from doxasim.netgen import edge_list, graph_formats, graph_tables, named
from doxasim.netgen.graph_tables import Hints
from doxasim.netgen.network import Network
from doxasim.notices import UNDERSTOOD, Notice, log
from doxasim.records import files

NODE_COLUMNS = ("node", "name", "agent", "id")
_WRITTEN = (".nc", ".csv", ".graphml")
_NOT_READ = (".dl", ".dot", ".gdf", ".gephi", ".gv", ".json", ".tlp", ".vna", ".xml")
_NETWORKX_BYTES_PER_EDGE = 2000
_NO_HINTS = Hints()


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
    source: Any, groups: Any = None, honoured: named.Honoured = named.NOTHING, hints: Hints = _NO_HINTS
) -> tuple[Network, list[Notice]]:
    """A table of `groups` replaces the graph's own."""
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
        graph = named.of_networkx(network.to_networkx())
    else:
        graph = _of_file(Path(source), hints) if is_path else _of_object(source, hints)
    if labels is not None:
        in_order = (
            pd.Index(graph.nodes).union(labels.index, sort=False)
            if graph.groups.index.equals(pd.Index(graph.nodes))
            else labels.index
        )
        graph = graph._replace(groups=labels.reindex(in_order))
    network, notices = named.build(graph, honoured)
    name = Path(source).name if is_path else "the network"
    if graph.unused:
        text = f"{name}: these columns were not used: {', '.join(graph.unused)}. Weights must be in a column `weight`."
        notices.append(Notice("unused-columns", text))
    edges = len(network.neighbours) // 2 if network.given is None else len(network.given.speaker)
    kind = "undirected" if network.given is None or network.given.both_ways else "directed"
    account = f"{name}: {graph.form} with {network.agents:,} agents and {edges:,} {kind} edges"
    return network, [*notices, Notice(UNDERSTOOD, account)]


def _of_file(path: Path, hints: Hints) -> named.Edges:
    if unpacking.plain_name(path).suffix in graph_formats.FORMATS:
        return graph_formats.read(path, hints.nodes)
    if (suffix := unpacking.plain_name(path).suffix) in _NOT_READ:
        raise InputError(f"{path}: graphs in {suffix} files are not read. Save it as GraphML, or as an edge list.")
    return graph_tables.read(path, hints)


def _of_object(source: Any, hints: Hints) -> named.Edges:
    name = Path("the network")
    if hasattr(source, "adj"):
        return named.of_networkx(source)
    if isinstance(source, pd.DataFrame):
        in_order = source[source.index] if source.index.sort_values().equals(source.columns.sort_values()) else source
        return graph_tables.of_cells(name, cells.of_frame(in_order), hints)
    is_square = isinstance(source, np.ndarray) and source.ndim == 2 and source.shape[0] == source.shape[1] > 2
    if hasattr(source, "tocsr") or is_square:
        return graph_tables.of_sparse(name, source, np.arange(source.shape[0]).astype(str).astype(object))
    if isinstance(source, list | tuple | np.ndarray):
        return graph_tables.of_cells(
            name, cells.of_frame(pd.DataFrame(source, dtype=None if isinstance(source, np.ndarray) else object)), hints
        )
    raise InputError(
        f"A network is a file, a networkx graph, a DataFrame, a matrix or edges, not a {type(source).__name__}."
    )


def by_node(source: Any, name: str, columns: tuple[str, ...]) -> tuple[Path, pd.Series, pd.Series]:
    """Of a table with a row for each node: its name, and the first of `columns` that it has, by row and by node."""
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
    """The table with one row for each name in the column `key`, or for each name and value of `also_by`.

    What was passed over is logged.
    """
    tables.refuse_rows(path, table[key], table[key] == "", "a name")
    once, dropped = copies.listed_once(
        path, table.assign(**{key: tables.ids(path, table[key])}), [key, *also_by], values
    )
    log(tables.header_notices(path, table) + dropped)
    return once
