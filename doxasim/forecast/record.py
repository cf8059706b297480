"""Records the options of a forecast as plain values, from which it can be made again.

An input is recorded by where it lay and by a hash of what it held. One that was only in memory has no place.
"""

import os
from collections.abc import Mapping
from pathlib import Path
from typing import Any
from weakref import WeakValueDictionary

import numpy as np
import pandas as pd
import xarray as xr

from doxasim.errors import InputError, require_choice
from doxasim.records import files, ready
from doxasim.society import placements

_SINGLE_INPUTS = ("fit", "network", "groups", "opinions", "traits", "schedule", "data")
_OUTPUTS = ("output", "figure", "checkpoint")
_MOST_LISTED = 10_000
_FITS_IN_MEMORY: WeakValueDictionary[Any, xr.DataTree] = WeakValueDictionary()
"""By its identity, each fit that a forecast was given as an object, for as long as the user keeps it."""


def describe_call(command: str, options: Mapping[str, Any], output: files.PathLike | None) -> dict[str, Any]:
    """Return a command's checked options as plain values, with each input file as its paths and hash."""
    folder = None if output is None else Path(output).resolve().parent
    plain = {name: value for name, value in options.items() if name not in _OUTPUTS}
    plain |= {name: _recorded(name, plain[name], folder) for name in _SINGLE_INPUTS if name in plain}
    plain["validation"] = [_recorded("validation", one, folder) for one in plain["validation"]]
    if "committed_on" in plain:
        plain["committed_on"] = _recorded_placement(plain["committed_on"], folder)
    if "events" in plain:
        # In a forecast of questions, a mix names models.
        mixed = (
            (x if isinstance(x, str) and not _exists(x) else _recorded("fit", x, folder), y)
            for x, y in plain["mix"].items()
        )
        plain["mix"] = list(map(list, mixed))
        plain["events"] = [one.as_written() | {"fit": _recorded("fit", one.fit, folder)} for one in plain["events"]]
    return {"command": command, "options": plain}


def _recorded_placement(on: Any, folder: Path | None) -> Any:
    if isinstance(on, list):
        return [_recorded_placement(one, folder) for one in on]
    return on if placements.is_named(on) else _recorded("scores", on, folder)


def _recorded(role: str, source: Any, folder: Path | None) -> Any:
    """Return an input's record: its values if they are a short list, and otherwise its paths and its hash."""
    if source is None:
        return None
    if role in ("opinions", "groups", "scores") and not isinstance(source, str | os.PathLike | pd.DataFrame):
        listed = source.items() if isinstance(source, Mapping | pd.Series) else enumerate(source)
        if len(source) <= _MOST_LISTED:
            return {"values": {str(name): value for name, value in listed}}
    place, paths = _place(source), []
    if isinstance(source, xr.DataTree):
        _FITS_IN_MEMORY[_hash(role, source)] = source
    if place is not None and (Path(place).parent == ready.FOLDER or not Path(place).exists()):
        paths = [Path(place).stem if Path(place).exists() else str(place)]
    elif place is not None:
        # From the result's folder first, so that the two can be moved together.
        paths = [os.path.relpath(place, start) for start in filter(None, [folder, Path.cwd()])]
    return {"input": role, "paths": list(dict.fromkeys(paths)), "hash": _hash(role, source)}


def _place(source: Any) -> files.PathLike | None:
    """Return the file that an input names or was loaded from, or None if it is only in memory."""
    place = source.encoding.get("saved", source.encoding.get("source")) if isinstance(source, files.Stored) else source
    return place if isinstance(place, str | os.PathLike) else None


def _hash(role: str, source: Any) -> str | None:
    """Hash a stored result by what it holds, and any other file by its bytes."""
    is_path = isinstance(source, str | os.PathLike)
    if role == "fit":
        return files.attributes(ready.locate(source))["identity"]
    if isinstance(source, xr.Dataset) or (is_path and Path(source).suffix.lower() == ".nc"):
        stored = files.load(source)
        numbers = (np.asarray(values, float) for _, values in sorted(stored.items()) if values.dtype.kind in "iuf")
        return files.fingerprint(*numbers)
    return files.file_fingerprint(Path(source)) if is_path else None


def restore_call(
    result: xr.Dataset, replaced: Mapping[str, Any], record: dict[str, Any] | None = None
) -> tuple[str, dict[str, Any]]:
    """Return a result's command and options, with each input found again. `replaced` has those that have moved.

    A `record` takes the place of the result's own, as for one cell of a sweep.
    """
    if (record := record or files.get(result, "call")) is None:
        raise InputError(
            "This forecast does not record its options, as it was made by an earlier doxasim or by the loop. Its "
            "attributes `settings` and `scenario` show most of them."
        )
    options, folder, roles, faults = record["options"], Path(_place(result) or ".").parent, dict[str, str](), {}

    def restored(value: Any) -> Any:
        """Replace each recorded input in a value by a source whose hash matches, or note it in `faults`."""
        if not isinstance(value, dict):
            return list(map(restored, value)) if isinstance(value, list) else value
        if "values" in value:
            return value["values"]
        if "input" not in value:
            return {key: restored(part) for key, part in value.items() if part is not None}
        role, paths, earlier = value["input"], value["paths"], list(roles.values()).count(value["input"])
        roles[name := role + (str(earlier + 1) if earlier else "")] = role
        given = [replaced[name]] if name in replaced else [*(folder / path for path in paths), *paths]
        if name not in replaced and (held := _FITS_IN_MEMORY.get(value["hash"])) is not None and not paths:
            return held
        present = [one for one in given if not isinstance(one, str | os.PathLike) or _exists(one)]
        for one in present:
            if value["hash"] in (None, _hash(role, one)):
                return one
        if present:
            faults[name] = f"{present[0] if isinstance(present[0], str | os.PathLike) else 'given'} has changed"
        else:
            faults[name] = f"{replaced.get(name) or paths[0]} is missing" if given else "was only in memory"
        return None

    # Stored forecasts may record an approximation of the sequential order, and its number of blocks.
    options.pop("blocks", None)
    options |= {"order": None} if options.get("order") == "blocked" else {}
    with_inputs = *_SINGLE_INPUTS, "validation", "mix", "events", "committed_on"
    options |= {name: restored(options[name]) for name in with_inputs if name in options}
    for name in replaced:
        require_choice("input", name, roles)
    if faults:
        raise InputError(
            f"Cannot rerun: {'; '.join(f'the {name} {fault}' for name, fault in faults.items())}. If the original "
            f"lies elsewhere, give it as in --input {next(iter(faults))}=PATH, or by `inputs` in Python."
        )
    return record["command"], options | ({"mix": dict(options["mix"])} if "mix" in options else {})


def _exists(place: files.PathLike) -> bool:
    return Path(place).is_file() or (isinstance(place, str) and place in ready.SOURCES)
