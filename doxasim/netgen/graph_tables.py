"""Reads edge lists, as SNAP, KONECT, networkx, R and pandas write them, and adjacency matrices.

A header such as source,target settles what each column is. Without one, a file that could be read in two ways is
refused, with the header or the option that would settle it.
"""

import re
from collections.abc import Collection, Sequence
from pathlib import Path

import numpy as np
import pandas as pd

from doxasim.errors import InputError
from doxasim.importers import cells, headers, tables, unpacking
from doxasim.netgen import named
from doxasim.netgen.named import Edges
from doxasim.notices import log

_ENDS = ["source", "target"]
_BY_PLACE = [*_ENDS, "weight"]
_DIRECTED = ("speaker", "listener")
_HEADERS = [_DIRECTED, tuple(_ENDS), ("from", "to"), ("src", "dst"), ("ego", "alter"), ("sender", "receiver")]
_HEADERS += [("node1", "node2"), ("node_1", "node_2"), ("id_1", "id_2"), ("src", "tgt"), ("source_id", "target_id")]
_KNOWN = {"weight", *(name for pair in _HEADERS for name in pair)}
# The names that R and pandas give to columns that have none.
_UNNAMED = r"(v|x|var)[123]|freq|[012]"
_TOP_COMMENTS = re.compile(r"(?:[ \t]*(?:(?:%|#(?=[\s#])).*)?\n)*")
_COMMENT = re.compile(r"(?m)^[ \t]*(%|#(?=[\s#]|$)).*|[ \t]#[ \t].*")
_NETWORKX_ATTRIBUTES = re.compile(r"(?m)[ \t,;]\{(?:.*'weight': (?:np\.\w+\()?([^,)}]+))?.*\}[ \t]*$")
_DATE = r"\d{1,4}[-/.]\w{1,3}[-/.]\d{2,4}(\D|$)|\d{1,2}:\d\d"
_LARGEST_WEIGHT = 10**7


def read(path: Path, header: bool | None, nodes: Collection[str]) -> Edges:
    """Read a file of edges or a matrix. The comments at its top may name its columns, or say that it is directed."""
    suffix = unpacking.plain_name(path).suffix
    if suffix in (*cells.WORKBOOKS, *cells.PARQUET):
        return from_cells(path, cells.read(path, _KNOWN), header, nodes)
    text = unpacking.text(path)
    top = _TOP_COMMENTS.findall(text, endpos=100_000)[0]
    text = "\n" * top.count("\n") + text[len(top) :]
    if suffix != ".csv" and ("#" in text or "%" in text):
        text = _without_comments(path, text)
    stated = re.findall(r"\w+", top.strip().rpartition("\n")[2].lower())
    if "{" in text[:1000] and "ImportId" not in text:
        text, weighted = _NETWORKX_ATTRIBUTES.subn(lambda found: found[0][0] + (found[1] or "1"), text)
        stated = _BY_PLACE if weighted else stated
    rows = cells.from_text(path, text, _KNOWN)
    if konect := re.match(r"\s*%\s*(sym|asym|bip)\b", top):
        # A fourth column has times, and the two sides of a bipartite graph are numbered apart.
        table = rows.iloc[:, :3].set_axis(_BY_PLACE[: rows.shape[1]], axis=1)
        if konect[1] == "bip":
            table = table.assign(source="left " + table["source"], target="right " + table["target"])
        return _edges(path, table, konect[1] == "asym", "a KONECT edge list")
    if len(stated) == rows.shape[1] and _ends_in(stated):
        rows = pd.concat([pd.DataFrame([stated], [-1], rows.columns), rows])
    edges = from_cells(path, rows, header, nodes)
    return edges._replace(directed=edges.directed or bool(re.search(r"(?m)^#\s*Directed\b", top)))


def _without_comments(path: Path, text: str) -> str:
    """Blank out the comments. A # that stands alone begins one, but a # that begins a word may begin a name."""
    text = _COMMENT.sub("", text)
    if re.search(r"(?m)^[^\s,;]+[ \t,;]+#\S", text):
        return text
    plain = re.sub(r"(?m)^[ \t]*#.*", "", text)
    for line in re.finditer(r"(?m)^[ \t]*#[^\d\s,;][^\s,;]*[ \t,;]+([^\s,;]+)([ \t,;]+\S+)?[ \t]*$", text):
        if re.search(rf"(?m)(^|[\s,;]){re.escape(line[1])}($|[\s,;])", plain):
            raise InputError(
                f"In {path}, the line {line[0][:40]} may be a comment or an edge. If it is a comment, put a space "
                "after the #. If not, give the file the suffix .csv."
            )
    return plain


def from_cells(path: Path, rows: pd.DataFrame, header: bool | None, nodes: Collection[str]) -> Edges:
    """Read raw cells as an edge list with a known header, or else as a matrix, or else by column position."""
    titles = len(rows) - len(body := tables.from_header(rows, _KNOWN))
    if body.shape[1] < 2:
        raise InputError(f"{path} is no edge list: each line needs two names.")
    first = [headers.column_name(cell) for cell in body.iloc[0]]
    if (ends := _ends_in(first)) and (header is not False or body.index[0] < 0):
        table = tables.named_by_header(path, body)
        log(tables.header_notices(path, table))
        return _edges(path, table.rename(columns=dict(zip(ends, _ENDS, strict=True))), ends == _DIRECTED)
    if (matrix := _matrix(body)) is not None:
        return named.from_matrix(path, matrix.to_numpy(float), matrix.index)
    if not first[0] and any(not name.isdecimal() and name in body.iloc[1:, 0].values for name in body.iloc[0, 1:]):
        raise InputError(f"{path} has the same names above and beside its cells, but these are no square of numbers.")

    has_header = _has_header(path, body, header, nodes)
    if titles and not has_header and rows.index[titles] == rows.index[titles - 1] + 1:
        raise InputError(f"The first line of {path} may be a title or a node. Put source,target above the edges.")
    table = tables.below_header(body).set_axis(first, axis=1) if has_header else body.rename(columns=lambda _: "0")
    role = "its header" if has_header else "an edge"
    form = f"an edge list whose first line, {','.join(body.iloc[0])}, is {role},"
    return _edges(path, _named_by_place(path, table), False, form)


def _ends_in(header: Sequence[str]) -> tuple[str, ...] | None:
    """Return the names of the two columns that hold the edges' ends, if the header has a known pair."""
    return next((pair for pair in _HEADERS if set(header).issuperset(pair)), None)


def _has_header(path: Path, rows: pd.DataFrame, header: bool | None, nodes: Collection[str]) -> bool:
    """Say whether a first line that names no known columns is a header all the same."""
    if rows.index[0] < 0 or header is not None:
        return rows.index[0] < 0 or bool(header)
    first, body = rows.iloc[0], rows.iloc[1:]
    pair = tables.names(first[:2]).tolist()
    others = nodes if len(nodes) else {name for end in body.columns[:2] for name in tables.names(body[end])}
    are_numbers = all(name.isdecimal() for name in pair)
    # pandas writes the header 0,1, and only with commas. Other numbers are no header.
    counts_columns = first.tolist() == list(map(str, range(len(first)))) and "0" not in others
    may_be_pandas = counts_columns and (len(nodes) or unpacking.plain_name(path).suffix == ".csv")
    recurs = any(name in others for name in pair) and not may_be_pandas
    if pair[0] and (body.empty or recurs):
        return False
    numeric = (rows.isin(tables.MISSING) | rows.apply(tables.as_numbers).notna()).to_numpy()
    word_tops_numbers = (~numeric[0] & numeric[1:].all(axis=0)).any() and len(body) > 1
    if are_numbers and not (may_be_pandas or word_tops_numbers):
        return False
    is_from_r = not are_numbers and first.str.fullmatch(_UNNAMED, case=False).all()
    names_a_time = any(map(headers.is_time, first.str.lower()))
    if not pair[0] or len(nodes) or word_tops_numbers or is_from_r or names_a_time:
        return True
    raise InputError(
        f"The first line of {path}, {','.join(first[:2])}, may be a header or an edge. Give --header or "
        "--no-header, or begin the file with the line source,target."
    )


def _named_by_place(path: Path, table: pd.DataFrame) -> pd.DataFrame:
    """Name the columns source, target and perhaps weight by position, skipping row names and time columns."""
    times = [name for name, column in table.items() if headers.is_time(name) and column.str.match(r"\d").all()]
    kept = table.drop(columns=[*times, *([""] if table.columns[0] == "" else [])])
    if not 2 <= kept.shape[1] <= 3 or "weight" in kept.columns[:2]:
        raise InputError(f"{path} needs a header that names the ends of its edges, as in time,source,target,weight.")
    third = ["weight" if re.fullmatch(_UNNAMED, name) else name for name in kept.columns[2:]]
    is_guessed, kept = third != list(kept.columns[2:]), kept.set_axis([*_ENDS, *third], axis=1)
    if third and (place := _place_of_times(kept, is_guessed)):
        raise InputError(
            f"The {place} column of {path} may hold times. Name the columns in a header, such as time,source,target "
            "or source,target,time or source,target,weight."
        )
    if is_guessed and (kept["weight"] == "").any():
        tables.refuse_rows(path, kept["target"], kept["target"] == "", "a name. Give an adjacency list as .adjlist")
        is_split = tables.as_numbers(kept["target"]).isna() & (kept["weight"] != "")
        if is_split.any() and unpacking.plain_name(path).suffix != ".csv":
            raise InputError(
                f"{path}, row {is_split.idxmax()} may end in a weight, or hold a name with a space. Put commas between "
                "the cells, and the line source,target or source,target,weight above them."
            )
    return kept.assign(**dict.fromkeys(times, ""))


def _place_of_times(table: pd.DataFrame, third_is_unnamed: bool) -> str | None:
    """Say which of three columns may hold times, if any. The two with the edges' ends share most of their names."""

    def shared(one: pd.Series, other: pd.Series) -> float:
        """Return the Jaccard similarity of the two columns' sets of values."""
        names, other_names = set(one.unique()), set(other.unique())
        return len(names & other_names) / len(names | other_names)

    first, second, third = (tables.names(column) for _, column in table.items())
    for place, time, end in ("first", first, second), ("second", second, first):
        # A weight may equal a node's number, but hardly any edge leads from a node to itself.
        are_ends = third.nunique() > 1 and (third != "").all() and (third == end).mean() < 0.05
        is_clock = are_ends and not shared(first, second) and _may_be_times(time)
        if time.str.match(_DATE).all() or is_clock or (are_ends and shared(end, third) > shared(first, second)):
            return place
    return "third" if third_is_unnamed and _may_be_times(table["weight"]) else None


def _may_be_times(column: pd.Series) -> bool:
    """Say whether a column holds dates, years, Unix times, or whole numbers that only ever rise."""
    numbers = tables.as_numbers(column)
    rises = len(column) > 4 and numbers.is_monotonic_increasing and numbers.nunique() > 2 and not (numbers % 1).any()
    are_dates = column.str.match(_DATE).all() or numbers.between(1900, 2100).all()
    return are_dates or rises or (numbers > _LARGEST_WEIGHT).all()


def _edges(path: Path, table: pd.DataFrame, directed: bool, form: str = "an edge list") -> Edges:
    """Read a table whose columns have their final names. A row with one name is a node without an edge."""
    table = table.assign(**{end: tables.ids(path, _without_missing(table, end)) for end in _ENDS})
    single = (table[_ENDS] == "").any(axis=1)
    if "weight" in table:
        is_total = single & ~table["weight"].isin([*tables.MISSING, "0"])
        tables.refuse_rows(path, table["weight"], is_total, "empty in a row with one name. Is this row a total")
        table = table.assign(weight=tables.weights(path, table["weight"]))
    if "type" in table and table["type"].str.lower().isin(["directed", "undirected"]).all():
        directed, table = directed or table["type"].str.lower().eq("directed").all(), table.drop(columns="type")
    lone = table.loc[single, _ENDS].to_numpy(object).ravel()
    unused = [name for name in table if name not in (*_BY_PLACE, "source_group", "target_group")]
    return Edges(table[~single], directed, lone[lone != ""], form, _groups(table), unused)


def _without_missing(table: pd.DataFrame, end: str) -> pd.Series:
    """Blank out NA at one end, if it stands among numbers or is the only neighbour of each node that it is tied to."""
    column, other = table[end], table[_ENDS[end == _ENDS[0]]]
    missing = column.isin(tables.MISSING[1:])
    if not missing.any():
        return column
    among_numbers = tables.as_numbers(column[~missing & (column != "")]).notna().all()
    has_other_ties = table.loc[~missing, _ENDS].isin(other[missing].tolist()).any(axis=None)
    is_name = has_other_ties or other.isin(tables.MISSING[1:]).any()
    return column.mask(missing, "") if among_numbers or not is_name else column


def _groups(table: pd.DataFrame) -> pd.Series | None:
    """Return each node's group from the columns source_group and target_group, if there are any."""
    stated = [table[f"{end}_group"].set_axis(table[end]) for end in _ENDS if f"{end}_group" in table]
    if not stated:
        return None
    rows = pd.concat(stated).rename("group").rename_axis("node").reset_index().query("group != '' and node != ''")
    groups = rows.assign(key=rows["group"].str.lower()).drop_duplicates(["node", "key"]).set_index("node")["group"]
    for node in groups.index[groups.index.duplicated()]:
        raise InputError(f"Node {node} is in two groups, {' and '.join(groups[node])}.")
    return groups if len(groups) else None


def _matrix(rows: pd.DataFrame) -> pd.DataFrame | None:
    """Return the cells as an adjacency matrix indexed by node name, or None if they are not clearly one."""
    height, width = rows.shape
    if height not in (width, width + 1):
        return None
    (corner, *top), (_, *side) = (tables.names(line).tolist() for line in (rows.iloc[0], rows.iloc[:, 0]))
    if height == width + 1:
        square = rows.iloc[1:].set_axis([corner, *top])
    elif sorted(top) == sorted(side) and len(set(top)) == len(top) and (width > 3 or not corner.isdecimal()):
        square = rows.iloc[1:, 1:].set_axis(side).loc[top]
    elif not corner or rows.index[0] < 0:
        # R numbers the rows or the columns, where a matrix has no names for them.
        square = rows.iloc[1:, 1:].set_axis(side if top == [f"V{number}" for number in range(1, width)] else top)
    else:
        square = rows.set_axis(map(str, range(width)))
    numbers = square.mask(square.isin(tables.MISSING), "0").apply(tables.as_numbers)
    # A few edges can look like a small square.
    is_telling = square.index.is_unique and (len(square) > 3 or not np.diag(numbers).any())
    return numbers if is_telling and numbers.notna().all(axis=None) else None
