"""What each kind of collection runs, and how its results are put together."""

from collections.abc import Callable, Sequence
from functools import partial
from itertools import product
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from doxasim.llm import check, debate, discussion, results, societies
from doxasim.llm.agents import Agent, Setting
from doxasim.llm.calls import Conversation
from doxasim.llm.prompts import Topic
from doxasim.llm.results import Collected
from doxasim.netgen import Network
from doxasim.records import debates, dyads
from doxasim.records.scale import LEVELS, OPINIONS

Start = Callable[[], Conversation[Any]]


class Plan(NamedTuple):
    jobs: list[Start]
    """Conversations that do not depend on each other."""
    assemble: Callable[[list[Any], dict[str, Any]], Collected]
    """From the jobs' results, and conditions that all of them share."""
    check: Start
    meetings: int
    example: Callable[[str], Conversation[Any]]
    """One meeting under a given name, from which the cost is estimated."""


class Society(NamedTuple):
    network: Network | None
    opinions: NDArray
    """At the start, on the 0..6 scale."""


def of_dyads(topics: Sequence[Topic], repeats: int, rounds: int, setting: Setting) -> Plan:
    framed = [(t.name, framing, text) for t in topics for framing in dyads.FRAMINGS if (text := getattr(t, framing))]
    design = list(product(range(repeats), framed, product(dyads.ANSWERS.tolist(), repeat=2)))
    jobs: list[Start] = [partial(_topic_prior, f"{topic}/{framing}", text, setting) for topic, framing, text in framed]
    jobs += [
        partial(discussion.hold, f"{topic}/{framing}/{levels}/{repeat}", text, levels, rounds, setting)
        for repeat, (topic, framing, text), levels in design
    ]

    def assemble(done: list[Any], shared: dict[str, Any]) -> Collected:
        priors = [
            dyads.TopicPrior(shared["model"], topic, framing, probe.probabilities)
            for (topic, framing, _), probe in zip(framed, done, strict=False)
            if not probe.failed
        ]
        stated = [
            _dyad_conditions(topic, framing, levels) | {"repeat": repeat}
            for repeat, (topic, framing, _), levels in design
        ]
        return results.of_dyads(stated, done[len(framed) :], shared, priors)

    return _dyad_plan(jobs, assemble, len(design), topics[0], rounds, setting)


def of_debates(
    topic: Topic,
    cells: Sequence[tuple[int, int]],
    repeats: int,
    mutual: bool,
    neighbours: Sequence[int] | None,
    setting: Setting,
) -> Plan:
    design = list(product(range(repeats), cells))

    def hold(repeat: int, cell: tuple[int, int]) -> Conversation[debate.Debate]:
        return debate.hold(
            f"{cell}/{repeat}", topic.plain, debate.Debate(cell, neighbours), mutual, bool(neighbours), setting
        )

    def assemble(done: list[debate.Debate], shared: dict[str, Any]) -> Collected:
        places = [{"run": 0, "sweep": debates.NO_SWEEP}] * len(done)
        return results.of_debates([debates.DebateRun("debates", shared, results.tally(places, done))], places, done)

    jobs: list[Start] = [partial(hold, *job) for job in design]
    return _debate_plan(jobs, assemble, len(design), topic, mutual, setting)


def of_debate_network(
    topic: Topic, starts: Sequence[Society], sweeps: int, mutual: bool, aware: bool, setting: Setting
) -> Plan:
    def assemble(done: list[societies.Run], shared: dict[str, Any]) -> Collected:
        places = [[{"run": index, **turn._asdict()} for turn in run.meetings] for index, run in enumerate(done)]
        runs = [
            debates.DebateRun(
                f"run{index}",
                shared | {"repeat": index},
                results.tally(places[index], run.results),
                "exact",
                (run.states[..., None] == OPINIONS).mean(axis=1),
                _graph(starts[index].network),
            )
            for index, run in enumerate(done)
        ]
        data, transcripts = results.of_debates(
            runs, [p for part in places for p in part], [d for run in done for d in run.results]
        )
        return Collected(data.merge(results.of_societies([start.network for start in starts], done)), transcripts)

    jobs: list[Start] = [
        partial(societies.debates, f"run{index}", topic.plain, *start, sweeps, mutual, aware, setting)
        for index, start in enumerate(starts)
    ]
    return _debate_plan(jobs, assemble, sweeps * sum(len(start.opinions) for start in starts), topic, mutual, setting)


def of_dyad_network(topic: Topic, starts: Sequence[Society], sweeps: int, rounds: int, setting: Setting) -> Plan:
    def assemble(done: list[societies.Run], shared: dict[str, Any]) -> Collected:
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
            network,
            np.interp(opinions, [0, LEVELS - 1], [-2, 2]),
            sweeps,
            rounds,
            setting,
        )
        for index, (network, opinions) in enumerate(starts)
    ]
    return _dyad_plan(jobs, assemble, sweeps * sum(len(start.opinions) for start in starts), topic, rounds, setting)


def _dyad_plan(jobs: list[Start], assemble: Any, meetings: int, topic: Topic, rounds: int, setting: Setting) -> Plan:
    example = partial(discussion.hold, statement=topic.plain, levels=(0, 0), rounds=rounds, setting=setting)
    return Plan(jobs, assemble, partial(check.of_dyads, topic.plain, setting), meetings, example)


def _debate_plan(jobs: list[Start], assemble: Any, meetings: int, topic: Topic, mutual: bool, setting: Setting) -> Plan:
    def example(name: str) -> Conversation[debate.Debate]:
        return debate.hold(name, topic.plain, debate.Debate((0, 1)), mutual, False, setting)

    return Plan(jobs, assemble, partial(check.of_debates, topic.plain, setting), meetings, example)


def _graph(network: Network | None) -> debates.Graph | None:
    return None if network is None else debates.Graph(np.array(network.edges()), network.group)


def _topic_prior(name: str, statement: str, setting: Setting) -> Conversation[Any]:
    return discussion.probe(Agent(f"{name}/prior", statement, setting))


def _dyad_conditions(topic: str, framing: str, levels: Sequence[int]) -> dict[str, Any]:
    return {"topic": topic, "framing": framing, **dict(zip(dyads.LEVEL_KEYS, levels, strict=True))}
