"""What users stored with a release keeps opening, forecasting and resuming.

Add to `stored/` as the product grows. Never change or remove what a release put there.
"""

import json
import shutil
from pathlib import Path

import numpy as np
import pytest
import xarray as xr

from doxasim import api
from doxasim.records import files

HERE = Path(__file__).parent
RESULTS = sorted(HERE.glob("stored/*/*.nc"))
FITS = sorted(HERE.glob("stored/*/fit-*.nc"))
FOLDERS = sorted(HERE.glob("stored/*/collection-*"))
DRAWS_TIMES = 4
FIRST_VERSION = dict.fromkeys(["meetings", "games", "views", "tipping", "ranking"], 2)
FIRST_VERSION |= dict.fromkeys(["accuracy", "designs", "hysteresis", "plan", "contrast", "robustness", "placements"], 3)
COLLECTIONS = {
    "game": ("collect_game", {"agents": 4, "memory": 2, "sweeps": 2, "repeats": 1}),
    "view": ("collect_view", {"agents": 5, "start": [1] * 5, "sweeps": 2, "repeats": 1}),
    "group": ("collect_network", {"protocol": "roundtable", "agents": 5, "start": [1] * 7, "sweeps": 1, "repeats": 1}),
    "network": ("collect_network", {"agents": 4, "start": [1] * 7, "sweeps": 1, "repeats": 1}),
    "debates": ("collect_debates", {"cells": [(1, 5), (4, 2)], "repeats": 2}),
    "dyads": ("collect_dyads", {"repeats": 1, "rounds": 1}),
}
"""The call that made each stored folder `collection-NAME`."""


def stand_in(server, kind):
    """The LLM of the stored collections of this kind. Games and views were asked in two orders."""
    orders = {"orders": ["listed", "reversed"]} if kind in ("game", "view") else {"min_mass": 0.01}
    return api.LLM("stand-in", "openai", base_url=server.url, check=False, **orders)


def stored_law():
    """The law of `fit-own.nc`."""
    return api.AgentLaw(
        "stored", {"pull": "Normal(0, 2)"}, lambda params, view: -params["pull"] * abs(view.options - view.others[0])
    )


def digest(result):
    """Of every value, so that nothing can be dropped or changed on the way in."""
    nodes = result.subtree if isinstance(result, xr.DataTree) else [xr.DataTree(result)]
    return {
        f"{node.path}:{name}": files.fingerprint(repr(values.dims), repr(np.asarray(values).tolist()))
        for node in nodes
        for name, values in node.variables.items()
    }


def final_shares(fit, options):
    final = api.simulate(fit, **options).isel(sweep=-1)
    return np.hstack([final[name].mean("draw") for name in ("shares", "same_side") if name in final])


def forecasts_as_stored(fit, path):
    """Whether the final shares lie within five standard errors, or one agent, of those in `forecasts.json`.

    A release made those: they are the mean over several seeds of the mean over a forecast's draws. The draws take each
    posterior draw equally often, so that the posterior's own spread is no part of the noise. Under the view
    protocol the last share is that of ties within one side, since a voter's copying hardly changes the others.
    """
    stored = json.loads((path.parent / "forecasts.json").read_text())[path.name]
    options = stored["options"] | {"draws": DRAWS_TIMES * stored["options"]["draws"]}
    shares = final_shares(fit, options)
    noise = np.multiply(stored["standard_error"], np.sqrt(1 + stored["seeds"] / DRAWS_TIMES))
    return (abs(shares - stored["mean"]) <= np.maximum(5 * noise, 1 / options["agents"])).all()


@pytest.mark.parametrize("path", RESULTS, ids=lambda path: f"{path.parent.name}-{path.stem}")
def test_a_stored_file_opens_whole(path):
    promised = json.loads((path.parent / "digests.json").read_text())[path.name]
    assert promised.items() <= digest(api.load(path)).items()


def test_there_is_a_stored_file_of_each_kind_and_version():
    from doxasim.report.sections import _KINDS

    for version in range(1, files.FORMAT_VERSION + 1):
        expected = {kind for kind in _KINDS if FIRST_VERSION.get(kind, 1) <= version}
        assert {api.load(path).attrs["kind"] for path in HERE.glob(f"stored/v{version}/*.nc")} == expected


@pytest.mark.slow
@pytest.mark.parametrize("path", FITS, ids=lambda path: f"{path.parent.name}-{path.stem}")
def test_a_stored_fit_gives_back_its_stored_forecast(path):
    stored_law()
    assert forecasts_as_stored(path, path)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("name", "parameter", "factor"),
    [
        ("v1/fit-transition.nc", "accept", 0.9),
        ("v2/fit-voter.nc", "noise", 0.8),
        ("v2/fit-voter.nc", "rate", 0.3),
        ("v2/fit-own.nc", "pull", 1.2),
    ],
)
def test_an_error_in_a_stored_fit_would_be_noticed(name, parameter, factor):
    stored_law()
    fit = api.load(HERE / "stored" / name).copy(deep=True)
    fit["posterior"][parameter].values[:] *= factor
    assert not forecasts_as_stored(fit, HERE / "stored" / name)


def test_a_stored_collection_resumes_without_a_call(server, tmp_path):
    folder = shutil.copytree(HERE / "stored" / "v1" / "collection", tmp_path / "collection")
    llm = api.LLM("stand-in", "openai", base_url=server.url, min_mass=0.01, check=False)
    data = api.collect_debates(llm, folder, cells=[(1, 5), (4, 2)], repeats=2)
    assert data.sizes["debate"] == 4
    assert not server.requests


@pytest.mark.parametrize("path", FOLDERS, ids=lambda path: f"{path.parent.name}-{path.name}")
def test_a_stored_journal_resumes_without_a_call(path, server, tmp_path):
    kind = path.name.removeprefix("collection-")
    function, options = COLLECTIONS[kind]
    data = getattr(api, function)(stand_in(server, kind), shutil.copytree(path, tmp_path / "collection"), **options)
    assert data["fingerprint"].size == {"game": 2, "view": 2, "dyads": 50}.get(kind, 1)
    assert not server.requests
