"""A study file: TOML whose tables hold the options of the commands, checked before any work starts."""

import tomllib
import typing
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, fields
from functools import reduce
from operator import or_
from pathlib import Path
from typing import Any, NamedTuple, TypeVar

import xarray as xr
from pydantic import ConfigDict, TypeAdapter, ValidationError

from doxasim.errors import InputError, require_choice, require_seed
from doxasim.importers.problems import first_problem
from doxasim.llm.options import LLM
from doxasim.protocols import Partners, Protocol
from doxasim.records.files import PathLike

Keys = Mapping[str, Any]
"""Each key of a table, with its type."""
Options = TypeVar("Options")
ANY_PROTOCOL = {"protocol": str | dict[str, Any]}
GIVEN_TO_COLLECTORS = "llm", "folder", "dry_run"
AXES = (
    "fit",
    "protocol",
    "order",
    "family",
    "links",
    "agents",
    "reverse",
    "minority",
    "homophily",
    "committed_on",
    "committed",
    "sweeps",
)
"""The options of a forecast that a sweep can vary."""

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
    files: dict[str, list[Path]]
    """The files and folders that each table names for reading."""

    def require(self, table: str, *keys: str) -> dict[str, Any]:
        """Return a table, which must exist and have these keys."""
        if table not in self.tables:
            raise InputError(f"The study needs a [{table}] table.")
        if missing := [key for key in keys if key not in self.tables[table]]:
            raise InputError(f"[{table}] needs the key {missing[0]}.")
        return self.tables[table]


class Commands(NamedTuple):
    """The public functions that make a study's stages."""

    import_data: Callable[..., xr.Dataset]
    collect: Mapping[str, Callable[..., xr.Dataset]]
    calibrate: Callable[..., xr.DataTree]
    validate: Callable[..., xr.Dataset]
    simulate: Callable[..., xr.Dataset]

    def tables(self) -> dict[str, Keys]:
        """List the keys of each stage's table, with their types. An option that takes objects takes text here."""
        forecast = keys_of(self.simulate, "validation") | {"fit": str, "law": str | list[str]}
        by_kind = (keys_of(collect, *GIVEN_TO_COLLECTORS) for collect in self.collect.values())
        return {
            "data": keys_of(self.import_data) | ANY_PROTOCOL | {"sources": str | list[str]},
            "model": keys_of(LLM),
            "collect": reduce(or_, by_kind) | ANY_PROTOCOL | {"kind": str},
            "calibrate": keys_of(self.calibrate, "data") | {"law": str},
            "validate": keys_of(self.validate, "fit", "data"),
            "simulate": forecast,
            "sweep": {name: list[forecast[name]] for name in (*AXES, "draws")} | {"scheduler": str},  # type: ignore[valid-type]
        }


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
    tables, named = {}, {name: list[Path]() for name in schema}
    for name in schema.keys() & top.keys():
        with blamed(f"[{name}]"):
            labels = {key: value for key, value in as_written[name].items() if key.replace("-", "_") in _LABEL_KEYS}
            checked = _checked(top[name] | labels, schema[name])
            tables[name] = {key: _resolved(key, value, path.parent, named[name]) for key, value in checked.items()}
    folder = path.parent / top.get("output", f"{path.stem}-results") if output is None else Path(output)
    return Study(path, folder, require_seed(top.get("seed", 0) if seed is None else seed), tables, named)


def keys_of(options: Callable[..., Any], *left_out: str) -> dict[str, Any]:
    """List the options of a function or a class, with their types. The study itself gives the seed and the output."""
    keys = typing.get_type_hints(options)
    return {name: kind for name, kind in keys.items() if name not in ("return", "seed", "output", *left_out)}


def picked(kind: type[Options], given: Mapping[str, Any]) -> Options:
    """Make a dataclass of options from those keys of a table that are its fields."""
    return kind(**{field.name: given[field.name] for field in fields(kind) if field.name in given})  # type: ignore[arg-type]


@contextmanager
def blamed(place: str) -> Iterator[None]:
    """Put the place in the study file before the message of any `InputError` in this block."""
    try:
        yield
    except InputError as error:
        raise InputError(f"In {place}: {error}") from error


def _checked(table: Mapping[str, Any], keys: Keys) -> dict[str, Any]:
    """Refuse a key that the table does not take, or a value of the wrong type."""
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


def _resolved(key: str, value: Any, folder: Path, named: list[Path]) -> Any:
    """Resolve the paths in a key's value against the study's folder, and add those that are read to `named`."""
    if isinstance(value, str):
        path, is_law = folder / Path(value).expanduser(), key == "law" and ".py:" in value
        if is_law or key in (*_FILE_KEYS, "checkpoint") or (key in _FILE_OR_NAME_KEYS and path.exists()):
            value = str(path)
        if is_law or key in _FILE_KEYS | _FILE_OR_NAME_KEYS:
            named.append(Path(value.rpartition(":")[0] if is_law else value))
        return value
    if isinstance(value, Sequence):
        return [_resolved(key, item, folder, named) for item in value]
    if key == "events" and "fit" in value:
        return {**value, "fit": _resolved("fit", value["fit"], folder, named)}
    if key == "mix":
        return {_resolved("fit", name, folder, named): share for name, share in value.items()}
    return _own_protocol(value) if key == "protocol" else value


def _own_protocol(written: Mapping[str, Any]) -> Protocol:
    """Make a user's protocol from a table such as {name = "duo", roles = ["host", "guest"], hears = "earlier"}."""
    given = _checked(written, {"name": str, "roles": list[str], "movers": list[str], "hears": str})
    exposure = Partners(given.get("hears", "all"))
    return Protocol(given.get("name", "own"), given.get("roles", ()), given.get("movers", ()), exposure=exposure)
