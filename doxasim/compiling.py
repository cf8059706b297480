"""Compiles functions with numba, and keeps the result in a cache that is never stale and never stops a run.

numba's own cache notices edits only to a function's own file, though it compiles in functions and constants of others,
and it fails on a damaged file. Here each entry begins with a checksum of its content and of all that went into it. An
entry that is stale or damaged fails that one check, and is compiled and written again.
"""

import hashlib
import inspect
import pickle
import sys
import time
import uuid
from collections.abc import Callable
from contextlib import suppress
from enum import Enum
from functools import cache
from pathlib import Path
from types import ModuleType
from typing import Any

import numba
import numpy as np
import psutil
from numba.core import caching, ccallback, serialize, sigutils

_CONSTANTS = int, float, str, tuple, np.generic, np.ndarray


def jit(**options: Any) -> Callable[[Callable[..., Any]], Any]:
    """Return a decorator that works as `numba.njit(cache=True, **options)` does."""
    return lambda function: _with_cache(numba.njit(**options)(function), function)


def callback(function: Callable[..., Any], signature: Any, **options: Any) -> Any:
    """Compile a function that other compiled code can be handed, as `numba.cfunc` does."""
    compiled = _with_cache(ccallback.CFunc(function, sigutils.normalize_signature(signature), {}, options), function)
    compiled.compile()
    return compiled


def _with_cache(compiled: Any, function: Callable[..., Any]) -> Any:
    # numba raises this if it can write neither beside the package nor in the user's cache folder.
    with suppress(RuntimeError):
        kept: Any = caching.FunctionCache(function)
        kept._cache_file = _Entries(Path(kept.cache_path), function)
        compiled._cache = _Optional(kept)
    return compiled


class _Optional(caching.NullCache):
    """Wraps a cache, so that a full disk or an unreadable file costs only a compilation."""

    def __init__(self, kept: Any) -> None:
        self._kept = kept

    def load_overload(self, sig: Any, target_context: Any) -> Any:
        with suppress(OSError):
            return self._kept.load_overload(sig, target_context)

    def save_overload(self, sig: Any, cres: Any) -> None:
        with suppress(OSError):
            self._kept.save_overload(sig, cres)


class _Entries:
    """Stores one function's machine code, in a file for each list of argument types and each kind of CPU."""

    def __init__(self, folder: Path, function: Callable[..., Any]) -> None:
        self._folder, self._function = folder, function

    def load(self, key: tuple) -> Any:
        checksum, _, content = self._path(key).read_bytes().partition(b"\n")
        return pickle.loads(content) if checksum == self._checksum(content) else None

    def save(self, key: tuple, code: Any) -> None:
        content, scratch = serialize.dumps(code), self._folder / f"{uuid.uuid4().hex}.tmp"
        try:
            scratch.write_bytes(self._checksum(content) + b"\n" + content)
            scratch.replace(self._path(key))
        finally:
            scratch.unlink(missing_ok=True)

    def _path(self, key: tuple) -> Path:
        types, cpu, *_ = key
        variant = hashlib.sha256(repr((types, cpu, sys.version_info[:2])).encode()).hexdigest()[:16]
        return self._folder / f"{self._function.__module__}.{self._function.__name__}.{variant}.nbc"

    def _checksum(self, content: bytes) -> bytes:
        return hashlib.sha256(sources_digest(self._function.__module__) + content).hexdigest().encode()


@cache
def sources_digest(name: str) -> bytes:
    """Hash all that can enter the compiled code of this module.

    That is its source and the values of its constants, and the same for every module of the package from which it
    takes something that numba can compile in.
    """
    digest = hashlib.sha256(repr((numba.__version__, np.__version__, sys.version)).encode())
    modules = [sys.modules[name]]
    for module in modules:
        source = Path(inspect.getfile(module))
        digest.update(source.read_bytes())
        if psutil.Process().create_time() < source.stat().st_mtime <= time.time():
            # The file may differ from what this process imported, so no other process may share its entries.
            digest.update(uuid.uuid4().bytes)
        for key, value in vars(module).items():
            if isinstance(value, _CONSTANTS) and not key.startswith("__"):
                digest.update(pickle.dumps(value) if isinstance(value, np.ndarray) else repr(value).encode())
            elif (home := _home(value)) and home.__name__.startswith("doxasim.") and home not in modules:
                modules.append(home)
    return digest.digest()


def _home(value: Any) -> ModuleType | None:
    """Find the module that defines a value. Of all classes, compiled code can use only named tuples and enums."""
    if isinstance(value, ModuleType):
        return value
    usable = issubclass(value, tuple | Enum) if isinstance(value, type) else callable(value)
    return sys.modules.get(getattr(value, "__module__", "")) if usable else None
