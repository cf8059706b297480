import numpy as np
import pytest
import xarray as xr

from doxasim.validate import verdict


@pytest.mark.parametrize(
    ("score", "replay", "coverage", "expected"),
    [
        (0.2, 0.2, 0.9, "passes"),
        (0.3, 0.2, 0.9, "rough"),
        (0.2, np.nan, 0.9, "rough"),
        (0.2, 0.2, 0.7, "rough"),
        (0.2, 0.2, 0.4, "fails"),
        (1.1, 1.2, 0.9, "fails"),
    ],
)
def test_the_verdict_follows_its_rule(score, replay, coverage, expected):
    figures = {"score": score + np.array([-0.01, 0, 0.01]), "replay": replay, "coverage_90": coverage}
    figures |= {"no_change": 1.0, "width_90": 1.0}
    scores = xr.Dataset({name: ("run", np.broadcast_to(value, 3)) for name, value in figures.items()})
    assert verdict.conclude(scores, "run", 3).attrs["verdict"] == expected
