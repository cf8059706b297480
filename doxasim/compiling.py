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
from numba.core import caching, serialize
from numba.core.runtime import nrt

_CONSTANTS = int, float, str, tuple, np.generic, np.ndarray


def jit(**options: Any) -> Callable[[Callable[..., Any]], Any]:
    """Return a decorator that works as `numba.njit(cache=True, **options)` does."""

    def decorate(function: Callable[..., Any]) -> Any:
        compiled = numba.njit(**options)(function)
        # numba raises this if it can write neither beside the package nor in the user's cache folder.
        with suppress(RuntimeError):
            compiled._cache = _Cache(function)
        return compiled

    return decorate


class _Cache(caching.FunctionCache):
    """Keeps a function's machine code, in a file for each list of argument types and each kind of CPU.

    A full disk or an unreadable file costs only a compilation.
    """

    def load_overload(self, sig: Any, target_context: Any) -> Any:
        # numba's own cache first imports all that it can compile, which takes a third of a second.
        nrt.rtsys.initialize(target_context)
        with suppress(OSError):
            checksum, _, content = self._path(sig, target_context.codegen()).read_bytes().partition(b"\n")
            if checksum == self._checksum(content):
                return self._impl.rebuild(target_context, pickle.loads(content))
        return None

    def save_overload(self, sig: Any, data: Any) -> None:
        if not self._impl.check_cachable(data):
            return
        content, scratch = serialize.dumps(self._impl.reduce(data)), Path(self.cache_path) / f"{uuid.uuid4().hex}.tmp"
        with suppress(OSError):
            scratch.write_bytes(self._checksum(content) + b"\n" + content)
            scratch.replace(self._path(sig, data.codegen))
        with suppress(OSError):
            scratch.unlink()

    def _path(self, sig: Any, codegen: Any) -> Path:
        variant = hashlib.sha256(repr((sig, codegen.magic_tuple(), sys.version_info[:2])).encode()).hexdigest()[:16]
        return Path(self.cache_path) / f"{self._py_func.__module__}.{self._py_func.__name__}.{variant}.nbc"

    def _checksum(self, content: bytes) -> bytes:
        return hashlib.sha256(sources_digest(self._py_func.__module__) + content).hexdigest().encode()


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
