from pathlib import Path

import pytest
import xarray as xr

from doxasim import api
from doxasim.calibrate.recipe import Recipe
from doxasim.forecast import scope
from doxasim.laws.table import open_fit
from doxasim.records import files
from doxasim.records.experiments import Experiment

V1 = Path(__file__).parents[1] / "stored" / "v1"
SCALES = dict.fromkeys(["debates", "fit-transition", "loop", "run", "sweep", "transitions", "validation"], "0..6")
SCALES |= dict.fromkeys(["comparison", "dyads", "fit-influence", "fit-kernel"], "-2..2")


@pytest.mark.parametrize("name", SCALES)
def test_a_file_of_version_1_gains_its_scale_and_keeps_every_attribute(name):
    stored, opened = xr.load_datatree(V1 / f"{name}.nc"), api.load(V1 / f"{name}.nc")
    assert str(files.scale_of(opened)) == SCALES[name]
    assert (stored.attrs | {"format_version": files.FORMAT_VERSION}).items() <= opened.attrs.items()


def test_what_a_fit_of_version_1_carries_is_migrated_too():
    fit = xr.load_datatree(V1 / "fit-transition.nc")
    fit["validation"] = xr.load_dataset(V1 / "validation.nc")
    fit = open_fit(fit).tree
    assert {str(files.scale_of(fit[group])) for group in ("training", "validation")} == {"0..6"}


def test_an_old_forecast_loses_its_warning_once_its_validation_is_at_hand():
    run = api.load(V1 / "run.nc")
    assert [notice.code for notice in files.notices_of(run)] == ["no-validation"]
    assert [notice.code for notice in scope.renewed(run, [api.load(V1 / "validation.nc")])] == ["extrapolation"]


def test_an_old_result_that_the_user_opened_is_accepted_and_left_as_it_was():
    data = xr.load_dataset(V1 / "debates.nc")
    assert api.transitions(data)["runs"].item() == 7
    assert data.attrs["format_version"] == 1
    assert "scale" not in data.attrs


@pytest.mark.parametrize(("name", "code"), [("debates", "stances-taken"), ("dyads", "stances-not-taken")])
def test_an_old_collection_gains_its_prompt_and_keeps_its_notices(name, code):
    path = V1 / f"{name}.nc"
    stored, opened, imported = xr.load_dataset(path), api.load(path), api.import_data(path)
    assert opened["fingerprint"].values.tolist() == stored["fingerprint"].values.tolist()
    assert imported["pattern"].values.tolist() == stored["fingerprint"].values.tolist()
    assert not set(imported["fingerprint"].values) & set(stored["fingerprint"].values)
    for data in opened, imported:
        assert set(data["prompt"].values) == {"default"}
        assert [notice.code for notice in files.notices_of(data)] == [code]


@pytest.mark.parametrize(("law", "name", "fitted"), [("transition", "debates", 4), ("kernel", "dyads", 50)])
def test_an_old_fit_knows_its_own_data(law, name, fitted):
    fit, data = open_fit(V1 / f"fit-{law}.nc"), Experiment.load(V1 / f"{name}.nc")
    seen, _ = fit.has_seen(data)
    assert seen.sum() == fitted
    assert set(fit.training["source_collection"].values) == set(data.stored["source_collection"].values)
    assert Recipe(fit.law).released_identity(data.take(seen)) == fit.identity
