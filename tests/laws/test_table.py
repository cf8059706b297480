"""`Law` has optional methods, which raise unless a law offers them. The engine must never be sent to one of those."""

import pytest

from doxasim.calibrate.law import Law
from doxasim.laws import table


@pytest.mark.parametrize("law", table.LAWS.values(), ids=table.LAWS)
def test_a_law_has_each_method_that_it_announces(law):
    def has(method):
        return getattr(type(law), method) is not getattr(Law, method)

    assert has("offers_tables") == has("outcome_tables")
    assert has("offers_reading") == has("reading_table")
    assert has("listed_memory") == has("memory_tables")
    assert ("dyads" in law.kinds) == has("discussion")
    if set(law.kinds) - {"dyads"}:
        assert has("behaviour")


@pytest.mark.parametrize(
    ("options", "law"),
    [
        ({}, "kernel"),
        ({"variant": "full", "priors": {}, "by_level": False, "pointwise": False, "chains": 2}, "kernel"),
        ({"by_level": True}, "influence"),
        ({"variant": "no-decay"}, "influence"),
        ({"priors": {"gamma": "HalfNormal(1)"}}, "influence"),
        ({"pointwise": True}, "influence"),
    ],
)
def test_dyads_get_the_law_that_forecasts_unless_an_option_belongs_to_the_other(dyad_data, options, law):
    assert table.for_data(None, dyad_data, options).name == law
