import numpy as np
from scipy import stats

from doxasim.surrogate import luck


def assert_independent(own, *others):
    for other in np.roll(own, 1), np.roll(own, 1024), *others:
        assert stats.chisquare(np.bincount((own * 16 + other).astype(int))).pvalue > 0.001


def test_answers_have_independent_luck_across_turns_movers_sweeps_and_draws():
    def words(key, sweep, movers=1):
        stream = luck.sweep_stream(tuple(np.uint32([[key], [7]])), np.uint32([sweep]))
        word = np.arange(200_000, dtype=np.uint32)
        for _ in range(movers):
            word = luck.bits(stream, word)
        return word >> 28

    assert_independent(words(5, 0), words(5, 0, movers=2), words(5, 1), words(6, 0))


def test_frozen_luck_is_independent_across_partners_and_opinions():
    def words(partner, opinion):
        index = luck.fold(luck.fold(np.arange(200_000, dtype=np.uint32), np.uint32(partner)), np.uint32(opinion))
        return luck.bits(tuple(np.uint32([5, 7])), index) >> 28

    assert_independent(words(0, 0), words(1, 0), words(0, 1))


def test_the_hosts_bits_are_independent_across_agents_sweeps_and_draws():
    def top_bits(key, sweep):
        return luck.wide_bits(luck.wide_bits(np.uint64([key]), np.uint64([sweep])), np.arange(30_000)) >> np.uint64(60)

    assert_independent(top_bits(5, 1), top_bits(5, 0), top_bits(5, 3), top_bits(6, 1))
