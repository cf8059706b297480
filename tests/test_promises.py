"""What a release promised: its functions and flags keep working, and its stored files keep opening.

Add to `surface.txt` and `stored/` as the product grows. Never change or remove what a release put there.
"""

import dataclasses
import inspect
import json
import shutil
import typing
from pathlib import Path

import click
import numpy as np
import pytest
import xarray as xr

from doxasim import api
from doxasim.cli import main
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


def arguments(name, function):
    for place, one in enumerate(inspect.signature(function).parameters.values()):
        if one.kind is one.VAR_KEYWORD:
            (packed,) = typing.get_args(typing.get_type_hints(function)[one.name])
            yield from (f"api.{name} {key}" for key in packed.__annotations__)
        else:
            position = f" at {place}" if one.kind is one.POSITIONAL_OR_KEYWORD else ""
            yield f"api.{name} {one.name}{position}" + ("" if one.default is one.empty else f" = {one.default!r}")


def flags(name, command):
    for one in command.params:
        default = f" = {one.default}" if isinstance(one.default, str | int | float) else ""
        yield f"{name} {'|'.join(one.opts + one.secondary_opts)}{default}{' (required)' * one.required}"
    for child in command.commands.values() if isinstance(command, click.Group) else ():
        yield from flags(f"{name} {child.name}", child)


def surface():
    for name in api.__all__:
        public = getattr(api, name)
        yield f"api.{name}"
        if typing.is_typeddict(public):
            yield from (f"api.{name} {key}" for key in public.__annotations__)
        elif inspect.isfunction(public) or dataclasses.is_dataclass(public):
            yield from arguments(name, public)
    yield from flags("doxasim", main)


def digest(result):
    """Of every value, so that nothing can be dropped or changed on the way in."""
    nodes = result.subtree if isinstance(result, xr.DataTree) else [xr.DataTree(result)]
    return {
        f"{node.path}:{name}": files.fingerprint(repr(values.dims), repr(np.asarray(values).tolist()))
        for node in nodes
        for name, values in node.variables.items()
    }


def test_the_public_surface_is_the_promised_one():
    assert sorted(surface()) == (HERE / "surface.txt").read_text().splitlines()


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


@pytest.mark.parametrize(
    ("options", "released"),
    [
        ({}, [421, 439, 422]),
        ({"order": "blocked", "blocks": 7}, [423, 425, 438]),
        ({"protocol": "stubborn"}, [436, 416, 434]),
    ],
)
def test_a_seed_gives_the_forecast_that_it_gave_in_the_release(options, released):
    fit = HERE / "stored" / "v1" / "fit-transition.nc"
    run = api.simulate(fit, agents=100, homophily=0.7, sweeps=5, draws=3, seed=3, **options)
    np.testing.assert_allclose(100 * run["mean_opinion"][:, -1], released)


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
