import json

import arviz_stats
import jax
import numpy as np
import pytest
import synthetic
import xarray as xr

from doxasim import InputError, api
from doxasim.laws.transition import evidence, model, pairs
from doxasim.netgen import RandomNetwork
from doxasim.records import files
from doxasim.records.experiments import Experiment
from doxasim.scales.scale import DEBATE_SCALE
from doxasim.society.scenario import Mixed, Scenario

pytestmark = pytest.mark.slow
QUICK = {"chains": 2, "warmup": 150, "draws": 150}
PAIRS = pairs.on_scale(DEBATE_SCALE)


def errors(fit, law, name):
    """How far the truth is from each pair's mean, plainly and in posterior standard deviations."""
    draws = fit["posterior"][name]
    error = draws.mean(("chain", "draw")).values - getattr(law, name)[PAIRS.discussant, PAIRS.opponent]
    return error, error / draws.std(("chain", "draw")).values


@pytest.mark.parametrize("name", ["accept", "reject", "opponent_accept", "opponent_reject"])
def test_known_rates_are_recovered(debate_fit, name):
    error, z = errors(debate_fit, synthetic.law(), name)
    assert np.abs(error).mean() < 0.03
    assert np.abs(z).max() < 4


def test_rejects_at_the_ends_are_censored_and_not_read_as_ignoring(debate_fit):
    error, _ = errors(debate_fit, synthetic.law(), "reject")
    assert abs(error[np.isin(PAIRS.discussant, (0, 6))].mean()) < 0.03


def test_a_cell_with_many_debates_keeps_its_rate_and_an_empty_one_is_pooled(tmp_path):
    rows = ["0,1,1"] * 400 + ["0,1,0"] * 100 + ["0,2,1"] * 15 + ["0,2,0"] * 485 + ["3,1,-1", "3,1,0"] * 200
    (tmp_path / "cells.csv").write_text("\n".join(["discussant_opinion,opponent_opinion,discussant_step", *rows]))
    fit = api.calibrate(api.import_data(tmp_path / "cells.csv"), **QUICK)
    accept = fit["posterior"]["accept"].sel(pair=["0,1", "0,2", "4,5"])
    np.testing.assert_allclose(accept.mean(("chain", "draw"))[:2], [0.8, 0.03], atol=0.015)
    assert accept.std(("chain", "draw"))[2] > 0.15
    assert fit.attrs["protocol"] == "stubborn"
    assert "39 of 42 pairs" in dict(files.notices_of(fit))["unseen-pairs"]


def test_labels_that_were_not_applied_are_inferred_from_the_population(tmp_path):
    rng, rows = np.random.default_rng(0), []
    law = synthetic.law(0.6, 0.3, reject=0.0)
    for seed in range(4):
        for debate in synthetic.debates(law, Scenario(Mixed(140), shares=(1, 0, 0, 0, 0, 0, 1)), 12, seed).itertuples():
            said_accept = debate.discussant_step != 0 or rng.random() < 0.5
            rows.append([debate.discussant_opinion, debate.opponent_opinion, "accept" if said_accept else "none"])
    (tmp_path / "shifts.json").write_text(json.dumps(rows))
    fit = api.calibrate(api.import_data(tmp_path / "shifts.json"), **QUICK)
    # Read as steps, the labels would be 0.2 too high upward and 0.35 downward.
    error, _ = errors(fit, law, "accept")
    assert np.abs(error).mean() < 0.1


def test_a_fit_opens_in_arviz_and_leaves_jax_as_it_was(debate_fit, tmp_path):
    files.save(debate_fit, tmp_path / "fit.nc")
    summary = arviz_stats.summary(xr.load_datatree(tmp_path / "fit.nc"), var_names=["accept", "accept_mean"])
    assert len(summary) == 42 + 1
    assert not jax.config.jax_enable_x64


def test_short_chains_get_a_warning_that_says_what_to_try(debate_fit):
    assert "Try more --draws" in dict(files.notices_of(debate_fit))["few-effective-draws"]


def test_agents_who_saw_their_neighbours_share_no_law_with_those_who_did_not(debate_data):
    with pytest.raises(InputError, match="--where aware="):
        api.calibrate(debate_data.assign_coords(aware=("run", ["true", "false"] * 5)))


def test_a_planted_neighbourhood_effect_is_recovered(tmp_path):
    law, scenario = synthetic.aware_law(), Scenario(RandomNetwork(100, 2, 0.3, 0.5), shares=(1,) * 7)
    synthetic.runs(law, scenario, 8, range(12)).to_csv(tmp_path / "aware.csv", index=False)
    fit = api.calibrate(api.import_data(tmp_path / "aware.csv"), **QUICK)
    accept = fit["posterior"]["accept"].mean(("chain", "draw", "pair"))
    np.testing.assert_allclose(accept, law.accept[:, PAIRS.discussant, PAIRS.opponent].mean(axis=1), atol=0.04)
    simulated = api.transitions(api.simulate(fit, agents=100, homophily=0.5, start=[1] * 7, sweeps=8, draws=20))
    toward = simulated["side_probability"].sel(condition="all", discussant_side="low", opponent_side="high")
    assert toward.sel(neighbourhood="aligned") - toward.sel(neighbourhood="misaligned") == pytest.approx(0.4, abs=0.08)


def test_logits_are_centred_only_where_the_pairs_differ():
    """With one rate for all pairs, centred logits make a funnel in which the sampler diverges."""
    society = Scenario(Mixed(100), shares=(1,) * 7)
    uneven = np.random.default_rng(0).uniform(0.05, 0.9, (7, 7))
    centred = []
    for law in synthetic.law(reject=0), synthetic.law(uneven, uneven, reject=0):
        data = Experiment.load(api.import_data(synthetic.runs(law, society, 5, range(8))))
        centred.append(model.centred_rates(evidence.gather(data.runs, mutual=True).listings, PAIRS))
    assert centred[0][:2].mean() < 0.15
    assert centred[1][0].mean() > 0.6
