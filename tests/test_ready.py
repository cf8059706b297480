import arviz_stats
import numpy as np
import pytest
import xarray as xr

from doxasim import InputError, api
from doxasim.forecast import scope
from doxasim.records import files
from doxasim.records.ready import FOLDER, SOURCES

pytestmark = pytest.mark.slow


def final_shares(**scenario):
    return api.simulate("llama3.1", agents=100, draws=200, **scenario)["shares"].isel(sweep=-1)


def test_llama_agrees_when_the_camps_are_even_and_mixed():
    assert final_shares(minority=0.5, homophily=0.5).sel(opinion=[5, 6]).sum("opinion").mean() > 0.85


def test_llama_stays_split_when_the_camps_are_cut_off():
    shares = final_shares(minority=0.5, homophily=1.0).mean("draw")
    assert shares.sel(opinion=[0, 1]).sum() > 0.35
    assert shares.sel(opinion=[5, 6]).sum() > 0.35


@pytest.mark.parametrize("homophily", [0.0, 0.5])
def test_a_large_disagreeing_majority_of_llamas_holds(homophily):
    shares = final_shares(minority=0.1, homophily=homophily, reverse=True)
    assert shares.sel(opinion=[0, 1]).sum("opinion").mean() > 0.8


def test_each_ready_fit_has_a_source_and_beats_no_change():
    models = api.models()
    assert {"llama3.1", "llama3.1-aware", "gemma3-aware"} <= set(models["model"].values)
    assert (models["crps"] < models["crps_no_change"] / 2).all()
    assert (models["crps"] < models["crps_no_change"] / 2)[models["law"] != "memory"].all()
    assert all(models["source"].values)


def test_a_forecast_says_when_it_leaves_what_was_validated():
    inside = api.simulate("llama3.1", agents=100, homophily=0.5, sweeps=2, draws=2)
    outside = api.simulate("llama3.1", agents=300, homophily=0.9, sweeps=2, draws=2, protocol="stubborn")
    what_if, extrapolation = [notice for notice in files.notices_of(outside) if notice not in files.notices_of(inside)]
    assert (what_if.code, extrapolation.code) == ("other-protocol", "extrapolation")
    assert "agents 300 (validated: 100); homophily 0.9 (validated: 0.25 to 0.75)" in extrapolation.text


def test_a_ready_fit_cannot_be_scored_on_the_published_runs_that_made_it(published):
    data = api.import_data(published / "cau2026", where={"model": "llama3.1", "aware": False})
    with pytest.raises(InputError, match="trained on all 29"):
        api.validate("llama3.1", data)


@pytest.mark.parametrize("name", [name for name, source in SOURCES.items() if source.publication.law != "kernel"])
def test_a_ready_fit_of_societies_knows_where_it_was_validated(name):
    assert scope.scenarios(api.load(name)["validation"].to_dataset())[0]["agents"] > 0


@pytest.mark.filterwarnings("ignore::RuntimeWarning")
@pytest.mark.parametrize("name", SOURCES)
def test_arviz_summarises_every_variable_of_a_ready_fit(name):
    fit = xr.load_datatree(FOLDER / f"{name}.nc")
    # ArviZ takes a millisecond or two for each of a network's 12,000 weights, and a few of each kind will do.
    few = {dim: slice(2) for dim in fit["posterior"].dims if dim not in ("chain", "draw")}
    fit["posterior"] = posterior = fit["posterior"].to_dataset().isel(few)
    summary = arviz_stats.summary(fit, round_to="none")
    assert len(summary) == sum(values[0, 0].size for values in posterior.values())
    assert np.isfinite(summary["mean"]).all()
