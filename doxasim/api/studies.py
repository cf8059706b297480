"""`run`, `sweep` and `loop`, which `doxasim.api` exports. `docs/studies.md` describes the file that they read."""

import typing
from collections.abc import Callable, Mapping, Sequence
from functools import partial
from typing import Any

import xarray as xr

from doxasim.api import answering, collecting, data, fitting, forecasting, inputs, ready_fits, reporting, validating
from doxasim.api.arguments import named_when_wrong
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
    "game": answering.collect_game,
    "view": answering.collect_view,
}
AXES: dict[str, type] = {
    "fit": str,
    "protocol": str,
    "agents": int,
    "reverse": bool,
    "minority": float,
    "homophily": float,
}
AXES |= {"committed_on": str, "committed": float}


@named_when_wrong
def run(study: PathLike, *, seed: int | None = None, output: PathLike | None = None) -> xr.DataTree:
    """Run a study from its data to its report: import or collect, calibrate, validate and simulate.

    A stage is read back from the folder, and is not run again, if its options, its inputs and its own file have not
    changed.

    Args:
        study: A TOML file whose tables hold the options of the stages: [data], or [model] and [collect], and then
            [calibrate], [validate] and [simulate]. A study without data names a `fit` in [simulate]. `docs/studies.md`
            describes the file.
        seed: A seed to use in place of the study's.
        output: The folder for the results. By default, the study's `output`, or else `NAME-results` beside its file.

    Returns:
        A tree with a node for each of `data`, `fit`, `validation` and `run` that the study makes. The attribute
        `report` is the path of the page, and `ran` lists the stages that were computed anew, apart from a collection.

    Example:
        >>> stages = api.run("examples/own_data.toml", output="results")
        >>> stages["fit"].attrs["diagnosis"]
    """
    parsed = _read(study, output, seed)
    if "sweep" in parsed.tables:
        raise InputError("This study has a [sweep] table. Run it with `doxasim sweep`.")
    forecast = ["run.nc"] if "simulate" in parsed.tables else []
    _require_inputs_kept(parsed, [*_stage_files(parsed), *forecast])
    pipeline = _pipeline(parsed)
    if pipeline.has_data:
        results = pipeline.fitted()
    else:
        parsed.require("simulate", "fit")
        results = {}
    if "simulate" in parsed.tables:
        options = parsed.tables["simulate"]
        earlier: dict[str, Any] = {stage: results[stage] for stage in ("fit", "validation") if stage in results}
        simulate = partial(forecasting.simulate, **options, **earlier, seed=parsed.seed)
        with blamed("[simulate]"):
            results["run"] = pipeline.stage("run", simulate, options, pipeline.key_of(*earlier))

    reported = dict(results)
    if not pipeline.has_data:
        reported["fit"] = ready_fits.load(parsed.tables["simulate"]["fit"])
    page = reporting.report(reported, output=parsed.folder / "report.html")
    tree = xr.DataTree(children={stage: _as_tree(result) for stage, result in results.items()})
    tree.attrs.update(report=str(page), ran=pipeline.ran)
    return tree


@named_when_wrong
def sweep(
    study: PathLike,
    *,
    scheduler: str | None = None,
    where: Mapping[str, Any] | None = None,
    seed: int | None = None,
    output: PathLike | None = None,
) -> xr.Dataset:
    """Forecast every scenario in a grid, such as each homophily with each size of minority, and write a report.

    Each scenario is a *cell* of the grid. It is kept when it finishes, so the same call resumes, and a larger grid
    reuses the cells of a smaller one. The result is `sweep.nc`. If the folder holds another sweep, with cells that this
    one lacks, that is kept under another name, which the notice "earlier-sweep" gives.

    Args:
        study: A TOML file whose table [sweep] lists the values of any of the axes `fit`, `protocol`, `agents`,
            `reverse`, `minority`, `homophily`, `committed_on` and `committed`. [simulate] holds the options that all
            cells share. `docs/studies.md` describes it.
        scheduler: The address of a Dask scheduler to run the cells on. By default, the one that [sweep] names, or else
            they run on this machine.
        where: Run only the cells with these values, such as {"agents": [100, 1000]}.
        seed: A seed to use in place of the study's.
        output: The folder for the results. By default, the study's `output`, or else `NAME-results` beside its file.

    Returns:
        A summary of each cell's draws, with a dimension for each axis: the `probability` of each outcome, the median
        `consensus_time`, and the means of `minority_survival` and `shares`. On an ordered scale, `final_mean` is the
        mean opinion at the end. `shares_band` and `final_mean_band` are bands of the level `band_level`, which is 90%
        from 19 distinct draws on. `extrapolated` marks the cells that no validation covers.
        The attribute `report` is the path of the page.

    Example:
        >>> grid = api.sweep("examples/network_paper.toml", where={"agents": 100}, output="paper")
        >>> grid["probability"].sel(outcome="consensus")
    """
    from doxasim.study import grid

    parsed = _read(study, output, seed)
    swept = parsed.require("sweep")
    _require_inputs_kept(parsed, [*_stage_files(parsed), "sweep.nc", "cells"])
    fixed = parsed.tables.get("simulate", {})
    pipeline = _pipeline(parsed)
    scheduler = scheduler or swept.get("scheduler")
    axes = {name: swept[name] for name in AXES if name in swept}
    if pipeline.has_data:
        if "fit" in axes:
            raise InputError("The study calibrates its own fit, so [sweep] cannot name others.")
        with blamed("[sweep]"):
            grid.check_without_fit(axes, fixed)
        fixed = fixed | {name: result for name, result in pipeline.fitted().items() if name != "data"}
    with blamed("[sweep]"):
        planned = grid.plan(axes, swept.get("draws", []), fixed, where or {}, parsed.seed)
    result = grid.run(planned, parsed.folder, scheduler, parsed.seed)
    path = parsed.folder / "sweep.nc"
    files.put_notices(result, files.notices_of(result) + grid.keep_earlier(path, planned))
    deliver(result, path)
    page = reporting.report({"sweep": result}, output=parsed.folder / "report.html")
    return result.assign_attrs(report=str(page))


@named_when_wrong
def loop(study: PathLike, *, seed: int | None = None, output: PathLike | None = None) -> xr.Dataset:
    """Answer one question about a society of LLM agents, within a budget of LLM calls.

    Each round collects some real meetings, fits a law and forecasts the answer. The next round collects the meetings
    that should narrow the answer most, until it is narrow enough or the budget is spent. An *audit* checks the fit
    against whole LLM runs that are never fitted. The same call resumes, and a larger budget continues the study.

    Args:
        study: A TOML file with the tables [model], [question] (a society and its outcome), [loop] (the budget and the
            tolerance) and, if wanted, [audit]. `docs/studies.md` describes them.
        seed: A seed to use in place of the study's.
        output: The folder for the results. By default, the study's `output`, or else `NAME-results` beside its file.

    Returns:
        The loop's course along `round`: the answer's `mean`, its interval from `low` to `high`, the `calls` and
        `tokens` spent, and the `meetings` of each kind. The attributes include `outcome`, `stopped_by`, the last
        interval's `level`, the audit's `verdict`, `reason` and `advice`, and `report`, the path of the page. The folder
        also gets the fit and a forecast.

    Example:
        >>> course = api.loop("examples/loop.toml", output="loop")
        >>> float(course["mean"][-1]), course.attrs["verdict"]
    """
    from doxasim.study import loop_study

    parsed = _read(study, output, seed)
    results = [f"{name}.nc" for name in ("fit", "audit", "run", "tipping", "loop")]
    _require_inputs_kept(parsed, ["collected", "audit", "rounds.json", *results])
    # The loop has written its own files.
    result = deliver(loop_study.run(parsed), output=None)
    return result.assign_attrs(report=str(parsed.folder / "report.html"))


def _stage_files(study: Study) -> list[str]:
    """What the stages before the forecast write into the study's folder."""
    names = ["stages.json"]
    if "data" in study.tables:
        names += ["data.nc", "fit.nc"]
    if "collect" in study.tables:
        names += ["collected", "fit.nc"]
    if study.tables.get("calibrate", {}).keys() & {"holdout", "holdout_where"}:
        names.append("validation.nc")
    return names


def _require_inputs_kept(study: Study, written: Sequence[str]) -> None:
    """Refuse a study whose report, or one of the files and folders that it writes, would replace what it reads."""
    read: list[object] = [study.path]
    for name, options in study.tables.items():
        paths = study_file.files_in(options)
        read += inputs.of_sources(paths) if name == "data" else inputs.of_fits(paths)
    files.require_apart([study.folder / name for name in (*written, "report.html")], read)


def _as_tree(result: files.Stored) -> xr.DataTree:
    return result if isinstance(result, xr.DataTree) else xr.DataTree(result)


def _pipeline(study: Study) -> "Pipeline":
    from doxasim.study.pipeline import Commands, Pipeline

    return Pipeline(study, Commands(data.import_data, _COLLECTORS, fitting.calibrate, validating.validate))


def _read(path: PathLike, output: PathLike | None, seed: int | None) -> Study:
    """Read a study file. Most of its tables take the parameters of a public function, with their types."""
    of_collect = {"kind": str}
    for function in _COLLECTORS.values():
        of_collect |= keys_of(function, "llm", "folder", "dry_run")
    words = dict.fromkeys(("outcome", "protocol", "topic", "statement", "negation", "framing"), str)
    of_answers = {key: of_collect[key] for key in ("choices", "memory", "personas")} | {"opinion": int | str}
    of_answers |= {key: of_collect[key] for key in ("committed", "committed_opinion", "committed_on")}
    schema: dict[str, Any] = {
        "data": keys_of(data.import_data) | {"sources": str | list[str], "protocol": str},
        "model": typing.get_type_hints(LLM),
        "collect": of_collect,
        "calibrate": keys_of(fitting.calibrate, "data") | {"law": str},
        "validate": keys_of(validating.validate, "fit", "data"),
        "simulate": keys_of(forecasting.simulate, "validation") | {"fit": str, "events": list[str | dict[str, Any]]},
        "sweep": {name: list[kind] for name, kind in (AXES | {"draws": int}).items()} | {"scheduler": str},  # type: ignore[valid-type]
        "question": typing.get_type_hints(Society) | words | of_answers | {"sweeps": int, "rounds": int, "aware": bool},
        "loop": {"tolerance": float, "calls": int, "tokens": int, "seconds": float, "first": int, "start_from": str},
        "audit": dict.fromkeys(("runs", "agents", "sweeps"), int) | {"committed": list[float]},
    }
    return study_file.read(path, schema, output, seed)
