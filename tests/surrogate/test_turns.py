import numpy as np
import pytest
from scipy import stats

from doxasim.netgen import Network
from doxasim.surrogate import links, turns

STAR = Network.from_edges(np.zeros(5, int), np.arange(1, 6), np.zeros(6))


def drawn(networks, agents, seats, in_turn=False, societies=6000):
    """One sweep's turns, by (society, turn, seat)."""
    keys = np.random.default_rng(0).integers(2**64, size=societies, dtype=np.uint64)
    calling = turns.Calling((0,) * seats, False, True, in_turn, 0.0, keys, links.from_networks(networks))
    return next(turns.by_sweep(calling, agents, range(1), ahead=False)).astype(int)


@pytest.mark.parametrize("agents", [2, 7, 100, 5001])
def test_every_agent_calls_once(agents):
    assert sorted(drawn([], agents, 2, in_turn=True, societies=1)[0, :, 0]) == list(range(agents))


def test_shuffles_place_each_agent_and_each_pair_evenly():
    callers = drawn([], 100, 2, in_turn=True, societies=20_000)[..., 0]
    assert stats.chisquare(np.bincount(callers[:, 0])).pvalue > 0.001
    assert stats.chisquare(np.bincount((callers[:, 0] - callers[:, 1]) % 100)[1:]).pvalue > 0.001


@pytest.mark.parametrize("networks", [[], [STAR]], ids=["mixed", "star"])
def test_partners_are_different_neighbours_in_every_order_equally_often(networks):
    meetings, counts = np.unique(drawn(networks, 6, 4)[:, 0], axis=0, return_counts=True)
    assert len(meetings) == 5 * 4 * 3
    assert all(len(set(seats)) == 4 for seats in meetings)
    assert stats.chisquare(counts).pvalue > 0.001


def test_an_agent_with_too_few_neighbours_calls_no_meeting():
    assert (drawn([STAR], 6, 4)[:, 3] == 6).all()
