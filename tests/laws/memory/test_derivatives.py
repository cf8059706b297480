import numpy as np
import pytest

from doxasim.laws.memory import posterior
from doxasim.scales.scale import Scale


def test_the_written_derivatives_are_those_of_the_likelihood():
    rng = np.random.default_rng(0)
    design = posterior.Design.of(rng.integers(3, size=(40, 2, 2)).astype(np.int8), Scale.from_choices("a,b,c"))
    likelihood = posterior._Likelihood(rng.poisson(2, (40, 3)) + np.eye(3)[0] / 2, design)
    point, way = rng.normal(0, 0.3, (2, design.sets.shape[1] + 1))
    (high, above), (low, below) = (likelihood.with_gradient(point + step * way) for step in (1e-5, -1e-5))
    assert likelihood.with_gradient(point)[1] @ way == pytest.approx((high - low) / 2e-5, rel=1e-5)
    assert likelihood.second_derivatives(point) @ way == pytest.approx((above - below) / 2e-5, abs=1e-4)
