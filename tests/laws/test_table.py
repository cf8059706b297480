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
        assert has("behaviour") or (has("behaviour_of") and set(law.kinds) == {"views"})
