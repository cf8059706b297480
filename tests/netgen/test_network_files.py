import json

import networkx as nx
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from doxasim import InputError, api
from doxasim.netgen import network_files
from doxasim.records import files
from doxasim.scales.scale import DEBATE_SCALE

EDGES = "source,target\nalice,bob\n007,7\nbob,007\nZoë,7\n"
OPINIONS = "node,opinion\n7,6\nbob,2\nZoë,5\nalice,0\n007,3\n"
START = {"7": 6, "bob": 2, "Zoë": 5, "alice": 0, "007": 3}
SAVINGS = {
    "plain": lambda text: text,
    "a spreadsheet's": lambda text: "\ufeff" + text.replace(",", ";").replace("\n", ";\r\n") + ";;\r\n",
    "titled": lambda text: "My friends\n" + text,
    "tabs": lambda text: text.replace(",", "\t"),
    "quoted": lambda text: '"' + text.replace(",", '","').replace("\n", '"\n"')[:-1],
    "loose": lambda text: "\n" + text.replace(",", ", ").replace("source", "Source").replace("node", "NODE") + "\n\n",
}


def society(folder, edges=EDGES, opinions=OPINIONS, names=("edges.csv", "opinions.csv"), **options):
    paths = [folder / name for name in names]
    for path, text in zip(paths, (edges, opinions), strict=True):
        path.write_bytes(text.encode())
    return api.Society(network=paths[0], opinions=paths[1], **options)


def read(*texts, **options):
    """Each agent's start by its name, and a hash of all that a forecast takes from the files."""
    scenario, _ = society(*texts, **options).scenario(DEBATE_SCALE)
    return dict(zip(scenario.agent_names, scenario.opinions, strict=True)), scenario.fingerprint


@pytest.mark.parametrize("saved", SAVINGS.values(), ids=SAVINGS)
def test_files_as_people_save_them_keep_names_and_match_by_name(tmp_path, saved):
    assert read(tmp_path, saved(EDGES), saved(OPINIONS)) == (START, read(tmp_path)[1])


def test_the_authors_graphs_and_agents_are_read(tmp_path):
    agents = json.dumps([{"name": name, "status": status, "llm_name": "x"} for name, status in START.items()])
    assert read(tmp_path, EDGES.partition("\n")[2], agents, ("graph.csv", "agents_0.json")) == read(tmp_path)


@pytest.mark.slow
def test_lone_nodes_loops_and_repeats_are_counted(tmp_path):
    given = society(tmp_path, EDGES + "3,3\nbob,alice\n", OPINIONS + "3,1\nhermit,4\n")
    run = api.simulate("llama3.1", **given, sweeps=5, draws=3, history=True)
    assert run["opinions"][0, 0].to_series().to_dict() == START | {"3": 1, "hermit": 4}
    assert (run["opinions"].sel(agent=["3", "hermit"]) == [1, 4]).all()
    notices = " ".join(files.get(run, "notices"))
    for text in "1 edges from a node to itself", "1 repeated", "1 nodes have no neighbour", "such as hermit":
        assert text in notices


@pytest.mark.parametrize(
    ("edges", "opinions", "cause"),
    [
        (EDGES, OPINIONS.replace("bob,2\n", ""), "lack the node bob"),
        (EDGES, OPINIONS.replace("bob,2", "bob,7"), "row 3: opinion is '7'"),
        (EDGES, OPINIONS.replace("bob,2", "bob,2.5"), "row 3: opinion is '2.5'"),
        (EDGES, OPINIONS + "bob,3\n", "row 7.*listed once"),
        ("source,target,weight\nalice,bob,2\n7,bob,-1\n", OPINIONS, "row 3: weight is '-1'"),
        ("", OPINIONS, "edges.csv"),
    ],
)
def test_bad_files_are_named(tmp_path, edges, opinions, cause):
    with pytest.raises(InputError, match=cause):
        read(tmp_path, edges, opinions)


def test_start_opinions_are_never_renumbered(tmp_path):
    with pytest.raises(InputError, match=r"0\.\.6 and 1\.\.7.*write 1 as 0, 2 as 1"):
        read(tmp_path, "a,b\n", "node,opinion\na,1\nb,7\n", scale="1..7")
    assert read(tmp_path, "a,b\n", "node,opinion\na,1\nb,6\n", scale="0..6")[0] == {"a": 1, "b": 6}


def test_graphml_and_directed_graphs_are_read_both_ways(tmp_path):
    graph = nx.DiGraph([line.split(",") for line in EDGES.split()[1:]])
    nx.write_graphml(graph, tmp_path / "graph.graphml")
    for source in graph, tmp_path / "graph.graphml":
        network, notices = network_files.load(source)
        assert nx.utils.edges_equal(network.to_networkx().edges, graph.to_undirected().edges)
        assert notices[0].code == "directed"


@pytest.mark.slow
@pytest.mark.parametrize("family", ["erdos-renyi", "small-world", "block"])
def test_other_families_have_the_asked_density_and_minority(family):
    network = api.network(agents=500, links=4, minority=0.2, family=family)
    assert network.attrs["edges"] == pytest.approx(2000, rel=0.08)
    assert network["group"].sum() == 100
    assert np.isfinite(api.simulate("llama3.1", agents=50, family=family, sweeps=2, draws=3)["shares"]).all()


@pytest.mark.slow
@given(
    st.lists(
        st.lists(
            st.text('ab07é,;" ', min_size=1, max_size=3).filter(lambda name: name == name.strip()),
            min_size=2,
            max_size=2,
            unique=True,
        ),
        min_size=1,
        max_size=8,
    )
)
def test_any_names_survive_an_edge_list(tmp_path_factory, edges):
    path, graph = tmp_path_factory.mktemp("edges") / "edges.csv", nx.Graph(edges)
    network, _ = network_files.load(graph)
    network_files.save(network, network.to_dataset(), path)
    assert nx.utils.edges_equal(api.to_networkx(path).edges, graph.edges)
