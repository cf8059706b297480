"""Data that a user selected or reordered with xarray, brought back into the form in which they are stored.

Runs may be chosen, reordered and renamed in any way. Any other cut would leave parts that no longer belong together,
and is refused. Throughout, `unit` is the dimension of the runs.
"""

import numpy as np
import xarray as xr

from doxasim.errors import InputError
from doxasim.protocols import Protocol
from doxasim.records import conditions, files

_AXES = ("sweep", "opinion", "round", "role", "answer", "society", "decider", "decision")
_ORDER = ("society", "prior", "sweep", "round", "role", "state", "end", "seat", "decider")
_COUNTS = ("rounds", "source_position")
_REALS = (
    "_chances",
    "_heard",
    "_weight",
    "_opinions",
    "_probabilities",
    "_answers",
    "joined_sweep",
    "_exact",
    "_exact_before",
    "_exact_after",
)


def long_tables(data: xr.Dataset) -> list[str]:
    """Return the dimensions along which the rows of all runs lie end to end."""
    return [str(dim) for dim in data.dims if f"{dim}_run" in data.data_vars]


def with_extent(data: xr.Dataset) -> xr.Dataset:
    """Store the sizes of the dimensions that users may not subset, so that loading can detect a cut along one."""
    dims = "sweep", "seat", "society", "state", "agent", "link", *long_tables(data)
    data = data.copy()
    files.put(data, "extent", {dim: data.sizes[dim] for dim in dims if dim in data.dims})
    return data


def restored(data: xr.Dataset, protocol: Protocol) -> xr.Dataset:
    """Return the chosen runs with every variable in its stored dimensions and type."""
    unit = protocol.usual.unit
    if "fingerprint" not in data:
        raise InputError(f"These data lack some of their variables. Select whole {unit}s, and keep every variable.")
    _require_whole(data, protocol)
    shared = {"society", "prior", *long_tables(data)}
    if unit not in data.dims:
        data = _single(data, unit, shared)
    if data["fingerprint"].dims != (unit,):
        raise InputError(f"These data were masked within their {unit}s. Give `where` a condition along {unit} alone.")
    # `where` blanks the runs that it does not drop.
    if not (chosen := data["fingerprint"].notnull().values).any():
        raise InputError(f"This selection holds no {unit}.")
    data = data if chosen.all() else data.isel({unit: chosen})
    data = data.assign({name: _as_stored(str(name), x.variable, unit, shared) for name, x in data.items()})
    if protocol.memory.lasts_rounds and data["rounds"].max() >= data.sizes["round"]:
        raise cut("round", unit)
    return _in_order(data, protocol).transpose(unit, *long_tables(data), *_ORDER, ..., missing_dims="ignore")


def with_own_rows(data: xr.Dataset, protocol: Protocol) -> xr.Dataset:
    """Drop the long tables' rows of runs that are no longer selected, and reorder the rest to follow the runs."""
    unit, positions = protocol.usual.unit, data["source_position"].values
    for table in long_tables(data):
        if len(np.unique(positions)) < len(positions):
            raise _twice(unit)
        pointers = data[f"{table}_run"].values
        places = np.full(max(pointers.max(initial=0), positions.max(initial=0)) + 1, -1)
        places[positions] = np.arange(len(positions))
        if not np.array_equal(owner := places[pointers], pointers):
            rows = np.argsort(owner, kind="stable")[(owner < 0).sum() :]
            data = data.isel({table: rows}).assign({f"{table}_run": (table, owner[rows])})
            data = data if len(rows) else data.drop_dims(table)
    if not protocol.memory.lasts_rounds:
        data = data.isel(sweep=slice(np.nonzero(np.isfinite(data["shares"].values[..., 0]))[1].max(initial=0) + 1))
        if "society" in data.dims:
            # These societies are the runs themselves.
            data = data.isel(society=positions).assign_coords(society=range(len(positions)))
    elif not data.get_index(unit).is_unique:
        data = data.assign_coords({unit: np.arange(len(positions))})
    return data.assign(source_position=(unit, np.arange(len(positions))))


def require_each_once(data: xr.Dataset, protocol: Protocol) -> None:
    """Refuse a selection that holds two runs of one name, or a discussion twice."""
    unit = protocol.usual.unit
    if protocol.memory.lasts_rounds:
        # Discussions have no names, so one is known by its conditions and its place in its batch.
        keys = conditions.table(data, unit).map(conditions.show)
        if keys.assign(pattern=data["pattern"].values, source_batch=data["source_batch"].values).duplicated().any():
            raise _twice(unit)
    if len(set(map(str, data[unit].values))) < data.sizes[unit]:
        raise InputError("Two runs of these data have one name. Give each its own.")


def _twice(unit: str) -> InputError:
    return InputError(f"This selection holds a {unit} twice, which would count it twice. Select each once.")


def cut(dim: str, unit: str) -> InputError:
    """Return the refusal of data that were cut along this dimension."""
    example = f"data.sel({unit}=data.repeat < 2)" if dim == "society" else f"data.isel({unit}=[0, 1])"
    return InputError(f"These data were cut or reordered along {dim}. Select whole {unit}s, as in {example}.")


def _require_whole(data: xr.Dataset, protocol: Protocol) -> None:
    """Refuse data that have lost an axis, or whose length along one is no longer the recorded one."""
    needed = ("round", "role") if protocol.memory.lasts_rounds else ("sweep", "opinion")
    lost = [dim for dim in _AXES if dim not in data.dims and (dim in data.coords or dim in needed)]
    for dim, size in files.get(data, "extent", {}).items():
        # A fit keeps its data without some tables, which is no cut.
        is_there = dim in data.dims or any(str(name).startswith(f"{dim}_") for name in data.data_vars)
        lost += [dim] if is_there and data.sizes.get(dim) != size else []
    if lost:
        raise cut(lost[0], protocol.usual.unit)


def _single(data: xr.Dataset, unit: str, shared: set[str]) -> xr.Dataset:
    """Restore the run dimension, with length 1, after a scalar selection such as `isel(run=0)` has dropped it."""
    if unit not in data.coords or data[unit].ndim:
        raise InputError(f"These data have lost their dimension {unit}. Select with a list, as in isel({unit}=[0]).")
    scalars = {name: (unit, [coord.item()]) for name, coord in data.coords.items() if not coord.ndim}
    data = data.drop_vars(list(scalars))
    own = {name: values.expand_dims(unit) for name, values in data.items() if shared.isdisjoint(values.dims)}
    return data.assign(own).assign_coords(scalars)


def _as_stored(name: str, values: xr.Variable, unit: str, shared: set[str]) -> xr.Variable:
    """Undo what `where` and `concat` do: they repeat the tables for each run, and turn whole numbers into floats."""
    is_shared = not shared.isdisjoint(values.dims)
    if is_shared and unit in values.dims:
        first = values.isel({unit: 0})
        if not values.broadcast_equals(first):
            raise InputError("These data were joined from several sets. To pool them, import their files together.")
        values = first
    if name == "complete":
        return values.astype(bool)
    is_count = name in _COUNTS or name.startswith("meeting") or (is_shared and not name.endswith(_REALS))
    return values.astype(np.int64) if is_count and values.dtype.kind == "f" and not (values % 1).any() else values


def _in_order(data: xr.Dataset, protocol: Protocol) -> xr.Dataset:
    """Restore the stored order along labelled dimensions such as sweep and opinion, and refuse missing labels."""
    points = files.scale_of(data).coordinate.tolist()
    labels = {"opinion": points, "answer": points, "role": list(protocol.roles)}
    for dim in data.indexes.keys() & {*labels, "sweep", "round", "society"}:
        wanted, held = labels.get(str(dim), list(range(data.sizes[dim]))), data[dim].values.tolist()
        if sorted(held) != sorted(wanted):
            raise cut(str(dim), protocol.usual.unit)
        data = data if held == wanted else data.sel({dim: wanted})
    return data
