import jax
import numpy as np
import pandas as pd
import pytest

from doxasim import api, protocols
from doxasim.calibrate.law import Draws
from doxasim.calibrate.personas import NOBODY
from doxasim.laws import situations, table
from doxasim.records.answers import Answers
from doxasim.records.experiments import Experiment, Roster, Run
from doxasim.scales.scale import Scale

pytestmark = pytest.mark.slow
QUICK = {"chains": 2, "warmup": 100, "draws": 100}
AGENTS, ACCEPTS = 100, {"sheep": 0.6, "mule": 0.15}
TEMPERS = pd.DataFrame({"temper": list(ACCEPTS)})


def debates(accepts, seed):
    """One run in which a discussant steps toward its opponent with the chance that its temper gives it."""
    rng, callers, rows = np.random.default_rng(seed), np.arange(AGENTS), []
    start = held = rng.integers(3, size=AGENTS)
    for sweep in range(4):
        agent = np.column_stack([callers, (callers + rng.integers(1, AGENTS, AGENTS)) % AGENTS])
        before, moves = held[agent], rng.random(AGENTS) < np.resize(accepts, AGENTS)
        held = held + moves * np.sign(before[:, 1] - held)
        rows.append((np.full(AGENTS, sweep), agent, before, np.column_stack([held, before[:, 1]])))
    answers = Answers.listed(*map(np.concatenate, zip(*rows, strict=True)))
    roster = Roster.numbered(start)._replace(traits=TEMPERS.iloc[callers % 2].reset_index(drop=True))
    stated = {"agents": AGENTS, "protocol": "stubborn", "repeat": seed}
    return Run(f"run{seed}", protocols.STUBBORN, Scale(3), stated, answers=answers, roster=roster)


def data(accepts):
    return Experiment.from_runs([debates(accepts, seed) for seed in range(6)])


@pytest.mark.parametrize("variant", ["full", "jumps"])
def test_each_tempers_chance_of_accepting_is_recovered_and_forecast(variant):
    runs = data(list(ACCEPTS.values()))
    fit = table.open_fit(api.calibrate(runs.stored, "transition", variant=variant, pointwise=True, **QUICK))
    assert np.isfinite(fit.tree["log_likelihood"]["opinion"]).all()
    behaviour, params = fit.law.behaviour(fit, Draws(50, 0), NOBODY._replace(personas=TEMPERS))
    answers, persona = runs.runs[0].answers, np.arange(AGENTS) % 2
    chances = situations.chances(behaviour, jax.device_put(params), runs.runs[:1], persona).mean(axis=0)[:, 0]
    moves = 1 - chances[np.arange(len(chances)), answers.before[:, 0]]
    unequal = np.ptp(answers.before, axis=1) > 0
    for number, (temper, true) in enumerate(ACCEPTS.items()):
        assert moves[unequal & (answers.agent[:, 0] % 2 == number)].mean() == pytest.approx(true, abs=0.05)
        society = {"agents": 500, "start": [1, 0, 1], "traits": pd.DataFrame({"temper": [temper]})}
        shares = api.simulate(fit.tree, sweeps=1, draws=20, **society)["shares"]
        # Half of the agents meet their like.
        assert shares[:, -1, 1].mean() == pytest.approx(true / 2, abs=0.05)


def test_a_trait_that_makes_no_difference_gets_no_effects():
    fit = api.calibrate(data([0.4]).stored, "transition", **QUICK)
    assert "trait_shift" not in fit["posterior"]
    assert "personas" not in fit.children
