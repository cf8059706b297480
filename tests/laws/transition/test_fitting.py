import json
from functools import partial

import arviz_stats
import jax
import numpy as np
import pytest
import synthetic
import xarray as xr
from numpyro import handlers
from scipy import special, stats

from doxasim import InputError, api
from doxasim.laws.transition import evidence, model, pairs
from doxasim.laws.transition.prior import DEFAULT_PRIORS, Prior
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
    fit = api.calibrate(api.import_data(tmp_path / "shifts.json"), chains=2, warmup=100, draws=25)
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


@pytest.mark.parametrize("scale", [0.001, 0.1, 3.0])
def test_the_sampler_meets_no_funnel_however_much_the_pairs_differ(scale):
    """Each accept logit has a posterior of about unit width in the sampler's coordinates, and keeps its prior."""
    runs = synthetic.runs(synthetic.law(reject=0), Scenario(Mixed(300), shares=(1,) * 7), 5, range(2))
    listings = evidence.gather(Experiment.load(api.import_data(runs)).runs, mutual=True).listings
    trials, hits = (np.bincount(listings.pair, listings.debates * x) for x in (1, listings.accepted))
    drawn = partial(
        Prior(DEFAULT_PRIORS, PAIRS, mutual=True, aware=False).for_debates, model.rough_logits(listings, PAIRS)
    )

    def at(raw):
        fixed = {"accept_mean": -0.4, "accept_drift": 0.0, "accept_scale": scale, "accept_raw": raw}
        sites = handlers.trace(handlers.substitute(handlers.seed(drawn, 0), fixed)).get_trace()
        log_prior = sites["accept_raw"]["fn"].log_prob(raw)
        accept = np.asarray(handlers.substitute(handlers.seed(drawn, 0), fixed)().accept[0], float)
        return np.asarray(log_prior, float), stats.binom.logpmf(hits, trials, accept), special.logit(accept)

    prior, likelihood, logits = np.stack([at(np.full(PAIRS.size, x)) for x in (-1.0, 0, 1)], 1)
    curvature = -np.diff(prior + likelihood, 2, axis=0)
    np.testing.assert_allclose(curvature, 1, atol=0.5)
    np.testing.assert_allclose(np.diff(prior - stats.norm.logpdf(logits, -0.4, scale), axis=0), 0, atol=0.01)
