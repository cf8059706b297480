"""The single meetings and answers of real runs as tidy tables, with the user's names and opinions."""

from collections.abc import Callable, Sequence
from functools import partial

import numpy as np
import pandas as pd
import xarray as xr
from numpy.typing import NDArray

from doxasim import protocols
from doxasim.records import panels, run_datasets
from doxasim.records.debates import UNKNOWN
from doxasim.records.runs import Run, SocietyRun
from doxasim.scales.scale import Scale


def makers(data: xr.Dataset) -> dict[str, Callable[[], pd.DataFrame]]:
    roles = protocols.MUTUAL.roles if "tally" in data.dims else protocols.from_result(data).roles
    listed: dict[str, tuple[str, Callable[[Run], dict]]] = {
        "meetings": ("log", partial(_meetings, roles)),
        "opinions": ("held", _opinions),
    }
    return {name: partial(_joined, data, rows_of) for name, (dim, rows_of) in listed.items() if dim in data.dims}


def answers_by_run(data: xr.Dataset) -> list[int]:
    """How often the agents of each run of the view protocol answered. A start or a scripted past is no answer."""
    each = [(run.scripted, panels.of(run)) for run in run_datasets.societies_in(data)]
    return [int((panel.evidence if scripted else panel.answered).sum()) for scripted, panel in each]


def _joined(data: xr.Dataset, rows_of: Callable[[Run], dict]) -> pd.DataFrame:
    runs = run_datasets.from_dataset(data)
    return pd.concat(
        [pd.DataFrame({"run": run.name} | rows) for run in runs if (rows := rows_of(run))], ignore_index=True
    )


def _written(scale: Scale, indices: NDArray) -> pd.Series:
    opinions = np.array(scale.words) if scale.words else scale.values
    return pd.Series(opinions[indices]).convert_dtypes().mask(indices == UNKNOWN)


def _meetings(roles: Sequence[str], run: Run) -> dict:
    """Only society tables keep their agents' names. Other agents are numbered within their run."""
    if run.log is None:
        return {}
    rows = {"sweep": pd.Series(run.log.sweep, dtype="Int64").mask(run.log.sweep == UNKNOWN)}
    for role, agent, before, after in zip(roles, run.log.agent.T, run.log.before.T, run.log.after.T, strict=True):
        if isinstance(run, SocietyRun):
            rows |= {role: run.tables.person["name"][agent], f"{role}_opinion": _written(run.scale, after)}
            continue
        rows |= {role: agent} if run.log.names_agents else {}
        rows |= {f"{role}_opinion": _written(run.scale, before), f"{role}_after": _written(run.scale, after)}
    return rows


def _opinions(run: Run) -> dict:
    assert isinstance(run, SocietyRun)
    held, names = run.tables.held, run.tables.person["name"]
    assert held is not None
    return {"sweep": held["sweep"], "agent": names[held["agent"]], "opinion": _written(run.scale, held["opinion"])}
