import functools

import networkx as nx
import numpy as np
import pytest
import synthetic_games
from scipy import stats

from doxasim.laws.memory import dynamics, features
from doxasim.netgen import Network
from doxasim.protocols import GAME
from doxasim.records.debates import UNKNOWN
from doxasim.scales.grid import Grid
from doxasim.scales.scale import Scale
from doxasim.society.scenario import Mixed, Scenario
from doxasim.surrogate import engine, memories
from doxasim.surrogate.rules import General, Remembering

SCALE, AGENTS, SWEEPS, DRAWS = Scale.of_choices("a,b"), 10, 4, 2000
GRAPH = nx.lollipop_graph(4, 6)
CASES = {"blank": {}, "challenged on a network": {"start": 0, "committed": [3, 7], "graph": GRAPH}}


@functools.cache
def plain(case):
    """The share of the second word, by (run, sweep)."""
    rng = np.random.default_rng(0)
    played = np.array([list(synthetic_games.play(rng, AGENTS, SWEEPS, **CASES[case])) for _ in range(800)])
    return played[..., 2:].reshape(len(played), SWEEPS, -1).mean(axis=-1)


def in_engine(case, path, order, pull=1.3):
    every = memories.every(2, 2)
    table = [synthetic_games.chances([pair for pair in one[::-1] if pair[0] >= 0], pull=pull) for one in every]
    tables = np.tile(np.array(table, np.float32), (DRAWS, 1, 1))
    rules = Remembering.of(tables[:, None], SCALE, 2)
    if path == "general":
        effects = np.zeros((DRAWS, len(features.are_main(SCALE, 2))), np.float32)
        params = dynamics.Params(effects, np.tile(memories.number(every, 2), (DRAWS, 1)), np.log(tables))
        rules = General((params,), (dynamics.Remembers(SCALE, 2),), GAME, Grid(SCALE))
    scenario = Scenario(Mixed(AGENTS), scale=SCALE, blank=True)
    if CASES[case]:
        network = Network.from_edges(*np.array(GRAPH.edges).T, np.zeros(AGENTS, int))
        fixed = np.where(np.isin(np.arange(AGENTS), CASES[case]["committed"]), 1, UNKNOWN)
        scenario = Scenario(network, shares=(1, 0), scale=SCALE, fixed=fixed)
    said = engine.run(rules, scenario, engine.Schedule(SWEEPS, order), 0).counts[:, 1:].sum(axis=2)
    assert (said.sum(axis=-1) == 2 * AGENTS).all()
    return said[..., 1] / (2 * AGENTS)


def least_p_value(shares, expected):
    return min(stats.ttest_ind(of(shares), of(expected)).pvalue.min() for of in (np.array, lambda x: x * (1 - x)))


@pytest.mark.parametrize("case", CASES)
@pytest.mark.parametrize(("path", "order"), [("tuned", "sequential"), ("tuned", "blocked"), ("general", "sequential")])
def test_each_path_matches_a_plain_game(case, path, order):
    assert least_p_value(in_engine(case, path, order), plain(case)) > 1e-4


@pytest.mark.parametrize("case", CASES)
def test_the_comparison_notices_a_wrong_law(case):
    assert least_p_value(in_engine(case, "tuned", "sequential", pull=0.8), plain(case)) < 1e-6
