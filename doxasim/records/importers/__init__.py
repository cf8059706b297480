"""Published formats and tidy CSVs, read into one Dataset."""

import json
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import xarray as xr
from pydantic import ValidationError

from doxasim.errors import InputError, require_memory
from doxasim.records import conditions, debates, dyads, files, tables, units
from doxasim.records.debates import DebateRun
from doxasim.records.importers import (
    debate_runs,
    debate_table,
    discussions,
    dyad_arrays,
    dyad_shifts,
    dyad_table,
    logs,
    shifts,
    toward_counts,
)
from doxasim.records.importers.options import Options
from doxasim.records.importers.problems import first_problem

_IN_FOLDERS = ("*_shifts.json", "*.jsonl", "opinion_proba_results.json", "priors_*.npy", *dyad_arrays.FILES)
_JSON_BYTES_IN_MEMORY_PER_BYTE = 30


def read(sources: Sequence[Path], options: Options, where: conditions.Filters) -> xr.Dataset:
    found = (path for source in sources for path in _expand(source))
    paths = list({path.resolve(): path for path in found}.values())
    items = [item for path in paths for item in _read(path, options)]
    runs = [item for item in items if isinstance(item, DebateRun)]
    talks = [item for item in items if isinstance(item, dyads.Discussion)]
    priors = [item for item in items if isinstance(item, dyads.TopicPrior)]
    if runs and talks:
        raise InputError("The sources hold both debates and dyads, which different laws take. Import them apart.")
    if not runs and not talks:
        hint = " Topic priors are imported together with their model's discussions." * bool(priors)
        raise InputError(f"No debates or discussions were found in: {', '.join(map(str, sources))}.{hint}")
    data = debate_runs.assemble(runs, options) if runs else discussions.assemble(talks, priors, options)
    data = data.assign_attrs(kind="debates" if runs else "dyads")
    data = units.take(data, conditions.matching(units.table(data), where))
    return files.stamp(
        data,
        data.attrs["kind"],
        settings={"where": where, "set": options.stated, "scale": options.scale, "topic": options.topic},
        inputs={
            "/".join(path.resolve().parts[-3 if path.name in dyad_arrays.FILES else -1 :]): files.file_fingerprint(path)
            for path in paths
        },
        notices=options.notices + (dyads.failure_notices(data) if talks else []),
    )


def _expand(source: Path) -> list[Path]:
    """The files to read. A topic's folder is named by its first array, whether or not that is there."""
    if not source.exists():
        raise InputError(f"There is no file or folder {source}.")
    paths = sorted(path for pattern in _IN_FOLDERS for path in source.rglob(pattern)) if source.is_dir() else [source]
    collections = [path.parent for path in paths if path.name == "journal.jsonl"]
    paths = [path for path in paths if path.parent not in collections] + [folder / "data.nc" for folder in collections]
    return [path.with_name(dyad_arrays.FILES[0]) if path.name in dyad_arrays.FILES else path for path in paths]


def _read(path: Path, options: Options) -> Sequence[Any]:
    if path.name in dyad_arrays.FILES:
        return dyad_arrays.read_folder(path.parent)
    if path.exists() and not path.stat().st_size:
        raise InputError(f"{path} is empty.")
    match path.suffix.lower():
        case ".jsonl":
            return logs.read(path, options)
        case ".json":
            return _read_json(path, options)
        case ".nc":
            stored = files.load(path, *units.DIMENSIONS)
            return debates.from_dataset(stored) if stored.attrs["kind"] == "debates" else dyads.from_dataset(stored)
        case ".npy":
            return dyad_arrays.read_priors(path)
        case ".csv" | ".tsv" | ".txt":
            table = tables.read(path)
            # The form whose columns it has most of; that reader names any that are missing.
            readers: list[Any] = [debate_table, dyad_table, dyad_shifts]
            return max(readers, key=lambda form: table.columns.isin(form.REQUIRED).sum()).read(path, table, options)
    raise InputError(f"{path} is not a format that doxasim imports: give .csv, .json, .jsonl, .npy, .nc or a folder.")


def _read_json(path: Path, options: Options) -> list[DebateRun]:
    require_memory(f"Reading {path}", path.stat().st_size * _JSON_BYTES_IN_MEMORY_PER_BYTE)
    try:
        content = json.loads(path.read_bytes())
    except (ValueError, RecursionError) as error:
        raise InputError(f"{path} is not whole JSON: {error}.") from error
    reader, form = (shifts, "a list of shifts") if isinstance(content, list) else (toward_counts, "toward counts")
    try:
        return reader.read(path, content, options)
    except ValidationError as error:
        raise InputError(f"{path} cannot be read as {form}: {first_problem(error)}.") from error
