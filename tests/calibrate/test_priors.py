import contextlib

import pytest
from hypothesis import given
from hypothesis import strategies as st

from doxasim import InputError
from doxasim.calibrate import priors


@given(st.floats(-1e3, 1e3), st.floats(1e-3, 1e3))
def test_numbers_are_read_as_written(mean, scale):
    prior = priors.parse(f" Normal( {mean!r},{scale!r} )")
    assert (prior.loc, prior.scale) == (mean, scale)


@given(st.text("Normal(),.01-e _", max_size=14))
def test_any_text_is_a_distribution_or_a_refusal(text):
    with contextlib.suppress(InputError):
        assert hasattr(priors.parse(text), "log_prob")


@pytest.mark.parametrize(
    ("given", "cause"),
    [
        ({"gama": "HalfNormal(1)"}, "Did you mean 'gamma'"),
        ({"gamma": "Halfnormal(1)"}, "Did you mean 'HalfNormal'"),
        ({"gamma": "HalfNormal(1+1)"}, "plain numbers"),
        ({"gamma": "HalfNormal(1, 2)"}, r"HalfNormal\(scale\)"),
        ({"gamma": "HalfNormal(-1)"}, "above 0"),
        ({"gamma": "Uniform(2, 1)"}, "low is below high"),
        ({"gamma": "Normal(0, 1)"}, "cannot be negative"),
        ({"gamma": "__import__('os').getcwd()"}, "Unknown distribution"),
    ],
)
def test_bad_priors_are_named(given, cause):
    with pytest.raises(InputError, match=cause):
        priors.resolve({"gamma": "HalfNormal(20)"}, given, {"gamma"})
