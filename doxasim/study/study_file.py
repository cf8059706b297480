"""A study file: TOML whose tables hold the options of the commands, checked before any work starts."""

import inspect
import tomllib
import typing
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from doxasim.errors import InputError, require_choice, require_seed
from doxasim.records.files import PathLike

Keys = Mapping[str, Any]
"""Each key of a table, with its type."""

_LARGEST_FILE = 10**6
_FILE_KEYS = {"sources", "network", "groups", "opinions", "traits", "checkpoint"}
_FILE_KEYS |= {"prompts", "wordings", "personas", "adapters"}
# These may also name a ready fit or a model on the hub.
_FILE_OR_NAME_KEYS = {"fit", "model", "start_from"}
# These hold conditions, which stay as they are written: the model 3.10 is not the model 3.1.
_LABEL_KEYS = {"where", "holdout_where", "stated"}
_INPUT_KEYS = (_FILE_KEYS | _FILE_OR_NAME_KEYS | {"mix"}) - {"checkpoint"}


@dataclass(frozen=True)
class Study:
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


def keys_of(function: Callable[..., Any], *left_out: str) -> dict[str, Any]:
    """The keys of the table that holds a function's options. The study itself gives the seed and the output."""
    hints = typing.get_type_hints(function)
    keys: dict[str, Any] = {}
    for name, parameter in inspect.signature(function).parameters.items():
        if parameter.kind is parameter.VAR_KEYWORD:
            # The annotation is Unpack[SomeTypedDict], whose keys are options too.
            (typed_dict,) = typing.get_args(hints[name])
            keys |= typing.get_type_hints(typed_dict)
        else:
            keys[name] = hints[name]
    return {name: kind for name, kind in keys.items() if name not in ("seed", "output", *left_out)}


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
            tables[name] = {key: _located(key, value, path.parent) for key, value in checked.items()}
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


def _located(key: str, value: Any, folder: Path) -> Any:
    """Resolve the paths in a key's value against the study's folder. Other values stay as they are."""
    if isinstance(value, str | Path):
        if key in _FILE_KEYS or (key in _FILE_OR_NAME_KEYS and (folder / value).exists()):
            return str(folder / Path(value).expanduser())
    elif isinstance(value, Sequence):
        return [_located(key, item, folder) for item in value]
    elif key == "events" and "fit" in value:
        return {**value, "fit": _located("fit", value["fit"], folder)}
    elif key == "mix":
        return {_located("fit", name, folder): share for name, share in value.items()}
    return value


def files_in(options: Mapping[str, Any]) -> list[Path]:
    """The files and folders that a stage may read. A checkpoint is left out, since the stage itself writes it."""
    paths = []
    for key, value in options.items():
        if key in _INPUT_KEYS:
            names = [value] if isinstance(value, str) else value
            paths += [Path(name) for name in names]
    return paths
