"""Published formats and tidy CSVs, read into one Dataset."""

import json
from collections.abc import Iterator, Sequence
from pathlib import Path

import xarray as xr
from pydantic import ValidationError

from doxasim.errors import InputError, require_memory
from doxasim.records import conditions, files, tables
from doxasim.records.debates import DebateRun
from doxasim.records.importers import debate_runs, debate_table, logs, shifts, toward_counts
from doxasim.records.importers.options import Options
from doxasim.records.importers.problems import first_problem

_IN_FOLDERS = ("*_shifts.json", "*.jsonl", "opinion_proba_results.json")
_JSON_BYTES_IN_MEMORY_PER_BYTE = 30


def read(sources: Sequence[Path], options: Options, where: conditions.Filters) -> xr.Dataset:
    paths = [path for source in sources for path in _expand(source)]
    runs = [run for path in paths for run in _read_file(path, options)]
    if not runs:
        raise InputError(f"No debates were found in: {', '.join(map(str, sources))}.")
    data = debate_runs.assemble(runs, options, where)
    data.attrs["observations"] = int(data["debates"].sum())
    return files.stamp(
        data,
        "debates",
        settings={"where": where, "set": options.stated, "scale": options.scale},
        inputs={path.name: files.file_fingerprint(path) for path in paths},
        notices=options.notices,
    )


def _expand(source: Path) -> Iterator[Path]:
    if source.is_dir():
        yield from sorted(path for pattern in _IN_FOLDERS for path in source.rglob(pattern))
    elif source.is_file():
        yield source
    else:
        raise InputError(f"There is no file or folder {source}.")


def _read_file(path: Path, options: Options) -> list[DebateRun]:
    if not path.stat().st_size:
        raise InputError(f"{path} is empty.")
    match path.suffix.lower():
        case ".jsonl":
            return logs.read(path, options)
        case ".json":
            return _read_json(path, options)
        case ".csv" | ".tsv" | ".txt":
            return debate_table.read(path, tables.read(path), options)
    raise InputError(f"{path} is not a format that doxasim imports: give .csv, .json or .jsonl, or a folder.")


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
