import numpy as np
import pytest
import xarray as xr
from hypothesis import given, settings
from hypothesis import strategies as st

from doxasim import api
from doxasim.cli import answers
from doxasim.forecast.bands import Band


def held(band, draws, further):
    low, high = band.bounds(draws)
    return ((low <= further) & (further <= high)).mean()


def run_of(ends, laws):
    shares = np.stack([ends, -ends], axis=-1)[:, None]
    return xr.Dataset({"shares": (("draw", "sweep", "opinion"), shares)}, attrs={"distinct_laws": laws})


@pytest.mark.parametrize(("draws", "name"), [(4, "60% band"), (16, "88% band"), (19, "90% band"), (40, "90% band")])
def test_a_band_holds_a_further_draw_as_often_as_its_name_says(draws, name):
    values, band = np.random.default_rng(0).lognormal(size=(draws + 1, 20_000)), Band(draws)
    assert band.name == name
    assert held(band, values[1:], values[0]) == pytest.approx(band.level, abs=0.01)


@settings(derandomize=True, max_examples=50, deadline=None)
@given(st.lists(st.floats(-1e6, 1e6), min_size=1, max_size=80))
def test_independent_draws_give_the_weibull_quantiles(values):
    expected = np.quantile(values, [0.05, 0.95], method="weibull")
    np.testing.assert_allclose(Band(len(values)).bounds(values), expected, atol=1e-3)


def test_a_bound_that_touches_never_is_infinite_and_missing_draws_are_left_out():
    assert Band(20).bounds([0.1] * 19 + [np.inf]).tolist() == [0.1, np.inf]
    assert Band(20).bounds([np.inf] * 20).tolist() == [np.inf, np.inf]
    bounds = Band(3).bounds([[1, np.nan], [np.nan, np.nan], [3, np.nan]])
    np.testing.assert_array_equal(bounds, [[1, np.nan], [3, np.nan]])


@pytest.mark.parametrize(("chance", "level"), [(0.01, 15 / 17), (0.7, 0.9), (30, 0.9)])
def test_draws_that_share_sixteen_laws_count_for_what_they_are_worth(chance, level):
    rng, levels, holds = np.random.default_rng(1), [], []
    for _ in range(150):
        ends = np.tile(rng.normal(size=16), 6) + chance * rng.normal(size=96)
        band = Band.from_run(run_of(ends, 16))
        levels.append(band.level)
        holds.append(held(band, ends, rng.normal(size=500) + chance * rng.normal(size=500)))
    assert np.mean(levels) == pytest.approx(level, abs=0.002)
    assert np.mean(holds) == pytest.approx(level, abs=0.02)


def test_each_wording_has_laws_of_its_own():
    run = run_of(np.tile(np.arange(8.0), 3), 4).assign_coords(wording=("draw", ["a", "b"] * 12))
    assert Band.from_run(run).distinct == 8
    assert Band.from_run(run.isel(draw=run["wording"].values == "b")).distinct == 4


def test_one_draw_gives_no_band():
    assert Band(1).around([2.0], ".1f") == "2.0 (one draw gives no band)"
    assert Band(3).around([1.0, 2.0, 6.0], ".1f") == "3.0 (50% band: 1.0 to 6.0)"


@pytest.mark.slow
def test_over_200_seeds_the_printed_band_of_20_draws_holds_a_further_draw_nine_times_in_ten():
    fit, holds = api.load("llama3.1"), []
    scenario = {"agents": 200, "minority": 0.3, "reverse": True, "sweeps": 3, "chance": "frozen", "tally": False}
    further = api.simulate(fit, **scenario, draws=400, seed=1000)["mean_opinion"].values[:, -1]
    for seed in range(200):
        band = answers.forecast(api.simulate(fit, **scenario, draws=20, seed=seed)).fields["band"]
        holds.append(np.mean((band["low"] <= further) & (further <= band["high"])))
    # Plain quantiles of 20 draws hold 81%.
    assert np.mean(holds) == pytest.approx(0.9, abs=0.03)


@pytest.mark.slow
def test_every_output_calls_the_band_of_few_draws_what_it_is(tmp_path):
    run = api.simulate("llama3.1", agents=30, minority=0.3, sweeps=2, draws=16, symmetric=True)
    answer, ends = answers.forecast(run), run["mean_opinion"].values[:, -1]
    assert answer.fields["band"] == {"low": ends.min(), "high": ends.max(), "level": 15 / 17, "distinct_draws": 16}
    for text in answer.text, api.report(run, output=tmp_path / "page.html").read_text():
        assert "88% band" in text
        assert "90% band" not in text.replace("Held-out 90% bands", "").replace("a 90% band takes", "")


def test_among_choices_the_band_is_of_each_share():
    fields = answers.forecast(api.simulate("llama3-70b", agents=24, sweeps=2, draws=20)).fields
    assert (fields["band"]["low"] < fields["final_shares"]).all()
    assert (fields["final_shares"] < fields["band"]["high"]).all()
