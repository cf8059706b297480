from functools import cache
from pathlib import Path

import numpy as np
import pytest
import xarray as xr
from hypothesis import given, settings
from hypothesis import strategies as st

import doxasim
from doxasim import api
from doxasim.errors import InputError
from doxasim.records import files
from doxasim.records.experiments import Experiment

STORED = Path(__file__).parents[1] / "stored"
SOURCES = {
    "debates": STORED / "v1" / "debates.nc",
    "logged debates": STORED / "v2" / "debates.nc",
    "meetings": STORED / "v2" / "meetings.nc",
    "dyads": STORED / "v1" / "dyads.nc",
    "dyad societies": Path(doxasim.__file__).parent / "sample" / "dyad-network.nc",
}


def reloaded(source):
    return Experiment.load(source).stored


@cache
def opened(name):
    return Experiment.load(SOURCES[name])


def loaded(name):
    return opened(name).stored


def unit_of(data):
    return data["fingerprint"].dims[0]


def contents(data):
    """What each unit holds. Loading hashes the tables anew, and does not trust the stored hashes."""
    return [(run.fingerprint, run.conditions) for run in Experiment.load(data).listed]


def selected(data, unit, way, picks):
    """The selection, and the places of the units that it should hold."""
    mask = xr.DataArray(np.isin(range(data.sizes[unit]), picks), dims=unit)
    match way:
        case "sel":
            return data.sel({unit: data[unit].values[picks]}), picks
        case "renamed":
            return data.isel({unit: picks}).assign_coords({unit: np.arange(len(picks))[::-1]}), picks
        case "sortby":
            part = data.isel({unit: sorted(picks)})
            return part.sortby(xr.DataArray(np.argsort(picks), dims=unit)), picks
        case "drop_sel":
            return data.drop_sel({unit: data[unit].values[~mask.values]}), sorted(picks)
        case "where":
            return data.where(mask, drop=True), sorted(picks)
        case "blanked":
            return data.where(mask), sorted(picks)
        case "transposed":
            return data.isel({unit: picks}).transpose(), picks
    return data.isel({unit: picks[0]}), picks[:1]


@pytest.mark.slow
@pytest.mark.parametrize("way", ["sel", "renamed", "sortby", "drop_sel", "where", "blanked", "transposed", "scalar"])
@pytest.mark.parametrize("name", SOURCES)
@settings(max_examples=4, deadline=None)
@given(chance=st.data())
def test_a_selection_gives_exactly_its_units(name, way, chance):
    data = loaded(name)
    unit = unit_of(data)
    picks = chance.draw(st.lists(st.integers(0, data.sizes[unit] - 1), min_size=1, unique=True))
    selection, places = selected(data, unit, way, picks)
    result, whole = reloaded(selection), [(run.fingerprint, run.conditions) for run in opened(name).listed]
    assert contents(result) == [whole[place] for place in places]
    assert result["fingerprint"].values.tolist() == data["fingerprint"].values[places].tolist()
    assert result.attrs["observations"] == opened(name).take(np.isin(range(len(whole)), places)).observations
    for table in ("society_opinions", "society_edges", "prior_answers"):
        if unit == "discussion" and table in data:
            xr.testing.assert_equal(result[table], data[table])


@pytest.mark.parametrize("name", ["debates", "dyads"])
def test_a_saved_selection_is_imported_as_its_units(name, tmp_path):
    data = loaded(name)
    selection = data.isel({unit_of(data): [5, 2]})
    files.save(selection, tmp_path / "part.nc")
    imported = api.import_data(tmp_path / "part.nc")
    assert contents(imported) == [contents(data)[place] for place in (5, 2)]
    assert imported["fingerprint"].values.tolist() == selection["fingerprint"].values.tolist()


@pytest.mark.parametrize("opener", [xr.load_dataset, api.load])
@pytest.mark.parametrize("way", ["sel", "where", "scalar"])
@pytest.mark.parametrize("name", ["debates", "dyads"])
def test_a_selection_from_format_1_is_traced(name, way, opener):
    data = loaded(name)
    selection, places = selected(opener(SOURCES[name]), unit_of(data), way, [6, 1, 4])
    assert contents(reloaded(selection)) == [contents(data)[place] for place in places]


def test_reordered_axes_are_put_back():
    debates, talks = loaded("debates"), loaded("dyads")
    backward = slice(None, None, -1)
    assert contents(reloaded(debates.isel(sweep=backward, opinion=backward))) == contents(debates)
    assert contents(reloaded(talks.isel(role=backward, round=backward))) == contents(talks)


@pytest.mark.parametrize(
    ("name", "cut"),
    [
        ("debates", {"sweep": [0, 1]}),
        ("debates", {"sweep": 0}),
        ("debates", {"opinion": [0, 1, 2]}),
        ("debates", {"tally": slice(10)}),
        ("debates", {"run": [1, 1]}),
        ("debates", {"run": []}),
        ("meetings", {"log": slice(10)}),
        ("dyads", {"round": [0, 1]}),
        ("dyads", {"role": 0}),
        ("dyads", {"discussion": [3, 3]}),
        ("dyad societies", {"society": [1]}),
        ("dyad societies", {"society": 0}),
    ],
)
def test_any_other_cut_is_refused_in_one_line(name, cut):
    with pytest.raises(InputError) as refusal:
        reloaded(loaded(name).isel(cut))
    assert "\n" not in str(refusal.value)


def test_a_mask_within_units_is_refused():
    data = loaded("dyads")
    with pytest.raises(InputError, match="masked within"):
        reloaded(data.where(data["opinion"] > 0))
