"""The kinds of data, and their units: the runs or discussions that are fitted or held out whole."""

from collections.abc import Callable
from itertools import compress
from typing import NamedTuple

import numpy as np
import pandas as pd
import xarray as xr
from numpy.typing import NDArray

from doxasim import protocols
from doxasim.errors import InputError
from doxasim.notices import Notice
from doxasim.protocols import Protocol
from doxasim.records import chance, conditions, dyads, files, origins, run_datasets, runs, selections


class Kind(NamedTuple):
    unit: str
    """The dimension along which the units lie."""
    take: Callable[[xr.Dataset, NDArray], xr.Dataset]
    """The data with only the units that a mask marks."""
    items: Callable[[xr.Dataset], list]
    """The data as the objects that importers read."""
    protocol: Callable[[xr.Dataset], Protocol]
    settled: Callable[[xr.Dataset], xr.Dataset]
    """The data made whole after a selection, with the variables that identify their units."""
    distinctive: Callable[[xr.Dataset], NDArray]
    """Which units chance would not make twice."""


def _take_runs(data: xr.Dataset, mask: NDArray) -> xr.Dataset:
    taken = run_datasets.to_dataset(list(compress(run_datasets.from_dataset(data), mask)))
    return taken.assign_attrs(data.attrs | taken.attrs)


def _take_discussions(data: xr.Dataset, mask: NDArray) -> xr.Dataset:
    taken = data.isel(discussion=mask)
    return taken.assign_attrs(observations=dyads.shifts(taken))


def _distinctive_runs(data: xr.Dataset) -> NDArray:
    return np.array([run.distinctive for run in run_datasets.from_dataset(data)])


def _protocol_of_debates(data: xr.Dataset) -> Protocol:
    return runs.protocol_of_debates(run_datasets.debates_in(data))


KINDS = {
    "debates": Kind(
        "run", _take_runs, run_datasets.from_dataset, _protocol_of_debates, run_datasets.settled, _distinctive_runs
    ),
    "dyads": Kind(
        "discussion", _take_discussions, dyads.from_dataset, lambda _: protocols.DYAD, dyads.settled, dyads.distinctive
    ),
    **dict.fromkeys(
        ("meetings", "games", "views"),
        Kind(
            "run", _take_runs, run_datasets.from_dataset, protocols.from_result, run_datasets.settled, _distinctive_runs
        ),
    ),
}


def kind_of(data: xr.Dataset) -> Kind:
    return KINDS[data.attrs["kind"]]


def load(source: files.PathLike | xr.Dataset, where: conditions.Filters | None = None) -> xr.Dataset:
    return select(settled(files.load(source, *KINDS)), where or {})


def settled(result: xr.Dataset) -> xr.Dataset:
    """Data as they are stored, whatever a user has selected from them with xarray. Other results pass through."""
    if result.attrs["kind"] not in KINDS:
        return result
    kind = kind_of(result)
    data = selections.restored(result, kind.unit)
    if "source_batch" not in data:
        data = origins.derived(data, kind.unit)
    return selections.with_extent(kind.settled(data))


def collected(data: xr.Dataset) -> xr.Dataset:
    """A collection's stamped data, with the prompt and the identity that their design gives them."""
    unit = kind_of(data).unit
    if unit == "run":
        data = data.assign_coords(chance=(unit, [chance.FRESH] * data.sizes[unit]))
    return settled(origins.derived(data, unit))


def protocol_of(data: xr.Dataset) -> Protocol:
    return kind_of(data).protocol(data)


def table(data: xr.Dataset) -> pd.DataFrame:
    """Each unit's conditions, as text."""
    return conditions.table(data, kind_of(data).unit).map(conditions.show)


def law_conditions(data: xr.Dataset) -> pd.DataFrame:
    """Each unit's conditions that could change a law, as text. Statements that share a name differ by their text."""
    stated = table(data)
    stated = stated.drop(columns=[key for key in stated if conditions.sets_society(key)])
    texts = pd.Series(data["source_wording"].values, stated.index)
    named = [stated[key] for key in ("statement", "topic", "framing") if key in stated]
    if (texts.groupby(named or np.zeros(len(texts))).nunique() > 1).any():
        stated["full_statement"] = texts
    return stated.replace("", conditions.UNSTATED)


def take(data: xr.Dataset, mask: NDArray) -> xr.Dataset:
    return selections.with_extent(kind_of(data).take(data, mask))


def select(data: xr.Dataset, where: conditions.Filters) -> xr.Dataset:
    return take(data, conditions.matching(table(data), where)) if where else data


def without_copies(data: xr.Dataset) -> tuple[xr.Dataset, list[Notice]]:
    """The data with only the first of any units that are one unit under several names."""
    kind = kind_of(data)
    copies = pd.Series(data["fingerprint"].values).duplicated().to_numpy() & kind.distinctive(data)
    if not copies.any():
        return data, []
    text = f"{copies.sum():,} of these {len(copies):,} {kind.unit}s are copies of others, and are not scored again."
    return take(data, ~copies), [Notice("copies", text)]


def fingerprint(data: xr.Dataset) -> str:
    return files.fingerprint(*data["fingerprint"].values)


def require_same(data: xr.Dataset, *keys: str) -> None:
    """Refuse data whose units differ in one of these conditions."""
    stated = table(data)
    for key in stated.columns.intersection(list(keys)):
        values = sorted(set(stated[key]) - {""})
        if len(values) > 1:
            raise InputError(
                f"One law cannot describe both {key} {' and '.join(values)}. Choose one with --where {key}={values[0]}."
            )
