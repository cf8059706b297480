import jax
import jax.numpy as jnp
import numpy as np
import pytest
from scipy import stats

from doxasim.netgen import Network
from doxasim.surrogate import bits, partners
from doxasim.surrogate.sharding import Adjacency

STAR = Network.from_edges(np.zeros(5, int), np.arange(1, 6), np.zeros(6))


def drawn(links):
    """(sweep, agent, partner)"""

    def one(sweep):
        return jnp.stack(partners.draw(links, bits.sweep_streams(jax.random.key(0), sweep), 6, 3), axis=1)

    return np.asarray(jax.vmap(one)(jnp.arange(6000)))


@pytest.mark.parametrize("links", [None, Adjacency(STAR.offsets, STAR.neighbours)], ids=["mixed", "star"])
def test_partners_are_different_neighbours_in_every_order_equally_often(links):
    triples, counts = np.unique(drawn(links)[:, 0], axis=0, return_counts=True)
    assert len(triples) == 5 * 4 * 3
    assert all(len({0, *triple}) == 4 for triple in triples)
    assert stats.chisquare(counts).pvalue > 0.001


def test_an_agent_with_too_few_neighbours_meets_only_itself():
    assert (drawn(Adjacency(STAR.offsets, STAR.neighbours))[:, 3] == 3).all()
