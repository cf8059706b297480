"""A study file: TOML whose tables hold the options of the commands, checked before any work starts."""

import tomllib
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from doxasim.errors import InputError, require_choice, require_seed
from doxasim.protocols import Partners, Protocol
from doxasim.records.files import PathLike

Keys = Mapping[str, Any]
"""Each key of a table, with its type."""

_LARGEST_FILE = 10**6
_FILE_KEYS = {"sources", "network", "groups", "opinions", "traits", "prompts", "wordings", "personas", "adapters"}
# These may also name a ready fit or a model on the hub.
_FILE_OR_NAME_KEYS = {"fit", "model", "start_from"}
# These hold conditions, which stay as they are written: the model 3.10 is not the model 3.1.
_LABEL_KEYS = {"where", "holdout_where", "stated", "given"}


@dataclass(frozen=True)
class Study:
    """A study file that has been checked, with the folder for its results. Its tables hold whole paths."""

    path: Path
    folder: Path
    seed: int
    tables: dict[str, dict[str, Any]]

    def require(self, table: str, *keys: str) -> dict[str, Any]:
        """Return a table, which must exist and have these keys."""
        if table not in self.tables:
            raise InputError(f"The study needs a [{table}] table.")
        if missing := [key for key in keys if key not in self.tables[table]]:
            raise InputError(f"[{table}] needs the key {missing[0]}.")
        return self.tables[table]


def read(path: PathLike, schema: Mapping[str, Keys], output: PathLike | None, seed: int | None) -> Study:
    """Read and check a study. `output` and `seed`, where given, replace the file's own."""
    path = Path(path)
    if not path.is_file():
        raise InputError(f"There is no file {path}.")
    if path.stat().st_size > _LARGEST_FILE:
        raise InputError(f"{path} is over 1 MB, so it is no study file.")
    try:
        text = path.read_text(encoding="utf-8-sig")
        content, as_written = tomllib.loads(text), tomllib.loads(text, parse_float=str)
    except (tomllib.TOMLDecodeError, UnicodeError) as error:
        raise InputError(f"{path} is not a UTF-8 TOML file: {error}.") from error
    with blamed(str(path)):
        top = _checked(content, {"output": str, "seed": int} | dict.fromkeys(schema, dict))
    tables = {}
    for name in schema.keys() & top.keys():
        with blamed(f"[{name}]"):
            labels = {key: value for key, value in as_written[name].items() if key.replace("-", "_") in _LABEL_KEYS}
            checked = _checked(top[name] | labels, schema[name])
            tables[name] = {key: _resolved(key, value, path.parent) for key, value in checked.items()}
    if output is None:
        output = path.parent / top.get("output", f"{path.stem}-results")
    if seed is None:
        seed = top.get("seed", 0)
    return Study(path, Path(output), require_seed(seed), tables)


@contextmanager
def blamed(place: str) -> Iterator[None]:
    """Put the place in the study file before the message of any `InputError` in this block."""
    try:
        yield
    except InputError as error:
        raise InputError(f"In {place}: {error}") from error


def _checked(table: Mapping[str, Any], keys: Keys) -> dict[str, Any]:
    """Refuse a key that the table does not take, or a value of the wrong type."""
    from pydantic import ConfigDict, TypeAdapter, ValidationError

    from doxasim.importers.problems import first_problem

    checked = {}
    for written, value in table.items():
        key = written.replace("-", "_")
        require_choice("key", key, keys)
        try:
            adapter: TypeAdapter[Any] = TypeAdapter(keys[key], config=ConfigDict(arbitrary_types_allowed=True))
            checked[key] = adapter.validate_python(_whole(value), strict=True)
        except ValidationError as error:
            raise InputError(f"{key}: {first_problem(error, place=False)}.") from error
    return checked


def _whole(value: Any) -> Any:
    """Turn whole floats into integers, since TOML reads a count such as 1e6 as a float."""
    if isinstance(value, list):
        return list(map(_whole, value))
    return int(value) if isinstance(value, float) and value.is_integer() else value


def _resolved(key: str, value: Any, folder: Path) -> Any:
    """Resolve the paths in a key's value against the study's folder, and make a protocol that is written out."""
    if isinstance(value, str | Path):
        is_path = key in (*_FILE_KEYS, "checkpoint") or (key == "law" and ".py:" in str(value))
        if is_path or (key in _FILE_OR_NAME_KEYS and (folder / value).exists()):
            return str(folder / Path(value).expanduser())
    elif isinstance(value, Sequence):
        return [_resolved(key, item, folder) for item in value]
    elif key == "protocol":
        return _own_protocol(value)
    elif key == "events" and "fit" in value:
        return {**value, "fit": _resolved("fit", value["fit"], folder)}
    elif key == "mix":
        return {_resolved("fit", name, folder): share for name, share in value.items()}
    return value


def _own_protocol(written: Mapping[str, Any]) -> Protocol:
    """Make a user's protocol from a table such as {name = "duo", roles = ["host", "guest"], hears = "earlier"}."""
    given = _checked(written, {"name": str, "roles": list[str], "movers": list[str], "hears": str})
    exposure = Partners(given.get("hears", "all"))
    return Protocol(given.get("name", "own"), given.get("roles", ()), given.get("movers", ()), exposure=exposure)


def files_in(options: Mapping[str, Any]) -> list[Path]:
    """List the files and folders that a table names for reading. A checkpoint is none, since the stage writes it."""
    names = []
    for key, value in options.items():
        listed = [value] if isinstance(value, str) else value
        if key in (*_FILE_KEYS, *_FILE_OR_NAME_KEYS, "mix"):
            names += [name for name in listed if isinstance(name, str)]
        elif key == "law":
            names += [law.rpartition(":")[0] for law in listed if ".py:" in law]
        elif key == "events":
            names += [event["fit"] for event in listed if isinstance(event, Mapping) and "fit" in event]
    return list(map(Path, names))
