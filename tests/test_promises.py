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
FIRST_VERSION = dict.fromkeys(["meetings", "games", "views", "tipping", "ranking"], 2)
COLLECTIONS = {
    "game": (api.collect_game, {"agents": 4, "memory": 2, "sweeps": 2, "repeats": 1}),
    "view": (api.collect_view, {"agents": 5, "start": [1] * 5, "sweeps": 2, "repeats": 1}),
}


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


@pytest.mark.parametrize("path", RESULTS, ids=lambda path: f"{path.parent.name}-{path.stem}")
def test_a_stored_file_opens_whole(path):
    promised = json.loads((path.parent / "digests.json").read_text())[path.name]
    assert promised.items() <= digest(api.load(path)).items()


def test_there_is_a_stored_file_of_each_kind_and_version():
    from doxasim.report.sections import _KINDS

    for version in range(1, files.FORMAT_VERSION + 1):
        expected = {kind for kind in _KINDS if FIRST_VERSION.get(kind, 1) <= version}
        assert {api.load(path).attrs["kind"] for path in HERE.glob(f"stored/v{version}/*.nc")} == expected


@pytest.mark.parametrize(
    "path", sorted(HERE.glob("stored/*/fit-*.nc")), ids=lambda path: f"{path.parent.name}-{path.stem}"
)
def test_a_stored_fit_still_forecasts(path):
    stored_law()
    run = api.simulate(path, network=path.parent / "network.nc", sweeps=2, draws=2)
    np.testing.assert_allclose(run["shares"].sum("opinion"), 1, rtol=1e-5)


def test_a_stored_collection_resumes_without_a_call(server, tmp_path):
    folder = shutil.copytree(HERE / "stored" / "v1" / "collection", tmp_path / "collection")
    llm = api.LLM("stand-in", "openai", base_url=server.url, min_mass=0.01, check=False)
    data = api.collect_debates(llm, folder, cells=[(1, 5), (4, 2)], repeats=2)
    assert data.sizes["debate"] == 4
    assert not server.requests


@pytest.mark.parametrize("kind", COLLECTIONS)
def test_a_stored_game_or_view_resumes_without_a_call(kind, server, tmp_path):
    folder = shutil.copytree(HERE / "stored" / "v2" / f"collection-{kind}", tmp_path / "collection")
    collect, options = COLLECTIONS[kind]
    llm = api.LLM("stand-in", "openai", base_url=server.url, check=False, orders=["listed", "reversed"])
    assert collect(llm, folder, **options).sizes["run"] == 2
    assert not server.requests
