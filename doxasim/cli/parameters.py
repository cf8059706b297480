"""Turns a declared option of a public function into click's option or argument, by its type and its spelling."""

import ast
import os
import re
from collections.abc import Callable, Mapping, Sequence
from functools import partial
from typing import Any

import click

from doxasim.api.declarations import Option
from doxasim.api.spellings import Spelling, numbers, whole_number, words


def derive(option: Option, spelling: Spelling, required: bool) -> click.Parameter:
    """Make click's option, or an argument if the parameter is positional with no default and no flags."""
    name, types = option.parameter.name, option.types
    default = None if option.required else option.parameter.default
    if option.required and option.parameter.kind is not option.parameter.KEYWORD_ONLY and not spelling.flags:
        return click.Argument([name], required=True, nargs=-1 if Sequence in types else 1, metavar=spelling.metavar)

    flags = spelling.flags or f"--{name.replace('_', '-')}"
    items = types.get(Mapping) or types.get(Sequence) or (str,)
    parse, metavar = _reader(items[-1:] if Mapping in types or Sequence in types else list(types))
    settings: dict[str, Any] = {"required": True} if required or option.required else {"default": default}
    if bool in types:
        flags += "" if default is False or "/" in flags else f"/--no-{flags[2:]}"
        return click.Option([flags, name], is_flag=True, **settings)
    parse = spelling.parse or parse
    if Mapping in types and str not in types:
        metavar, settings = "KEY=VALUE", {"multiple": True, "callback": partial(_pairs, parse, default)}
    elif Sequence in types and items[0] in (int, float):
        metavar, settings = "N0,N1,...", settings | {"type": numbers} | ({"default": None} if default == () else {})
    elif Sequence in types and not spelling.once:
        settings = {"multiple": True, "type": parse, "callback": lambda _, __, given: list(given) or default}
    else:
        settings = {"type": parse} | settings | ({"default": None} if default == () else {})
    if os.PathLike in types or Any in types:
        metavar, settings = "PATH", settings | {"type": click.Path()}
    return click.Option([*flags.split(), name], metavar=spelling.metavar or metavar, **settings)


def _reader(types: Sequence[Any]) -> tuple[Callable[[str], Any], str]:
    """Return the function that reads one value of these types, and the value's name in the help."""
    if str in types or not {int, float} & set(types):
        return str, "TEXT"
    return (click.FLOAT, "FLOAT") if float in types else (whole_number, "INTEGER")


def _pairs(parse: Callable[[str], Any], default: Any, _: click.Context, flag: click.Option, given: list[str]) -> Any:
    """Read KEY=VALUE texts into a mapping. Where the values are lists of words, a repeated key adds to its list."""
    parsed: dict[str, Any] = {}
    for text in given:
        key, _equals, value = (part.strip() for part in text.partition("="))
        if not key or not value:
            raise click.BadParameter(f"{text!r} is not of the form {flag.metavar}.")
        parsed[key] = parsed.get(key, []) + words(value) if parse is words else parse(value)
    return parsed or default


def reworded(text: str, parameter: click.Parameter, flags: Mapping[str, str]) -> str:
    """Put a docstring's sentences in the terms of the command line: keywords as flags, and mappings as KEY=VALUE."""

    def as_pairs(found: re.Match[str]) -> str:
        """Rewrite a matched dict literal as KEY=VALUE pairs, each after the flag or all in one quoted text."""
        pairs = [
            f"{key}={','.join(map(str, value)) if isinstance(value, list) else value}"
            for key, value in ast.literal_eval(found[0]).items()
        ]
        flag = parameter.opts[-1]
        return " ".join(f"{flag} {pair}" for pair in pairs) if _takes_pairs(parameter) else repr(" ".join(pairs))

    text = re.sub(r'(?<= )\{"[^{}]*[\d"\]]\}', as_pairs, text)
    text = re.sub(r'\["[^][]*"\]', lambda found: ",".join(ast.literal_eval(found[0])), text)
    return re.sub(r"`(\w+)`", lambda found: flags.get(found[1], found[0]), text)


def _takes_pairs(parameter: click.Parameter) -> bool:
    """Say whether a parameter is written as KEY=VALUE, once for each key."""
    return getattr(parameter.callback, "func", None) is _pairs
