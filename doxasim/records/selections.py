"""Data that a user selected or reordered with xarray, brought back into the form in which they are stored.

Units may be chosen, reordered and renamed in any way. Any other cut would leave parts that no longer belong together,
and is refused.
"""

from collections.abc import Mapping
from typing import Any

import numpy as np
import xarray as xr

from doxasim.errors import InputError
from doxasim.protocols import DYAD
from doxasim.records import files, societies

# Variables along these dimensions serve all units together.
_TABLES = ("tally", "log", "edge", "member", "debate", "society", "prior", *societies.TABLES)
_KEPT_WHOLE: tuple[str, ...] = (
    "sweep",
    "tally",
    "log",
    "seat",
    "edge",
    "member",
    "debate",
    "society",
    "state",
    "agent",
    "link",
)
_KEPT_WHOLE += societies.TABLES
_AXES = ("sweep", "opinion", "round", "role", "answer", "society", "decider", "decision")
_ORDER = (*_TABLES, "sweep", "round", "role", "state", "end", "decider")
_WHOLE_NUMBERS = (
    "tally_",
    "log_",
    "edge_",
    "member_",
    "meeting",
    "society_edges",
    "society_groups",
    "person_",
    "tie_",
    "held_",
)
_COUNTS = ("rounds", "debates", "source_position")


def with_extent(data: xr.Dataset) -> xr.Dataset:
    """Record the lengths that a selection must leave as they are."""
    data = data.copy()
    files.put(data, "extent", {dim: data.sizes[dim] for dim in _KEPT_WHOLE if dim in data.dims})
    return data


def restored(data: xr.Dataset, unit: str) -> xr.Dataset:
    """The chosen units along `unit`, with every variable in its stored dimensions and type."""
    if "fingerprint" not in data:
        raise InputError(f"These data lack some of their variables. Select whole {unit}s, and keep every variable.")
    _require_whole(data, unit)
    if unit not in data.dims:
        data = _single(data, unit)
    if data["fingerprint"].dims != (unit,):
        raise InputError(f"These data were masked within their {unit}s. Give `where` a condition along {unit} alone.")
    # `where` blanks the units that it does not drop.
    chosen = data["fingerprint"].notnull().values
    if not chosen.any():
        raise InputError(f"This selection holds no {unit}.")
    if not chosen.all():
        data = data.isel({unit: chosen})
    data = data.assign({name: _as_stored(str(name), values.variable, unit) for name, values in data.items()})
    return _in_order(data, unit).transpose(unit, *_ORDER, ..., missing_dims="ignore")


def cut(dim: str, unit: str) -> InputError:
    example = f"data.sel({unit}=data.repeat < 2)" if dim == "society" else f"data.isel({unit}=[0, 1])"
    return InputError(f"These data were cut or reordered along {dim}. Select whole {unit}s, as in {example}.")


def _require_whole(data: xr.Dataset, unit: str) -> None:
    for dim in _AXES:
        if dim in data.coords and dim not in data.dims:
            raise cut(dim, unit)
    for dim, size in files.get(data, "extent", {}).items():
        # A fit keeps its data without some tables, which is no cut.
        present = dim in data.dims or any(str(name).startswith(f"{dim}_") for name in data.data_vars)
        if present and data.sizes.get(dim) != size:
            raise cut(dim, unit)
    for dim in ("sweep", "opinion") if unit == "run" else ("round", "role"):
        if dim not in data.dims:
            raise cut(dim, unit)


def _single(data: xr.Dataset, unit: str) -> xr.Dataset:
    """A scalar selection leaves the unit's name and conditions as scalar coordinates."""
    if unit not in data.coords or data[unit].ndim:
        raise InputError(f"These data have lost their dimension {unit}. Select with a list, as in isel({unit}=[0]).")
    scalars = {name: (unit, [coord.item()]) for name, coord in data.coords.items() if not coord.ndim}
    data = data.drop_vars(list(scalars))
    own = {name: values.expand_dims(unit) for name, values in data.items() if not _is_table(values.variable)}
    return data.assign(own).assign_coords(scalars)


def _is_table(values: xr.Variable) -> bool:
    return any(dim in _TABLES for dim in values.dims)


def _as_stored(name: str, values: xr.Variable, unit: str) -> xr.Variable:
    """`where` and `concat` repeat the tables for each unit, and `where` turns whole numbers into floats."""
    if unit in values.dims and _is_table(values):
        first = values.isel({unit: 0})
        if not values.broadcast_equals(first):
            raise InputError("These data were joined from several sets. To pool them, import their files together.")
        values = first
    if name == "complete":
        return values.astype(bool)
    if (
        values.dtype.kind == "f"
        and not name.endswith(("_chances", "_heard"))
        and (name in _COUNTS or name.startswith(_WHOLE_NUMBERS))
    ):
        return values.astype(np.int64)
    return values


def _in_order(data: xr.Dataset, unit: str) -> xr.Dataset:
    """Labelled axes that were only reordered are put back."""
    points = files.scale_of(data).coordinate
    labels: Mapping[str, Any] = {"opinion": points, "answer": points, "role": DYAD.roles}
    for dim in ("opinion", "answer", "role", "sweep", "round", "society"):
        if dim not in data.indexes:
            continue
        wanted = np.asarray(labels.get(dim, range(data.sizes[dim]))).tolist()
        held = data[dim].values.tolist()
        if sorted(held) != sorted(wanted):
            raise cut(dim, unit)
        if held != wanted:
            data = data.sel({dim: wanted})
    return data
