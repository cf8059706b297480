"""Graphs that are written as tables: edge lists, as SNAP, KONECT, networkx, R and pandas write them, and matrices."""

import re
from collections.abc import Collection
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd

from doxasim.errors import InputError
from doxasim.importers import cells, headers, tables, unpacking
from doxasim.netgen.named import Edges
from doxasim.notices import log

_ENDS = ["source", "target"]
_DIRECTED = ("speaker", "listener")
_HEADERS = [_DIRECTED] + [
    tuple(pair.split(","))
    for pair in [
        "source,target",
        "from,to",
        "src,dst",
        "src,tgt",
        "src,trg",
        "ego,alter",
        "sender,receiver",
        "node1,node2",
        "node_1,node_2",
        "node_a,node_b",
        "id1,id2",
        "id_1,id_2",
        "source_id,target_id",
        "from_id,to_id",
        "from_node,to_node",
        "fromnodeid,tonodeid",
    ]
]
_USED = (*_ENDS, "weight", "source_group", "target_group")
_KNOWN = {"weight", *(name for pair in _HEADERS for name in pair)}
# The names that R and pandas give to columns that have none.
_UNNAMED = (["v1", "v2", "v3"], ["x1", "x2", "x3"], ["var1", "var2", "freq"], ["0", "1", "2"])
_COMMENT = re.compile(r"(?m)^[ \t]*(%|#(?=[\s#]|$)).*")
_ATTRIBUTES = re.compile(r"(?m)[ \t,;]\{(?:.*'weight': (?:np\.\w+\()?([^,)}]+))?.*\}[ \t]*$")
_LARGEST_WEIGHT = 10**7
_DATE = r"\d{1,4}[-/.]\w{1,3}[-/.]\d{2,4}(\D|$)|\d{1,2}:\d\d"


class Hints(NamedTuple):
    """What settles a file that can be read in two ways."""

    header: bool | None = None
    nodes: Collection[str] = ()
    """Those that other inputs name."""


def read(path: Path, hints: Hints) -> Edges:
    suffix = unpacking.plain_name(path).suffix
    if suffix in (*cells.WORKBOOKS, *cells.PARQUET):
        return of_cells(path, cells.read(path, _KNOWN), hints)
    text = unpacking.text(path)
    top = re.match(r"(?:[ \t]*(?:(?:%|#(?=[\s#])).*)?\n)*", text)[0]  # type: ignore[index]
    text = "\n" * top.count("\n") + text[len(top) :]
    if suffix != ".csv" and ("#" in text or "%" in text):
        text = _without_comments(path, text)
    weighted = 0
    if "{" in text[:1000] and "ImportId" not in text:
        text, weighted = _ATTRIBUTES.subn(lambda found: found[0][0] + (found[1] or "1"), text)
    rows = cells.of_text(path, text, _KNOWN)
    if konect := re.match(r"\s*%\s*(sym|asym|bip)\b", top):
        return _konect(path, rows, konect[1])
    stated = re.findall(r"(?m)^#\s*(\S.*)$", top)[-1:]
    named = [headers.column_name(word) for line in stated for word in re.split(r"[\s,;]+", line.strip())]
    named = [*_ENDS, "weight"] if weighted and not _ends_in(named) else named
    if len(named) == rows.shape[1] and _ends_in(named):
        rows = pd.concat([pd.DataFrame([named], [-1], rows.columns), rows])
    edges = of_cells(path, rows, hints._replace(header=False) if "Nodes:" in top else hints)
    return edges._replace(directed=edges.directed or bool(re.search(r"(?m)^#\s*Directed\b", top)))


def _without_comments(path: Path, text: str) -> str:
    """A # that stands alone begins a comment. One that begins a word may begin a name."""
    text = re.sub(r"(?m)[ \t]#[ \t].*", "", _COMMENT.sub("", text))
    if re.search(r"(?m)^[^\s,;]+[ \t,;]+#\S", text):
        return text
    plain = re.sub(r"(?m)^[ \t]*#.*", "", text)
    for line in re.findall(r"(?m)^[ \t]*#(.*)", text):
        words = re.split(r"[\s,;]+", line.strip())
        is_remark = len(words) not in (2, 3) or words[0].isdecimal() or _ends_in([word.lower() for word in words])
        if not is_remark and re.search(rf"(?m)(^|[\s,;]){re.escape(words[1])}($|[\s,;])", plain):
            raise InputError(
                f"In {path}, the line #{line[:40]} may be a comment or an edge. If it is a comment, put a space after "
                "the #. If not, give the file the suffix .csv."
            )
    return plain


def _konect(path: Path, rows: pd.DataFrame, kind: str) -> Edges:
    """A fourth column has times. The two sides of a bipartite graph are numbered apart."""
    table = rows.iloc[:, :3].set_axis([*_ENDS, "weight"][: rows.shape[1]], axis=1)
    if kind == "bip":
        table = table.assign(source="left " + table["source"], target="right " + table["target"])
    return _edges(path, table, kind == "asym")._replace(form="a KONECT edge list")


def of_cells(path: Path, rows: pd.DataFrame, hints: Hints) -> Edges:
    below_title = tables.from_header(rows, _KNOWN)
    if below_title.shape[1] < 2:
        raise InputError(f"{path} is no edge list: each line needs two names.")
    first = [headers.column_name(cell) for cell in below_title.iloc[0]]
    if (ends := _ends_in(first)) and (hints.header is not False or below_title.index[0] < 0):
        table = tables.under(path, below_title)
        log(tables.header_notices(path, table))
        return _edges(path, table.rename(columns=dict(zip(ends, _ENDS, strict=True))), ends == _DIRECTED)
    if (matrix := _matrix(below_title)) is not None:
        return of_matrix(path, matrix)

    skipped = len(rows) - len(below_title)
    if skipped and rows.index[skipped] == rows.index[skipped - 1] + 1 and not _has_header(path, below_title, hints):
        raise InputError(
            f"The first line of {path} may be a title or a node. Put the line source,target above the edges."
        )
    rows, line = below_title, ",".join(below_title.iloc[0])
    is_time = np.array([_is_time(name, rows.iloc[1:, place]) for place, name in enumerate(first)])
    has_header = (is_time.any() and hints.header is not False) or _has_header(path, rows, hints)
    if has_header and not first[0]:
        rows, first, is_time = rows.iloc[:, 1:], first[1:], is_time[1:]
    times = [name for name, chosen in zip(first, is_time, strict=True) if chosen and has_header]
    if times:
        rows, first = rows.loc[:, ~is_time], [name for name in first if name not in times]
    if not 2 <= rows.shape[1] <= 3:
        raise InputError(
            f"{path} has {len(is_time)} columns, so its first line must name them, as in time,source,target,weight."
        )
    names = [*_ENDS, "weight"][: rows.shape[1]]
    if has_header and len(names) == 3 and first not in _UNNAMED:
        names[2] = first[2]
    table = (tables.below_header(rows) if has_header else rows).set_axis(names, axis=1)
    if len(names) == 3:
        _refuse_times_as_names(path, table)
    if not has_header and "weight" in table:
        tables.refuse_rows(path, table["target"], table["target"] == "", "a name. Give an adjacency list as .adjlist")
        is_split = tables.as_numbers(table["target"]).isna() & (table["weight"] != "")
        if (table["weight"] == "").any() and is_split.any() and unpacking.plain_name(path).suffix != ".csv":
            raise InputError(
                f"{path}, row {is_split.idxmax()} may end in a weight, or hold a name with a space. Put commas between "
                "the cells, and the line source,target or source,target,weight above them."
            )
    if "weight" in table and (not has_header or first in _UNNAMED) and _may_be_times(table["weight"]):
        raise InputError(
            f"The third column of {path} may hold times or weights. Name it in a header: source,target,time or "
            "source,target,weight."
        )
    return _edges(path, table.assign(**dict.fromkeys(times, "")))._replace(
        form=f"an edge list whose first line, {line}, is {'its header' if has_header else 'an edge'},"
    )


def _is_time(name: str, below: pd.Series) -> bool:
    """Whether the first line calls this column a time, and it holds numbers or dates."""
    return headers.is_time(name) and not below.empty and below.str.match(r"\d").all()


def _may_be_times(column: pd.Series) -> bool:
    """Whether a column without a name holds dates, years, Unix times, or whole numbers that only ever rise."""
    if column.str.match(_DATE).all():
        return True
    numbers = tables.as_numbers(column)
    rises = len(column) > 4 and numbers.is_monotonic_increasing and numbers.nunique() > 2 and not (numbers % 1).any()
    return rises or (numbers > _LARGEST_WEIGHT).all() or numbers.between(1900, 2100).all()


def _refuse_times_as_names(path: Path, table: pd.DataFrame) -> None:
    """Of three columns, the two ends of the edges share most names. Contact lists put a time before them."""

    def shared(one: pd.Series, other: pd.Series) -> float:
        names, other_names = set(one.unique()), set(other.unique())
        return len(names & other_names) / len(names | other_names)

    first, second, third = (tables.names(column) for _, column in table.items())
    for place, time, end, header in (
        ("first", first, second, "time,source,target"),
        ("second", second, first, "source,time,target"),
    ):
        # A weight may equal a node's number, but hardly any edge leads from a node to itself.
        are_ends = third.nunique() > 1 and (third != "").all() and (third == end).mean() < 0.05
        is_clock = are_ends and not shared(first, second) and _may_be_times(time)
        if time.str.match(_DATE).all() or is_clock or (are_ends and shared(end, third) > shared(first, second)):
            raise InputError(
                f"The {place} column of {path} may hold times, and not names. Name the columns in a header: {header} "
                "or source,target,weight."
            )


def _ends_in(header: list[str]) -> tuple[str, ...] | None:
    return next((pair for pair in _HEADERS if set(header).issuperset(pair)), None)


def _has_header(path: Path, rows: pd.DataFrame, hints: Hints) -> bool:
    """Whether a first line that names no known columns is a header all the same."""
    if rows.index[0] < 0 or hints.header is not None:
        return rows.index[0] < 0 or bool(hints.header)
    first, body = rows.iloc[0].tolist(), rows.iloc[1:]
    if not first[0] or body.empty:
        return not first[0]
    pair = tables.names(pd.Series(first[:2])).tolist()
    if len(hints.nodes):
        return not any(name in hints.nodes for name in pair) or (pair == ["0", "1"] and "0" not in hints.nodes)
    for place, cell in enumerate(first):
        is_word = cell not in tables.MISSING and tables.as_numbers(pd.Series([cell])).isna().all()
        column = body.iloc[:, place]
        tops_numbers = is_word and tables.as_numbers(column[~column.isin(tables.MISSING)]).notna().all()
        if tops_numbers and len(body) > 1 and not body.iloc[:, :2].isin(pair).any(axis=None):
            return True
    recurs = [any(tables.names(body.iloc[:, end]).eq(name).any() for end in (0, 1)) for name in pair]
    is_unnamed = [cell.lower() for cell in first] in [names[: len(first)] for names in _UNNAMED]
    if is_unnamed and pair != ["0", "1"] and not any(recurs):
        return True
    # pandas writes the header 0,1, and only with commas. Other numbers are no header.
    may_be_pandas = is_unnamed and not recurs[0] and unpacking.plain_name(path).suffix == ".csv"
    if may_be_pandas or not (any(recurs) or all(name.isdecimal() for name in pair)):
        raise InputError(
            f"The first line of {path}, {','.join(first[:2])}, may be a header or an edge. Give --header or "
            "--no-header, or begin the file with the line source,target."
        )
    return False


def _edges(path: Path, table: pd.DataFrame, directed: bool = False) -> Edges:
    """A row with one name is a node without an edge."""
    table = table.assign(**{end: tables.ids(path, _without_missing(table, end)) for end in _ENDS})
    single = (table[_ENDS] == "").any(axis=1)
    if "weight" in table:
        is_total = single & ~table["weight"].isin([*tables.MISSING, "0"])
        tables.refuse_rows(path, table["weight"], is_total, "empty in a row with one name. Is this row a total")
        table = table.assign(weight=tables.weights(path, table["weight"]))
    if "type" in table and table["type"].str.lower().isin(["directed", "undirected"]).all():
        directed, table = directed or table["type"].str.lower().eq("directed").all(), table.drop(columns="type")
    lone = table.loc[single, _ENDS].to_numpy(object).ravel()
    unused = [name for name in table if name not in _USED]
    return Edges(table[~single], directed, lone[lone != ""], _groups_in(table), "an edge list", unused)


def _without_missing(table: pd.DataFrame, end: str) -> pd.Series:
    """NA is an empty cell among numbers, or where it is all that its rows' other ends are ever linked to."""
    column, other = table[end], table[_ENDS[end == _ENDS[0]]]
    missing = column.isin(tables.MISSING[1:])
    if not missing.any():
        return column
    among_numbers = tables.as_numbers(column[~missing & (column != "")]).notna().all()
    linked = (
        table.loc[~missing, _ENDS].isin(other[missing].tolist()).any(axis=None) or other.isin(tables.MISSING[1:]).any()
    )
    return column.mask(missing, "") if among_numbers or not linked else column


def _groups_in(edges: pd.DataFrame) -> pd.Series:
    stated = [
        edges[[end, f"{end}_group"]].set_axis(["node", "group"], axis=1) for end in _ENDS if f"{end}_group" in edges
    ]
    if not stated:
        return pd.Series(dtype=object)
    rows = pd.concat(stated).query("group != '' and node != ''")
    groups = rows.assign(key=rows["group"].str.lower()).drop_duplicates(["node", "key"]).set_index("node")["group"]
    if groups.index.has_duplicates:
        node = groups.index[groups.index.duplicated()][0]
        raise InputError(f"Node {node} is in two groups, {' and '.join(groups[node])}.")
    return groups


def _matrix(rows: pd.DataFrame) -> pd.DataFrame | None:
    """The numbers by the nodes' names, if the cells are a square of them with or without names above and beside."""
    height, width = rows.shape
    if height not in (width, width + 1):
        return None
    top, side = (tables.names(line).tolist() for line in (rows.iloc[0], rows.iloc[:, 0]))
    if height == width + 1:
        square = rows.iloc[1:].set_axis(top, axis=0).set_axis(top, axis=1)
    elif (
        sorted(top[1:]) == sorted(side[1:]) and len(set(top[1:])) == width - 1 and (width > 3 or not top[0].isdecimal())
    ):
        square = rows.iloc[1:, 1:].set_axis(side[1:], axis=0).set_axis(top[1:], axis=1).loc[top[1:]]
    elif not top[0] or rows.index[0] < 0:
        # R numbers the rows or the columns, where a matrix has no names for them.
        names = side[1:] if top[1:] == [f"V{number}" for number in range(1, width)] else top[1:]
        square = rows.iloc[1:, 1:].set_axis(names, axis=0).set_axis(names, axis=1)
    else:
        square = rows.set_axis(map(str, range(width)), axis=0).set_axis(map(str, range(width)), axis=1)
    if square.index.has_duplicates:
        return None
    numbers = square.apply(lambda column: tables.as_numbers(column.mask(column.isin(tables.MISSING), "0")))
    # A few edges can look like a small square.
    is_telling = len(square) > 3 or not np.diag(numbers).any()
    return numbers if is_telling and numbers.notna().all(axis=None) else None


def of_matrix(path: Path, matrix: pd.DataFrame) -> Edges:
    """The agent of a row speaks to that of a column."""
    from scipy import sparse

    return of_sparse(path, sparse.coo_array(matrix.to_numpy(float)), matrix.index.to_numpy(object))


def of_sparse(path: Path, matrix: object, names: np.ndarray) -> Edges:
    """Unless it is symmetric, it is directed."""
    from scipy import sparse

    square = sparse.csr_array(matrix)
    if square.shape[0] != square.shape[1] or square.dtype.kind == "c":
        raise InputError(f"{path} is no square matrix of real numbers: its shape is {square.shape}.")
    directed = bool((square != square.T).nnz)
    entries = sparse.coo_array(square if directed else sparse.triu(square))
    table = pd.DataFrame(
        {"source": names[entries.row], "target": names[entries.col], "weight": entries.data.astype(float)}
    )
    return Edges(table, directed, names, pd.Series(dtype=object), "an adjacency matrix")
