import functools
from dataclasses import dataclass

import jax.numpy as jnp
import networkx as nx
import numpy as np
import pytest
import synthetic_games
from scipy import stats
from surrogate.known_laws import on_general_path

from doxasim.netgen import Network
from doxasim.protocols import GAME
from doxasim.records.answers import UNKNOWN
from doxasim.scales.grid import Grid
from doxasim.scales.scale import Scale
from doxasim.society.scenario import Mixed, Scenario
from doxasim.surrogate import engine, tables
from doxasim.surrogate.behaviour import Behaviour
from doxasim.surrogate.rules import from_behaviour

pytestmark = pytest.mark.slow
SCALE, AGENTS, SWEEPS, DRAWS = Scale.from_choices("a,b"), 10, 4, 2000
GRAPH = nx.lollipop_graph(4, 6)
CASES = {"blank": {}, "challenged on a network": {"start": 0, "committed": [3, 7], "graph": GRAPH}}


@dataclass(frozen=True)
class Player(Behaviour):
    """`synthetic_games.chances` for a memory of two meetings, by (age, said or heard)."""

    def start(self, opinion, options):
        return jnp.full((2, 2), opinion)

    def predict(self, pull, view):
        said, heard = view.state.T
        pulls = pull * jnp.array([1, 0.7]) * (1 + (said == heard))
        return 0.4 * (view.options == 0) + pulls @ (heard[:, None] == view.options)

    def remember(self, view, after):
        return jnp.stack([jnp.stack([after, view.others[0]]), view.state[0]])


def rule(pull=1.3):
    return from_behaviour(Player(), np.full(DRAWS, pull, np.float32), GAME, Grid(SCALE))


@functools.cache
def plain(case):
    """The share of the second word, by (run, sweep)."""
    rng = np.random.default_rng(0)
    played = np.array([list(synthetic_games.play(rng, AGENTS, SWEEPS, **CASES[case])) for _ in range(800)])
    return played[..., 2:].reshape(len(played), SWEEPS, -1).mean(axis=-1)


def in_engine(case, pull=1.3):
    scenario = Scenario(Mixed(AGENTS), scale=SCALE, blank=True)
    if CASES[case]:
        network = Network.from_edges(*np.array(GRAPH.edges).T, np.zeros(AGENTS, int))
        fixed = np.where(np.isin(np.arange(AGENTS), CASES[case]["committed"]), 1, UNKNOWN)
        scenario = Scenario(network, shares=(1, 0), scale=SCALE, fixed=fixed)
    said = engine.run(rule(pull), scenario, engine.Schedule(SWEEPS), 0).counts[:, 1:].sum(axis=2)
    assert (said.sum(axis=-1) == 2 * AGENTS).all()
    return said[..., 1] / (2 * AGENTS)


def least_p_value(shares, expected):
    return min(stats.ttest_ind(of(shares), of(expected)).pvalue.min() for of in (np.array, lambda x: x * (1 - x)))


def test_the_table_has_every_memory_that_can_occur_and_no_other():
    assert tables.layout(rule()).states.total == 1 + 4 + 4 * 4


@pytest.mark.parametrize("case", CASES)
def test_both_paths_match_a_plain_game(case):
    shares = in_engine(case)
    assert least_p_value(shares, plain(case)) > 1e-4
    with on_general_path():
        np.testing.assert_array_equal(in_engine(case), shares)


@pytest.mark.parametrize("case", CASES)
def test_the_comparison_notices_a_wrong_law(case):
    assert least_p_value(in_engine(case, pull=0.8), plain(case)) < 1e-6
