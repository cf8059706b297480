"""The files in inputs/ are as other programs save them. Each is read rightly, or refused with the option to give."""

import gzip
import zipfile
from pathlib import Path

import networkx as nx
import pandas as pd
import pytest

from doxasim import InputError, api
from doxasim.importers import unpacking
from doxasim.records import files

INPUTS = Path(__file__).parent / "inputs"
MEANT = nx.Graph([(1, 2), (1, 3), (2, 3), (3, 4), (4, 5), (5, 6), (4, 6), (6, 7)])
GRAPHS = (
    "pd_float.csv comma_space.txt snap_musae.csv nx_w.edgelist konect.txt out.konect snap.tsv snap.txt.gz comma.txt "
    "r_v1v2.csv g.gml g.gexf g.net mm.mtx adjmat.csv r_naw.csv"
)


@pytest.mark.parametrize("name", GRAPHS.split())
def test_a_graph_is_read_as_it_was_meant(name):
    assert nx.is_isomorphic(api.to_networkx(INPUTS / name), MEANT)


def test_rs_missing_ends_are_nodes_without_an_edge():
    graph = api.to_networkx(INPUTS / "r_na.csv")
    assert (len(graph), graph.size(), sorted(nx.isolates(graph))) == (9, 8, ["8", "9"])


def test_a_first_line_that_may_be_an_edge_is_settled_by_the_user():
    with pytest.raises(InputError, match="--header or --no-header"):
        api.to_networkx(INPUTS / "pd_01.csv")
    sizes = [api.to_networkx(INPUTS / "pd_01.csv", header=header).size() for header in (True, False)]
    assert sizes == [8, 9]


def test_a_name_may_begin_with_a_hash():
    graph = api.to_networkx(INPUTS / "hash.txt")
    assert (set(graph), graph.size()) == ({"#climate", "#energy", "ann", "bob", "cy"}, 5)


@pytest.mark.slow
def test_graphml_has_defaults_and_igraphs_names():
    labels = dict(api.to_networkx(INPUTS / "default.graphml").nodes(data="group"))
    assert labels == {"a": "left", "b": "right", "c": "right"}
    run = api.simulate("llama3.1", network=INPUTS / "ig.graphml", opinions=INPUTS / "ig_op.csv", sweeps=1, draws=1)
    first = api.table(run, "agents").set_index("agent")["first_opinion"]
    assert first.to_dict() == pd.read_csv(INPUTS / "ig_op.csv").set_index("node")["opinion"].to_dict()


def test_an_edge_list_keeps_the_agents_without_a_neighbour(tmp_path):
    api.network(agents=60, links=1, family="erdos-renyi", output=tmp_path / "x.csv")
    graph = api.to_networkx(tmp_path / "x.csv")
    assert len(graph) == 60
    assert nx.number_of_isolates(graph) > 0


@pytest.mark.parametrize(
    ("name", "ours", "theirs"),
    [("run_id", "run", "run_id"), ("frame", "framing", "frame"), ("neighborhood", "neighbourhood", "neighborhood")],
)
def test_a_near_miss_is_refused_until_it_is_mapped(name, ours, theirs):
    with pytest.raises(InputError, match=f"--column {ours}={theirs}"):
        api.import_data(INPUTS / f"{name}.csv")
    assert not files.get(api.import_data(INPUTS / f"{name}.csv", columns={ours: theirs}), "unused_columns")


def test_versions_stay_apart():
    assert set(api.import_data(INPUTS / "model310.csv")["model"].values) == {"3.1", "3.10"}


def test_rs_missing_opinion_is_a_failed_probe():
    assert (~api.import_data(INPUTS / "r_dyad_na.csv")["complete"]).sum() == 1


@pytest.mark.parametrize("top", ["", "sep=;\n", "Exported on;2024-05-01\nBy;the lab\n\n"])
def test_lines_above_the_header_change_nothing(top, tmp_path):
    title, blank, *rows = (INPUTS / "dyads_title_rows.csv").read_text().splitlines(keepends=True)
    (tmp_path / "clean.csv").write_text("".join(rows))
    (tmp_path / "topped.csv").write_text(
        top + "".join(rows).replace(",", ";") if top else title + blank + "".join(rows)
    )
    clean, topped = (api.import_data(tmp_path / name) for name in ("clean.csv", "topped.csv"))
    assert topped.equals(clean)


@pytest.mark.slow
def test_an_import_says_what_it_understood():
    frame = pd.read_csv(INPUTS / "model310.csv").assign(latency=lambda rows: rows.index * 0.37)
    data = api.import_data(frame)
    assert (data.attrs["rows"], files.get(data, "unused_columns")) == (len(frame), ["latency"])
    run = api.simulate("llama3.1", network=INPUTS / "g.gml", start=[1] * 7, sweeps=1, draws=1)
    assert "GML with 7 agents and 8 undirected edges" in run.attrs["understood"]


def test_a_file_that_unpacks_past_the_limit_is_refused(tmp_path, monkeypatch):
    monkeypatch.setattr(unpacking, "MOST_UNPACKED", 10**5)
    (tmp_path / "large.csv.gz").write_bytes(gzip.compress(b"1,2\n" * 10**5))
    with zipfile.ZipFile(tmp_path / "large.xlsx", "w", zipfile.ZIP_DEFLATED) as book:
        book.writestr("xl/worksheets/sheet1.xml", " " * 10**6)
    for name in "large.csv.gz", "large.xlsx":
        for reader in api.import_data, api.to_networkx:
            with pytest.raises(InputError, match="unpacks to over"):
                reader(tmp_path / name)


@pytest.mark.parametrize("name", ["d.csv.gz", "d.xlsx", "d.parquet"])
def test_a_file_that_is_cut_off_is_refused(name, tmp_path):
    frame, path = pd.read_csv(INPUTS / "model310.csv"), tmp_path / name
    {".gz": frame.to_csv, ".xlsx": frame.to_excel, ".parquet": frame.to_parquet}[path.suffix](path)
    path.write_bytes(path.read_bytes()[:-40])
    with pytest.raises(InputError, match="not a whole"):
        api.import_data(path)


@pytest.mark.slow
def test_arguments_of_other_types_work_or_are_refused():
    run = api.simulate("llama3.1", opinions=pd.Series([0, 6, 3]).to_numpy(), sweeps=1, draws=1, history=True)
    assert run["opinions"][0, 0].values.tolist() == [0, 6, 3]
    for wrong in {"committed": ["ann"], "committed_opinion": 0}, {"topic": ["a", "b"]}:
        with pytest.raises(InputError, match=next(iter(wrong))):
            api.simulate("llama3.1", agents=10, **wrong)


@pytest.mark.parametrize(
    ("name", "text", "cause"),
    [
        ("g.edgelist", "Ann Agent 3\nBo Agent 2\nAnn Bo\n", "a name with a space"),
        ("g.dot", "graph {\n a -- b;\n}\n", "Save it as GraphML"),
    ],
)
def test_a_graph_that_would_be_misread_is_refused(name, text, cause, tmp_path):
    (tmp_path / name).write_text(text)
    with pytest.raises(InputError, match=cause):
        api.to_networkx(tmp_path / name)


def test_names_with_spaces_survive_tabs_and_a_word_that_heads_columns(tmp_path):
    graph = nx.path_graph(["Ann Lee", "Team 5 to 6", "Bo Ek", "Cy"])
    nx.write_adjlist(graph, tmp_path / "g.adjlist", delimiter="\t")
    nx.to_pandas_adjacency(graph).to_csv(tmp_path / "g.csv")
    for name in "g.adjlist", "g.csv":
        assert nx.utils.edges_equal(api.to_networkx(tmp_path / name).edges, graph.edges)
