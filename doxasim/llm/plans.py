"""What each collection of debates or discussions runs, and how its results are put together."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from itertools import product
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from doxasim.errors import InputError
from doxasim.llm import check, debate, discussion, results, societies
from doxasim.llm.agents import Agent, Setting
from doxasim.llm.calls import Conversation
from doxasim.llm.prompts import Topic
from doxasim.llm.results import Collected
from doxasim.records import debates, dyads
from doxasim.records.runs import DebateRun, Graph
from doxasim.scales.scale import DYAD_SCALE, Scale
from doxasim.society.scenario import Agents

Start = Callable[[], Conversation[Any]]
Assemble = Callable[[list[Any], dict[str, Any]], Collected]


class Plan(NamedTuple):
    jobs: list[Start]
    """Conversations that do not depend on each other."""
    assemble: Assemble
    """Makes the data from the finished jobs' results and the conditions that all of them share."""
    meetings: int
    settings: Sequence[Setting]
    """One for each wording."""
    check: Callable[[Setting], Conversation[check.Findings]]
    example: Callable[[str, Setting], Conversation[Any]]
    """One meeting under a given name. It is tried before the run, and the cost is estimated from it."""


class Talk(NamedTuple):
    repeat: int
    topic: Topic
    framing: str
    levels: tuple[int, ...]


class Cell(NamedTuple):
    repeat: int
    opinions: tuple[int, ...]
    neighbours: Sequence[int] | None


class _Society(NamedTuple):
    repeat: int
    setting: Setting
    played: societies.Played


def of_dyads(
    talks: Sequence[Talk], rounds: int, settings: Sequence[Setting], priors: bool = True, scale: Scale = DYAD_SCALE
) -> Plan:
    """The levels of `talks` run from -2 to 2, and the data are on `scale`."""

    def hold(talk: Talk, setting: Setting) -> Conversation[tuple[dict[str, Any], discussion.Held]]:
        repeat, topic, framing, (first, second) = talk
        name = f"{topic.name}/{framing}/{talk.levels}/{repeat}"
        held = yield from discussion.hold(name, getattr(topic, framing), (first, second), rounds, setting)
        return _dyad_conditions(topic.name, framing, talk.levels, scale) | {"repeat": repeat} | setting.conditions, held

    def prior(topic: Topic, framing: str) -> Conversation[dyads.TopicPrior]:
        agent = Agent(f"{topic.name}/{framing}/prior", getattr(topic, framing), settings[0])
        return dyads.TopicPrior("", topic.name, framing, (yield from discussion.probe(agent)).probabilities)

    def assemble(done: list[Any], shared: dict[str, Any]) -> Collected:
        asked = [one._replace(model=shared["model"]) for one in done if isinstance(one, dyads.TopicPrior)]
        stated, held = zip(*require_some(done[len(asked) :]), strict=True)
        return results.of_dyads(stated, held, shared, scale, [one for one in asked if np.isfinite(one.answers).all()])

    jobs: list[Start] = []
    if priors:
        # `assemble` relies on the priors coming first.
        subjects = dict.fromkeys((talk.topic, talk.framing) for talk in talks)
        jobs += [partial(prior, topic, framing) for topic, framing in subjects]
    jobs += [partial(hold, talk, setting) for talk, setting in product(talks, settings)]
    return _dyad_plan(jobs, assemble, len(talks), talks[0].topic, rounds, settings)


def of_debates(terms: debate.Terms, cells: Sequence[Cell], settings: Sequence[Setting]) -> Plan:
    def hold(cell: Cell, setting: Setting) -> Conversation[tuple[Setting, debate.Debate]]:
        repeat, (own, other), around = cell
        name = f"{cell.opinions}/{repeat}"
        if around:
            name += f"/{around}"
        first, second = terms.personas.deal(2, setting.rng(f"{name}/personas")).tolist()
        ready = debate.Debate(terms.scale, (own, other), around, (first, second))
        return setting, (yield from debate.hold(name, terms, ready, setting))

    def assemble(done: list[tuple[Setting, debate.Debate]], shared: dict[str, Any]) -> Collected:
        """One run for each wording."""
        runs, places, held = list[DebateRun](), [], []
        for setting in settings:
            if own := [one for of_debate, one in require_some(done) if of_debate is setting]:
                own_places = [{"run": len(runs), "sweep": debates.NO_SWEEP}] * len(own)
                runs.append(results.run_of(setting.own("debates"), shared | setting.conditions, own_places, own))
                places += own_places
                held += own
        return results.of_debates(runs, places, held)

    jobs: list[Start] = [partial(hold, cell, setting) for cell, setting in product(cells, settings)]
    return _debate_plan(jobs, assemble, len(cells), terms, settings)


def of_debate_network(
    terms: debate.Terms, starts: Sequence[Agents], sweeps: int, aware: bool, settings: Sequence[Setting]
) -> Plan:
    def play(repeat: int, setting: Setting) -> Conversation[_Society]:
        network, _, opinions, _ = starts[repeat]
        played = yield from societies.debates(f"run{repeat}", terms, network, opinions, sweeps, aware, setting)
        return _Society(repeat, setting, played)

    def assemble(done: list[_Society], shared: dict[str, Any]) -> Collected:
        done, runs, places = _of_one_length(done), [], []
        for index, (repeat, setting, played) in enumerate(done):
            own_places = [{"run": index, **turn._asdict()} for turn in played.meetings]
            stated = shared | {"repeat": repeat} | setting.conditions
            run = results.run_of(setting.own(f"run{repeat}"), stated, own_places, played.results)
            shares = (played.states[..., None] == np.arange(terms.scale.size)).mean(axis=1)
            runs.append(replace(run, states="exact", shares=shares, graph=_graph(starts[repeat])))
            places += own_places
        collected = results.of_debates(runs, places, [held for one in done for held in one.played.results])
        return _with_societies(collected, starts, done, terms.scale.low)

    jobs: list[Start] = [partial(play, repeat, setting) for repeat, setting in product(range(len(starts)), settings)]
    return _debate_plan(jobs, assemble, sweeps * sum(len(start.opinions) for start in starts), terms, settings)


def of_dyad_network(
    topic: Topic, starts: Sequence[Agents], sweeps: int, rounds: int, settings: Sequence[Setting], scale: Scale
) -> Plan:
    def play(repeat: int, setting: Setting) -> Conversation[_Society]:
        network, opinions = starts[repeat].network, DYAD_SCALE.values[starts[repeat].opinions]
        played = yield from societies.discussions(
            f"run{repeat}", topic.plain, network, opinions, sweeps, rounds, setting
        )
        return _Society(repeat, setting, played)

    def assemble(done: list[_Society], shared: dict[str, Any]) -> Collected:
        done = _of_one_length(done)
        stated = [
            _dyad_conditions(topic.name, "plain", levels, scale) | {"repeat": index} | one.setting.conditions
            for index, one in enumerate(done)
            for levels, _ in one.played.results
        ]
        collected = results.of_dyads(stated, [held for one in done for _, held in one.played.results], shared, scale)
        places = pd.DataFrame([turn for one in done for turn in one.played.meetings])
        of_meetings = {f"meeting_{name}": ("discussion", column.to_numpy()) for name, column in places.items()}
        collected = collected._replace(data=collected.data.assign(of_meetings))
        return _with_societies(collected, starts, done, scale.low - DYAD_SCALE.low)

    jobs: list[Start] = [partial(play, repeat, setting) for repeat, setting in product(range(len(starts)), settings)]
    return _dyad_plan(jobs, assemble, sweeps * sum(len(start.opinions) for start in starts), topic, rounds, settings)


def require_some(finished: list[Any]) -> list[Any]:
    if not finished:
        raise InputError("No meeting, or no sweep of a society, has finished, so there are no data yet.")
    return finished


def _of_one_length(done: Sequence[_Society]) -> list[_Society]:
    """Of a run that was stopped, the societies and the number of sweeps that keep the most."""
    lengths = np.array([len(one.played.states) - 1 for one in done])
    sweeps = max(require_some(lengths[lengths > 0].tolist()), key=lambda length: length * (lengths >= length).sum())
    return [one._replace(played=one.played.until(sweeps)) for one in done if len(one.played.states) > sweeps]


def _with_societies(collected: Collected, starts: Sequence[Agents], done: Sequence[_Society], shift: int) -> Collected:
    of_societies = results.of_societies(
        [starts[one.repeat].network for one in done], [one.played for one in done], shift
    )
    return collected._replace(data=collected.data.merge(of_societies))


def _dyad_plan(
    jobs: list[Start], assemble: Assemble, each: int, topic: Topic, rounds: int, settings: Sequence[Setting]
) -> Plan:
    def example(name: str, setting: Setting) -> Conversation[discussion.Held]:
        return discussion.hold(name, topic.plain, (0, 0), rounds, setting)

    return Plan(jobs, assemble, each * len(settings), settings, partial(check.of_dyads, topic.plain), example)


def _debate_plan(
    jobs: list[Start], assemble: Assemble, each: int, terms: debate.Terms, settings: Sequence[Setting]
) -> Plan:
    def example(name: str, setting: Setting) -> Conversation[debate.Debate]:
        return debate.hold(name, terms, debate.Debate(terms.scale, (0, 1)), setting)

    return Plan(jobs, assemble, each * len(settings), settings, partial(check.of_debates, terms), example)


def _graph(society: Agents) -> Graph | None:
    network = society.network
    return None if network is None else Graph(np.array(network.edges()), network.group, society.opinions)


def _dyad_conditions(topic: str, framing: str, levels: Sequence[int], scale: Scale) -> dict[str, Any]:
    levels = [level - DYAD_SCALE.low + scale.low for level in levels]
    return {"topic": topic, "framing": framing, **dict(zip(dyads.LEVEL_KEYS, levels, strict=True))}
