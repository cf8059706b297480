"""Whole societies of LLM agents who play a game or read their neighbours."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from doxasim.llm import societies
from doxasim.llm.agents import Setting
from doxasim.llm.answering import situations, tables
from doxasim.llm.answering.situations import Answer, Feed, Round, Terms
from doxasim.llm.answering.tables import Sheets
from doxasim.llm.calls import Conversation, together
from doxasim.llm.personas import Personas
from doxasim.llm.replies import Probe
from doxasim.llm.societies import Meeting
from doxasim.netgen import Network
from doxasim.records import panels
from doxasim.records.debates import UNKNOWN
from doxasim.records.ties import Ties
from doxasim.society.events import COMMITTED
from doxasim.society.scenario import Scenario


class Start(NamedTuple):
    """One run's society. Each array has an opinion's index, or `UNKNOWN`, or a persona for each agent."""

    repeat: int
    network: Network | None
    names: list[str]
    opinions: NDArray
    committed: NDArray
    persona: NDArray

    @classmethod
    def of(cls, scenario: Scenario, personas: Personas, seed: int, repeat: int) -> "Start":
        rng = np.random.default_rng([seed, repeat])
        network, _, opinions, kind = scenario.realise(rng)
        committed = np.where(kind is not None and kind >= COMMITTED, opinions.astype(int), UNKNOWN)
        opinions = np.where(scenario.blank, UNKNOWN, opinions.astype(int))
        names = range(scenario.agents) if scenario.agent_names is None else scenario.agent_names
        return cls(repeat, network, list(map(str, names)), opinions, committed, personas.deal(scenario.agents, rng))

    def sheets(self, terms: Terms, setting: Setting, **roles: NDArray) -> Sheets:
        agents = tables.agents(self.names, self.persona, terms, committed=self.committed, **roles)
        return Sheets(setting.own(f"run{self.repeat}"), {"repeat": self.repeat} | setting.conditions, agents)


def game(start: Start, sweeps: int, terms: Terms, setting: Setting) -> Conversation[Sheets]:
    """In each meeting a random agent meets a neighbour. Nobody remembers a meeting that failed."""
    agents, labels = len(start.names), terms.scale.labels
    sheets = start.sheets(terms, setting, start=np.where(start.committed == UNKNOWN, start.opinions, UNKNOWN))
    if start.network is not None:
        sheets.edges.append(tables.edges(start.network.ties(), start.names))
    met = [((x, x),) * terms.memory if x != UNKNOWN else () for x in start.opinions.tolist()]

    def speak(name: str, agent: int) -> Conversation[Answer]:
        if (fixed := int(start.committed[agent])) != UNKNOWN:
            return Answer(fixed, Probe(np.eye(len(labels))[fixed], np.nan), [])
        situation = Round(int(start.persona[agent]), met[agent])
        return (yield from situations.ask(f"{name}/{agent}", name, situation, terms, setting))

    def meet(step: int, pair: tuple[int, int]) -> Conversation[tuple[tables.Row | None, tables.Row]]:
        name, cell = f"run{start.repeat}/{step}", situations.cell_of(Round(0, met[pair[0]]), terms.scale)
        answers = yield from together(speak(name, agent) for agent in pair)
        said, heard = (answer.opinion for answer in answers)
        transcript = situations.transcript(setting.own(name), cell, "agreed" if said == heard else "disagreed", answers)
        if said is None or heard is None:
            return None, transcript
        for agent, latest in zip(pair, [(said, heard), (heard, said)], strict=True):
            met[agent] = (*met[agent], latest)[-terms.memory :]
        who = {"step": step, "agent": start.names[pair[0]], "partner": start.names[pair[1]]}
        return who | {"opinion": labels[said], "partner_opinion": labels[heard]}, transcript

    def play(sweep: int) -> Conversation[None]:
        turns = _pairs(start.network, agents, sweep, setting.rng(f"run{start.repeat}/{sweep}"))
        held: dict[Meeting, tuple[tables.Row | None, tables.Row]] = {}
        for wave in societies.waves(turns, start.network, agents, aware=False):
            results = yield from together(meet(turn.sweep, (turn.agent, turn.other)) for turn in wave)
            held.update(zip(wave, results, strict=True))
        sheets.rows += [row for turn in turns if (row := held[turn][0])]
        sheets.transcripts += [held[turn][1] for turn in turns]

    yield from societies.by_sweeps(map(play, range(sweeps)))
    return sheets


def _pairs(network: Network | None, agents: int, sweep: int, rng: np.random.Generator) -> list[Meeting]:
    """A game's sweep. Each meeting has its step where a debate has its sweep."""
    known = (
        (agent, societies.neighbours(network, agents, agent)) for agent in rng.integers(agents, size=agents).tolist()
    )
    steps = enumerate(known, start=sweep * agents)
    return [Meeting(step, agent, int(rng.choice(others))) for step, (agent, others) in steps if len(others)]


def view(
    start: Start, sweeps: int, reads: int | None, unfollow: bool, terms: Terms, setting: Setting
) -> Conversation[Sheets]:
    """An agent whose answer fails misses that sweep, and keeps its opinion."""
    scale, sheets, run = terms.scale, start.sheets(terms, setting), f"run{start.repeat}"
    own: list[tuple[int, ...]] = [(opinion,) for opinion in start.opinions.tolist()]
    free = np.flatnonzero(start.committed == UNKNOWN).tolist()
    sheets.rows += [_row(0, name, scale.labels[x]) for name, (x,) in zip(start.names, own, strict=True)]
    ties = None if start.network is None else start.network.ties()
    # Otherwise the edges say what each agent was shown.
    lists_heard = reads or tables.is_weighted(ties)
    if ties is not None:
        ties = ties.one_way() if unfollow else ties
        sheets.edges.append(tables.edges(ties, start.names).assign(**{"sweep": 0} if unfollow else {}))

    def play(sweep: int) -> Conversation[None]:
        nonlocal ties
        now, of_ties = np.array([answers[-1] for answers in own]), list[tables.Row]()
        if ties is not None and unfollow:
            ties, of_ties = yield from _rewired(f"{run}/{sweep}", ties, now, start.persona, terms, setting)
        heard = feeds_along(ties, now, scale.size, reads, setting.rng(f"{run}/{sweep}/reads"))
        feeds = {agent: Feed(int(start.persona[agent]), own[agent], tuple(heard[agent].tolist())) for agent in free}
        names = {agent: f"{run}/{sweep}/{agent}" for agent in free}
        answers = yield from together(situations.ask(names[x], names[x], feeds[x], terms, setting) for x in free)

        sheets.transcripts += of_ties
        if ties is not None and unfollow:
            sheets.edges.append(tables.edges(ties, start.names).assign(sweep=sweep))
        given = dict(zip(free, answers, strict=True))
        for agent, name in enumerate(start.names):
            if agent not in given:
                sheets.rows.append(_row(sweep, name, scale.labels[now[agent]]))
                continue
            sheets.transcripts.append(transcript_of(setting.own(names[agent]), feeds[agent], given[agent], terms))
            if (opinion := given[agent].opinion) is not None:
                shown = tables.by_opinion("heard", scale, feeds[agent].heard) if lists_heard else {}
                sheets.rows.append(
                    _row(sweep, name, scale.labels[opinion]) | tables.chances(scale, given[agent]) | shown
                )
                own[agent] = (*own[agent], opinion)[-max(terms.memory, 1) :]

    yield from societies.by_sweeps(map(play, range(1, sweeps + 1)))
    # A run's sweeps have no gaps, so it ends before any in which every answer failed.
    answered = {row["sweep"] for row in sheets.rows}
    end = min(set(range(sweeps + 2)) - answered)
    sheets.rows = [row for row in sheets.rows if row["sweep"] < end]
    sheets.edges = sheets.edges[:end]
    return sheets


def transcript_of(meeting: str, feed: Feed, answer: Answer, terms: Terms) -> tables.Row:
    if answer.opinion == feed.own[-1]:
        result = "kept its opinion"
    elif answer.opinion is not None and feed.heard[answer.opinion]:
        result = "took an opinion that it heard"
    else:
        result = "took an opinion that it did not hear"
    return situations.transcript(meeting, situations.cell_of(feed, terms.scale), result, [answer])


def _row(sweep: int, agent: str, opinion: str) -> tables.Row:
    return {"sweep": sweep, "agent": agent, "opinion": opinion}


def feeds_along(ties: Ties | None, now: NDArray, size: int, reads: int | None, rng: np.random.Generator) -> NDArray:
    """The counts that each agent is shown, by (agent, opinion)."""
    heard = panels.heard_along(now, ties, size).round().astype(int)
    if reads:
        for agent in np.flatnonzero(heard.sum(axis=1) > reads):
            heard[agent] = rng.multivariate_hypergeometric(heard[agent], reads)
    return heard


def _rewired(
    name: str, ties: Ties, now: NDArray, persona: Sequence[int] | NDArray, terms: Terms, setting: Setting
) -> Conversation[tuple[Ties, list[tables.Row]]]:
    """Each listener decides on each of its speakers, and replaces a dropped one by a stranger drawn at random."""
    pairs = list(zip(ties.speaker.tolist(), ties.listener.tolist(), strict=True))
    names = [f"{name}/{listener}/follows{speaker}" for speaker, listener in pairs]
    answers = yield from together(
        situations.ask_to_keep(own, int(persona[listener]), now[listener], now[speaker], terms, setting)
        for own, (speaker, listener) in zip(names, pairs, strict=True)
    )
    rng, speakers, transcripts = setting.rng(f"{name}/strangers"), ties.speaker.copy(), []
    for tie, ((speaker, listener), answer) in enumerate(zip(pairs, answers, strict=True)):
        cell = f"holds {terms.scale.labels[now[listener]]}, follows {terms.scale.labels[now[speaker]]}"
        result = "unfollowed" if answer.opinion else "went on following"
        transcripts.append(situations.transcript(setting.own(names[tie]), cell, result, [answer]))
        if answer.opinion:
            mine = ties.listener == listener
            strangers = np.setdiff1d(np.arange(len(now)), [listener, *ties.speaker[mine], *speakers[mine]])
            speakers[tie] = rng.choice(strangers) if len(strangers) else speaker
    return ties._replace(speaker=speakers), transcripts
