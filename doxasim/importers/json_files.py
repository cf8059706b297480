"""A published JSON file, handed to the reader of its form. It is imported late, since pydantic is slow to load."""

import json
from pathlib import Path

from pydantic import ValidationError

from doxasim.errors import InputError, require_memory
from doxasim.importers import logs, shifts, toward_counts
from doxasim.importers.options import Options
from doxasim.importers.problems import first_problem
from doxasim.records.experiments import Run

_JSON_BYTES_IN_MEMORY_PER_BYTE = 30


def read(path: Path, options: Options) -> list[Run]:
    if path.suffix.lower() == ".jsonl":
        return logs.read(path, options)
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
