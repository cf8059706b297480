"""Writes a call of a public function as the command that does the same, for a result to keep."""

import os
import shlex
from collections.abc import Mapping
from contextvars import ContextVar
from pathlib import Path
from typing import Any

import numpy as np

from doxasim.api.declarations import Option
from doxasim.api.spellings import SPELLINGS, Spelling

under_way: ContextVar[tuple[str, Mapping[str, Option], Mapping[str, Any]]] = ContextVar("under_way")
"""The name, the declared options and the arguments of the innermost public function that is running."""
_MOST_LISTED = 200
_OUTPUTS = ("output", "figure", "checkpoint", "folder")


def current() -> str:
    """Return the command of the call under way, without its outputs and the options that are at their default."""
    function, declared, arguments = under_way.get()
    words = ["doxasim", function.removesuffix("_data")]
    for name, given in arguments.items():
        is_numpy = isinstance(given, np.ndarray | np.generic) and given.size <= _MOST_LISTED
        parameter, value = declared[name].parameter, given.tolist() if is_numpy else given
        if name in _OUTPUTS or _is_default(value, parameter.default):
            continue
        spelling = SPELLINGS.get(name, Spelling())
        flag = (spelling.flags or f"--{name.replace('_', '-')}").split()[-1]
        if isinstance(value, bool):
            on, _, off = flag.partition("/")
            words.append(on if value else off or f"--no-{on[2:]}")
        elif declared[name].required and parameter.kind is not parameter.KEYWORD_ONLY:
            words += _texts(name, value, False)
        else:
            for text in _texts(name, value, spelling.once or name in ("committed_on", "between")):
                words += [f"{flag}={text}"] if text.startswith("-") else [flag, text]
    return shlex.join(words)


def _is_default(value: Any, default: Any) -> bool:
    if isinstance(value, list | tuple | dict):
        return not value
    return value is None or (isinstance(value, str | int | float) and value == default)


def _texts(name: str, value: Any, once: bool) -> list[str]:
    """Return what follows the flag, for each time that the flag is given."""
    is_by_agent = name in ("network", "opinions", "groups") and isinstance(value, dict | list | tuple)
    if is_by_agent or (name in ("sources", "committed_on") and isinstance(value, dict)):
        return [name.upper()]
    if isinstance(value, dict):
        return [f"{_text(name, key)}={_text(name, item)}" for key, item in value.items()]
    if isinstance(value, list | tuple) and not once and not all(isinstance(item, int | float) for item in value):
        return [_text(name, item) for item in value]
    return [_text(name, value)]


def _text(name: str, value: Any) -> str:
    """Write one value. A file outside the working folder keeps only its name, and an object stands in capitals."""
    value = getattr(value, "encoding", {}).get("saved") or getattr(value, "encoding", {}).get("source") or value
    if isinstance(value, os.PathLike | str) and (path := Path(value)).is_absolute():
        return str(path.relative_to(Path.cwd())) if path.is_relative_to(Path.cwd()) else path.name
    if isinstance(value, list | tuple):
        return ",".join(_text(name, item) for item in value)
    if isinstance(value, dict):
        return " ".join(f"{key}={_text(key, item)}" for key, item in value.items())
    return str(value) if isinstance(value, os.PathLike | str | int | float) else name.upper()
