"""The conformity law finds a known curve in probes, in shares or in both, and says what it cannot know."""

import numpy as np
import pytest
import synthetic_forums
from synthetic_forums import TOPICS, chance_of_yes

from doxasim import api
from doxasim.errors import InputError
from doxasim.laws.table import open_fit
from doxasim.report.conformity_plots import _chance_of_last

pytestmark = pytest.mark.slow
SHARES = np.linspace(0.1, 0.9, 9)


def errors(fit, topic, voices=50, fades=False):
    truth = chance_of_yes(voices * (1 - SHARES), voices * SHARES, TOPICS[topic], fades)
    drawn = _chance_of_last(open_fit(fit), topic, SHARES, voices)
    return np.abs(drawn.mean(axis=0) - truth), drawn.std(axis=0)


def test_probes_alone_give_each_topic_its_curve_and_forecast_its_ramps(count_fit, count_data):
    for topic in TOPICS:
        error, deviation = errors(count_fit, topic)
        assert error.mean() < 0.05
        assert (error < 3 * deviation + 0.005).all()
    scores = api.validate(count_fit, count_data, draws=100).attrs
    assert (scores["units"], scores["verdict"] != "fails") == (6, True)
    assert scores["crps"] < min(0.06, scores["crps_no_change"] / 4)
    assert scores["coverage_90"] > 0.85


def test_a_run_is_scored_under_its_own_joiners(count_fit):
    tables = synthetic_forums.tables()
    swapped = tables["committed"].rename(columns={"committed_no": "committed_yes", "committed_yes": "committed_no"})
    misled = api.import_data(tables | {"committed": swapped}, choices="no,yes")
    assert api.validate(count_fit, misled, draws=100).attrs["crps"] > 0.2


def test_shares_alone_give_the_curve():
    tables = synthetic_forums.tables({"tolls": TOPICS["tolls"]}, repeats=8, every=1.5)
    data = api.import_data(tables, choices="no,yes", stated={"memory": 0})
    assert errors(api.calibrate(data, only="runs"), "tolls")[0].max() < 0.1
    with pytest.raises(InputError, match="has only shares"):
        api.calibrate(data, "response")


def test_the_law_follows_the_crowds_size_and_is_unsure_beyond_the_largest():
    rows = synthetic_forums.probes({"parks": 0}, sizes=(10, 50, 250, 1000), answers=400, fades=True)
    fit = api.calibrate(api.import_data(rows, choices="no,yes"))
    for voices in 20, 500:
        assert errors(fit, "parks", voices, fades=True)[0].max() < 0.05
    assert errors(fit, "parks", 500, fades=False)[0].max() > 0.1
    assert errors(fit, "parks", 100_000)[1].max() > 3 * errors(fit, "parks", 500)[1].max()


def test_a_classical_law_is_fitted_to_the_same_counts():
    rows = synthetic_forums.probes({"parks": 0}).assign(
        chose_no=lambda x: 2 * x["heard_no"], chose_yes=lambda x: 2 * x["heard_yes"]
    )
    means = api.calibrate(api.import_data(rows, choices="no,yes"), "voter", chains=2, warmup=150, draws=150)["summary"]
    assert means["mean"].sel(parameter="rate") > 0.97


def test_the_published_ramps_are_forecast_from_probes_alone(published):
    data = api.import_data(published / "demarzo2026", choices="A,B", where={"model": "Qwen2.5-14B-Instruct"})
    scores = api.validate(api.calibrate(data, only="probes"), data, draws=100).attrs
    assert scores["crps"] < min(0.06, scores["crps_replay"])
    assert scores["coverage_90"] > 0.85
