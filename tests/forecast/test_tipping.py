import math
from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest
import synthetic_games

from doxasim import api
from doxasim.forecast import tipping, tipping_points
from doxasim.records import files
from doxasim.scales.grid import Grid
from doxasim.scales.scale import Scale
from doxasim.society.scenario import Committed, Mixed, Scenario
from doxasim.surrogate import engine

CHALLENGE = {"agents": 20, "start": [1, 0], "committed_opinion": "b", "sweeps": 10, "draws": 200}


@pytest.mark.slow
def test_the_search_gives_the_curve_that_a_dense_grid_gives(game_fit, tmp_path):
    found = api.tipping(game_fit, figure=tmp_path / "curve.svg", **CHALLENGE)
    shares = np.arange(1, 12) / 20
    dense = [float(api.simulate(game_fit, committed=share, **CHALLENGE)["flipped"].mean()) for share in shares]
    assert dense[0] < 0.1
    assert dense[-1] > 0.9
    np.testing.assert_allclose(found["flip_chance"].sel(share=shares + 1e-9, method="pad"), dense, atol=0.05)
    assert found.attrs["low"] < found.attrs["median"] < found.attrs["high"]
    assert "<svg" in (tmp_path / "curve.svg").read_text()


@pytest.mark.parametrize(("fit", "opinion"), [("llama3.1", 0), ("gpt-4o-mini", -2)])
@pytest.mark.slow
def test_laws_of_debates_and_dyads_are_searched_too(fit, opinion, tmp_path):
    options = {"committed_opinion": opinion, "agents": 40, "homophily": 0.5, "minority": 0.1, "sweeps": 30, "draws": 10}
    found = api.tipping(fit, **options)
    assert found["flip_chance"].sel(share=0.9) == api.simulate(fit, committed=0.9, **options)["flipped"].mean()
    assert "committed to" in api.report([found], output=tmp_path / "page.html").read_text()


@pytest.mark.slow
def test_hubs_flip_a_network_with_fewer_agents(game_fit):
    options = CHALLENGE | {"agents": 500, "homophily": 0.5, "draws": 20}
    hubs, random = (api.tipping(game_fit, committed_on=on, **options).attrs for on in ("hubs", "random"))
    assert hubs["high"] < random["low"]


@pytest.mark.slow
def test_where_nothing_flips_that_is_said(tmp_path):
    found = api.tipping("llama3.1", committed_opinion=0, agents=100, start=[0] * 6 + [1], sweeps=1, draws=5)
    assert math.isnan(found.attrs["median"])
    assert "no-flip" in dict(files.notices_of(found))
    assert "no share of random agents" in api.report([found], output=tmp_path / "page.html").read_text()


@pytest.mark.slow
def test_the_committed_share_and_its_placement_are_axes_of_a_sweep(tmp_path):
    (tmp_path / "study.toml").write_text(
        "[simulate]\nfit = 'llama3.1-70b'\nagents = 100\nhomophily = 0.5\nstart = [1, 0]\ncommitted_opinion = 'Q'\n"
        "sweeps = 15\ndraws = 10\n[sweep]\ncommitted = [0, 0.08, 0.5]\ncommitted_on = ['random', 'hubs']"
    )
    swept = api.sweep(tmp_path / "study.toml").squeeze()
    flips, times = swept["flip_chance"], swept["flip_time"]
    assert times.sel(committed=0).isnull().all()
    assert (times.sel(committed=0.5) > 0).all()
    assert (flips.sel(committed=0) == 0).all()
    assert (flips.sel(committed=0.5) == 1).all()
    assert flips.sel(committed=0.08, committed_on="hubs") > flips.sel(committed=0.08, committed_on="random")


def resisting(memory, size=2):
    """Agents take up b when they have heard it, unless it is all that they heard in their last three meetings."""
    heard = sum(word for _, word in memory)
    chance = [0.02, 0.9, 0.9, 0.02][heard]
    return np.array([1 - chance, chance])


@pytest.fixture(scope="module")
def resisting_fit():
    runs = [
        synthetic_games.tables(range(6 * k, 6 * k + 6), length=3, law=resisting, start=0, committed=range(agents))
        for k, agents in enumerate([1, 6, 14])
    ]
    tables = {name: pd.concat([one[name] for one in runs]) for name in runs[0]}
    return api.calibrate(api.import_data(tables, choices="a,b"))


@pytest.mark.slow
def test_agents_who_resist_a_word_that_they_hear_too_often_get_a_curve_that_falls(resisting_fit):
    options = CHALLENGE | {"agents": 200, "draws": 40}
    found = api.tipping(resisting_fit, **options)
    shares = np.array([0.03, 0.15, 0.4, 0.52, 0.8, 0.9])
    dense = [float(api.simulate(resisting_fit, committed=share, **options)["flipped"].mean()) for share in shares]
    assert max(dense) > 0.9
    assert dense[-1] < 0.1
    np.testing.assert_allclose(found["flip_chance"].sel(share=shares + 1e-9, method="pad"), dense, atol=0.15)
    assert found.attrs["median"] == found["share"][found["flip_chance"] >= 0.5][0]
    assert "More committed agents can hurt" in tipping_points.in_words(found)


def searched(monkeypatch, support, draws=1):
    """Search 1,000 agents whose support for the challenger is a known function of the draw and the committed share."""

    def run(rule, scenario, *_, by_draw):
        ends = np.array([support(draw, by_draw(draw).committed.share) for draw in range(draws)])
        return SimpleNamespace(free=1000 * np.column_stack([1 - ends, ends])[:, None, None])

    monkeypatch.setattr(engine, "run", run)
    scale = Scale.from_choices("a,b")
    scenario = Scenario(Mixed(1000), shares=(1, 0), scale=scale, committed=Committed(0, 1))
    return SimpleNamespace(grid=Grid(scale), draws=draws), scenario, None, 0


def test_a_narrow_range_of_shares_that_flip_is_found_between_the_scanned_ones(monkeypatch):
    (found,) = tipping.crossings(*searched(monkeypatch, lambda _, share: 0.52 - abs(share - 0.36)))
    np.testing.assert_allclose(found[np.isfinite(found)], [0.34, 0.38], rtol=0.035)


def test_lucky_flips_that_never_come_together_are_no_tipping_point(monkeypatch):
    lucky = [0.1, 0.2, 0.3, 0.45, 0.6]
    found = tipping.thresholds(*searched(monkeypatch, lambda draw, share: 0.45 + 0.1 * (share == lucky[draw]), draws=5))
    np.testing.assert_array_equal(found, [0.1, *[np.nan] * 4])


@pytest.mark.parametrize(("draws", "rank", "level"), [(9, 0, "80%"), (39, 1, "90%")])
@pytest.mark.slow
def test_the_interval_is_a_prediction_interval_for_its_number_of_draws(game_fit, draws, rank, level):
    found = api.tipping(game_fit, **CHALLENGE | {"agents": 200, "draws": draws})
    assert [found.attrs["low"], found.attrs["high"]] == np.sort(found["threshold"])[[rank, -1 - rank]].tolist()
    assert f"({level} interval" in tipping_points.in_words(found)
