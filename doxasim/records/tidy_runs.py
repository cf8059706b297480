"""The single meetings and answers of real runs as tidy tables, with the user's names and opinions."""

from collections.abc import Callable
from functools import partial

import pandas as pd
import xarray as xr
from numpy.typing import NDArray

from doxasim.records.answers import UNKNOWN
from doxasim.records.experiments import Experiment, Run


def makers(data: xr.Dataset) -> dict[str, Callable[[], pd.DataFrame]]:
    """Return, by its name, a function that makes each such table that the data have."""
    listed = {"meetings": ("log", _meetings), "opinions": ("held", _opinions)}
    return {name: partial(_joined, data, rows_of) for name, (dim, rows_of) in listed.items() if dim in data.dims}


def answers_by_run(data: xr.Dataset) -> list[int]:
    runs = Experiment.load(data).runs
    return [int(run.answers.evidence.sum() if run.scripted else len(run.answers.sweep)) for run in runs if run.answers]


def _joined(data: xr.Dataset, rows_of: Callable[[Run], dict]) -> pd.DataFrame:
    runs = [run for run in Experiment.load(data).runs if not run.tallies.only_counted]
    return pd.concat([pd.DataFrame({"run": run.name} | rows_of(run)) for run in runs], ignore_index=True)


def _written(run: Run, indices: NDArray) -> pd.Series:
    return pd.Series(run.scale.coordinate[indices]).convert_dtypes().mask(indices == UNKNOWN)


def _meetings(run: Run) -> dict:
    """Return a row for each meeting. An agent who holds no opinion between meetings has only what it said."""
    answers = run.answers
    assert answers is not None
    rows = {"sweep": pd.Series(answers.sweep, dtype="Int64").mask(answers.sweep == UNKNOWN)}
    for seat, role in enumerate(run.protocol.roles):
        before, after = _written(run, answers.before[:, seat]), _written(run, answers.after[:, seat])
        rows |= {role: run.roster.name[answers.agent[:, seat]]} if run.roster and answers.names_agents else {}
        holds = run.protocol.memory.holds_opinion
        rows |= {f"{role}_opinion": before, f"{role}_after": after} if holds else {f"{role}_opinion": after}
    return rows


def _opinions(run: Run) -> dict:
    assert run.roster is not None
    sweep, agent, opinion = run.stated_opinions()
    return {"sweep": sweep, "agent": run.roster.name[agent], "opinion": _written(run, opinion)}
