import numpy as np
import pytest
from scipy import stats

from doxasim import api
from doxasim.calibrate import significance


@pytest.mark.parametrize(
    ("model", "aware", "counts"),
    [
        ("llama3.1", False, [5100, 9807, 3602, 11049]),
        ("llama3.1", True, [4634, 8839, 4305, 8042]),
        ("gemma3:4b", True, [4604, 9877, 2140, 15133]),
    ],
)
def test_the_published_runs_give_the_known_counts(published, model, aware, counts):
    result = api.transitions(api.import_data(published / "cau2026", where={"model": model, "aware": aware}))
    assert [
        result[name].values[0, 0][cell] for cell in ((0, 1), (1, 0)) for name in ("side_toward", "side_debates")
    ] == counts


def test_a_known_drift_lies_in_its_interval_and_is_reported(debate_data, tmp_path):
    result = api.transitions(debate_data)
    assert result["drift_low"].item() < 0.45 - 0.25 < result["drift_high"].item() < result["drift_low"].item() + 0.12
    assert "Agreement drift" in api.report(result, output=tmp_path / "report.html").read_text()


def cells_under(up, rng):
    """40 cells of 500 debates, in which steps go up with these chances and down with 0.2."""
    counts = np.array([rng.multinomial(500, [chance, 0.2, 0.8 - chance]) for chance in up])
    kinds = np.eye(2, dtype=int)[np.arange(40) % 2]
    return (counts[:, :2] * kinds).sum(axis=1), 500 * kinds, counts[:, :2].sum(axis=0), 40 * 500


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
