"""Published formats and tidy CSVs, read into one Dataset."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, TypeAlias

import numpy as np
import pandas as pd
import xarray as xr
from numpy.typing import NDArray

from doxasim.errors import InputError
from doxasim.importers import (
    cells,
    discussion_assembly,
    dyad_arrays,
    run_assembly,
    society_tables,
    table_forms,
    tables,
    unpacking,
)
from doxasim.importers.options import Options
from doxasim.notices import Notice
from doxasim.records import conditions, dyads, files, selections, units
from doxasim.records.runs import Run

_IN_FOLDERS = ("*_shifts.json", "*.jsonl", "opinion_proba_results.json", "priors_*.npy", *dyad_arrays.FILES)
_FRAME = Path("DataFrame")
_UNHASHED = "source "


Source: TypeAlias = Path | pd.DataFrame | Mapping[str, Path | pd.DataFrame]
"""A mapping holds society tables by their names."""


def read(sources: Sequence[Source], options: Options) -> xr.Dataset:
    parts = _parts(sources)
    for source in sources:
        if isinstance(source, Path) and _society_in(source):
            options.notices.extend(society_tables.others_in(source))
    items = [
        _marked(item, f"{_UNHASHED}{number}") for number, part in enumerate(parts) for item in _read(part, options)
    ]
    paths = [path for part in parts for path in files_of(part)]
    if not items and options.passed_over:
        # This refuses the filter, and says which values the tables have.
        conditions.matching(pd.concat(options.passed_over).fillna(""), options.where)
    data = _with_batches(_assembled(items, sources, options))
    if options.where or "complete" in data:
        data = units.take(data, conditions.matching(units.table(data), options.where) & ~_repeated(data, options))
    data = selections.with_extent(data)
    notices = options.notices + options.scale_notices()
    if "complete" in data:
        notices += dyads.failure_notices(data)
    scale = None if options.scale is None else str(options.scale)
    settings = {"where": options.where, "set": options.stated, "scale": scale, "topic": options.topic}
    inputs = {_shown(path): files.file_fingerprint(path) for path in paths}
    if options.rows:
        data.attrs["rows"] = sum(options.rows)
        files.put(data, "unused_columns", list(dict.fromkeys(options.unused)))
    return files.stamp(data, data.attrs["kind"], settings=settings, inputs=inputs, notices=notices)


def _parts(sources: Sequence[Source]) -> list[Source]:
    """What is read at once, each only once: a file, a DataFrame, or one society's tables."""
    parts: dict[object, Source] = {}
    for source in sources:
        if not isinstance(source, Path):
            parts[id(source)] = source
        elif named := _society_in(source):
            parts[source.resolve()] = named
        elif named := _society_with(source, sources):
            parts[source.parent.resolve()] = named
        else:
            parts |= {path.resolve(): path for path in expand(source)}
    return list(parts.values())


def _society_in(source: Path) -> dict[str, Path]:
    """A folder that also holds published files or a collection is read for those."""
    return society_tables.files_in(source) if source.is_dir() and not _published_in(source) else {}


def _society_with(file: Path, sources: Sequence[Source]) -> dict[str, Path]:
    """The society tables of one folder that were given one by one, if this file is one of several."""
    beside = [one for one in sources if isinstance(one, Path) and one.parent == file.parent and one.is_file()]
    named = society_tables.among(beside)
    return named if len(named) > 1 and file in named.values() else {}


def _published_in(folder: Path) -> list[Path]:
    return sorted(path for pattern in _IN_FOLDERS for path in folder.rglob(pattern))


def files_of(source: Source) -> list[Path]:
    parts = source.values() if isinstance(source, Mapping) else [source]
    return [part for part in parts if isinstance(part, Path)]


def _marked(item: Any, batch: str) -> Any:
    """A unit stays in the batch that it was first read from."""
    if isinstance(item, dyads.TopicPrior) or item.origin.batch:
        return item
    if isinstance(item, Run):
        return item.relabelled(item.name, item.conditions, batch)
    return item._replace(origin=item.origin._replace(batch=batch))


def _with_batches(data: xr.Dataset) -> xr.Dataset:
    """Name each new batch by all that it holds, so that it does not matter how its file was saved."""
    marks = data["source_batch"].values.tolist()
    held = pd.Series(data["fingerprint"].values).groupby(np.array(marks))
    hashes = {mark: files.fingerprint(*sorted(own.tolist())) for mark, own in held if mark.startswith(_UNHASHED)}
    return data.assign(source_batch=(data["source_batch"].dims, [hashes.get(mark, mark) for mark in marks]))


def _repeated(data: xr.Dataset, options: Options) -> NDArray:
    """The discussions that overlapping stored files gave again. Runs are kept once when they are assembled."""
    if "run" in data.dims:
        return np.zeros(data.sizes["run"], dtype=bool)
    again = dyads.repeated(data)
    if again.any():
        text = f"{again.sum():,} discussions were given twice and are kept once."
        options.notices.append(Notice("repeated-discussion", text))
    return again


def _assembled(items: Sequence[Any], sources: Sequence[Source], options: Options) -> xr.Dataset:
    runs = [item for item in items if isinstance(item, Run)]
    talks = [item for item in items if isinstance(item, dyads.Discussion)]
    priors = [item for item in items if isinstance(item, dyads.TopicPrior)]
    if runs and talks:
        raise InputError("The sources hold both debates and dyads, which different laws take. Import them apart.")
    if not runs and not talks:
        hint = " Topic priors are imported together with their model's discussions." if priors else ""
        names = ", ".join(str(path) for source in sources for path in files_of(source))
        raise InputError(f"No debates, discussions or society tables were found in: {names}.{hint}")
    first, *others = {item.scale: None for item in runs or talks}
    for other in others:
        first.require_same(other, "One source", "another")
    if options.scale and options.scale != first:
        raise InputError(
            f"The scale {options.scale} was asked for, but these sources are on the scale {first}. Published formats "
            "and stored files keep their own scales, so leave out --scale and --choices."
        )
    return run_assembly.assemble(runs, options) if runs else discussion_assembly.assemble(talks, priors, options)


def _shown(path: Path) -> str:
    """Every topic's arrays have the same names, so their model's and topic's folders tell them apart."""
    return "/".join(path.resolve().parts[-3:]) if path.name in dyad_arrays.FILES else path.resolve().name


def expand(source: Path) -> list[Path]:
    """The files to read. A topic's folder is named by its first array, whether or not that is there."""
    if not source.exists():
        raise InputError(f"There is no file or folder {source}.")
    paths = [*_published_in(source), *_society_in(source).values()] if source.is_dir() else [source]
    collections = [path.parent for path in paths if path.name == "journal.jsonl"]
    paths = [path for path in paths if path.parent not in collections] + [folder / "data.nc" for folder in collections]
    return [path.with_name(dyad_arrays.FILES[0]) if path.name in dyad_arrays.FILES else path for path in paths]


def _read(path: Source, options: Options) -> Sequence[Any]:
    if isinstance(path, pd.DataFrame):
        return table_forms.read(_FRAME, tables.of_frame(_FRAME, path), options)
    if not isinstance(path, Path):
        return table_forms.read_society(path, options)
    if path.name in dyad_arrays.FILES:
        return dyad_arrays.read_folder(path.parent)
    if path.exists() and not path.stat().st_size:
        raise InputError(f"{path} is empty.")
    match path.suffix.lower():
        case ".json" | ".jsonl":
            from doxasim.importers import json_files

            return json_files.read(path, options)
        case ".nc":
            stored = units.load(path)
            # Failed probes are counted anew, among the discussions that are kept.
            options.notices.extend(notice for notice in files.notices_of(stored) if notice.code != "failed-probes")
            return units.kind_of(stored).items(stored)
        case ".npy":
            return dyad_arrays.read_priors(path)
    if unpacking.plain_name(path).suffix in cells.SUFFIXES:
        return table_forms.read_file(path, options)
    raise InputError(
        f"{path} is not a format that doxasim imports: give .csv, .xlsx, .parquet, .json, .jsonl, .npy, .nc or a "
        "folder. A graph goes with --network."
    )
