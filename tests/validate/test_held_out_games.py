from functools import partial

import pytest
import synthetic_games

from doxasim import api
from doxasim.records import files


def validated(fit, **options):
    return api.validate(fit, api.import_data(synthetic_games.tables(range(100, 116), **options), choices="a,b"))


@pytest.fixture(scope="module")
def larger(game_fit):
    return validated(game_fit, agents=100)


@pytest.fixture(scope="module")
def challenged(game_fit):
    return validated(game_fit, agents=30, start=0, committed=range(8))


def test_a_fit_of_small_games_forecasts_larger_and_challenged_ones(larger, challenged):
    for validation in larger, challenged:
        assert validation.attrs["crps"] < 0.5 * validation.attrs["crps_no_change"]
        assert validation.attrs["coverage_90"] > 0.75
        assert validation.attrs["verdict"] == "passes"
    assert abs(challenged["flip_chance"].mean() - challenged["real_flip"].mean()) < 0.3


def test_games_of_another_law_do_not_pass(game_fit):
    other = validated(game_fit, agents=100, law=partial(synthetic_games.chances, pull=0.3))
    assert other.attrs["verdict"] == "fails"


def test_the_scope_is_the_sizes_and_interventions_that_were_validated(game_fit, larger, challenged):
    def outside(**options):
        run = api.simulate(game_fit, sweeps=2, draws=2, validation=[larger, challenged], **options)
        return dict(files.notices_of(run)).get("extrapolation", "")

    challenge = {"start": [1, 0], "committed": 8 / 30, "committed_opinion": "b"}
    assert not outside(agents=100)
    assert not outside(agents=30, **challenge)
    # A player's situations are the same at any size, and these data had them all.
    assert not outside(agents=1000)
    assert "agents 100 (validated: 30)" in outside(agents=100, **challenge)
    assert "committed to a at random (validated: none)" in outside(agents=30, **challenge | {"committed_opinion": "a"})


def test_the_report_draws_sizes_and_tipping(game_data, larger, challenged, tmp_path):
    page = api.report([game_data, larger, challenged], output=tmp_path / "page.html").read_text()
    assert "Real and forecast runs" in page
    assert "Real and forecast tipping" in page


def test_a_condition_that_is_called_as_a_score_replaces_none(game_fit):
    stated = {"scenario": "mine", "crps": 9}
    validation = api.validate(game_fit, api.import_data(synthetic_games.tables([90]), choices="a,b", stated=stated))
    assert validation.attrs["crps"] < 1
    assert validation["condition_scenario"].item() == "mine"
    assert (
        "sweeps 100 (validated: up to 8)" in api.simulate(game_fit, agents=30, validation=validation).attrs["notices"]
    )
