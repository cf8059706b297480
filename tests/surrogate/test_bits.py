import jax
import jax.numpy as jnp
import numpy as np
import pytest
from scipy import stats

from doxasim.surrogate import bits, stepwise


def streams(sweeps, seed=0):
    return jax.vmap(lambda sweep: bits.sweep_streams(jax.random.key(seed), sweep))(jnp.arange(sweeps))


@pytest.mark.parametrize("items", [2, 7, 100, 1001])
def test_a_shuffle_is_a_permutation(items):
    positions = jnp.arange(bits.shuffle_size(items))
    assert sorted(bits.shuffled(streams(1)[0], positions, items).tolist()) == positions.tolist()


def test_shuffles_place_each_agent_and_each_pair_evenly():
    orders = np.asarray(jax.vmap(lambda s: bits.shuffled(s, jnp.arange(100), 100))(streams(20_000)))
    assert stats.chisquare(np.bincount(orders[:, 0])).pvalue > 0.001
    assert stats.chisquare(np.bincount((orders[:, 0] - orders[:, 1]) % 100)[1:]).pvalue > 0.001


def test_bits_are_independent_across_agents_streams_sweeps_and_draws():
    agents = jnp.arange(200_000)
    first, later, other_draw = *streams(2), streams(1, seed=1)[0]
    own = np.asarray(bits.below(first[bits.OUTCOME], agents, 16))
    others = [np.roll(own, 1), np.roll(own, 1024)] + [
        np.asarray(bits.below(stream, agents, 16))
        for stream in (first[bits.NEIGHBOUR], later[bits.OUTCOME], other_draw[bits.OUTCOME])
    ]
    for other in others:
        assert stats.chisquare(np.bincount(own * 16 + other)).pvalue > 0.001


def test_the_sequential_loops_bits_are_independent_across_agents_sweeps_and_draws():
    def top_bits(key, stream):
        start = np.uint64(stepwise.bits(np.uint64(key), stream))
        return np.array([stepwise.bits(start, agent) >> 60 for agent in range(30_000)])

    own = top_bits(5, 1)
    for other in np.roll(own, 1), top_bits(5, 0), top_bits(5, 3), top_bits(6, 1):
        assert stats.chisquare(np.bincount(own * 16 + other)).pvalue > 0.001
