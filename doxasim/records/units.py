"""Units, the things that are fitted or held out whole: runs of debates, or discussions of dyads."""

from itertools import compress

import pandas as pd
import xarray as xr
from numpy.typing import NDArray

from doxasim.errors import InputError
from doxasim.records import conditions, debates, dyads

DIMENSIONS = {"debates": "run", "dyads": "discussion"}


def dimension(data: xr.Dataset) -> str:
    return DIMENSIONS[data.attrs["kind"]]


def table(data: xr.Dataset) -> pd.DataFrame:
    """Each unit's conditions, as text."""
    return conditions.table(data, dimension(data)).map(conditions.show)


def take(data: xr.Dataset, mask: NDArray) -> xr.Dataset:
    if data.attrs["kind"] == "dyads":
        taken = data.isel(discussion=mask)
        return taken.assign_attrs(observations=dyads.shifts(taken))
    taken = debates.to_dataset(list(compress(debates.from_dataset(data), mask)))
    return taken.assign_attrs(data.attrs, observations=int(taken["debates"].sum()))


def select(data: xr.Dataset, where: conditions.Filters) -> xr.Dataset:
    return take(data, conditions.matching(table(data), where)) if where else data


def require_one_llm(data: xr.Dataset) -> None:
    stated = table(data)
    for key in stated.columns.intersection(["model", "aware", "protocol"]):
        if len(values := sorted(set(stated[key]) - {""})) > 1:
            raise InputError(
                f"A law describes one LLM under one prompt, but the data mix {key} {' and '.join(values)}. "
                f"Choose one with --where {key}={values[0]}."
            )
