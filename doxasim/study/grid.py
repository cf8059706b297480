"""A grid of scenarios, each cell kept as it finishes, on this machine or a Dask cluster."""

import math
import shutil
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from itertools import compress, product
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
import xarray as xr

from doxasim import progress
from doxasim.calibrate.fit import Fit
from doxasim.errors import InputError, missing_extra, require_choice
from doxasim.forecast import outcomes, record, scope, trust
from doxasim.forecast.accuracy import Deliberations
from doxasim.forecast.bands import Band
from doxasim.forecast.options import Options
from doxasim.forecast.simulation import Forecast
from doxasim.laws import table
from doxasim.notices import Notice
from doxasim.records import conditions, files
from doxasim.scales.scale import ANSWERS
from doxasim.study import designs
from doxasim.study.pipeline import Pipeline
from doxasim.study.study_file import AXES, blamed

_MOST_CELLS = 100_000
_SECONDS_TO_CONNECT = 20


class Scenarios(NamedTuple):
    """The scenarios of a sweep."""

    axes: dict[str, list[Any]]
    cells: list[Any]
    """One forecast for each combination of the axes' values, with the last axis changing fastest."""
    calls: list[dict[str, Any]]
    """For each fit, the record of its first cell, from which any of its cells can be made again."""


def plan(given: Mapping[str, Any], stages: Pipeline, where: Mapping[str, Any], seed: int, output: Path) -> Scenarios:
    """Plan the grid of a table [sweep]. A study with data is fitted first, once the cells' options are checked."""
    swept, fixed = {name: given[name] for name in AXES if name in given}, stages.forecast_options
    if stages.has_data and "fit" in swept:
        raise InputError("The study calibrates its own fit, so [sweep] cannot name others.")
    with blamed("[sweep]"):
        for cell in _combinations(axes := _checked(swept, given.get("draws", []), where)):
            with blamed(f"the cell {conditions.describe(cell)}"):
                Options.from_table(fixed | cell)
    fixed = fixed | {name: result for name, result in stages.results().items() if name != "data"}
    with blamed("[sweep]"):
        fits, cells, calls = _fits(axes, fixed), [], dict[Any, Any]()
    draws_by_size = dict(zip(swept.get("agents", []), given.get("draws", []), strict=False))
    for cell in _combinations(axes):
        # All cells take one seed, so they share their random numbers.
        options = {**fixed, **cell, "seed": seed, "tally": False}
        if draws_by_size:
            options["draws"] = draws_by_size[cell["agents"]]
        with blamed(f"[sweep], the cell {conditions.describe(cell)}"):
            is_of_questions = (fit := fits[cell.get("fit")]).scale == ANSWERS
            if "sweeps" in cell and not is_of_questions:
                raise InputError(
                    "sweeps is an axis only for fits of questions. Every other cell keeps all of its sweeps."
                )
            cells.append(
                (Deliberations if is_of_questions else Forecast).from_options(fit, Options.from_table(options))
            )
        if cell.get("fit") not in calls:
            society, request, what_if = Options.from_table(options)
            asked = {"fit": options["fit"], **society, **vars(request), **vars(what_if)}
            calls[cell.get("fit")] = record.describe_call("simulate", asked, output)
    return Scenarios(axes, cells, list(calls.values()))


def _checked(swept: Mapping[str, list[Any]], draws: Sequence[int], where: Mapping[str, Any]) -> dict[str, list[Any]]:
    """Check the axes of a sweep, and keep only the values that `where` asks for."""
    if not swept or any(not values or len(set(values)) < len(values) for values in swept.values()):
        raise InputError("Give at least one axis, and a list of different values for each.")
    if draws and len(draws) != len(swept.get("agents", [])):
        raise InputError("draws needs one number for each entry of agents. For one in all, use [simulate].")
    axes = dict(swept)
    for name, wanted in where.items():
        require_choice("axis", name, axes)
        matches = conditions.matching(pd.DataFrame({name: axes[name]}), {name: wanted})
        axes[name] = list(compress(axes[name], matches))
    count = math.prod(len(values) for values in axes.values())
    if count > _MOST_CELLS:
        raise InputError(f"The grid has {count:,} cells, and the limit is {_MOST_CELLS:,}.")
    return axes


def _combinations(axes: Mapping[str, list[Any]]) -> Iterator[dict[str, Any]]:
    """List each cell's values, with the last axis changing fastest."""
    return (dict(zip(axes, values, strict=True)) for values in product(*axes.values()))


def _fits(axes: Mapping[str, list[Any]], fixed: Mapping[str, Any]) -> dict[str | None, Fit]:
    """Open each fit once. A fit that all cells share is listed under None."""
    if "fit" not in axes:
        if "fit" not in fixed:
            raise InputError("Name a fit, in [sweep] or [simulate], or give [data] to calibrate one.")
        return {None: table.open_fit(fixed["fit"])}
    fits = {name: table.open_fit(name) for name in axes["fit"]}
    first, *others = fits.values()
    for other in others:
        first.scale.require_same(other.scale, "One fit of the sweep", "another")
    return fits


def run(grid: Scenarios, folder: Path, scheduler: str | None, seed: int) -> xr.Dataset:
    """Run the cells that `folder` does not hold yet, and put all together."""
    if isinstance(grid.cells[0], Deliberations):
        result = designs.run(grid.axes, list(_combinations(grid.axes)), grid.cells)
        files.put(result, "cells", names := [files.fingerprint(own.values) for own in result["vote_accuracy"].T])
        files.put_notices(result, files.notices_of(result) + _keep_earlier(folder / "sweep.nc", names))
        return result
    paths = [folder / "cells" / f"{cell.fingerprint}.nc" for cell in grid.cells]
    done = {}
    for path in filter(Path.exists, paths):
        with suppress(InputError):
            done[path] = files.load(path, "cell")
    open_cells = {path: cell for path, cell in zip(paths, grid.cells, strict=True) if path not in done}
    damaged = sum(map(Path.exists, open_cells))
    work = {path: cell.scenario.agents * cell.request.sweeps * cell.request.draws for path, cell in open_cells.items()}
    with progress.task(f"Sweeping {len(open_cells):,} of {len(paths):,} cells", sum(work.values())) as advance:
        here = zip(open_cells, map(summarised, open_cells.values()), strict=True)
        for path, summary in _on_cluster(open_cells, scheduler) if scheduler and open_cells else here:
            files.save(summary, path)
            done[path] = summary
            advance(work[path])

    labels = {name: _names(values) if name == "fit" else values for name, values in grid.axes.items()}
    result, scenario = _assembled([done[path] for path in paths], labels), grid.cells[0].scenario
    files.put(result, "scenario", {key: value for key, value in scenario.describe().items() if key not in labels})
    # The verdicts are taken anew, since the cells may be older than a validation.
    cell_of_each = {id(cell.fit): cell for cell in grid.cells}.values()
    by_fit = {name: cell.judged() for name, cell in zip(labels.get("fit", ["The fit"]), cell_of_each, strict=True)}
    files.put(result, "trust", by_fit)
    files.put(result, "calls", grid.calls)
    notices = [Notice(code, f"{fit}: {text}") for fit in by_fit for code, text in trust.verdict_notices(by_fit[fit])]
    notices += [notice for path in paths for notice in files.notices_of(done[path]) if notice.code not in trust.CODES]
    if damaged:
        text = f"{damaged:,} of the cells in {folder / 'cells'} were cut off or damaged, and were made again."
        notices.append(Notice("made-again", text))
    if extrapolated := int(result["extrapolated"].sum()):
        text = f"{extrapolated:,} of {len(paths):,} cells are extrapolations: no validation covers their conditions."
        notices.append(Notice("extrapolation", text))
    files.put(result, "cells", names := [path.stem for path in paths])
    notices += _keep_earlier(folder / "sweep.nc", names)
    made: dict[str, Any] = {"settings": grid.axes, "inputs": {"cells": files.fingerprint(*names)}}
    return files.stamp(result, "sweep", seed=seed, notices=notices, scale=scenario.scale, **made)


def _keep_earlier(path: Path, cells: Sequence[str]) -> list[Notice]:
    """Back up the earlier sweep in `path` and return a notice, unless the new `cells` include all of its own."""
    try:
        if set(files.get(files.load(path), "cells", [None])) <= set(cells):
            return []
    except InputError:
        return []
    copy = path.with_stem(f"{path.stem}-{files.file_fingerprint(path)[:8]}")
    with files.atomic(copy) as scratch:
        shutil.copyfile(path, scratch)
    text = f"{path} held another result, which is kept as {copy.name}. `doxasim report` draws its page again."
    return [Notice("earlier-sweep", text)]


def summarised(cell: Forecast) -> xr.Dataset:
    """Run one cell, and reduce its draws to the means and bands that a sweep keeps."""
    with progress.hidden():
        run = cell.run()
    result = outcomes.summary(run).assign(shares=run["shares"].mean("draw"), draws=run.sizes["draw"])
    band = Band.from_run(run)
    result = result.assign(shares_band=band.labelled(run["shares"]), band_level=band.level)
    result["minority_survival_band"] = band.labelled(run["minority_survival"])
    for name in {"consensus_time", "flip_time"} & {*result}:
        result[f"{name}_band"] = band.labelled(run[name].fillna(np.inf))
    for name in {"probability", "flip_chance"} & {*result}:
        result[f"{name}_band"] = band.of_chance(result[name])
    for name, variable in {"final_mean": "mean_opinion", "difference": "difference"}.items():
        if variable in run:
            final = run[variable].isel(sweep=-1, drop=True)
            result[name] = final.mean("draw")
            result[f"{name}_band"] = band.labelled(final)
    notices = [notice for notice in files.notices_of(run) if notice.code not in scope.CODES]
    return files.stamp(result.assign(extrapolated=notices != files.notices_of(run)), "cell", notices=notices)


def _on_cluster(cells: Mapping[Path, Forecast], scheduler: str) -> Iterator[tuple[Path, xr.Dataset]]:
    """Run the cells on a Dask cluster. Each task carries its inputs, so the workers need no shared disk."""
    try:
        import distributed
    except ModuleNotFoundError as error:
        raise missing_extra("A sweep on a cluster", error, "cluster") from error
    try:
        client = distributed.Client(scheduler, timeout=_SECONDS_TO_CONNECT, set_as_default=False)
    except (OSError, ValueError) as error:
        raise InputError(f"No Dask scheduler answers at {scheduler}: {error}") from error
    with client:
        futures = {client.submit(summarised, cell, key=f"cell-{path.stem}"): path for path, cell in cells.items()}
        for future in distributed.as_completed(futures, loop=client.loop):
            try:
                yield futures[future], future.result()
            except (distributed.KilledWorker, distributed.CancelledError) as error:
                raise InputError(
                    f"The cluster lost a cell ({error}). Finished cells are kept; rerun to go on."
                ) from error


def _names(fits: Sequence[str]) -> list[str]:
    """Label fits by their file names, or by their whole paths if two names are the same."""
    short = [Path(fit).name.removesuffix(".nc") for fit in fits]
    return short if len(set(short)) == len(short) else list(fits)


def _assembled(cells: Sequence[xr.Dataset], axes: Mapping[str, list[Any]]) -> xr.Dataset:
    """Stack the cells' summaries, so that each variable gains a dimension for each axis."""
    first, shape, variables = cells[0], tuple(map(len, axes.values())), {}
    for name, one in first.data_vars.items():
        variables[name] = (*axes, *one.dims), np.reshape([cell[name].values for cell in cells], shape + one.shape)
    return xr.Dataset(variables, {**axes, **{dim: first[dim].values for dim in first.dims}})
