"""The classical laws, the response law and users' laws recover a known truth under every protocol."""

import json

import jax.numpy as jnp
import numpy as np
import pandas as pd
import pytest
from laws import known_societies
from laws.known_societies import FOLLOWING, NOISE, PROTOCOLS

from doxasim import InputError, api
from doxasim.laws import table
from doxasim.records.experiments import Experiment

pytestmark = pytest.mark.slow
QUICK = {"chains": 2, "warmup": 100, "draws": 100}
# Two sheep who copy each other in both rounds of a discussion end where they began, so fewer seem to move.
MARGINS = {"dyad": 1.15}
ALIKE = dict.fromkeys(FOLLOWING, 0.4)


def moved(fit, temper, **options):
    """The share of agents of one temper whose nearest stance changes in the second sweep."""
    traits, start = pd.DataFrame({"temper": [temper]}), [1, 1, 1]
    options |= {"reads": fit.attrs["most_neighbours"]} if "most_neighbours" in fit.attrs else {}
    run = api.simulate(fit, agents=300, start=start, traits=traits, sweeps=2, draws=8, history=True, **options)
    stances = run["opinions"].round()
    return float((stances[:, 2] != stances[:, 1]).mean())


@pytest.mark.parametrize("name", PROTOCOLS)
def test_by_default_agents_who_differ_by_a_trait_get_a_law_that_knows_it(name):
    fit = api.calibrate(known_societies.data(known_societies.runs(name)), draws=100)
    holds_out = fit["posterior"]["holds_out"].mean(("chain", "draw")).to_series()
    for temper, following in FOLLOWING.items():
        true = (1 - NOISE) * (1 - following) + NOISE / 3
        assert holds_out[f"temper={temper}"] == pytest.approx(true, abs=0.12)
    assert ("law-for-traits" in json.loads(fit.attrs["notice_codes"])) == (PROTOCOLS[name].usual.law != "response")
    assert moved(fit, "sheep") > MARGINS.get(name, 1.5) * moved(fit, "mule")


@pytest.mark.parametrize(("name", "law"), [("stubborn", "transition"), ("game", "memory"), ("dyad", "kernel")])
def test_a_trait_that_makes_no_difference_or_only_among_held_out_runs_leaves_the_usual_law(name, law):
    alike, differing = known_societies.runs(name, following=ALIKE), known_societies.runs(name, range(8, 16))
    data = Experiment.from_runs(alike + differing)
    assert table.for_data(None, data, training=lambda data: data.take(np.arange(len(data)) < len(alike))).name == law


@pytest.mark.parametrize("name", [name for name in PROTOCOLS if name != "dyad"])
def test_a_voters_rate_and_noise_are_recovered(name):
    fit = api.calibrate(known_societies.data(known_societies.runs(name, following=ALIKE)), "voter", **QUICK)
    mean = fit["summary"]["mean"].to_series()
    # The first in turn hears nobody, so nothing tells its rate.
    assert mean["partner_rate" if name == "roundtable" else "rate"] == pytest.approx(0.4, abs=0.06)
    assert mean["noise"] == pytest.approx(NOISE, abs=0.04)


@pytest.mark.parametrize(("name", "law", "variant"), [("game", "memory", "full"), ("view", "voter", "traits")])
def test_traits_shift_a_law_that_has_no_terms_for_them(name, law, variant):
    data = known_societies.data(known_societies.runs(name))
    fit = api.calibrate(data, law, variant=variant, pointwise=True, **QUICK)
    toward = fit["posterior"]["trait_shift"].sel(move="toward").mean(("chain", "draw", "role")).to_series()
    # A sheep follows in two of three cases, and a mule in one of eight.
    assert toward["temper=sheep"] - toward["temper=mule"] == pytest.approx(2.6, abs=0.6)
    assert fit["log_likelihood"]["opinion"].max() < 0
    assert moved(fit, "sheep") > 1.5 * moved(fit, "mule")


def test_a_classical_law_is_fitted_to_dyads_and_forecasts_them():
    data = known_societies.data(known_societies.runs("dyad", following=ALIKE))
    fit = api.calibrate(data, "voter", holdout=0.3, **QUICK)
    # Its noise is spread over all points of the grid, so it puts the true noise's moves down to other causes.
    assert float(fit["posterior"]["rate"].mean()) == pytest.approx(0.4, abs=0.1)
    checked = api.validate(fit, data, draws=40)
    assert checked.attrs["crps"] < checked.attrs["crps_no_change"]


def following(params, view):
    """The true law. An agent with a state plays a game, and remembers what it last said and heard."""
    own, heard = (view.state[0], view.options == view.state[1]) if view.state else (view.own, view.heard)
    rate = jnp.where(view.traits["temper"] == "sheep", params["sheep"], params["mule"]) * view.conditions["volume"]
    rate = rate * (heard.sum() > 0)
    meant = rate * heard / jnp.maximum(heard.sum(), 1) + (1 - rate) * (view.options == own)
    return jnp.log((1 - NOISE) * meant + NOISE / 3 * (view.options % 1 == 0) + 1e-9)


@pytest.mark.parametrize("name", PROTOCOLS)
def test_a_users_law_sees_traits_and_conditions_in_its_fit_and_its_forecasts(name):
    quiet = known_societies.runs(
        name, range(8, 12), following={key: x / 4 for key, x in FOLLOWING.items()}, volume=0.25
    )
    data = known_societies.data(known_societies.runs(name, volume=1) + quiet)
    state = (lambda opinion: (opinion, opinion), lambda view, after: (after, view.others[0])) if name == "game" else ()
    law = api.AgentLaw(f"following {name}", dict.fromkeys(FOLLOWING, "Beta(1, 1)"), following, *state)
    fit = api.calibrate(data, law, **QUICK)
    assert fit["summary"]["mean"].to_series().to_dict() == pytest.approx(FOLLOWING, abs=0.07)
    assert "parts" not in fit.children
    sheep = moved(fit, "sheep", given={"volume": 1})
    slower = moved(fit, "mule", given={"volume": 1}), moved(fit, "sheep", given={"volume": 0.25})
    assert sheep > MARGINS.get(name, 1.3) * max(slower)
    assert slower[1] < moved(fit, "sheep", given={"volume": 0.4}) < sheep
    with pytest.raises(InputError, match="Nothing has volume=2"):
        moved(fit, "sheep", given={"volume": 2})


def test_a_numeric_trait_reaches_a_users_law_as_a_number():
    def logits(params, view):
        rate = params["share"] * view.traits["temper"]
        return jnp.log((1 - NOISE) * (rate * view.heard + (1 - rate) * (view.options == view.own)) + NOISE / 3)

    data = known_societies.data(known_societies.runs("stubborn", following={"1": 0.7, "0.2": 0.14}))
    fit = api.calibrate(data, api.AgentLaw("numeric", {"share": "Beta(1, 1)"}, logits), **QUICK)
    assert float(fit["posterior"]["share"].mean()) == pytest.approx(0.7, abs=0.07)
    assert moved(fit, 0) < 0.1 < 0.2 < moved(fit, 0.6) < 0.4
    with pytest.raises(InputError, match="temper was fitted as a number, and cannot be 'mule'"):
        moved(fit, "mule")
    with pytest.raises(InputError, match=r"Unknown trait 'tempr'\. Did you mean 'temper'"):
        api.calibrate(data, api.AgentLaw("misspelt", {"a": "Beta(1, 1)"}, lambda _, view: view.traits["tempr"]))


def test_a_law_that_changed_in_one_rare_situation_or_misspells_a_trait_is_refused():
    def staying(text="mule", bonus=0.0):
        def logits(params, view):
            is_named = view.traits["temper"] == text
            is_rare = is_named & (view.own == 2) & (view.heard[0] == 2) & (view.heard[1] == 1)
            return (params["stay"] + is_named + bonus * is_rare) * (view.options == view.own)

        return api.AgentLaw("staying", {"stay": "Normal(0, 2)"}, logits)

    data = known_societies.data(known_societies.runs("view"))
    fit = api.calibrate(data, staying(), **QUICK)
    assert moved(fit, "mule") < moved(fit, "sheep")
    staying(bonus=0.5)
    with pytest.raises(InputError, match="behaves differently"):
        moved(fit, "mule")
    with pytest.raises(InputError, match="temper=Mule, and the data have only mule, sheep"):
        api.calibrate(data, staying("Mule"), **QUICK)
