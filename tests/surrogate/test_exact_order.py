import numpy as np
import pytest

from doxasim.calibrate.law import Draws
from doxasim.forecast.rules import Setting
from doxasim.laws.table import open_fit
from doxasim.netgen import Homophily
from doxasim.society.events import Event
from doxasim.society.scenario import Committed, Scenario
from doxasim.surrogate import engine


@pytest.mark.parametrize("name", ["llama3.1", "llama3.1-70b"])
def test_a_large_society_on_the_general_path_gets_exactly_one_meeting_after_another_by_default(name):
    fit = open_fit(name)
    rule, hubs = Setting([fit], fit.protocol).general(Draws(2, 0)), Homophily(4200, 3, 0.01, 0)
    scenario = Scenario(hubs, shares=(1,) * fit.scale.size, scale=fit.scale, committed=Committed(0.05, 0))
    scenario = scenario.with_events([Event(0, "broadcast", 0.1, fit.scale.labels[0])], [None])
    kept = {"history": True, "tally": fit.protocol.is_debate}
    order = engine.default_schedule(rule, hubs.agents, 2).order
    by_default = engine.run(rule, scenario, engine.Schedule(2, order, **kept), 0)
    singly = engine.run(rule, scenario, engine.Schedule(2, "blocked", blocks=10**6, **kept), 0)
    assert (singly.opinions[:, 0] != singly.opinions[:, -1]).any()
    for ours, exact in zip(by_default, singly, strict=True):
        np.testing.assert_array_equal(ours, exact)
