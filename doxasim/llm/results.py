"""Finished meetings as the data that `calibrate` reads, with their transcripts."""

from collections.abc import Mapping, Sequence
from types import MappingProxyType
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
import xarray as xr

from doxasim.errors import InputError
from doxasim.llm.debate import DECISIONS, Debate
from doxasim.llm.discussion import Held
from doxasim.llm.societies import Played
from doxasim.netgen import Network
from doxasim.protocols.steps import Outcome
from doxasim.records import debates, dyads
from doxasim.records.meetings import Log
from doxasim.records.run_datasets import to_dataset
from doxasim.records.runs import DebateRun
from doxasim.scales.scale import DYAD_SCALE, Scale

Place = dict[str, Any]
# In scale steps.
_A_MOVE = 0.25
_RESULTS = {
    Outcome.ACCEPT: "accepted",
    Outcome.IGNORE: "ignored",
    Outcome.REJECT: "rejected",
    Outcome.REJECT_OPPONENT_ACCEPTS: "rejected, and the opponent accepted",
    Outcome.REJECT_OPPONENT_REJECTS: "both rejected",
}


class Collected(NamedTuple):
    data: xr.Dataset
    transcripts: list[dict[str, Any]]
    """One for each meeting. Its keys include `meeting`, `cell`, `result`, `failed` and `said`."""
    tables: Mapping[str, pd.DataFrame] = MappingProxyType({})
    """The data as society tables, where they have that form."""


def of_dyads(
    stated: Sequence[Place], held: Sequence[Held], shared: Place, scale: Scale, priors: Sequence[dyads.TopicPrior] = ()
) -> Collected:
    data = dyads.to_dataset([one.record(shared | own, scale) for own, one in zip(stated, held, strict=True)], priors)
    transcripts = [
        own | _of_discussion(own, one) | {"failed": not complete, "said": one.said}
        for own, one, complete in zip(stated, held, data["complete"].values, strict=True)
    ]
    return Collected(data.assign_attrs(kind="dyads", observations=dyads.shifts(data)), transcripts)


def _of_discussion(stated: Place, held: Held) -> Place:
    first, last = np.abs(np.diff(held.answers[[0, -1]] @ DYAD_SCALE.values)).ravel()
    result = "drew closer" if last < first - _A_MOVE else "drew apart" if last > first + _A_MOVE else "kept their gap"
    cell = ",".join(str(stated[key]) for key in (*dyads.LEVEL_KEYS, "topic", "framing"))
    return {"meeting": held.name, "cell": cell, "result": result}


def _of_debate(held: Debate) -> Place:
    result = "" if held.outcome is None else _RESULTS[held.outcome]
    cell = ",".join(held.scale.labels[opinion] for opinion in held.opinions)
    return {"meeting": held.name, "cell": cell, "result": result, "said": held.said}


def run_of(name: str, conditions: Place, places: Sequence[Place], held: Sequence[Debate]) -> DebateRun:
    """Make a run of the debates that did not fail. `places` gives each one's sweep and, in a society, its agents."""
    rows = _rows(places, held).query("not failed")
    if rows.empty:
        raise InputError("Every debate of a run failed, so there are no data. The replies are in journal.jsonl.")
    before = rows[["discussant_opinion", "opponent_opinion"]].to_numpy()
    after = before + rows[["discussant_step", "opponent_step"]].to_numpy()
    agents = rows.reindex(columns=["agent", "other"], fill_value=debates.UNKNOWN).to_numpy()
    log = Log(rows["sweep"].to_numpy(), rows["neighbourhood"].to_numpy(), agents, before, after)
    scale = held[0].scale
    tally = debates.count(debates.rows(log.sweep, before, debates.classify(scale, before, after), log.neighbourhood))
    return DebateRun(name, conditions, scale=scale, log=log, tally=tally)


def of_debates(runs: Sequence[DebateRun], places: Sequence[Place], held: Sequence[Debate]) -> Collected:
    rows = _rows(places, held)
    rows[["discussant_opinion", "opponent_opinion"]] += held[0].scale.low
    data = to_dataset(runs)
    data = data.assign({f"debate_{name}": ("debate", column.to_numpy()) for name, column in rows.items()})
    data["debate_probabilities"] = ("debate", "decider", "decision"), [one.probabilities for one in held]
    data = data.assign_coords(decider=["discussant", "opponent"], decision=list(DECISIONS))
    if held[0].neighbours is not None:
        data["debate_neighbours"] = ("debate", "opinion"), np.array([one.neighbours for one in held])
    if any(any(one.personas) for one in held):
        data["debate_personas"] = ("debate", "decider"), np.array([one.personas for one in held])
    transcripts = [row | _of_debate(one) for row, one in zip(rows.to_dict("records"), held, strict=True)]
    return Collected(data.assign_attrs(kind="debates"), transcripts)


def of_societies(networks: Sequence[Network | None], runs: Sequence[Played], shift: int) -> xr.Dataset:
    """Every agent's opinion at every sweep, and each run's graph. `shift` turns states into the scale's values."""
    data = xr.Dataset({"society_opinions": (("society", "state", "agent"), [run.states + shift for run in runs])})
    # Discussions point at their society by its number, which must outlast a reordering.
    data = data.assign_coords(society=np.arange(len(runs)))
    if graphs := [network for network in networks if network is not None]:
        edges = [np.array(graph.edges()) for graph in graphs]
        most = max(one.shape[1] for one in edges)
        padded = [np.pad(one, ((0, 0), (0, most - one.shape[1])), constant_values=-1) for one in edges]
        data["society_edges"] = ("society", "end", "link"), padded
        data["society_groups"] = ("society", "agent"), [graph.group for graph in graphs]
        if graphs[0].names is not None:
            data = data.assign_coords(agent=graphs[0].names)
    return data


def _rows(places: Sequence[Place], held: Sequence[Debate]) -> pd.DataFrame:
    before = np.array([one.opinions for one in held])
    steps = np.array([one.after for one in held]) - before
    return pd.DataFrame(list(places)).assign(
        discussant_opinion=before[:, 0],
        opponent_opinion=before[:, 1],
        discussant_step=steps[:, 0],
        opponent_step=steps[:, 1],
        neighbourhood=[one.neighbourhood for one in held],
        outcome=[-1 if one.outcome is None else int(one.outcome) for one in held],
        failed=[one.outcome is None for one in held],
    )
