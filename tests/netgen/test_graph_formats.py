"""Random graphs are written by other libraries, and read back."""

import gzip

import networkx as nx
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.io import mmwrite

from doxasim import InputError, api

NUMBERS = st.integers(1, 30).map(str)
WORDS = st.sampled_from(["ann", "Bob", "007", "7", "Zoë", "van Dyke", "a,b", "x;y", "#tag", "<b>", "=1", "3.10", "3.1"])


def graphs(names):
    return st.lists(st.lists(names, min_size=2, max_size=2, unique=True), min_size=4, max_size=20).map(nx.Graph)


def listed(graph):
    return nx.to_pandas_edgelist(graph)


def snap(graph, path):
    lines = f"# Nodes: {len(graph)} Edges: {graph.size()}\n# FromNodeId\tToNodeId\n"
    path.write_bytes(gzip.compress((lines + "".join(f"{a}\t{b}\n" for a, b in graph.edges)).encode()))


OF_WORDS = {
    "plain.csv": lambda graph, path: listed(graph).to_csv(path, index=False),
    "indexed.csv": lambda graph, path: listed(graph).to_csv(path),
    "excel.csv": lambda graph, path: listed(graph).to_csv(path, sep=";", index=False, encoding="utf-8-sig"),
    "packed.csv.gz": lambda graph, path: listed(graph).to_csv(path, index=False),
    "g.parquet": lambda graph, path: listed(graph).to_parquet(path),
    "g.graphml": nx.write_graphml,
    "g.gml": nx.write_gml,
    "g.gexf": nx.write_gexf,
    "g.net": nx.write_pajek,
    "matrix.csv": lambda graph, path: nx.to_pandas_adjacency(graph).to_csv(path),
}
OF_NUMBERS = {
    "g.xlsx": lambda graph, path: listed(graph).astype(int).to_excel(path, index=False),
    "g.edgelist": nx.write_edgelist,
    "g.adjlist": nx.write_adjlist,
    "snap.txt.gz": snap,
    "out.konect": lambda graph, path: path.write_text("% sym unweighted\n" + "\n".join(map(" ".join, graph.edges))),
}


@pytest.mark.slow
@pytest.mark.parametrize("name", OF_WORDS | OF_NUMBERS)
@settings(max_examples=12)
@given(data=st.data())
def test_a_graph_comes_back_with_its_names(name, data, tmp_path_factory):
    graph, path = data.draw(graphs(WORDS if name in OF_WORDS else NUMBERS)), tmp_path_factory.mktemp("g") / name
    (OF_WORDS | OF_NUMBERS)[name](graph, path)
    assert nx.utils.edges_equal(api.to_networkx(path).edges, graph.edges)


@pytest.mark.slow
@given(graphs(NUMBERS))
def test_matrices_and_frames_come_back(tmp_path_factory, graph):
    matrix, path = nx.to_scipy_sparse_array(graph), tmp_path_factory.mktemp("g") / "g.mtx"
    mmwrite(path, matrix)
    for source, first in (path, 1), (matrix, 0):
        numbered = nx.relabel_nodes(nx.convert_node_labels_to_integers(graph, first), str)
        assert nx.utils.edges_equal(api.to_networkx(source).edges, numbered.edges)
    for frame in listed(graph), nx.to_pandas_adjacency(graph), pd.DataFrame(list(graph.edges)):
        assert nx.utils.edges_equal(api.to_networkx(frame).edges, graph.edges)


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("target,weight\nann,1\nbo,2\ncy,4\n", "names the ends of its edges"),
        (",a,b,c\na,0,1,1\nb,1,0,1\nc,1,1,0\nd,0,0,2\n", "no square of numbers"),
        (",a,b,c,d\na,0,1,1,n/a\nb,1,0,1,0\nc,1,1,0,2\nd,0,0,2,0\n", "no square of numbers"),
    ],
)
def test_a_table_that_lost_a_column_or_a_number_is_not_read_as_another_graph(text, cause, tmp_path):
    (tmp_path / "g.csv").write_text(text)
    with pytest.raises(InputError, match=cause):
        api.to_networkx(tmp_path / "g.csv")


def test_a_line_of_column_names_below_snaps_comments_is_no_edge(tmp_path):
    (tmp_path / "g.txt").write_text("# Nodes: 3 Edges: 2\nFromNodeId\tToNodeId\n0\t1\n1\t2\n")
    assert sorted(api.to_networkx(tmp_path / "g.txt")) == ["0", "1", "2"]
