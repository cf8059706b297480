"""Synthetic groups, whose true accuracy is known, from their log to a sweep of designs and a report."""

import numpy as np
import pytest
import synthetic_questions as made

from doxasim import InputError, api
from doxasim.forecast import accuracy_words
from doxasim.laws.deliberation import dynamics
from doxasim.records import files

CHANCES = made.questions(300, seed=3)


@pytest.fixture(scope="module")
def data():
    table = made.log(CHANCES, made.persuadable, seed=3)
    return api.import_data(table.assign(model=np.where(table["agent"] < 2, "small", "large")))


@pytest.fixture(scope="module")
def fit(shared, data):
    return shared("question_fit", lambda: api.calibrate(data))


@pytest.mark.parametrize(
    ("options", "design"),
    [
        ({"agents": 15, "sweeps": 6}, {"agents": 15, "rounds": 6}),
        ({"agents": 15, "sweeps": 6, "family": "ring"}, {"agents": 15, "rounds": 6, "ring": True}),
        ({"agents": 5, "sweeps": 3, "committed": 0.2, "committed_opinion": "wrong"}, {"stubborn": 1}),
    ],
)
def test_other_designs_are_forecast(fit, options, design):
    result, truth = api.simulate(fit, **options), made.accuracy(CHANCES, made.persuadable, 10, **design)
    final = result["vote_accuracy"][:, -1]
    low, high = accuracy_words.band_of(result).bounds(final)
    assert high - 0.2 < low < truth < high
    assert abs(final.mean() - truth) < 0.04


def test_a_large_group_is_not_made_too_wise(fit):
    """From one pooled start, nearly every vote of 101 would be right."""
    first = api.simulate(fit, agents=101, sweeps=1, draws=20)["vote_accuracy"][:, 0].mean()
    assert abs(first - (CHANCES.argmax(axis=1) == 0).mean()) < 0.06


def test_the_changes_of_the_vote_add_up_and_stubborn_agents_cost_nothing(fit):
    result = api.simulate(fit, agents=5, sweeps=3, committed=0.4, committed_opinion="right", order="sequential")
    first, final = result["vote_accuracy"][:, 0], result.isel(sweep=-1)
    kept = first * (1 - final["talked_out"]) + (1 - first) * final["talked_into"]
    np.testing.assert_allclose(kept, final["vote_accuracy"], atol=1e-5)
    assert result["calls"].values.tolist() == [3, 6, 9, 12]
    assert (final["difference"] > 0).all()


def test_a_tied_vote_counts_as_its_chance():
    assert dynamics.vote(np.array([[2, 2, 1, 2], [2, 1, 2, 2], [0, 1, 1, 2]])).tolist() == [0.5, 1, 0, 1 / 3]


def test_a_weaker_model_is_found_and_can_be_mixed_in():
    weak = CHANCES * [0.2, 1, 1, 1]
    strong, table = made.log(CHANCES, made.conformist, rounds=1), made.log(weak, made.conformist, rounds=1)
    table = table.where(table["agent"] < 2, strong).assign(model=np.where(table["agent"] < 2, "weak", "strong"))
    fit = api.calibrate(api.import_data(table))
    first = {
        x: api.simulate(fit, agents=5, sweeps=1, mix={x: 1})["agent_accuracy"][:, 0].mean() for x in table.model[1:3]
    }
    assert first["strong"] == pytest.approx(CHANCES[:, 0].mean(), abs=0.05)
    assert first["weak"] == pytest.approx((weak[:, 0] / weak.sum(axis=1)).mean(), abs=0.05)
    # Two of the five logged agents are weak, so a smaller group, or that mix, is as often right at first.
    for options in {"agents": 2}, {"agents": 5, "mix": {"strong": 0.6}}:
        first = api.simulate(fit, **options, sweeps=1)["agent_accuracy"][:, 0].mean()
        assert first == pytest.approx(table.query("round == 0").eval("answer == truth").mean(), abs=0.03)
    with pytest.raises(InputError, match="fitted model"):
        api.simulate(fit, agents=5, mix={"other": 0.5})


def test_options_without_a_meaning_are_refused(fit):
    with pytest.raises(InputError, match="drop --start"):
        api.simulate(fit, agents=5, start=[1, 1])


def test_new_questions_are_scored_and_a_sweep_names_the_cheapest_design(fit, tmp_path):
    new = made.log(made.questions(60, seed=4), made.persuadable, seed=4, agents=9)
    scores = api.validate(fit, api.import_data(new.assign(question="new " + new["question"])))
    assert scores.attrs["vote_brier"] < min(scores.attrs["vote_brier_first_vote"], scores.attrs["vote_brier_replay"])

    files.save(fit, tmp_path / "fit.nc")
    study = '[simulate]\nfit = "fit.nc"\nsweeps = 3\n[sweep]\nagents = [5, 15]\n'
    (tmp_path / "study.toml").write_text(study)
    swept = api.sweep(tmp_path / "study.toml")
    table, (best, cheapest) = accuracy_words.designs(swept), accuracy_words.best_and_cheapest(swept)
    assert sorted(table["calls"]) == [5, 10, 15, 15, 20, 30, 45, 60]
    assert best["accuracy"] == table["accuracy"].max()
    assert cheapest["calls"] == table["calls"][table["accuracy"] >= best["accuracy"] - 0.01].min()

    api.report([swept, scores, api.simulate(fit, agents=5, sweeps=3), fit], output=tmp_path / "report.html")
    page = (tmp_path / "report.html").read_text()
    assert all(text in page for text in ("Accuracy against calls", "Error of the final vote", "We simulated"))
