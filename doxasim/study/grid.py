"""A grid of scenarios, each cell kept as it finishes, on this machine or a Dask cluster."""

from collections.abc import Iterator, Mapping, Sequence
from itertools import compress, product
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
import xarray as xr

from doxasim import progress
from doxasim.errors import InputError, missing_extra, require_choice
from doxasim.forecast import outcomes, scope
from doxasim.forecast.options import Options
from doxasim.forecast.outcomes import BAND
from doxasim.forecast.simulation import Forecast
from doxasim.laws import table
from doxasim.notices import Notice
from doxasim.records import conditions, files
from doxasim.study.study_file import blamed

_MOST_CELLS = 100_000
_SECONDS_TO_CONNECT = 20


class Grid(NamedTuple):
    axes: dict[str, list[Any]]
    cells: list[Forecast]
    """In the order of the axes' product."""


def check_without_fit(axes: Mapping[str, list[Any]], fixed: Mapping[str, Any]) -> None:
    for values in product(*axes.values()):
        Options.of({**fixed, **dict(zip(axes, values, strict=True))})


def plan(
    swept: Mapping[str, list[Any]],
    by_size: Sequence[int],
    fixed: Mapping[str, Any],
    where: Mapping[str, Any],
    seed: int,
) -> Grid:
    """Every cell is checked. All take one seed, so they share their chance as far as they can."""
    axes = dict(swept)
    if not axes or not all(len(set(values)) == len(values) > 0 for values in axes.values()):
        raise InputError("Give at least one axis, and a list of different values for each.")
    if len(by_size) not in (0, len(axes.get("agents", []))):
        raise InputError("draws needs one number for each entry of agents. For one in all, use [simulate].")
    draws = dict(zip(axes.get("agents", []), by_size, strict=False))
    for name, wanted in where.items():
        require_choice("axis", name, axes)
        axes[name] = list(compress(axes[name], conditions.matching(pd.DataFrame({name: axes[name]}), {name: wanted})))
    if (count := np.prod([len(values) for values in axes.values()], dtype=float)) > _MOST_CELLS:
        raise InputError(f"The grid has {count:,.0f} cells, and the limit is {_MOST_CELLS:,}.")
    if "fit" not in {**fixed, **axes}:
        raise InputError("Name a fit, in [sweep] or [simulate], or give [data] to calibrate one.")
    fits = {name: table.open_fit(name) for name in axes.get("fit", [])} or {None: table.open_fit(fixed["fit"])}
    first, *others = fits.values()
    for other in others:
        first.scale.require_same(other.scale, "One fit of the sweep", "another")
    cells = []
    for values in product(*axes.values()):
        cell = dict(zip(axes, values, strict=True))
        options = {**fixed, **cell, "seed": seed, "tally": False}
        if draws:
            options["draws"] = draws[cell["agents"]]
        with blamed(f"the cell {conditions.describe(cell)}"):
            cells.append(Forecast.of_options(fits[cell.get("fit")], Options.of(options)))
    return Grid(axes, cells)


def run(grid: Grid, folder: Path, scheduler: str | None, seed: int) -> xr.Dataset:
    paths = [folder / "cells" / f"{cell.fingerprint}.nc" for cell in grid.cells]
    done = {path: xr.load_dataset(path, engine="h5netcdf") for path in paths if path.exists()}
    open_cells = {path: cell for path, cell in zip(paths, grid.cells, strict=True) if path not in done}
    work = {path: cell.scenario.agents * cell.request.sweeps * cell.request.draws for path, cell in open_cells.items()}
    with progress.task(f"Sweeping {len(open_cells):,} of {len(paths):,} cells", sum(work.values())) as advance:
        for path, result in _on_cluster(open_cells, scheduler) if scheduler and open_cells else _here(open_cells):
            files.save(result, path)
            done[path] = result
            advance(work[path])

    labels = grid.axes | ({"fit": _names(grid.axes["fit"])} if "fit" in grid.axes else {})
    result = _assembled([done[path] for path in paths], labels)
    files.put(result, "scenario", {k: v for k, v in grid.cells[0].scenario.describe().items() if k not in labels})
    inputs = {"cells": files.fingerprint(*(path.stem for path in paths))}
    notices = [notice for path in paths for notice in files.notices_of(done[path])]
    if outside := int(result["extrapolated"].sum()):
        text = f"{outside:,} of {len(paths):,} cells are extrapolations: no validation covers their conditions."
        notices.append(Notice("extrapolation", text))
    scale = grid.cells[0].scenario.scale
    return files.stamp(result, "sweep", seed=seed, settings=grid.axes, inputs=inputs, notices=notices, scale=scale)


def summarised(cell: Forecast) -> xr.Dataset:
    """What a sweep keeps of one cell's draws."""
    with progress.hidden():
        run = cell.run()
    result = outcomes.summary(run).assign(shares=run["shares"].mean("draw"), draws=run.sizes["draw"])
    result["shares_band"] = run["shares"].quantile(BAND, "draw").rename(quantile="bound")
    for name, variable in {"final_mean": "mean_opinion", "difference": "difference"}.items():
        if variable in run:
            final = run[variable].isel(sweep=-1, drop=True)
            result[name] = final.mean("draw")
            result[f"{name}_band"] = final.quantile(BAND, "draw").rename(quantile="bound")
    notices = files.notices_of(run)
    files.put_notices(result, [notice for notice in notices if notice.code not in scope.CODES])
    return result.assign(extrapolated=any(notice.code in scope.CODES for notice in notices))


def _here(cells: Mapping[Path, Forecast]) -> Iterator[tuple[Path, xr.Dataset]]:
    return ((path, summarised(cell)) for path, cell in cells.items())


def _on_cluster(cells: Mapping[Path, Forecast], scheduler: str) -> Iterator[tuple[Path, xr.Dataset]]:
    """Workers get all that they need with each task and write nothing, so they need no shared disk."""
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
    short = [Path(fit).name.removesuffix(".nc") for fit in fits]
    return short if len(set(short)) == len(short) else list(fits)


def _assembled(cells: Sequence[xr.Dataset], axes: Mapping[str, list[Any]]) -> xr.Dataset:
    first, shape = cells[0], [len(values) for values in axes.values()]
    variables = {
        name: ((*axes, *one.dims), np.reshape([cell[name].values for cell in cells], (*shape, *one.shape)))
        for name, one in first.data_vars.items()
    }
    return xr.Dataset(variables, {**axes, **{dim: first[dim].values for dim in first.dims}})
