import numpy as np

from doxasim.netgen import RandomNetwork
from doxasim.society.scenario import Committed, Scenario


def test_hubs_are_the_best_linked_agents():
    scenario = Scenario(
        RandomNetwork(25, 2, 0.2, 0.3), shares=(3, 1, 1, 0, 1, 1, 2), committed=Committed(0.08, 5, "hubs")
    )
    society = scenario.realise(np.random.default_rng(0))
    degree, committed = society.network.degree, society.kind > 0
    assert committed.sum() == 2
    assert degree[committed].min() >= degree[~committed].max()
    assert (society.opinions[committed] == 5).all()
