"""`run`, `sweep` and `loop`, which `doxasim.api` exports. `docs/studies.md` describes the file that they read."""

from collections.abc import Callable, Mapping, Sequence
from itertools import chain
from pathlib import Path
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
def run(
    study: PathLike,
    *,
    price: Sequence[float] = (),
    budget: float | None = None,
    function: Callable[..., str] | None = None,
    dry_run: bool = False,
    seed: int | None = None,
    output: PathLike | None = None,
) -> xr.DataTree:
    """Run a study from its data to its report: import or collect, calibrate, validate and simulate.

    A stage is read back from the folder, and is not run again, if its options, its inputs and its own file have not
    changed.

    Args:
        study: A TOML file whose tables hold the options of the stages: [data], or [model] and [collect], and then
            [calibrate], [validate] and [simulate]. A study without data names a `fit` in [simulate]. `docs/studies.md`
            describes the file.
        price: What a million tokens cost, read and written, in place of the one in [model].
        budget: The most money to spend in all, in place of the one in [model].
        function: In Python, a function from messages to a reply, which answers in the model's place.
        dry_run: Only estimate what the collection costs. The result then has that estimate as its attributes.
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

    parsed = _read(study, output, seed, price=price, budget=budget, function=function)
    if "sweep" in parsed.tables:
        raise InputError("This study has a [sweep] table. Run it with `doxasim sweep`.")
    stages = pipeline.Pipeline(parsed, _COMMANDS)
    _require_inputs_kept(parsed, stages.outputs())
    if dry_run:
        parsed.require("collect")
        return xr.DataTree(stages.collect(dry_run=True))
    named = {} if stages.has_data else {"fit": ready_fits.load(parsed.require("simulate", "fit")["fit"])}
    results = stages.results()
    page = reporting.report(results | named, output=parsed.folder / "report.html", title=Path(study).stem)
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
        mean opinion at the end. Each has a band, as in `shares_band`, of the level `band_level`, which is 90% from 19
        distinct draws on. That of a chance is its 90% confidence interval.
        `extrapolated` marks the cells that no validation covers.
        The attribute `report` is the path of the page.

    Example:
        >>> grid = api.sweep("examples/network_paper.toml", where={"agents": 100}, output="paper")
        >>> grid["probability"].sel(outcome="consensus")
    """
    from doxasim.study import grid, pipeline

    parsed = _read(study, output, seed)
    swept, stages = parsed.require("sweep"), pipeline.Pipeline(parsed, _COMMANDS)
    _require_inputs_kept(parsed, [*stages.outputs(), "sweep.nc", "cells"])
    planned = grid.plan(swept, stages, where or {}, parsed.seed, parsed.folder / "sweep.nc")
    result = grid.run(planned, parsed.folder, scheduler or swept.get("scheduler"), parsed.seed)
    deliver(result, parsed.folder / "sweep.nc")
    page = reporting.report({"sweep": result}, output=parsed.folder / "report.html", title=Path(study).stem)
    return result.assign_attrs(report=str(page))


@checked
def loop(
    study: PathLike,
    *,
    price: Sequence[float] = (),
    budget: float | None = None,
    function: Callable[..., str] | None = None,
    dry_run: bool = False,
    like: PathLike | None = None,
    seed: int | None = None,
    output: PathLike | None = None,
) -> xr.Dataset:
    """Answer one question about a society of LLM agents, within a budget of LLM calls.

    Each round collects some real meetings, fits a law and forecasts the answer. The next round collects the meetings
    that should narrow the answer most, until it is narrow enough or the budget is spent. An *audit* checks the fit
    against whole LLM runs of the question's own size or, where those cost too much, against a fresh sample of the
    situations that the forecast visits. The same call resumes, and a larger budget continues the study.

    Args:
        study: A TOML file with the tables [model], [question] (a society and its outcome), [loop] (the budget and the
            tolerance) and, if wanted, [audit]. `docs/studies.md` describes them.
        price: What a million tokens cost, read and written, in place of the one in [model].
        budget: The most money to spend in all, in place of the one in [model].
        function: In Python, a function from messages to a reply, which answers in the model's place.
        dry_run: Call no model, and plot how narrow the answer is expected to get for its calls and money. The result
            has `width`, `calls` and `money` by round, and their last medians as attributes.
        like: For a dry run, a fit that answers about as the model will, such as a ready one. By default it is the
            fit of a pilot in the same folder, or else that of `start_from`.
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

    parsed = _read(study, output, seed, price=price, budget=budget, function=function)
    if like and not dry_run:
        raise InputError("--like goes with --dry-run. To begin a loop from a fit, give start_from in [loop].")
    results = [f"{name}.nc" for name in ("fit", "audit", "run", "tipping", "loop", "plan")]
    _require_inputs_kept(parsed, ["collected", "audit", "sample", "rounds.json", *results])
    # The loop has written its own files.
    result = deliver(loop_study.run(parsed, dry_run, str(like) if like else None), output=None)
    return result.assign_attrs(report=str(parsed.folder / ("plan.html" if dry_run else "report.html")))


def _require_inputs_kept(study: Study, written: Sequence[str]) -> None:
    """Refuse a study whose report, or one of the files and folders that it writes, would replace what it reads."""
    read = [*inputs.fit_files(chain([study.path], *study.files.values())), *inputs.source_files(study.files["data"])]
    files.require_apart([study.folder / name for name in (*written, "report.html")], read)


def _read(path: PathLike, output: PathLike | None, seed: int | None, **of_model: Any) -> Study:
    """Read a study file, whose tables take the options of the public functions. `of_model` overrides its [model]."""
    from doxasim.study import loop_study

    study = study_file.read(path, _COMMANDS.tables() | loop_study.TABLES, output, seed)
    if given := {key: value for key, value in of_model.items() if value}:
        study.require("model").update(given)
    return study
