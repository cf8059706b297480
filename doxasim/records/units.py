"""The kinds of data, and their units: the runs or discussions that are fitted or held out whole."""

from collections.abc import Callable
from itertools import compress
from typing import NamedTuple

import pandas as pd
import xarray as xr
from numpy.typing import NDArray

from doxasim.errors import InputError
from doxasim.records import conditions, dyads, files, protocols, runs
from doxasim.records.protocols import Protocol


class Kind(NamedTuple):
    unit: str
    """The dimension along which the units lie."""
    take: Callable[[xr.Dataset, NDArray], xr.Dataset]
    """The data with only the units that a mask marks."""
    items: Callable[[xr.Dataset], list]
    """The data as the objects that importers read."""
    protocol: Callable[[xr.Dataset], Protocol]


def _take_runs(data: xr.Dataset, mask: NDArray) -> xr.Dataset:
    taken = runs.to_dataset(list(compress(runs.from_dataset(data), mask)))
    return taken.assign_attrs(data.attrs | taken.attrs)


def _take_discussions(data: xr.Dataset, mask: NDArray) -> xr.Dataset:
    taken = data.isel(discussion=mask)
    return taken.assign_attrs(observations=dyads.shifts(taken))


KINDS = {
    "debates": Kind("run", _take_runs, runs.from_dataset, lambda data: runs.protocol_of_debates(runs.debates_in(data))),
    "dyads": Kind("discussion", _take_discussions, dyads.from_dataset, lambda _: protocols.DYAD),
    "meetings": Kind("run", _take_runs, runs.from_dataset, protocols.of),
}


def kind_of(data: xr.Dataset) -> Kind:
    return KINDS[data.attrs["kind"]]


def load(source: files.PathLike | xr.Dataset, where: conditions.Filters | None = None) -> xr.Dataset:
    return select(files.load(source, *KINDS), where or {})


def protocol_of(data: xr.Dataset) -> Protocol:
    return kind_of(data).protocol(data)


def table(data: xr.Dataset) -> pd.DataFrame:
    """Each unit's conditions, as text."""
    return conditions.table(data, kind_of(data).unit).map(conditions.show)


def take(data: xr.Dataset, mask: NDArray) -> xr.Dataset:
    return kind_of(data).take(data, mask)


def select(data: xr.Dataset, where: conditions.Filters) -> xr.Dataset:
    return take(data, conditions.matching(table(data), where)) if where else data


def fingerprint(data: xr.Dataset) -> str:
    return files.fingerprint(*data["fingerprint"].values)


def require_one_llm(data: xr.Dataset) -> None:
    stated = table(data)
    for key in stated.columns.intersection(["model", "aware", "protocol"]):
        values = sorted(set(stated[key]) - {""})
        if len(values) > 1:
            raise InputError(
                f"A law describes one LLM under one prompt, but the data mix {key} {' and '.join(values)}. "
                f"Choose one with --where {key}={values[0]}."
            )
