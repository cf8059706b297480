import numpy as np
import pytest
from scipy import stats

from doxasim.analysis import significance


def cells_under(up, rng):
    """40 cells of 500 debates, in which steps go up with these chances and down with 0.2."""
    counts = np.array([rng.multinomial(500, [chance, 0.2, 0.8 - chance]) for chance in up])
    kinds = np.eye(2, dtype=int)[np.arange(40) % 2]
    return (counts[:, :2] * kinds).sum(axis=1), 500 * kinds, counts[:, :2].sum(axis=0), 40 * 500


@pytest.mark.slow
def test_the_permutation_test_keeps_its_false_positive_rate_under_the_null():
    rng = np.random.default_rng(0)
    p = np.array([significance.permutation_p(*cells_under([0.3] * 40, rng), rng) for _ in range(150)])
    assert 0.004 < (p < significance.LEVEL).mean() < 0.013


def test_both_tests_find_a_planted_cell_and_the_corrected_one_finds_no_other():
    cells = cells_under([0.45] + [0.3] * 39, rng := np.random.default_rng(0))
    assert significance.permutation_p(*cells, rng)[0] < significance.LEVEL
    assert np.flatnonzero(significance.holm(significance.exact_p(*cells)) < significance.LEVEL).tolist() == [0]


def test_drawn_counts_match_really_shuffled_steps():
    rng, steps = np.random.default_rng(0), np.repeat([1, -1, 0], [30, 20, 50])
    shuffled = np.array(
        [(mix[:25] == 1).sum() + (mix[25:40] == -1).sum() for mix in map(rng.permutation, [steps] * 4000)]
    )
    drawn = significance.permutation_p(np.full(20, 14), np.tile([25, 15], (20, 1)), np.array([30, 20]), 100, rng)
    assert drawn.mean() == pytest.approx((abs(shuffled - 10.5) >= 3.5).mean(), abs=0.025)


def test_the_exact_test_is_fishers():
    exact = significance.exact_p(np.array([14]), np.array([[25]]), np.array([30]), 100)
    assert exact == pytest.approx(2 * stats.fisher_exact([[14, 11], [16, 59]], "greater").pvalue)
