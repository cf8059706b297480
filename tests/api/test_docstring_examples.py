"""The example of every public name runs, on small inputs."""

import doctest
import functools
import inspect
import shutil
from contextlib import chdir
from pathlib import Path
from types import SimpleNamespace
from unittest.mock import MagicMock

import plain_runs
import pytest

from doxasim import InputError, api
from doxasim.api import declarations
from doxasim.api.arguments import checked

SMALL = {"simulate": {"sweeps": 3, "draws": 4}, "tipping": {"draws": 4}, "validate": {"draws": 20}}
# These call a model or sample for many seconds, and other tests run them. Here their arguments alone are checked.
COSTLY = ("collect_", "compare", "crossval", "demo", "finetune", "loop", "run", "sweep")


def small(name):
    """The public name, made quick."""
    public = getattr(api, name)
    if name.startswith(COSTLY):
        return checked(functools.wraps(public)(lambda *args, **keywords: MagicMock()))
    if name == "calibrate":
        return lambda *args, **keywords: public(*args, **keywords | {"chains": 2, "warmup": 100, "draws": 100})
    return functools.partial(public, **SMALL[name]) if name in SMALL else public


def run(code):
    exec(code, {"api": SimpleNamespace(**{name: small(name) for name in api.__all__})})


@pytest.fixture(scope="module")
def inputs(tmp_path_factory):
    """A folder with the files that the examples read."""
    with chdir(tmp_path_factory.mktemp("inputs")):
        shutil.copytree(Path(__file__).parents[2] / "examples", "examples")
        debates = plain_runs.table(plain_runs.step_toward, [0, 1, 2, 3, 4] * 4, 4, 6, [1, 2, 3, 4, 5])
        debates.to_csv("debates.csv", index=False)
        votes = plain_runs.table(plain_runs.adopt, [0, 1, 2] * 4, 2, 2, ["tea", "coffee", "water"])
        votes.to_csv("votes.csv", index=False)
        api.import_data(
            "debates.csv", scale="1..5", stated={"homophily": 0.5, "links": 3, "minority": 0.2}, output="data.nc"
        )
        api.simulate("llama3.1", agents=1000, **SMALL["simulate"], output="run.nc")
        return Path.cwd()


@pytest.mark.slow
@pytest.mark.parametrize("name", api.__all__)
def test_the_example_runs(name, inputs, tmp_path, monkeypatch):
    monkeypatch.chdir(shutil.copytree(inputs, tmp_path / "here"))
    code = "".join(part.source for part in doctest.DocTestParser().get_examples(inspect.getdoc(getattr(api, name))))
    assert f"api.{name}(" in code
    run(code)


@pytest.mark.parametrize(
    "code",
    [
        "api.forecast('llama3.1')",
        "api.simulate('llama3.1', agnets=10)",
        "api.simulate('llama3.1', 100)",
        "api.validate('fit.nc')",
        "api.compare('data.nc', members=4)",
        "api.loop('loop.toml', seed='one')",
        "api.Society(size=10)",
    ],
)
def test_a_planted_error_in_an_example_is_caught(code):
    with pytest.raises((AttributeError, InputError, TypeError)):
        run(code)


def test_every_parameter_is_explained():
    unexplained = [
        f"{name}({key})"
        for name in api.__all__
        for key in inspect.signature(getattr(api, name)).parameters
        if not getattr(declarations.options(getattr(api, name)).get(key), "help", "")
    ]
    assert unexplained == []
