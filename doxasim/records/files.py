"""Stored files: netCDF with provenance, written atomically and checked when opened."""

import errno
import hashlib
import json
import os
import tempfile
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from importlib.metadata import version
from pathlib import Path
from typing import Any, TypeVar

import numpy as np
import xarray as xr

from doxasim.errors import InputError
from doxasim.notices import UNDERSTOOD, Notice
from doxasim.records import netcdf_target
from doxasim.scales.scale import Scale

FORMAT_VERSION = 3
PathLike = str | os.PathLike[str]
Stored = xr.Dataset | xr.DataTree
StoredT = TypeVar("StoredT", xr.Dataset, xr.DataTree)

_PACKAGES = ("doxasim", "jax", "numpyro", "blackjax", "numpy", "numba", "xarray")
_TREES = ("fit",)
_NO_ROOM = (errno.ENOSPC, errno.EDQUOT, errno.EFBIG)


def stamp(
    result: StoredT,
    kind: str,
    *,
    seed: int | None = None,
    settings: Mapping[str, Any] | None = None,
    inputs: Mapping[str, str] | None = None,
    notices: Sequence[Notice] = (),
    scale: Scale | None = None,
) -> StoredT:
    """Record what a result is and how it was made. Nested values are JSON, so None survives."""
    result.attrs.update(kind=kind, format_version=FORMAT_VERSION)
    if seed is not None:
        result.attrs["seed"] = seed
    if scale is not None:
        result.attrs["scale"] = scale.to_json()
    put(result, "settings", settings or {})
    put(result, "inputs", inputs or {})
    put_notices(result, notices)
    put(result, "versions", {name: version(name) for name in _PACKAGES})
    return result


def put(result: Stored, name: str, value: Any) -> None:
    """Store a value as JSON in one of the result's attributes."""
    result.attrs[name] = json.dumps(value, default=lambda item: np.asarray(item).tolist())


def get(result: Stored, name: str, default: Any = None) -> Any:
    """Read an attribute that `put` has stored."""
    return json.loads(result.attrs[name]) if name in result.attrs else default


def put_notices(result: Stored, notices: Sequence[Notice]) -> None:
    """Store the texts under `notices` and their codes, in the same order, under `notice_codes`."""
    distinct = list(dict.fromkeys(notice for notice in notices if notice.code != UNDERSTOOD))
    if accounts := [notice.text for notice in notices if notice.code == UNDERSTOOD]:
        put(result, UNDERSTOOD, accounts)
    put(result, "notices", [notice.text for notice in distinct])
    put(result, "notice_codes", [notice.code for notice in distinct])


def notices_of(result: Stored) -> list[Notice]:
    """Return the notices that are stored with a result."""
    return list(map(Notice, get(result, "notice_codes", []), get(result, "notices", [])))


def scale_of(result: Stored) -> Scale:
    """Return the scale that a result's opinions are on."""
    return Scale.from_json(result.attrs["scale"])


def fingerprint(*parts: Any) -> str:
    """Return a short hash of arrays and strings that is the same on every machine."""
    digest = hashlib.sha256()
    for part in parts:
        digest.update(part.encode() if isinstance(part, str) else np.ascontiguousarray(part).data)
    return digest.hexdigest()[:16]


def file_fingerprint(path: Path) -> str:
    """Return a short hash of a file's bytes."""
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()[:16]


def require_writable(path: PathLike | None, *inputs: object) -> None:
    """Refuse an output that cannot be written or is one of the `inputs`, before the work that would fill it."""
    if path is None:
        return
    require_apart([path], inputs)
    if Path(path).is_dir():
        raise InputError(f"Cannot write {path}: it is a folder. Give a file name.")
    parent = next(folder for folder in Path(path).absolute().parents if folder.exists())
    if not parent.is_dir() or not os.access(parent, os.W_OK):
        raise InputError(f"Cannot write {path}: {parent} is not a folder that you may write to.")


def require_apart(outputs: Iterable[PathLike], inputs: Iterable[object]) -> None:
    """Refuse an output that is one of the inputs under any name or link, or is a folder that holds one.

    An input counts if it is a path, or a result that was opened from a file.
    """
    sources = [path for path in map(_path_of, inputs) if path is not None]
    for output in outputs:
        # This also sees through `new/../data.csv`, where the folder `new` would be made on the way.
        target = Path(output).resolve()
        if not target.exists():
            continue
        for source in sources:
            if source.samefile(target):
                raise InputError(
                    f"Cannot write {output}: that would replace the input {source}. Choose another output."
                )
            if any(folder.samefile(target) for folder in source.resolve().parents):
                raise InputError(f"Cannot write {output}: it holds the input {source}. Choose another output.")


def _path_of(source: object) -> Path | None:
    """Return the existing file that a path names or that a result was opened from, if there is one."""
    if isinstance(source, Stored):
        source = source.encoding.get("source")
    if isinstance(source, str | os.PathLike) and Path(source).exists():
        return Path(source)
    return None


@contextmanager
def needing_room(path: PathLike) -> Iterator[None]:
    """Turn a full disk in this block into a refusal that names `path`."""
    try:
        yield
    except OSError as error:
        if error.errno not in _NO_ROOM:
            raise
        raise InputError(
            f"Cannot write {path}: {os.strerror(error.errno).lower()}. What was there is kept. Make room and try again."
        ) from error


@contextmanager
def atomic(path: PathLike) -> Iterator[Path]:
    """Yield a scratch path that replaces `path` only if the block succeeds."""
    require_writable(path)
    target = Path(path)
    with needing_room(path):
        target.parent.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(dir=target.parent, prefix=".doxasim-") as folder:
            scratch = Path(folder) / target.name
            yield scratch
            scratch.replace(target)


def save(result: Stored, path: PathLike) -> None:
    """Write a result as netCDF. If that fails, the file at `path` stays as it was."""
    if isinstance(result, xr.DataTree):
        encoding = {node.path: _packing(node) for node in result.subtree}
    else:
        encoding = _packing(result)
    with atomic(path) as scratch, netcdf_target.opened(scratch) as target:
        result.to_netcdf(target, engine="h5netcdf", encoding=encoding)


def _packing(result: Stored) -> dict[Any, dict[str, Any]]:
    """Choose the variables to compress.

    Small arrays gain nothing, and large ones would spend more time on it than on their making.
    Text is packed at any size, since HDF5 is slower still with a great many strings of their own lengths.
    """
    return {
        name: {"zlib": True, "shuffle": True} | ({"dtype": "S1"} if values.dtype.kind in "OUT" else {})
        for name, values in result.variables.items()
        if values.size > 200 and (values.size < 10**6 or values.dtype.kind in "OUT")
    }


def load(source: PathLike | Stored, *kinds: str) -> Any:
    """Open a stored file, or pass a result through, refusing it unless it is one of `kinds`."""
    in_memory = isinstance(source, Stored)
    name = "This object" if in_memory else str(source)
    result = source if isinstance(source, Stored) else _read(Path(source))
    kind = result.attrs.get("kind")
    if kind is None or "format_version" not in result.attrs:
        raise InputError(f"{name} was not made by doxasim. To bring in data, use `doxasim import`.")
    if result.attrs["format_version"] > FORMAT_VERSION:
        raise InputError(
            f"{name} has format version {result.attrs['format_version']}, and this doxasim reads up to "
            f"{FORMAT_VERSION}. Upgrade doxasim."
        )
    if kinds and kind not in kinds:
        raise InputError(f"{name} is of kind '{kind}', but {' or '.join(map(repr, kinds))} is needed here.")
    if result.attrs["format_version"] < FORMAT_VERSION:
        # The migrations read old data with the code that builds on this module.
        from doxasim.records import migrations

        result = migrations.to_current(result)
    if isinstance(result, xr.DataTree) and kind not in _TREES:
        result = result.to_dataset()
    if not isinstance(source, Stored):
        result.encoding["source"] = str(Path(source).resolve())
    return result


def attributes(source: PathLike | Stored) -> Mapping[Any, Any]:
    """Return the attributes of a result or of its file, without reading the rest."""
    if isinstance(source, Stored):
        return source.attrs
    try:
        with xr.open_dataset(source, engine="h5netcdf") as top:
            return defaultdict(str, top.attrs)
    except (OSError, ValueError, KeyError, RuntimeError):
        return load(source).attrs


def _read(path: Path) -> xr.DataTree:
    """Load a whole netCDF file into memory."""
    if not path.is_file():
        raise InputError(f"There is no file {path}.")
    try:
        with xr.open_datatree(path, engine="h5netcdf", phony_dims="sort") as tree:
            for node in tree.subtree:
                # How a variable was packed need not suit a selection from it.
                for values in node.variables.values():
                    values.encoding.pop("char_dim_name", None)
            return tree.load()
    except (OSError, ValueError, KeyError, RuntimeError) as error:
        raise InputError(
            f"{path} is not a whole netCDF file: it is empty, cut off or of another format. "
            "To bring in data, use `doxasim import`."
        ) from error
