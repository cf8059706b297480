import json

import numpy as np
import pandas as pd
import pytest
import synthetic_views
from scipy import special
from synthetic_views import CONFORMITY, PULLS, WORDS

from doxasim import InputError, api
from doxasim.laws import situations

pytestmark = pytest.mark.slow
SMALL = {"agents": 200, "family": "small-world", "links": 2, "start": [1, 1, 1], "sweeps": 8, "draws": 200}


def codes(result):
    return json.loads(result.attrs["notice_codes"])


def true_holding_out(temper):
    pairs = [(own, other) for own in range(3) for other in range(3) if own != other]
    return np.mean(
        [synthetic_views.chances(own, np.eye(3)[other], temper, topic)[own] for own, other in pairs for topic in PULLS]
    )


def test_each_tempers_effect_and_each_topics_pull_are_recovered(view_fit):
    mean = view_fit["summary"]["mean"].to_series()
    for temper in CONFORMITY:
        assert mean[f"holds_out[temper={temper}]"] == pytest.approx(true_holding_out(temper), abs=0.07)
    assert (
        mean["conforms[temper=sheep]"] > 0.7 > mean["conforms[temper=plain]"] > 0.3 > abs(mean["conforms[temper=mule]"])
    )
    summary, held = view_fit["summary"].to_dataset().to_dataframe(), []
    for topic in PULLS:
        true = np.mean([synthetic_views.chances(own, np.full(3, 1 / 3), "plain", topic) for own in range(3)], axis=0)
        pull = summary.loc[[f"pull[{topic},{word}]" for word in WORDS]]
        held += list((pull["hdi_low"] < true) & (true < pull["hdi_high"]))
        assert (pull["hdi_high"] - pull["hdi_low"]).max() < 0.25
    assert sum(held) >= 7
    assert "keeper" not in view_fit.attrs


def test_the_true_law_is_not_faulted_and_a_planted_error_is(view_fit, view_data):
    right = api.validate(view_fit, view_data, draws=200).attrs
    assert right["verdict"] in ("passes", "too little data")
    assert right["coverage_90"] > 0.8
    assert right["agent_crps"] < 0.7 * right["agent_crps_no_change"]

    def contrary(own, shares, temper, topic):
        return synthetic_views.chances(own, shares, temper, {"tea": "coffee", "coffee": "tea"}.get(topic, topic))

    other = api.import_data(synthetic_views.tables(range(100, 112), law=contrary), scale=WORDS)
    assert api.validate(view_fit, other, draws=200).attrs["verdict"] == "fails"


def test_a_new_topic_or_persona_widens_the_band(view_fit):
    def spread(topic, temper):
        run = api.simulate(view_fit, topic=topic, traits=pd.DataFrame({"temper": [temper]}), **SMALL)
        return float(run["mean_opinion"][:, -1].std()), codes(run)

    (known, _), (topic, of_topic), (persona, of_persona) = (
        spread("milk", "mule"),
        spread("soup", "mule"),
        spread("milk", "cat"),
    )
    assert min(topic, persona) > 1.5 * known
    assert "new-topic" in of_topic
    assert "new-traits" in of_persona


def test_traits_go_to_the_agents_by_name(view_fit):
    """All start at “no”. Where everyone agrees, only the mules move."""
    names = [f"a{number}" for number in range(200)]
    traits = pd.DataFrame({"Agent": names[::-1], "temper": ["sheep"] * 190 + ["mule"] * 10, "bio": names})
    options = {"opinions": dict.fromkeys(names, "no"), "topic": "tea", "sweeps": 1, "draws": 200, "history": True}
    moved = (api.simulate(view_fit, traits=traits, **options)["opinions"][:, 1] != 0).mean("draw")
    assert moved[:10].mean() > 0.3 > 0.05 > moved[10:].mean()
    with pytest.raises(InputError, match="lacks the agent a0"):
        api.simulate(view_fit, traits=traits[:-1], **options)
    with pytest.raises(InputError, match="one of the fit's: temper"):
        api.simulate(view_fit, traits=traits.drop(columns="temper"), **options)


def test_a_numeric_trait_is_cut_into_ranges():
    tables = synthetic_views.tables(range(6))
    agents = tables["agents"]
    tables["agents"] = agents.assign(temper=20 * agents["temper"].map(CONFORMITY) + agents["agent"] / 10)
    fit = api.calibrate(api.import_data(tables, scale=WORDS))
    conforms = fit["posterior"]["conforms"].mean(("chain", "draw")).to_series()
    assert len(conforms) == 6
    assert conforms.idxmin().startswith("temper=up to")
    assert "new-traits" not in codes(api.simulate(fit, traits=pd.DataFrame({"temper": [1, 500]}), **SMALL))


def test_a_trait_is_not_left_out_for_lack_of_room():
    tables = synthetic_views.tables(range(8))
    names = [f"n{number % 290}" for number in range(len(tables["agents"]))]
    tables["agents"] = tables["agents"].assign(**{f"trait{number}": names for number in range(6)})
    with pytest.raises(InputError, match=r"The trait trait\d has 290 values, and the response law has room for only"):
        api.calibrate(api.import_data(tables, scale=WORDS))


def test_answer_probabilities_make_a_small_fit_more_exact():
    def error(with_chances):
        data = api.import_data(synthetic_views.tables(range(3), with_chances=with_chances), scale=WORDS)
        log_likelihood = api.calibrate(data, pointwise=True)["log_likelihood"]["opinion"].values[0]
        rows = synthetic_views.tables(range(3), with_chances=True)["opinions"].query("sweep > 0")
        rows = rows.astype({"agent": str}).sort_values(["run", "sweep", "agent"])
        true = [row[f"p_{row['opinion']}"] for row in rows.to_dict("records")]
        return np.abs(np.exp(log_likelihood).mean(axis=0) - true).mean()

    assert error(True) < 0.7 * error(False)


@pytest.mark.parametrize("power", [1, 3])
def test_the_temperature_of_the_answers_is_found(power):
    rng = np.random.default_rng(0)
    logs = np.log(rng.dirichlet([1, 1, 1], 5000))
    answers = rng.multinomial(1, special.softmax(power * logs, axis=1)).argmax(axis=1)
    assert situations.sharpness(logs, answers) == pytest.approx(power, rel=0.1)


def test_a_forecast_says_what_share_read_more_than_was_fitted(view_fit):
    most = view_fit.attrs["most_neighbours"]
    network = api.network(agents=500, links=2)
    beyond = (np.diff(network["offsets"]) > most).mean()
    run = api.simulate(view_fit, network=network, sweeps=2, draws=2)
    assert beyond > 0
    assert f"{100 * beyond:.3g}% of the agents read more neighbours" in run.attrs["notices"]
    assert "more-neighbours" not in codes(api.simulate(view_fit, network=network, reads=most, sweeps=2, draws=2))


def test_with_late_joiners_a_validation_starts_from_the_real_ties(view_fit):
    tables = synthetic_views.tables([50])
    tables["opinions"] = tables["opinions"].query("sweep > 2 or agent > 9")
    validation = api.validate(view_fit, api.import_data(tables, scale=WORDS), draws=200).isel(sweep=0)
    assert validation["forecast_same_side"].item() == pytest.approx(validation["real_same_side"].item(), abs=1e-4)
