"""`run`, `sweep` and `loop`, which `doxasim.api` exports. `docs/studies.md` describes the file that they read."""

from collections.abc import Mapping, Sequence
from itertools import chain
from typing import Any

import xarray as xr

from doxasim.api import collecting, data, fitting, forecasting, inputs, ready_fits, reporting, validating
from doxasim.api.arguments import checked
from doxasim.api.results import deliver
from doxasim.errors import InputError
from doxasim.records import files
from doxasim.records.files import PathLike
from doxasim.study import study_file
from doxasim.study.study_file import Study

_COMMANDS = study_file.Commands(
    data.import_data, collecting.COLLECTORS, fitting.calibrate, validating.validate, forecasting.simulate
)


@checked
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
    from doxasim.study import pipeline

    parsed = _read(study, output, seed)
    if "sweep" in parsed.tables:
        raise InputError("This study has a [sweep] table. Run it with `doxasim sweep`.")
    stages = pipeline.Pipeline(parsed, _COMMANDS)
    _require_inputs_kept(parsed, stages.outputs())
    named = {} if stages.has_data else {"fit": ready_fits.load(parsed.require("simulate", "fit")["fit"])}
    results = stages.results()
    page = reporting.report(results | named, output=parsed.folder / "report.html")
    nodes = {stage: one if isinstance(one, xr.DataTree) else xr.DataTree(one) for stage, one in results.items()}
    scale = str(files.scale_of(next(iter(results.values()))))
    return xr.DataTree(xr.Dataset(attrs={"report": str(page), "ran": stages.ran, "scale": scale}), nodes)


@checked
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
        study: A TOML file whose table [sweep] lists the values of any of the axes `fit`, `protocol`, `order`,
            `family`, `links`, `agents`, `reverse`, `minority`, `homophily`, `committed_on`, `committed` and, for a fit
            of questions, `sweeps`. [simulate] holds the options that all cells share. `docs/studies.md` describes it.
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
    from doxasim.study import grid, pipeline

    parsed = _read(study, output, seed)
    swept, stages = parsed.require("sweep"), pipeline.Pipeline(parsed, _COMMANDS)
    _require_inputs_kept(parsed, [*stages.outputs(), "sweep.nc", "cells"])
    planned = grid.plan(swept, stages, where or {}, parsed.seed)
    result = grid.run(planned, parsed.folder, scheduler or swept.get("scheduler"), parsed.seed)
    deliver(result, parsed.folder / "sweep.nc")
    page = reporting.report({"sweep": result}, output=parsed.folder / "report.html")
    return result.assign_attrs(report=str(page))


@checked
def loop(study: PathLike, *, seed: int | None = None, output: PathLike | None = None) -> xr.Dataset:
    """Answer one question about a society of LLM agents, within a budget of LLM calls.

    Each round collects some real meetings, fits a law and forecasts the answer. The next round collects the meetings
    that should narrow the answer most, until it is narrow enough or the budget is spent. An *audit* checks the fit
    against whole LLM runs of the question's own size or, where those cost too much, against a fresh sample of the
    situations that the forecast visits. The same call resumes, and a larger budget continues the study.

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
    _require_inputs_kept(parsed, ["collected", "audit", "sample", "rounds.json", *results])
    # The loop has written its own files.
    result = deliver(loop_study.run(parsed), output=None)
    return result.assign_attrs(report=str(parsed.folder / "report.html"))


def _require_inputs_kept(study: Study, written: Sequence[str]) -> None:
    """Refuse a study whose report, or one of the files and folders that it writes, would replace what it reads."""
    read = [*inputs.fit_files(chain([study.path], *study.files.values())), *inputs.source_files(study.files["data"])]
    files.require_apart([study.folder / name for name in (*written, "report.html")], read)


def _read(path: PathLike, output: PathLike | None, seed: int | None) -> Study:
    """Read a study file, whose tables take the options of the public functions."""
    from doxasim.study import loop_study

    return study_file.read(path, _COMMANDS.tables() | loop_study.TABLES, output, seed)
