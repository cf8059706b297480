"""Makes the runs of an `Experiment` from meetings that were held."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from types import MappingProxyType
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
import xarray as xr

from doxasim.errors import BackendError, InputError
from doxasim.llm.meetings import Crowds, Played, Situation
from doxasim.llm.transcripts import FAILED, SAMPLED
from doxasim.notices import Notice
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


def of_crowds(
    crowds: Sequence[Crowds], stated: dict[str, Any], prompts: Experiment, samples: int, max_failed: float
) -> Experiment:
    """Make the data of crowds under these conditions, with the design and the notices of their `prompts`."""
    runs = [replace(run, conditions=stated | run.conditions) for crowd in crowds for run in crowd.runs]
    if not runs:
        raise InputError("No sweep of a society has finished, so there are only its prompts so far.")
    completed, failed = sum(run.meetings for run in runs), sum(crowd.failed for crowd in crowds)
    lost = f"In the society, {failed:,} of {completed + failed:,} meetings met a prompt that failed, and moved nobody."
    if failed > max_failed * (completed + failed):
        raise BackendError(f"{lost} See transcripts.jsonl. To keep the runs all the same, raise --max-failed.")
    notices = [Notice(code, f"{text} {lost}" if code == FAILED else text) for code, text in prompts.notices]
    if not (exact := all(crowd.exact for crowd in crowds)):
        text = (
            f"These runs are not exact. The model gave no probabilities, so each prompt was sampled {samples:,} times, "
            f"and its chances are off by up to about {0.5 / samples**0.5:.2f}. A society can "
            "magnify that, so check that its shares hold with more --samples, which extend the collection."
        )
        notices.append(Notice(SAMPLED, text))
    data = Experiment.from_runs(runs).collected(prompts.settings, notices)
    data.attrs.update({key: prompts.attrs[key] for key in ("examples", "failed_by_cell", "measured", "calls")})
    data.attrs.update({"spent": prompts.attrs["spent"]} if "spent" in prompts.attrs else {})
    data.attrs.update(completed=completed, failed=failed, answers=sum(one.answers for one in crowds), exact=int(exact))
    return data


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
