"""Stored data as `Experiment` reads them, for callers that still hold a Dataset."""

from types import SimpleNamespace
from typing import Any

import pandas as pd
import xarray as xr
from numpy.typing import NDArray

from doxasim.notices import Notice
from doxasim.protocols import Protocol
from doxasim.records import conditions, dyads, experiments, files, migrations, run_datasets
from doxasim.records.experiments import Experiment

KINDS = experiments.KINDS
settled = experiments.settled


def opened(data: Any) -> Experiment:
    if isinstance(data, Experiment):
        return data
    if "kind" not in data.attrs:
        data = data.assign_attrs(kind="dyads" if "discussion" in data.dims else "debates")
    data = migrations.to_layout_3(data) if "fingerprint" in data else data
    return Experiment.kept_by_fit(data, experiments.protocol_shown(data))


def kind_of(data: xr.Dataset) -> Any:
    if "discussion" in data.dims:
        return SimpleNamespace(unit="discussion", items=dyads.from_dataset)
    return SimpleNamespace(unit="run", items=run_datasets.from_dataset)


def load(source: files.PathLike | xr.Dataset, where: conditions.Filters | None = None) -> xr.Dataset:
    return Experiment.load(source, where).stored


def collected(data: xr.Dataset) -> xr.Dataset:
    return Experiment.load(data).collected(files.get(data, "settings"), files.notices_of(data)).stored


def protocol_of(data: xr.Dataset) -> Protocol:
    return opened(data).protocol


def table(data: xr.Dataset) -> pd.DataFrame:
    return opened(data).conditions


def law_conditions(data: xr.Dataset) -> pd.DataFrame:
    return opened(data).law_conditions


def take(data: xr.Dataset, mask: NDArray) -> xr.Dataset:
    return opened(data).take(mask).stored


def select(data: xr.Dataset, where: conditions.Filters) -> xr.Dataset:
    return opened(data).where(where).stored if where else data


def without_copies(data: xr.Dataset) -> tuple[xr.Dataset, list[Notice]]:
    kept, notices = opened(data).without_copies()
    return kept.stored, notices


def fingerprint(data: xr.Dataset) -> str:
    return files.fingerprint(*data["fingerprint"].values)


def require_same(data: xr.Dataset, *keys: str) -> None:
    opened(data).require_same(*keys)
