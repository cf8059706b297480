"""`run`, `sweep` and `loop`, which `doxasim.api` exports. `docs/studies.md` describes the file that they read."""

import typing
from collections.abc import Callable, Mapping
from functools import partial
from typing import Any

import xarray as xr

from doxasim.api import collecting, data, fitting, forecasting, ready_fits, reporting
from doxasim.api.forecasting import Society
from doxasim.api.results import deliver
from doxasim.errors import InputError
from doxasim.llm.options import LLM
from doxasim.records import files
from doxasim.records.files import PathLike
from doxasim.study import study_file
from doxasim.study.study_file import Study, blamed, keys_of

if typing.TYPE_CHECKING:
    from doxasim.study.pipeline import Pipeline

_COLLECTORS: dict[str, Callable[..., xr.Dataset]] = {
    "dyads": collecting.collect_dyads,
    "debates": collecting.collect_debates,
    "network": collecting.collect_network,
}
AXES = {"fit": str, "protocol": str, "agents": int, "reverse": bool, "minority": float, "homophily": float}


def run(study: PathLike, *, seed: int | None = None, output: PathLike | None = None) -> xr.DataTree:
    """Run a study from its data to its report, reusing finished stages. The tree has a node for each stage."""
    read = _read(study, output, seed)
    if "sweep" in read.tables:
        raise InputError("This study has a [sweep] table. Run it with `doxasim sweep`.")
    pipeline = _pipeline(read)
    results = pipeline.fitted() if pipeline.has_data else {}
    if "simulate" in read.tables or not results:
        options = read.require("simulate", *(() if results else ("fit",)))
        own = {key: results[key] for key in ("fit", "validation") if key in results}
        simulate = partial(forecasting.simulate, **options, **own, seed=read.seed)
        with blamed("[simulate]"):
            results["run"] = pipeline.stage("run", simulate, options, pipeline.key_of(*own))
    shown = results if pipeline.has_data else results | {"fit": ready_fits.load(options["fit"])}
    page = reporting.report(shown, output=read.folder / "report.html")
    tree = xr.DataTree(children={k: v if isinstance(v, xr.DataTree) else xr.DataTree(v) for k, v in results.items()})
    tree.attrs.update(report=str(page), ran=pipeline.ran)
    return tree


def sweep(
    study: PathLike,
    *,
    scheduler: str | None = None,
    where: Mapping[str, Any] | None = None,
    seed: int | None = None,
    output: PathLike | None = None,
) -> xr.Dataset:
    """Run a study's grid of scenarios, or the part of it that `where` picks, here or on a Dask `scheduler`."""
    from doxasim.study import grid

    read = _read(study, output, seed)
    swept, fixed = read.require("sweep"), read.tables.get("simulate", {})
    pipeline = _pipeline(read)
    scheduler = scheduler or swept.get("scheduler")
    axes = {name: swept[name] for name in AXES if name in swept}
    if pipeline.has_data:
        if "fit" in axes:
            raise InputError("The study calibrates its own fit, so [sweep] cannot name others.")
        with blamed("[sweep]"):
            grid.check_without_fit(axes, fixed)
        fixed = fixed | {name: result for name, result in pipeline.fitted().items() if name != "data"}
    with blamed("[sweep]"):
        planned = grid.plan(axes, swept.get("draws", []), fixed, where or {}, read.seed)
    result = deliver(grid.run(planned, read.folder, scheduler, read.seed), read.folder / "sweep.nc")
    page = reporting.report({"sweep": result}, output=read.folder / "report.html")
    return result.assign_attrs(report=str(page))


def loop(study: PathLike, *, seed: int | None = None, output: PathLike | None = None) -> xr.Dataset:
    """Spend a budget of LLM calls where a study's question needs them, and audit the result on fresh runs."""
    from doxasim.study import loop_study

    read = _read(study, output, seed)
    return deliver(loop_study.run(read), None).assign_attrs(report=str(read.folder / "report.html"))


def _pipeline(study: Study) -> "Pipeline":
    from doxasim.study.pipeline import Commands, Pipeline

    return Pipeline(study, Commands(data.import_data, _COLLECTORS, fitting.calibrate, fitting.validate))


def _read(path: files.PathLike, output: PathLike | None, seed: int | None) -> Study:
    of_collect = {"kind": str}
    for function in _COLLECTORS.values():
        of_collect |= keys_of(function, "llm", "folder", "dry_run")
    words = dict.fromkeys(("outcome", "protocol", "topic", "statement", "negation", "framing"), str)
    schema: dict[str, Any] = {
        "data": keys_of(data.import_data) | {"sources": str | list[str], "protocol": str},
        "model": typing.get_type_hints(LLM),
        "collect": of_collect,
        "calibrate": keys_of(fitting.calibrate, "data") | {"law": str},
        "validate": keys_of(fitting.validate, "fit", "data"),
        "simulate": keys_of(forecasting.simulate, "validation") | {"fit": str},
        "sweep": {name: list[kind] for name, kind in (AXES | {"draws": int}).items()} | {"scheduler": str},  # type: ignore[valid-type]
        "question": typing.get_type_hints(Society) | words | {"sweeps": int, "rounds": int, "aware": bool},
        "loop": {"tolerance": float, "calls": int, "tokens": int, "seconds": float, "first": int, "start_from": str},
        "audit": dict.fromkeys(("runs", "agents", "sweeps"), int),
    }
    return study_file.read(path, schema, output, seed)
