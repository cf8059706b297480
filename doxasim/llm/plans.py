"""What each kind of collection runs, and how its results are put together."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from doxasim.llm import check, debate, discussion, results, societies
from doxasim.llm.agents import Agent, Setting
from doxasim.llm.calls import Conversation
from doxasim.llm.prompts import Topic
from doxasim.llm.results import Collected
from doxasim.records import debates, dyads
from doxasim.records.runs import Graph
from doxasim.records.scale import DEBATE_SCALE, DYAD_SCALE
from doxasim.society.scenario import Agents

Start = Callable[[], Conversation[Any]]
Assemble = Callable[[list[Any], dict[str, Any]], Collected]


class Plan(NamedTuple):
    jobs: list[Start]
    """Conversations that do not depend on each other."""
    assemble: Assemble
    """Makes the data from the jobs' results and the conditions that all of them share."""
    check: Start
    meetings: int
    example: Callable[[str], Conversation[Any]]
    """One meeting under a given name, from which the cost is estimated."""


class Talk(NamedTuple):
    repeat: int
    topic: Topic
    framing: str
    levels: tuple[int, ...]


class Cell(NamedTuple):
    repeat: int
    opinions: tuple[int, ...]
    neighbours: Sequence[int] | None


def of_dyads(talks: Sequence[Talk], rounds: int, setting: Setting, priors: bool = True) -> Plan:
    def hold(talk: Talk) -> Conversation[tuple[dict[str, Any], discussion.Held]]:
        repeat, topic, framing, (first, second) = talk
        name = f"{topic.name}/{framing}/{talk.levels}/{repeat}"
        held = yield from discussion.hold(name, getattr(topic, framing), (first, second), rounds, setting)
        return _dyad_conditions(topic.name, framing, talk.levels) | {"repeat": repeat}, held

    def prior(topic: Topic, framing: str) -> Conversation[dyads.TopicPrior]:
        probe = yield from discussion.probe(Agent(f"{topic.name}/{framing}/prior", getattr(topic, framing), setting))
        return dyads.TopicPrior("", topic.name, framing, probe.probabilities)

    def assemble(done: list[Any], shared: dict[str, Any]) -> Collected:
        asked = [one._replace(model=shared["model"]) for one in done if isinstance(one, dyads.TopicPrior)]
        stated, held = zip(*done[len(asked) :], strict=True)
        return results.of_dyads(stated, held, shared, [one for one in asked if np.isfinite(one.answers).all()])

    jobs: list[Start] = []
    if priors:
        # `assemble` relies on the priors coming first.
        subjects = dict.fromkeys((talk.topic, talk.framing) for talk in talks)
        jobs += [partial(prior, topic, framing) for topic, framing in subjects]
    jobs += [partial(hold, talk) for talk in talks]
    return _dyad_plan(jobs, assemble, len(talks), talks[0].topic, rounds, setting)


def of_debates(topic: Topic, cells: Sequence[Cell], mutual: bool, setting: Setting) -> Plan:
    def hold(cell: Cell) -> Conversation[debate.Debate]:
        repeat, (own, other), around = cell
        name = f"{cell.opinions}/{repeat}"
        if around:
            name += f"/{around}"
        return debate.hold(name, topic.plain, debate.Debate((own, other), around), mutual, bool(around), setting)

    def assemble(done: list[debate.Debate], shared: dict[str, Any]) -> Collected:
        places = [{"run": 0, "sweep": debates.NO_SWEEP}] * len(done)
        return results.of_debates([results.run_of("debates", shared, places, done)], places, done)

    return _debate_plan([partial(hold, cell) for cell in cells], assemble, len(cells), topic, mutual, setting)


def of_debate_network(
    topic: Topic, starts: Sequence[Agents], sweeps: int, mutual: bool, aware: bool, setting: Setting
) -> Plan:
    def assemble(done: list[societies.Played], shared: dict[str, Any]) -> Collected:
        places = [[{"run": index, **turn._asdict()} for turn in run.meetings] for index, run in enumerate(done)]
        runs = [
            replace(
                results.run_of(f"run{index}", shared | {"repeat": index}, places[index], run.results),
                states="exact",
                shares=(run.states[..., None] == DEBATE_SCALE.values).mean(axis=1),
                graph=_graph(starts[index]),
            )
            for index, run in enumerate(done)
        ]
        all_places = [place for of_run in places for place in of_run]
        all_debates = [held for run in done for held in run.results]
        data, transcripts = results.of_debates(runs, all_places, all_debates)
        return Collected(data.merge(results.of_societies([start.network for start in starts], done)), transcripts)

    jobs: list[Start] = [
        partial(
            societies.debates, f"run{index}", topic.plain, start.network, start.opinions, sweeps, mutual, aware, setting
        )
        for index, start in enumerate(starts)
    ]
    return _debate_plan(jobs, assemble, sweeps * sum(len(start.opinions) for start in starts), topic, mutual, setting)


def of_dyad_network(topic: Topic, starts: Sequence[Agents], sweeps: int, rounds: int, setting: Setting) -> Plan:
    def assemble(done: list[societies.Played], shared: dict[str, Any]) -> Collected:
        stated = [
            _dyad_conditions(topic.name, "plain", levels) | {"repeat": index}
            for index, run in enumerate(done)
            for levels, _ in run.results
        ]
        data, transcripts = results.of_dyads(stated, [held for run in done for _, held in run.results], shared)
        places = pd.DataFrame([turn for run in done for turn in run.meetings])
        data = data.assign({f"meeting_{name}": ("discussion", column.to_numpy()) for name, column in places.items()})
        return Collected(data.merge(results.of_societies([start.network for start in starts], done)), transcripts)

    jobs: list[Start] = [
        partial(
            societies.discussions,
            f"run{index}",
            topic.plain,
            start.network,
            DYAD_SCALE.values[start.opinions],
            sweeps,
            rounds,
            setting,
        )
        for index, start in enumerate(starts)
    ]
    return _dyad_plan(jobs, assemble, sweeps * sum(len(start.opinions) for start in starts), topic, rounds, setting)


def _dyad_plan(
    jobs: list[Start], assemble: Assemble, meetings: int, topic: Topic, rounds: int, setting: Setting
) -> Plan:
    example = partial(discussion.hold, statement=topic.plain, levels=(0, 0), rounds=rounds, setting=setting)
    return Plan(jobs, assemble, partial(check.of_dyads, topic.plain, setting), meetings, example)


def _debate_plan(
    jobs: list[Start], assemble: Assemble, meetings: int, topic: Topic, mutual: bool, setting: Setting
) -> Plan:
    def example(name: str) -> Conversation[debate.Debate]:
        return debate.hold(name, topic.plain, debate.Debate((0, 1)), mutual, False, setting)

    return Plan(jobs, assemble, partial(check.of_debates, topic.plain, setting), meetings, example)


def _graph(society: Agents) -> Graph | None:
    network = society.network
    return None if network is None else Graph(np.array(network.edges()), network.group, society.opinions)


def _dyad_conditions(topic: str, framing: str, levels: Sequence[int]) -> dict[str, Any]:
    return {"topic": topic, "framing": framing, **dict(zip(dyads.LEVEL_KEYS, levels, strict=True))}
