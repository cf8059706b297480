"""Each option of a public function is declared once: its type and default in the signature, its help under `Args:`.

Options that belong together are the fields of a frozen dataclass, with `Args:` in its own docstring. The type checks,
the keys of study files and the options of commands are all derived from these declarations.
"""

import dataclasses
import functools
import inspect
import re
import textwrap
import types
import typing
from collections.abc import Callable
from inspect import Parameter
from typing import Any, NamedTuple, TypeVar

Result = TypeVar("Result")
_ARGS = re.compile(r"(?<=^Args:\n)(?: .*\n?)+", re.MULTILINE)
_ENTRY = re.compile(r"^ {4}(\w+): (.*(?:\n {8}.*)*)", re.MULTILINE)


class Option(NamedTuple):
    """One parameter of a public function, or one field of a dataclass of options."""

    parameter: Parameter
    help: str
    heading: str = ""
    """What the dataclass that it comes from is about."""

    @property
    def required(self) -> bool:
        return self.parameter.default is Parameter.empty

    @property
    def types(self) -> dict[Any, tuple[Any, ...]]:
        """Each type that it may have, with the types of its items: `int | list[str]` is {int: (), list: (str,)}."""
        return {typing.get_origin(one) or one: typing.get_args(one) for one in members(self.parameter.annotation)}


def members(annotation: Any) -> tuple[Any, ...]:
    """Return the members of a union of types, or else the one type."""
    is_union = typing.get_origin(annotation) in (typing.Union, types.UnionType)
    return typing.get_args(annotation) if is_union else (annotation,)


def options(declaring: Callable[..., Any]) -> dict[str, Option]:
    """Return the options of a function or a dataclass by name. A field that `Args:` does not list is no option."""
    if flattened := getattr(declaring, "flat_options", None):
        return flattened
    if not isinstance(declaring, type):
        helps, parameters = _helps(declaring), inspect.signature(declaring).parameters
        return {name: Option(parameter, helps.get(name, "")) for name, parameter in parameters.items()}
    fields, found = {field.name: field for field in dataclasses.fields(declaring)}, dict[str, Option]()
    for name, text in (entry for parent in declaring.__mro__ for entry in _helps(parent).items()):
        field = fields[name]
        default = field.default if field.default_factory is dataclasses.MISSING else field.default_factory()
        default = Parameter.empty if default is dataclasses.MISSING else default
        parameter = Parameter(name, Parameter.KEYWORD_ONLY, default=default, annotation=field.type)
        found.setdefault(name, Option(parameter, text))
    return found


def _helps(documented: object) -> dict[str, str]:
    """Read each option's help text from the `Args:` section of a docstring."""
    section = _ARGS.search(inspect.cleandoc(documented.__doc__ or ""))
    return {name: " ".join(text.split()) for name, text in _ENTRY.findall(section[0] if section else "")}


class Flattened:
    """A function's options, with the fields of some dataclasses in place of the parameters that take those whole.

    Where the function has a parameter of the same name as a field, the parameter wins, and the field keeps its default.
    """

    def __init__(self, own: dict[str, Option], classes: dict[str, type]) -> None:
        self.options: dict[str, Option] = {}
        self._classes, self._fields = classes, {name: list[str]() for name in classes}
        for name, option in own.items():
            if name not in classes:
                self.options[name] = option
                continue
            for key, field in options(classes[name]).items():
                if key not in self.options and (key not in own or key in classes):
                    self.options[key] = field._replace(heading=option.help)
                    self._fields[name].append(key)

    def gather(self, keywords: dict[str, Any]) -> dict[str, Any]:
        """Return the keywords with the fields of each dataclass gathered into one instance of it."""
        rest, made = dict(keywords), {}
        for name, fields in self._fields.items():
            made[name] = self._classes[name](**{key: rest.pop(key) for key in fields if key in rest})
        return rest | made


def flat(*names: str) -> Callable[[Callable[..., Result]], Callable[..., Result]]:
    """Let callers give the fields of these dataclass parameters as keywords. The function gets each dataclass whole."""

    def decorate(function: Callable[..., Result]) -> Callable[..., Result]:
        own = options(function)
        flattened = Flattened(own, {name: own[name].parameter.annotation for name in names})

        @functools.wraps(function)
        def call(*args: Any, **keywords: Any) -> Result:
            return function(*args, **flattened.gather(keywords))

        # `help` and notebooks then show the keywords that callers can give.
        parameters = [option.parameter for option in flattened.options.values()]
        signature = inspect.signature(function).replace(parameters=parameters)
        vars(call).update(flat_options=flattened.options, __signature__=signature)
        call.__annotations__ = {parameter.name: parameter.annotation for parameter in parameters}
        entries = "".join(_entry(name, option.help) for name, option in flattened.options.items())
        call.__doc__ = _ARGS.sub(lambda _: entries, inspect.getdoc(function) or "")
        return call

    return decorate


def _entry(name: str, text: str) -> str:
    """Format one option and its help text as an entry of an `Args:` section."""
    return (
        textwrap.fill(f"{name}: {text}", 112, initial_indent=" " * 4, subsequent_indent=" " * 8, break_on_hyphens=False)
        + "\n"
    )
