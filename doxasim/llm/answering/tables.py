"""A collected run as society tables, which are read as any lab's are."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from doxasim.errors import InputError
from doxasim.importers import dispatch
from doxasim.importers.options import Options
from doxasim.llm.answering.situations import Answer, Terms
from doxasim.llm.plans import require_some
from doxasim.llm.results import Collected
from doxasim.records.debates import UNKNOWN
from doxasim.records.ties import Ties
from doxasim.scales.scale import Scale

Row = dict[str, Any]


@dataclass
class Sheets:
    """The rows of one run."""

    name: str
    conditions: Row
    agents: pd.DataFrame
    rows: list[Row] = field(default_factory=list)
    """Of its meetings or opinions."""
    edges: list[pd.DataFrame] = field(default_factory=list)
    transcripts: list[Row] = field(default_factory=list)


def agents(names: Sequence[str], persona: NDArray, terms: Terms, **roles: NDArray) -> pd.DataFrame:
    """`roles` are `start` and `committed`, as indices or `UNKNOWN`."""
    labels = np.array([*terms.scale.labels, ""], dtype=object)
    given = {role: labels[opinions] for role, opinions in roles.items() if (opinions != UNKNOWN).any()}
    traits = terms.personas.traits.iloc[persona].reset_index(drop=True)
    return pd.concat([pd.DataFrame({"agent": names, **given}), traits], axis=1)


def edges(ties: Ties, names: Sequence[str]) -> pd.DataFrame:
    ends = ("source", "target") if ties.both_ways else ("speaker", "listener")
    table = pd.DataFrame(dict(zip(ends, np.array(names, dtype=object)[np.array(ties[:2])], strict=True)))
    return table.assign(weight=ties.weight) if is_weighted(ties) else table


def is_weighted(ties: Ties | None) -> bool:
    return ties is not None and len(np.unique(ties.weight)) > 1


def by_opinion(prefix: str, scale: Scale, values: Sequence[float] | NDArray) -> Row:
    return {f"{prefix}_{label}": value for label, value in zip(scale.labels, values, strict=True)}


def chances(scale: Scale, answer: Answer) -> Row:
    return {} if np.isnan(answer.probe.mass) else by_opinion("p", scale, answer.probe.probabilities.round(6))


def assemble(main: str, terms: Terms, runs: Sequence[Sheets], shared: Row) -> Collected:
    """`main` is the name of the table that the runs' rows make."""
    transcripts = require_some([{"run": run.name} | one for run in runs for one in run.transcripts])
    runs = [run for run in runs if run.rows and not all(one["failed"] for one in run.transcripts)]
    if not runs:
        raise InputError("Every meeting failed, so there are no data. The replies are in journal.jsonl.")
    parts = {
        main: {run.name: pd.DataFrame(run.rows) for run in runs},
        "agents": {run.name: run.agents for run in runs},
        "edges": {run.name: pd.concat(run.edges) for run in runs if run.edges},
        "runs": {run.name: pd.DataFrame([shared | run.conditions]) for run in runs},
    }
    tables = {
        name: pd.concat(by_run, names=["run"]).reset_index("run").reset_index(drop=True).convert_dtypes()
        for name, by_run in parts.items()
        if by_run
    }
    # A trait that is named under `columns` is never taken for a misspelling of a known column.
    options = Options(scale=terms.scale, columns={trait: trait for trait in terms.personas.traits})
    return Collected(dispatch.read([tables], options), transcripts, tables)
