"""A real run's scenario has the run's own agents, ties and start."""

import networkx as nx
import numpy as np
import pandas as pd
import pytest
import synthetic
import synthetic_games
import synthetic_views

from doxasim import api
from doxasim.netgen import RandomNetwork
from doxasim.records.experiments import Experiment
from doxasim.society import real_runs
from doxasim.society.events import COMMITTED
from doxasim.society.scenario import Mixed, Scenario

RECIPE = RandomNetwork(20, 2, 0.3, 0.75)


def only_run(tables, **options):
    (run,) = Experiment.load(api.import_data(tables, **options)).runs
    return run


@pytest.mark.parametrize("reverse", [False, True])
def test_a_run_that_names_a_recipe_gets_new_networks_and_its_camps(reverse):
    still = synthetic.law(0, 0, 0)
    table = synthetic.runs(still, Scenario(RECIPE, reverse), 2, [0]).assign(homophily=0.75, links=2, minority=0.3)
    scenario = real_runs.scenario(only_run(table.assign(agents=20)))
    assert (scenario.population, scenario.reverse, scenario.starts_in_camps) == (RECIPE, reverse, True)


def test_named_debaters_start_at_their_own_first_opinions():
    start = np.arange(14) % 7
    table = synthetic.runs(synthetic.law(), Scenario(Mixed(14), opinions=start), 3, [0], named=True)
    scenario = real_runs.scenario(only_run(table))
    assert (scenario.population, sorted(scenario.opinions)) == (Mixed(14), sorted(start))


def test_a_batch_without_agents_is_a_mixed_population_of_all_who_were_seated():
    table = pd.DataFrame({"discussant_opinion": [0, 0, 6], "opponent_opinion": [6, 3, 0], "discussant_step": [1, 0, 0]})
    scenario = real_runs.scenario(only_run(table))
    assert scenario.population == Mixed(6)
    assert (6 * scenario.start_shares()).tolist() == [3, 0, 0, 1, 0, 0, 2]


def test_players_keep_their_ties_their_lack_of_a_past_and_their_commitment():
    ring = nx.cycle_graph(6)
    tables = synthetic_games.tables([0], agents=6, sweeps=2, graph=ring, committed=[2])
    run = only_run(tables | {"edges": nx.to_pandas_edgelist(ring).map("p{}".format)}, choices="a,b")
    scenario, numbers = real_runs.scenario(run), [int(name[1:]) for name in run.roster.name]
    society = scenario.realise(np.random.default_rng(0))
    assert np.all(scenario.blank)
    assert nx.utils.edges_equal(np.take(numbers, np.transpose(society.network.edges())).tolist(), ring.edges)
    assert np.compress(society.kind == COMMITTED, numbers).tolist() == [2]


def test_committed_players_count_with_the_start_of_the_others():
    run = only_run(synthetic_games.tables([0], agents=6, sweeps=2, start=0, committed=[1]), choices="a,b")
    scenario = real_runs.scenario(run)
    assert scenario.start_shares().tolist() == [1, 0]
    assert scenario.commitment()["committed"] == {"agents": 1, "opinion": "b", "placement": "random"}


def test_a_run_is_continued_from_the_opinions_ties_and_traits_of_a_later_sweep():
    tables = synthetic_views.tables([0], agents=8, sweeps=3, rewires=True)
    run = only_run(tables, scale=synthetic_views.WORDS)
    scenario, names = real_runs.scenario(run, 2), run.roster.name.astype(int)
    opinions, edges = (tables[name].query("sweep == 2") for name in ("opinions", "edges"))
    assert [synthetic_views.WORDS[one] for one in scenario.opinions] == list(opinions["opinion"].values[names])
    ties = scenario.population.given
    assert {*zip(names[ties.speaker], names[ties.listener], strict=True)} == {*map(tuple, edges.values[:, 2:])}
    assert list(scenario.traits.personas["temper"][scenario.traits.rows]) == list(tables["agents"]["temper"][names])
