import networkx as nx
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from doxasim.netgen import families


def distinct(ends):
    pairs = {frozenset(pair) for pair in ends.T.tolist()}
    assert len(pairs) == ends.shape[1]
    assert all(len(pair) == 2 for pair in pairs)
    return len(pairs)


@pytest.mark.parametrize("agents", [2, 3, 8, 9])
def test_all_pairs_can_be_drawn(agents):
    pairs = agents * (agents - 1) // 2
    assert distinct(families.random_pairs(agents, pairs, np.random.default_rng(0))) == pairs


def test_blocks_have_their_chances():
    sizes, chances = np.array([300, 200, 1]), np.array([[0.2, 0.05, 1], [0.05, 0.4, 0], [1, 0, 1]])
    ends = families.blocks(sizes, chances, np.random.default_rng(0))
    distinct(ends)
    found = np.zeros((3, 3))
    np.add.at(found, tuple(np.repeat([0, 1, 2], sizes)[ends]), 1)
    assert found == pytest.approx(np.array([[8970, 3000, 300], [0, 7960, 0], [0, 0, 0]]), rel=0.05)


@given(st.integers(1, 4), st.integers(1, 12), st.floats(0, 1), st.integers(0, 99))
def test_a_small_world_keeps_its_edges(links, more, rewiring, seed):
    agents = 2 * links + more
    assert distinct(families.small_world(agents, links, rewiring, np.random.default_rng(seed))) == agents * links


@pytest.mark.parametrize("rewiring", [0, 0.1, 0.5])
def test_a_small_world_is_as_clustered_as_that_of_networkx(rewiring):
    ours = nx.Graph(families.small_world(3000, 3, rewiring, np.random.default_rng(0)).T.tolist())
    theirs = nx.watts_strogatz_graph(3000, 6, rewiring, seed=0)
    assert nx.transitivity(ours) == pytest.approx(nx.transitivity(theirs), abs=0.015)
