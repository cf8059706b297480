import numpy as np
import pytest
from scipy import sparse, special

from doxasim.calibrate import choices


def test_one_effect_has_the_mode_and_curvature_of_the_exact_density():
    design = choices.design_of(np.zeros((1, 2, 1), int), np.array([[[0.0], [1.0]]]), 1)
    made = choices.Choices(design, sparse.eye_array(1, format="csr"), np.array([[300.0, 100.0]]))
    posterior = choices.fit(made, choices.Groups(np.zeros(1, int), np.array([50.0]), np.array([False])), "")
    assert posterior.mode[0] == pytest.approx(np.log(1 / 3), abs=0.01)
    assert posterior.draws(20_000, np.random.default_rng(0)).var() == pytest.approx(1 / 300 + 1 / 100, rel=0.05)


@pytest.mark.parametrize("spread", [0.2, 1.5])
def test_a_groups_spread_is_learnt(spread):
    rng, levels = np.random.default_rng(0), 300
    chosen = rng.binomial(200, special.expit(rng.normal(0, spread, levels)))
    numbers = np.broadcast_to(np.arange(levels)[:, None, None], (levels, 2, 1))
    design = choices.design_of(numbers, np.broadcast_to([[0.0], [1.0]], numbers.shape), levels)
    made = choices.Choices(design, sparse.eye_array(levels, format="csr"), np.column_stack([200.0 - chosen, chosen]))
    groups = choices.Groups(np.zeros(levels, int), np.array([0.7]), np.array([True]))
    assert choices.fit(made, groups, "").spread[0] == pytest.approx(spread, rel=0.2)
