import networkx as nx
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import optimize, stats

from doxasim import InputError, api
from doxasim.netgen import RandomNetwork, named


def generate(agents, links, minority, homophily, seed=0):
    return RandomNetwork(agents, links, minority, homophily).generate(np.random.default_rng(seed))


def theory(minority, homophily):
    """The fixed point of the minority's share of degree: half its own links, half the links it draws."""

    def excess(share):
        from_minority = homophily * share / (homophily * share + (1 - homophily) * (1 - share))
        from_majority = (1 - homophily) * share / ((1 - homophily) * share + homophily * (1 - share))
        return (minority * (1 + from_minority) + (1 - minority) * from_majority) / 2 - share

    return optimize.brentq(excess, 1e-9, 1 - 1e-9)


@pytest.mark.slow
@pytest.mark.parametrize(("minority", "homophily"), [(0.2, 0.2), (0.2, 0.8), (0.1, 0.75), (0.3, 0.25)])
def test_minority_degree_share_follows_theory_at_a_million(minority, homophily):
    share = generate(10**6, 3, minority, homophily).summary()["minority_degree_share"]
    assert share == pytest.approx(theory(minority, homophily), abs=0.005)


@given(st.integers(1, 5), st.integers(1, 40), st.floats(0, 1), st.sampled_from([0, 1e-12, 0.3, 1]), st.integers(0, 99))
def test_every_recipe_gives_a_simple_connected_graph(links, more, minority, homophily, seed):
    network = generate(links + more, links, minority, homophily, seed)
    graph = network.to_networkx()
    assert graph.number_of_edges() == links * more == network.summary()["edges"]
    assert nx.is_connected(graph)
    assert nx.number_of_selfloops(graph) == 0
    assert network.group.sum() == round(minority * (links + more))


def plain_cross_edges(group, links, homophily, rng):
    degree, crossing = np.zeros(len(group)), 0
    for agent in range(links, len(group)):
        weight = degree[:agent] * np.where(group[:agent] == group[agent], homophily, 1 - homophily)
        targets = np.arange(links) if agent == links else rng.choice(agent, links, False, weight / weight.sum())
        degree[targets] += 1
        degree[agent] = links
        crossing += (group[targets] != group[agent]).sum()
    return crossing, degree.max()


@pytest.mark.slow
def test_matches_the_plain_definition_on_small_graphs():
    rng = np.random.default_rng(0)
    fast = [generate(20, 3, 0.3, 0.85, seed) for seed in range(600)]
    plain = np.array([plain_cross_edges(network.group, 3, 0.85, rng) for network in fast])
    ours = np.array([(network.summary()["cross_edges"], network.degree.max()) for network in fast])
    assert (stats.ttest_rel(ours, plain).pvalue > 0.001).all()


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"agents": 3}, "more agents than links"),
        ({"agents": 100, "homophily": float("nan")}, "homophily must be"),
        ({"agents": 100, "minority": 1.5}, "minority must be"),
        ({"agents": 10**12}, "GB of memory"),
    ],
)
def test_bad_recipes_are_refused(options, cause):
    with pytest.raises(InputError, match=cause):
        api.network(**options)


@pytest.mark.parametrize("suffix", [".csv", ".nc"])
def test_a_saved_network_keeps_its_edges_and_groups(tmp_path, suffix):
    path = tmp_path / f"network{suffix}"
    made = nx.relabel_nodes(api.to_networkx(api.network(agents=60, output=path)), str)
    assert nx.utils.graphs_equal(made, nx.relabel_nodes(api.to_networkx(path), str))


def test_a_users_graph_keeps_names_and_reports_what_it_drops():
    graph = nx.MultiGraph([("007", "7"), ("7", "007"), ("3", "3"), ("7", "bob")])
    network, notices = named.build(named.from_networkx(graph))
    assert sorted(map(sorted, network.to_networkx().edges)) == [["007", "7"], ["7", "bob"]]
    assert [notice.text[:9] for notice in notices] == ["1 edges f", "1 repeate", "1 nodes h"]
