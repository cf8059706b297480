"""How keywords are written on the command line, where that does not follow from their names and types."""

import json
from collections.abc import Callable
from typing import Any, NamedTuple

import click


class Spelling(NamedTuple):
    """How one keyword is written. What is left out follows from the keyword's name and type."""

    flags: str = ""
    """Separated by spaces. A boolean's two flags are joined by a slash."""
    metavar: str | None = None
    parse: Callable[[str], Any] | None = None
    """Reads one value, which for a mapping is the part after the equals sign."""
    once: bool = False
    """Whether a keyword that takes a list gets one text, in place of one for each time that its flag is given."""


def whole_number(text: str) -> int:
    """Read an integer, which may be written as 1e6."""
    number = click.FLOAT(text)
    if not number.is_integer():
        raise click.BadParameter(f"{text} is not a whole number.")
    return int(number)


def numbers(text: str) -> list[float]:
    """Read numbers that are separated by commas."""
    return [click.FLOAT(part) for part in text.split(",")]


def words(text: str) -> list[str]:
    """Read words that are separated by commas."""
    return text.split(",")


def _opinion_or_shares(text: str) -> str | list[float]:
    return numbers(text) if "," in text else text


def _json_or_text(text: str) -> Any:
    try:
        return json.loads(text)
    except ValueError:
        if text.startswith(("{", "[")):
            raise click.BadParameter(f"{text} is not JSON. Put it in single quotes, and its keys in double.") from None
        return text


SPELLINGS = {
    "base_url": Spelling(metavar="URL"),
    "cells": Spelling("--cell", "I,J", words),
    "choices": Spelling(metavar="C1,C2,...", once=True),
    "columns": Spelling("--column", "KNOWN=YOURS"),
    "committed_on": Spelling(metavar="WHO"),
    "committed_opinion": Spelling(metavar="OPINION"),
    "directed": Spelling("--directed/--undirected"),
    "events": Spelling("--event", "'sweep=N ACTION=SHARE ...'"),
    "fields": Spelling("--field", "NAME=VALUE", _json_or_text),
    "folder": Spelling("-o --output"),
    "group_shares": Spelling("--group-share", "GROUP=SHARE"),
    "group_start": Spelling(metavar="GROUP=OPINION", parse=_opinion_or_shares),
    "holdout_where": Spelling(metavar="KEY=V1,V2", parse=words),
    "ignore_columns": Spelling("--ignore-column", "YOURS"),
    "inputs": Spelling("--input", "NAME=PATH"),
    "laws": Spelling(metavar="A,B,...", once=True),
    "mix": Spelling(metavar="FIT=SHARE"),
    "model": Spelling("--model"),
    "output": Spelling("-o --output"),
    "price": Spelling(metavar="READ,WRITTEN"),
    "priors": Spelling("--prior", "NAME=DIST"),
    "questions": Spelling(metavar="FILE"),
    "results": Spelling(metavar="[NAME=]FILE..."),
    "scale": Spelling(metavar="A..B|W1,W2,...", once=True),
    "situations": Spelling("--situation"),
    "sources": Spelling(metavar="SOURCE..."),
    "stated": Spelling("--set"),
    "targets": Spelling("--target"),
    "topics": Spelling("--topic"),
    "variants": Spelling("--variant"),
    "weighted": Spelling("--weighted/--unweighted"),
    "with_models": Spelling("--with-model", "NAME"),
    "where": Spelling(metavar="KEY=V1,V2", parse=words),
}
