"""The options of a forecast as plain values, from which it can be made again.

An input is recorded by where it lay and by a hash of what it held. One that was only in memory has no place.
"""

import os
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

from doxasim.errors import InputError, require_choice
from doxasim.records import files, ready

_FILES = ("fit", "network", "groups", "opinions", "traits", "validation")
_OUTPUTS = ("output", "figure", "checkpoint")
_INPUT = "input"
_MOST_LISTED = 10_000


def of_call(command: str, options: Mapping[str, Any], output: files.PathLike | None) -> dict[str, Any]:
    """Return a command's checked options as plain values, with each input as its place and hash."""
    folder = None if output is None else Path(output).resolve().parent
    plain = {name: value for name, value in options.items() if name not in _OUTPUTS}
    for name in plain.keys() & {"fit", "network", "groups", "opinions", "traits"}:
        plain[name] = _recorded(name, plain[name], folder)
    plain["validation"] = [_recorded("validation", one, folder) for one in plain["validation"]]
    if "events" in plain:
        plain["mix"] = [[_recorded("fit", fit, folder), share] for fit, share in plain["mix"].items()]
        plain["events"] = [
            event.as_written() | {"fit": _recorded("fit", event.fit, folder)} for event in plain["events"]
        ]
    return {"command": command, "options": plain}


def _recorded(role: str, source: Any, folder: Path | None) -> Any:
    if source is None:
        return None
    if role in ("opinions", "groups") and not isinstance(source, str | os.PathLike | pd.DataFrame):
        listed = source.items() if isinstance(source, Mapping | pd.Series) else enumerate(source)
        if len(source) <= _MOST_LISTED:
            return {"values": {str(name): value for name, value in listed}}
    place = source.encoding.get("saved", source.encoding.get("source")) if isinstance(source, files.Stored) else source
    if not isinstance(place, str | os.PathLike):
        return {_INPUT: role, "paths": [], "hash": _hash(role, source)}
    if Path(place).parent == ready.FOLDER or not Path(place).exists():
        return {
            _INPUT: role,
            "paths": [Path(place).stem if Path(place).exists() else str(place)],
            "hash": _hash(role, source),
        }
    # From the result's folder first, so that the two can be moved together.
    paths = [os.path.relpath(place, start) for start in filter(None, [folder, Path.cwd()])]
    return {_INPUT: role, "paths": list(dict.fromkeys(paths)), "hash": _hash(role, source)}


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


def _inputs(value: Any) -> Iterator[dict[str, Any]]:
    if isinstance(value, dict) and value.keys() == {_INPUT, "paths", "hash"}:
        yield value
    elif isinstance(value, dict | list):
        for part in value.values() if isinstance(value, dict) else value:
            yield from _inputs(part)


def options_of(result: xr.Dataset, replaced: Mapping[str, Any]) -> tuple[str, dict[str, Any]]:
    """Return a result's command and options, with each input found again. `replaced` has those that have moved."""
    record = files.get(result, "call")
    if record is None:
        raise InputError(
            "This forecast does not record its options, as it was made by an earlier doxasim or by the loop. Its "
            "attributes `settings` and `scenario` show most of them."
        )
    options, folder = record["options"], Path(result.encoding.get("saved", result.encoding.get("source", "."))).parent
    named: dict[str, dict[str, Any]] = {}
    for one in _inputs({name: options.get(name) for name in (*_FILES, "mix", "events")}):
        earlier = sum(other[_INPUT] == one[_INPUT] for other in named.values())
        named[one[_INPUT] + (str(earlier + 1) if earlier else "")] = one
    for name in replaced:
        require_choice("input", name, named)

    found, faults = {}, []
    for name, one in named.items():
        places = [replaced[name]] if name in replaced else _places(one, folder)
        places = [place for place in places if not isinstance(place, str | os.PathLike) or _exists(place)]
        same = [place for place in places if one["hash"] in (None, _hash(one[_INPUT], place))]
        if same:
            found[id(one)] = same[0]
        elif places:
            faults.append(
                f"the {name} {places[0] if isinstance(places[0], str | os.PathLike) else 'given'} has changed"
            )
        else:
            shown = replaced.get(name, one["paths"][0] if one["paths"] else None)
            faults.append(f"the {name} {shown} is missing" if shown else f"the {name} was only in memory")
    if faults:
        raise InputError(
            f"Cannot rerun: {'; '.join(faults)}. If the original lies elsewhere, give it as in --input "
            f"{faults[0].split()[1]}=PATH, or by `inputs` in Python."
        )

    def restored(value: Any) -> Any:
        return value if value is None else value["values"] if "values" in value else found[id(value)]

    options |= {name: restored(options[name]) for name in _FILES[:-1] if name in options}
    options["validation"] = list(map(restored, options["validation"]))
    if "events" in options:
        options["mix"] = {restored(fit): share for fit, share in options["mix"]}
        events = [event | {"fit": restored(event["fit"])} for event in options["events"]]
        options["events"] = [{key: value for key, value in event.items() if value is not None} for event in events]
    return record["command"], options


def _places(one: Mapping[str, Any], folder: Path) -> list[files.PathLike]:
    return [*(folder / path for path in one["paths"]), *one["paths"]]


def _exists(place: files.PathLike) -> bool:
    return Path(place).is_file() or (isinstance(place, str) and place in ready.SOURCES)
