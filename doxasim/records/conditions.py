"""Conditions: what sets one run or discussion apart, such as its model or its homophily.

A table of units has one row for each run or discussion, one column for each condition, and None where a
unit does not state one.
"""

import math
from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr
from numpy.typing import NDArray

from doxasim.errors import InputError, require_choice

Value = bool | float | str
Filters = Mapping[str, Any]


def parse(value: Any) -> Value | None:
    """One spelling for each value, so that "0.50" equals 0.5 and "TRUE" equals True."""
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
    value = parse(value)
    if isinstance(value, bool):
        return str(value).lower()
    return f"{value:.12g}" if isinstance(value, float) else value or ""


def describe(conditions: Mapping[str, Any]) -> str:
    return ", ".join(f"{key}={show(value)}" for key, value in conditions.items() if show(value))


def to_coords(conditions: Iterable[Mapping[str, Any]], dim: str) -> dict[str, tuple[str, NDArray]]:
    """One coordinate for each condition, of the narrowest type that netCDF can hold."""
    coords: dict[str, tuple[str, NDArray]] = {}
    for key, column in pd.DataFrame(list(conditions), dtype=object).items():
        values = [parse(value) for value in column]
        if all(isinstance(value, bool) for value in values):
            coords[key] = dim, np.array(values)
        elif all(isinstance(value, float | None) for value in values):
            coords[key] = dim, np.array(values, dtype=float)
        else:
            coords[key] = dim, np.array([show(value) for value in values])
    return coords


def table(data: xr.Dataset, dim: str) -> pd.DataFrame:
    """The table of units: every coordinate along `dim` is a condition."""
    columns = {
        key: [parse(value) for value in coord.values]
        for key, coord in data.coords.items()
        if coord.dims == (dim,) and key != dim
    }
    return pd.DataFrame(columns, index=data[dim].values, dtype=object)


def matching(units: pd.DataFrame, filters: Filters) -> NDArray[np.bool_]:
    """Which units meet every filter. A filter is a value or a list of values, each of which must occur."""
    keep = np.ones(len(units), dtype=bool)
    for key, wanted in filters.items():
        require_choice("condition", key, units.columns)
        present = units[key].map(show)
        for value in _listed(wanted):
            if not is_among(present, value).any():
                values = ", ".join(sorted(set(present) - {""}))
                raise InputError(f"Nothing has {key}={show(value)}. The data have: {values}.")
        keep &= is_among(present, wanted)
    if not keep.any():
        raise InputError(f"Nothing meets all of the filters on {', '.join(filters)} at once.")
    return keep


def is_among(shown: pd.Series, wanted: Any) -> NDArray[np.bool_]:
    """Which values, as `show` writes them, meet a filter."""
    return shown.str.lower().isin([show(value).lower() for value in _listed(wanted)]).to_numpy()


def _listed(wanted: Any) -> Iterable[Any]:
    return wanted if isinstance(wanted, list | tuple | set) else [wanted]


def require_names(keys: Iterable[str], reserved: Iterable[str], prefix: str | tuple[str, ...]) -> None:
    """Refuse conditions that would take the name of a stored variable."""
    for key in keys:
        if key in reserved or key.startswith(prefix) or "/" in key:
            raise InputError(f"A condition cannot be called {key!r}. Rename it.")
