from dataclasses import replace
from itertools import combinations

import pytest
import synthetic

from doxasim import api
from doxasim.calibrate.recipe import Recipe
from doxasim.loop.pair_rates import PairRates
from doxasim.records.experiments import Experiment
from doxasim.society.scenario import Mixed, Scenario

pytestmark = pytest.mark.slow


def rates(data):
    return PairRates().fit(data, Recipe(PairRates()))["posterior"].to_dataset().squeeze("chain")


def test_probabilities_narrow_a_cell_more_than_choices_and_stay_honest(server, tmp_path):
    llm = api.LLM("stand-in", "openai", base_url=server.url, min_mass=0.01, check=False)
    data = Experiment.load(api.collect_debates(llm, tmp_path, cells=[(0, 1)], repeats=60))
    choices = data.with_runs([replace(run, answers=run.answers._replace(chances=None)) for run in data.listed])
    given, drawn = (rates(one)["accept"].sel(pair="0,1").values for one in (data, choices))
    assert given.std() < drawn.std() / 2
    assert given.mean() == pytest.approx(1 / 3, abs=3 * given.std())


def test_the_rates_of_a_known_law_come_back():
    truth = synthetic.law(accept_up=0.5, accept_down=0.2, reject=0.3, opponent_accept=0.6, opponent_reject=0.2)
    debates = synthetic.runs(truth, Scenario(Mixed(1000), shares=(1,) * 7), 1, range(10))
    mean = rates(Experiment.load(api.import_data(debates))).mean("draw")
    upward = mean.sel(pair=[f"{low},{high}" for low, high in combinations(range(1, 6), 2)]).mean()
    assert [float(upward[name]) for name in ("accept", "reject")] == pytest.approx([0.5, 0.3], abs=0.03)
    assert [float(upward[f"opponent_{name}"]) for name in ("accept", "reject")] == pytest.approx([0.6, 0.2], abs=0.05)
