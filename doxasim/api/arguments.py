"""Checks the types of a public function's arguments before it starts, and names the one that is wrong."""

import functools
import inspect
import os
import reprlib
import typing
from collections.abc import Callable, Mapping, Sequence
from types import MappingProxyType, NoneType
from typing import Any, ParamSpec, TypeVar

import numpy as np
from pydantic import ConfigDict, InstanceOf, ValidationError, validate_call

from doxasim.api import command_lines, declarations
from doxasim.errors import InputError, require_choice

Parameters = ParamSpec("Parameters")
Result = TypeVar("Result")
_WORDS = {"valid string": "text", "valid integer": "whole number", "valid ": "", "an instance of": "a"}
_HINTS = {"committed": " To commit agents by name, give an event such as 'sweep=0 commit=1 opinion=0 names=ann,bob'."}


def checked(function: Callable[Parameters, Result]) -> Callable[Parameters, Result]:
    """Make a function raise an `InputError` for an unknown keyword, or an argument that does not suit its annotation.

    One text or mapping stands for a list of one, and None for the default. No other value is converted.
    """
    signature, declared = inspect.signature(function), declarations.options(function)
    open_ended = [name for name, one in signature.parameters.items() if one.kind is one.VAR_KEYWORD]

    @functools.wraps(function)
    def call(*args: Parameters.args, **keywords: Parameters.kwargs) -> Result:
        for name in () if open_ended else keywords:
            require_choice("option", name, declared)
        bound = signature.bind(*args, **keywords)
        for name, value in list(bound.arguments.items()):
            option = declared[name]
            if value is None and not option.required and NoneType not in option.types:
                del bound.arguments[name]
            elif isinstance(value, str | dict) and option.types.keys() - {NoneType} == {Sequence}:
                bound.arguments[name] = [value]
        _require_types(function, {name: value for name, value in bound.arguments.items() if name not in open_ended})
        outer = command_lines.under_way.set((function.__name__, declared, bound.arguments))
        try:
            return function(*bound.args, **bound.kwargs)
        finally:
            command_lines.under_way.reset(outer)

    return call


def _require_types(function: Callable[..., Any], arguments: Mapping[str, Any]) -> None:
    """Raise an `InputError` that names the first argument that does not suit its annotation."""
    annotations = _annotations(function)
    given = {name: _plain(value) for name, value in arguments.items() if annotations[name] is not Any}
    try:
        _validator(function)(**given)
    except ValidationError as error:
        name = str(error.errors()[0]["loc"][0])
        faults = [fault for fault in error.errors() if fault["loc"][0] == name]
        items = [fault for fault in faults if fault["input"] is not given[name]]
        faults = [fault for fault in items if fault["input"] is items[-1]["input"]] or faults
        wanted = " or ".join(dict.fromkeys(fault["msg"].removeprefix("Input should be ") for fault in faults))
        for theirs, ours in _WORDS.items():
            wanted = wanted.replace(theirs, ours)
        found = faults[0]["input"]
        shown = reprlib.repr(found) if isinstance(found, str | int | float | None) else f"a {type(found).__name__}"
        subject = f"Each item of {name}" if items else name
        raise InputError(f"{subject} must be {wanted}, not {shown}.{_HINTS.get(name, '')}") from None


@functools.cache
def _validator(function: Callable[..., Any]) -> Callable[..., None]:
    """Return a function that only validates, so that no `ValidationError` from the real one is blamed on a type."""

    def accept(**arguments: Any) -> None:
        pass

    accept.__annotations__ = _annotations(function)
    keyword = functools.partial(inspect.Parameter, kind=inspect.Parameter.KEYWORD_ONLY, default=None)
    parameters = [keyword(name, annotation=kind) for name, kind in accept.__annotations__.items()]
    vars(accept)["__signature__"] = inspect.Signature(parameters)
    return validate_call(config=ConfigDict(strict=True))(accept)


@functools.cache
def _annotations(function: Callable[..., Any]) -> dict[str, Any]:
    """Return each parameter's annotation, simplified to the type that pydantic is to check."""
    return {name: _plain_type(one.annotation) for name, one in inspect.signature(function).parameters.items()}


def _plain_type(annotation: Any) -> Any:
    """Return the type that `_plain` gives to values of this annotation. Objects are checked by their class alone."""
    kind, items = typing.get_origin(annotation) or annotation, typing.get_args(annotation)
    if len(members := declarations.members(annotation)) > 1:
        return typing.Union[tuple(map(_plain_type, members))]  # noqa: UP007
    if kind in (Sequence, list, tuple, Mapping, dict):
        item = _plain_type(items[-1]) if items else Any
        return dict[str, item] if kind in (Mapping, dict) else list[item]  # type: ignore[valid-type]
    if kind in (int, float, bool, str, NoneType, Any):
        return kind
    return InstanceOf[kind] if isinstance(kind, type) else Any  # type: ignore[misc, valid-type]


def _plain(value: Any) -> Any:
    """Return the value in Python's plain types, so that an array passes for a list, and 1e6 for a whole number."""
    if isinstance(value, np.ndarray) or (hasattr(type(value), "ndim") and value.ndim in (0, 1)):
        value = np.asarray(value).tolist()
    if type(value) in (list, tuple, range, set):
        return list(map(_plain, value))
    if isinstance(value, dict | MappingProxyType):
        return {str(key): _plain(item) for key, item in value.items()}
    if isinstance(value, os.PathLike):
        return os.fspath(value)
    return int(value) if isinstance(value, float) and value.is_integer() else value
