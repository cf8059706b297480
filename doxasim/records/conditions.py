"""Conditions: what sets one run or discussion apart, such as its model or its homophily.

A table of units has one row for each run or discussion, one column for each condition, and None where a
unit does not state one.

A name is text, so the model 3.10 is not the model 3.1. A quantity is a number, so a homophily of 0.50 is one of 0.5.
"""

import math
import re
from collections.abc import Iterable, Mapping
from functools import lru_cache
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr
from numpy.typing import NDArray

from doxasim.errors import InputError, require_choice

Value = bool | float | str
Filters = Mapping[str, Any]

# The last word of a condition that holds names, as in `model` or `judge_model`.
_NAMES = {
    *("model", "llm", "topic", "statement", "prompt", "persona"),
    *("fit", "name", "id", "label", "version", "revision", "answers"),
}
# These are numbers or switches in any spelling.
_QUANTITIES = {
    *("agents", "links", "minority", "homophily", "aware", "reverse"),
    *("repeat", "temperature", "initiator_level", "responder_level"),
}
# These say who met whom and from which start, or only count the runs. A law does not depend on them.
_OF_SOCIETY = {
    *("agents", "links", "minority", "homophily", "family", "network", "graph", "rewiring", "reads", "chance"),
    *("reverse", "start", "convention", "committed", "committed_agents", "initiator_level", "responder_level"),
    *("committed_share", "committed_opinion", "committed_on", "sweeps", "repeat", "seed", "scripted"),
    *("answers", "options", "feed", "feed_strength", "feed_beyond"),
}
# The last word of a condition that is known to change what an LLM is, or what it is told.
_OF_LLM = ("model", "llm", "revision", "temperature", "prompt", "wording", "persona", "topic", "statement")
UNSTATED = "unstated"
SCRIPTED = "scripted"
"""The condition of a run whose agents were given their pasts, so that only the last answer of each is its own."""
# Digits that a number would lose: leading zeros, or more than `show` writes.
_CODE = re.compile(r"0\d+|\d{13,}")
_VERSION = re.compile(r"[1-9]\d*\.[1-9]\d*")


def is_name(key: str) -> bool:
    """Say whether a condition's values are names, which stay text even where they look like numbers."""
    return key.rpartition("_")[2] in _NAMES


def sets_society(key: str) -> bool:
    """Say whether a condition only describes who met whom and from which start, so that no law depends on it."""
    return key in _OF_SOCIETY


def sets_llm(key: str) -> bool:
    """Say whether a condition is known to change what an LLM is, or what it is told."""
    return key.rpartition("_")[2] in _OF_LLM


def are_names(key: str, texts: Iterable[str]) -> bool:
    """Say whether what a user wrote for a condition must stay text.

    Where the key does not tell, the values do: a code such as 007, or versions such as 3.1 beside 3.10.
    """
    if key in _QUANTITIES:
        return False
    distinct = set(texts)
    versions = [float(text) for text in distinct if _VERSION.fullmatch(text)]
    return is_name(key) or any(map(_CODE.fullmatch, distinct)) or len(set(versions)) < len(versions)


def stated(value: Any, key: str) -> Value | None:
    """Parse a condition's value as given with `--set`: a name stays text, and numbers and booleans are converted."""
    return parse(value, key) if are_names(key, [show(value)]) else _typed(value)


def parse(value: Any, key: str = "") -> Value | None:
    """Read a condition's value. Text becomes a number only if the key is a quantity's, or if no digit is lost."""
    if is_name(key):
        return show(value) or None
    typed = _typed(value)
    if isinstance(typed, float) and key not in _QUANTITIES and show(typed) != show(value):
        return show(value)
    return typed


def _typed(value: Any) -> Value | None:
    """Convert a value to a bool or a float where it spells one, and to None if it is empty or NaN."""
    if value is None or isinstance(value, bool | np.bool_):
        return None if value is None else bool(value)
    text = str(value).strip()
    if text.lower() in ("true", "false"):
        return text.lower() == "true"
    try:
        number = float(text)
    except ValueError:
        return text or None
    return None if math.isnan(number) else number


def show(value: Any) -> str:
    """Write a value as text, with one spelling for each number or boolean. A missing value gives empty text."""
    if isinstance(value, str):
        return value.strip()
    value = _typed(value)
    if isinstance(value, bool):
        return str(value).lower()
    return f"{value:.12g}" if isinstance(value, float) else value or ""


def describe(conditions: Mapping[str, Any]) -> str:
    """Write conditions as in `model=llama, homophily=0.5`."""
    return ", ".join(f"{key}={show(value)}" for key, value in conditions.items() if show(value))


def _parsed(values: Iterable[Any], key: str) -> list[Value | None]:
    once = lru_cache(maxsize=None, typed=True)(parse)
    return [once(value, key) for value in values]


def to_coords(conditions: Iterable[Mapping[str, Any]], dim: str) -> dict[str, tuple[str, NDArray]]:
    """Return one coordinate for each condition, of the narrowest type that netCDF can hold."""
    coords: dict[str, tuple[str, NDArray]] = {}
    for key, column in pd.DataFrame(list(conditions), dtype=object).items():
        values = _parsed(column.tolist(), key)
        if all(isinstance(value, bool) for value in values):
            coords[key] = dim, np.array(values)
        elif all(isinstance(value, float | None) for value in values):
            coords[key] = dim, np.array(values, dtype=float)
        else:
            coords[key] = dim, np.array([show(value) for value in values])
    return coords


def table(data: xr.Dataset, dim: str) -> pd.DataFrame:
    """Return the conditions of stored data, with a row for each run and a column for each coordinate on `dim`."""
    columns = {
        key: _parsed(coord.values.tolist(), str(key))
        for key, coord in data.coords.items()
        if coord.dims == (dim,) and key != dim
    }
    return pd.DataFrame(columns, index=data[dim].values, dtype=object)


def matching(units: pd.DataFrame, filters: Filters) -> NDArray[np.bool_]:
    """Mark the units that meet every filter. A filter is a value or a list of values, each of which must occur."""
    keep = np.ones(len(units), dtype=bool)
    for key, wanted in filters.items():
        require_choice("condition", key, units.columns)
        present = units[key].map(show)
        for value in _listed(wanted):
            if not is_among(present, value, key).any():
                values = ", ".join(sorted(set(present) - {""}))
                raise InputError(f"Nothing has {key}={show(value)}. The data have: {values}.")
        keep &= is_among(present, wanted, key)
    if not keep.any():
        raise InputError(f"Nothing meets all of the filters on {', '.join(filters)} at once.")
    return keep


def is_among(shown: pd.Series, wanted: Any, key: str = "") -> NDArray[np.bool_]:
    """Mark the texts that equal a `wanted` value in any case. Numbers match by value, unless `key` holds names."""
    present = shown.str.lower()
    texts = set(present.unique())
    accepted = set()
    for value in _listed(wanted):
        text = show(value).lower()
        if text in texts or is_name(key):
            accepted.add(text)
        else:
            accepted.update(other for other in texts if show(_typed(other)) == show(_typed(text)))
    return present.isin(accepted).to_numpy()


def _listed(wanted: Any) -> Iterable[Any]:
    return wanted if isinstance(wanted, list | tuple | set) else [wanted]


def require_names(keys: Iterable[str], reserved: Iterable[str]) -> None:
    """Refuse conditions that would take the name of a stored variable."""
    for key in keys:
        if key in reserved or "/" in key:
            raise InputError(f"A condition cannot be called {key!r}. Rename it.")
