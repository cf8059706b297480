"""Writes games and views as society tables. Their data are read from those, so both are known as the same runs."""

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from doxasim.errors import InputError
from doxasim.importers import dispatch
from doxasim.importers.options import Options
from doxasim.llm.assembly import Recorded
from doxasim.llm.meetings import Meeting, Played
from doxasim.records import ties
from doxasim.records.answers import UNKNOWN
from doxasim.records.conditions import SCRIPTED
from doxasim.records.experiments import Experiment
from doxasim.scales.scale import Scale

Row = dict[str, Any]


def recorded(main: str, scale: Scale, played: Sequence[Played]) -> Recorded:
    """Make the tables and the data of these runs. The `main` table is a game's "meetings" or a view's "opinions"."""
    by_run = {run.name: _tables(main, scale, run) for run in played if run.completed}
    if not by_run:
        raise InputError("Every meeting failed, so there are no data. The replies are in journal.jsonl.")
    tables = {}
    for name in next(iter(by_run.values())):
        rows = pd.concat({run: own[name] for run, own in by_run.items()}, names=["run"])
        tables[name] = rows.reset_index("run").reset_index(drop=True).convert_dtypes()
    # A trait that is named under `columns` is never taken for a misspelling of a known column.
    options = Options(scale=scale, columns={trait: trait for trait in played[0].roster.traits})
    return Recorded(Experiment.load(dispatch.read([tables], options)), tables)


def _tables(main: str, scale: Scale, run: Played) -> dict[str, pd.DataFrame]:
    """Make the tables of one run."""
    roster, labels = run.roster, np.array([*scale.labels, ""], dtype=object)
    agents = pd.DataFrame({"agent": roster.name, "committed": labels[roster.committed]}).join(roster.traits)
    if main == "meetings":
        rows = pd.DataFrame(_meetings(scale, run)).rename_axis("step").reset_index()
        agents["start"] = labels[np.where(roster.committed == UNKNOWN, roster.start, UNKNOWN)]
        voices = pd.DataFrame({"agent": [f"says {label}" for label in scale.labels], "committed": scale.labels})
        agents = agents if run.sweeps else pd.concat([agents, voices])
    else:
        rows = pd.DataFrame(_opinions(scale, run)).sort_values("sweep", kind="stable")
        # A run's sweeps have no gaps, so it ends before any in which every answer failed.
        rows = rows[rows["sweep"].rank(method="dense") == rows["sweep"] + 1]
    stated = run.conditions | ({} if run.sweeps else {SCRIPTED: True})
    tables = {main: rows, "agents": agents, "runs": pd.DataFrame([stated])}
    return tables | ({"edges": _edges(run)} if run.ties else {})


def _meetings(scale: Scale, run: Played) -> Iterator[Row]:
    """List a game's meetings. A player who is asked directly lives through its past with agents who say one word."""
    labels = scale.labels
    for meeting in run.completed:
        assert meeting.after is not None
        agent, *partner = run.roster.name[list(meeting.agents)]
        exchanges = [meeting.after] if partner else [*meeting.situation.parties[0].past, meeting.after * 2]
        rows = [
            {"agent": agent, "partner": partner[0] if partner else f"says {labels[heard]}"}
            | {"opinion": labels[said], "partner_opinion": labels[heard]}
            for said, heard in exchanges
        ]
        yield from [*rows[:-1], rows[-1] | ({} if partner else _chances(scale, meeting))]


def _opinions(scale: Scale, run: Played) -> Iterator[Row]:
    """List a view's opinions, from the start on. An agent who is asked directly first gives those of its past."""
    names, labels = run.roster.name, scale.labels
    for name, start, committed in zip(names, run.roster.start, run.roster.committed, strict=True):
        unasked = 0 if not run.sweeps else 1 if committed == UNKNOWN else run.sweeps + 1
        yield from ({"sweep": sweep, "agent": name, "opinion": labels[start]} for sweep in range(unasked))
    for meeting in sorted(run.completed, key=lambda meeting: meeting.agents):
        assert meeting.after is not None
        name, past = names[meeting.agents[0]], () if run.sweeps else meeting.situation.parties[0].answers
        yield from ({"sweep": sweep, "agent": name, "opinion": labels[x]} for sweep, x in enumerate(past))
        answer = {"sweep": len(past) or meeting.sweep + 1, "agent": name, "opinion": labels[meeting.after[0]]}
        yield answer | _chances(scale, meeting) | _by_opinion("heard", scale, meeting.situation.heard or ())


def _edges(run: Played) -> pd.DataFrame:
    changing = len(run.ties) > 1
    table = pd.DataFrame(ties.joined([ties.as_table(own, sweep) for sweep, own in enumerate(run.ties)]))
    ends = ("source", "target") if run.ties[0].both_ways else ("speaker", "listener")
    names = {end: run.roster.name[table[column]] for end, column in zip(ends, ("source", "target"), strict=True)}
    return pd.DataFrame(names).join(table.filter(["weight", "sweep"] if changing else ["weight"]))


def _chances(scale: Scale, meeting: Meeting) -> Row:
    if meeting.chances is None or np.isnan(meeting.chances[0]).any():
        return {}
    return _by_opinion("p", scale, meeting.chances[0].round(6))


def _by_opinion(prefix: str, scale: Scale, values: Sequence[float] | NDArray) -> Row:
    return {f"{prefix}_{label}": value for label, value in zip(scale.labels, values, strict=True)}
