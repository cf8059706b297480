"""Turns the failure that an argument of the wrong type causes into an `InputError` that names the argument."""

import functools
import inspect
import numbers
import os
import types
import typing
from collections.abc import Callable, Mapping, Sequence
from typing import Any, ParamSpec, TypeVar

import numpy as np

from doxasim.errors import InputError

Parameters = ParamSpec("Parameters")
Result = TypeVar("Result")
_TAKEN: dict[Any, tuple[str, Any]] = {
    int: ("a number", numbers.Real),
    float: ("a number", numbers.Real),
    bool: ("true or false", numbers.Real | np.bool_),
    str: ("one text", str),
    os.PathLike: ("a path", os.PathLike),
    Sequence: ("a list", Sequence | np.ndarray),
    Mapping: ("a mapping", Mapping),
    types.NoneType: ("None", types.NoneType),
}
_HINTS = {"committed": " To commit agents by name, give an event such as 'sweep=0 commit=1 opinion=0 names=ann,bob'."}


def named_when_wrong(function: Callable[Parameters, Result]) -> Callable[Parameters, Result]:
    """Types are looked at only after a failure, so whatever works keeps working."""

    @functools.wraps(function)
    def call(*args: Parameters.args, **kwargs: Parameters.kwargs) -> Result:
        try:
            return function(*args, **kwargs)
        except InputError:
            raise
        except (TypeError, AttributeError, ValueError, KeyError, IndexError) as error:
            given = dict(zip(inspect.signature(function).parameters, args, strict=False)) | kwargs
            for name, hint in _hints(function).items():
                if name in given and (wanted := _wanted(hint, given[name])):
                    kind = type(given[name]).__name__
                    raise InputError(f"{name} must be {wanted}, not a {kind}.{_HINTS.get(name, '')}") from error
            raise

    return call


def _hints(function: Callable[..., Any]) -> dict[str, Any]:
    hints = typing.get_type_hints(
        function, localns={"nx": types.SimpleNamespace(Graph=Any), "Figure": Any, "Axes": Any}
    )
    for hint in list(hints.values()):
        if typing.get_origin(hint) is typing.Unpack:
            hints |= typing.get_type_hints(typing.get_args(hint)[0])
    return hints


def _wanted(hint: Any, value: object) -> str | None:
    """What the annotation asks for in words, if the value is none of that."""
    is_union = typing.get_origin(hint) in (typing.Union, types.UnionType)
    words = []
    for member in typing.get_args(hint) if is_union else [hint]:
        kind = typing.get_origin(member) or member
        if kind is Any or not isinstance(kind, type):
            return None
        word, taken = _TAKEN.get(kind, (f"a {kind.__name__}", kind))
        if isinstance(value, taken) and not (kind is Sequence and isinstance(value, str)):
            return None
        words.append(word)
    return " or ".join(word for word in dict.fromkeys(words) if word != "None")
