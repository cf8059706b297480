"""The one way in for a user's graph, in any form, and the ways out for a network."""

import os
from collections.abc import Collection, Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

from doxasim.errors import InputError, require_memory
from doxasim.importers import cells, copies, tables, unpacking
from doxasim.netgen import graph_tables, named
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
            _write_edge_list(network, scratch)
        else:
            import networkx as nx

            require_memory("Writing GraphML", stored.attrs["edges"] * _NETWORKX_BYTES_PER_EDGE)
            nx.write_graphml(network.to_networkx(), scratch)


def _write_edge_list(network: Network, path: Path) -> None:
    """Write a CSV file with each end's group. An agent without neighbours gets a row without a target."""
    names, groups = network.node_names, pd.Categorical.from_codes(network.group, network.labels)
    (sources, targets), lone = network.edges(), np.flatnonzero(network.degree == 0)
    ends = {"source": names[sources], "target": names[targets]}
    rows = pd.DataFrame(ends | {"source_group": groups[sources], "target_group": groups[targets]}, copy=False)
    rows.to_csv(path, index=False)
    alone = pd.DataFrame({"source": names[lone], "source_group": groups[lone]}, columns=rows.columns)
    alone.to_csv(path, mode="a", header=False, index=False)


def as_society_table(network: Network) -> pd.DataFrame:
    """Return the network as the society table `edges`, with any directions and weights."""
    ties, names = network.ties(), network.node_names.astype(str)
    ends = ("source", "target") if ties.both_ways else ("speaker", "listener")
    table = pd.DataFrame(dict(zip(ends, (names[ties.speaker], names[ties.listener]), strict=True)))
    return table.assign(weight=ties.weight.astype(str)) if np.ptp(ties.weight) else table


def is_stored(source: Any) -> bool:
    """Say whether this is a result of doxasim, or the path of one."""
    is_path = isinstance(source, str | os.PathLike)
    return Path(source).suffix.lower() == ".nc" if is_path else isinstance(source, xr.Dataset)


def load(
    source: Any,
    groups: Any = None,
    *,
    header: bool | None = None,
    nodes: Collection[str] = (),
    directed: bool | None = False,
    weighted: bool = False,
) -> tuple[Network, list[Notice]]:
    """Read a network from a file or an object, with notices of what was found. `groups` replaces the graph's own.

    `header` and `nodes`, the names that other inputs list, settle a file that could be read in two ways. `directed`
    and `weighted` say what is kept of the edges, and `directed=None` keeps directions if the graph says it has them.
    """
    labels = None if groups is None else by_node(groups, "the groups", ("group", "class", "community"))[2]
    if labels is not None and not len(nodes):
        nodes = labels.index
    if is_stored(source):
        if directed:
            raise InputError("A generated network has no directions. Drop --directed.")
        network = Network.from_dataset(files.load(source, "network"))
        if labels is None:
            return network, []
        source = network.to_networkx()
    path = Path(source) if isinstance(source, str | os.PathLike) else named.IN_MEMORY
    graph = _read_object(source, header, nodes) if path is named.IN_MEMORY else _read_file(path, header, nodes)
    if labels is not None:
        # A graph that lists all of its nodes keeps them in its own order.
        lists_all = graph.groups is not None and graph.groups.index.equals(pd.Index(graph.nodes))
        order = pd.Index(graph.nodes).union(labels.index, sort=False) if lists_all else labels.index
        graph = graph._replace(groups=labels.reindex(order))
    network, notices = named.build(graph, directed, weighted)
    if unused := ", ".join(graph.unused):
        text = f"{path.name}: these columns were not used: {unused}. Weights must be in a column `weight`."
        notices.append(Notice("unused-columns", text))
    edges = len(network.neighbours) // 2 if network.given is None else len(network.given.speaker)
    kind = "undirected" if network.given is None or network.given.both_ways else "directed"
    account = f"{path.name}: {graph.form} with {network.agents:,} agents and {edges:,} {kind} edges"
    return network, [*notices, Notice(UNDERSTOOD, account)]


def _read_file(path: Path, header: bool | None, nodes: Collection[str]) -> named.Edges:
    if (suffix := unpacking.plain_name(path).suffix) in _NOT_READ:
        raise InputError(f"{path}: graphs in {suffix} files are not read. Save it as GraphML, or as an edge list.")
    if suffix not in _GRAPH_FORMATS:
        return graph_tables.read(path, header, nodes)
    from doxasim.netgen import graph_formats

    return graph_formats.read(path, nodes)


def _read_object(source: Any, header: bool | None, nodes: Collection[str]) -> named.Edges:
    if hasattr(source, "adj"):
        return named.from_networkx(source)
    is_square = isinstance(source, np.ndarray) and source.ndim == 2 and source.shape[0] == source.shape[1] > 2
    if hasattr(source, "tocsr") or is_square:
        return named.from_matrix(named.IN_MEMORY, source, range(source.shape[0]))
    if isinstance(source, list | tuple | np.ndarray):
        source = pd.DataFrame(source, dtype=None if isinstance(source, np.ndarray) else object)
    elif not isinstance(source, pd.DataFrame):
        kind = type(source).__name__
        raise InputError(f"A network is a file, a networkx graph, a DataFrame, a matrix or edges, not a {kind}.")
    elif source.index.sort_values().equals(source.columns.sort_values()):
        source = source[source.index]
    return graph_tables.from_cells(named.IN_MEMORY, cells.from_frame(source), header, nodes)


def by_node(source: Any, name: str, columns: tuple[str, ...]) -> tuple[Path, pd.Series, pd.Series]:
    """Read one value for each node, such as its group, from a file, a DataFrame or a mapping.

    The values come from the first of `columns` that the table has, and messages call a table in memory `name`. Return
    the table's path and the values twice: indexed by row number, and indexed by the node's name.
    """
    if isinstance(source, Mapping | pd.Series):
        source = pd.Series(source).rename(columns[0]).rename_axis("node").reset_index()
    path, table = tables.from_file_or_frame(source, name, (*NODE_COLUMNS, *columns))
    chosen = [next((name for name in names if name in table), names[0]) for names in (NODE_COLUMNS, columns)]
    tables.require_columns(path, table, chosen)
    table = named_once(path, table, chosen[0], chosen[1:])
    names, values = (table[name] for name in chosen)
    tables.refuse_rows(path, values, values == "", "filled in")
    return path, values, values.set_axis(names.to_numpy(object))


def named_once(
    path: Path, table: pd.DataFrame, key: str, values: Sequence[str], also_by: Sequence[str] = ()
) -> pd.DataFrame:
    """Return the table with one row for each combination of the columns `key` and `also_by`, and log what was dropped.

    Refuse an empty `key`, and repeated rows that disagree in the columns `values`.
    """
    tables.refuse_rows(path, table[key], table[key] == "", "a name")
    by_id = table.assign(**{key: tables.ids(path, table[key])})
    once, dropped = copies.listed_once(path, by_id, [key, *also_by], values)
    log(tables.header_notices(path, table) + dropped)
    return once
