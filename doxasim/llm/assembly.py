"""Makes the runs of an `Experiment` from meetings that were held."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from types import MappingProxyType
from typing import NamedTuple

import numpy as np
import pandas as pd
import xarray as xr

from doxasim.errors import InputError
from doxasim.llm.meetings import Played, Situation
from doxasim.protocols import Protocol
from doxasim.protocols.steps import leanings, neighbourhood_of
from doxasim.records import ties
from doxasim.records.answers import UNKNOWN, Answers
from doxasim.records.experiments import Experiment, Run
from doxasim.scales.scale import Scale


class Recorded(NamedTuple):
    """The `Experiment` made from played meetings, with any tables to write beside it."""

    data: Experiment
    tables: Mapping[str, pd.DataFrame] = MappingProxyType({})
    """The same data as society tables, where they have that form."""


def recorded(protocol: Protocol, scale: Scale, played: Sequence[Played], extras: xr.Dataset | None = None) -> Recorded:
    """Make the data of the meetings that did not fail. `extras` are variables to store beside them."""
    if not all(one.completed for one in played):
        raise InputError("Every meeting of a run failed, so there are no data. The replies are in journal.jsonl.")
    runs = [_run(protocol, scale, one) for one in played]
    return Recorded(Experiment.from_runs(runs, societies=runs if played[0].sweeps else (), extras=extras))


def society(protocol: Protocol, scale: Scale, played: Played) -> Run:
    """Make a run that has the agents and their ties, and no answers yet."""
    listed = ties.as_table(played.ties[0]) if played.ties else None
    return Run(played.name, protocol, scale, played.conditions, roster=played.roster, ties=listed)


def _run(protocol: Protocol, scale: Scale, played: Played) -> Run:
    """Make a run whose answers are those of the meetings that did not fail."""
    done, unstated = played.completed, np.full((protocol.seats, scale.size), np.nan)
    chances = np.array([unstated if meeting.chances is None else meeting.chances for meeting in done])
    answers = Answers.listed(
        np.array([meeting.sweep for meeting in done]),
        np.array([meeting.agents for meeting in done]),
        np.array([meeting.situation.opinions for meeting in done]),
        np.array([meeting.after for meeting in done]),
        np.array([neighbourhood(scale, meeting.situation) for meeting in done]),
        chances=None if np.isnan(chances).all() else chances,
    )
    run = replace(society(protocol, scale, played), answers=answers)
    if played.sweeps or not played.roster.traits.empty:
        return run
    # Outside a society, only their traits tell agents apart.
    return replace(run, roster=None, answers=answers._replace(agent=np.full_like(answers.agent, UNKNOWN)))


def neighbourhood(scale: Scale, situation: Situation) -> int:
    """Return the `Neighbourhood` of a debate's discussant, or `UNKNOWN` if it was not shown its neighbours."""
    if situation.heard is None:
        return UNKNOWN
    return int(neighbourhood_of(leanings(scale)[situation.opinions] @ situation.heard))
