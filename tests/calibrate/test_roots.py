import numpy as np
from hypothesis import given
from hypothesis import strategies as st
from scipy import sparse

from doxasim.calibrate import roots


@given(st.lists(st.integers(roots.SHARED, 2), max_size=12), st.integers(0, 99))
def test_a_root_by_blocks_gives_the_inverse_of_the_precision(labels, seed):
    block, rng = np.array([*labels, roots.SHARED]), np.random.default_rng(seed)
    rows = rng.normal(size=(30, len(block))) * ((block == rng.integers(3, size=(30, 1))) | (block == roots.SHARED))
    precision, unit = rows.T @ rows + np.eye(len(block)), np.eye(len(block))
    root = roots.from_precision(sparse.csr_array(precision), block)
    whole = root.coloured(unit)
    np.testing.assert_allclose(whole.T @ whole @ precision, unit, atol=1e-9)
    np.testing.assert_allclose(root.variances, np.linalg.inv(precision).diagonal())
    np.testing.assert_allclose(root.times(rows[0]), whole @ rows[0], atol=1e-12)
