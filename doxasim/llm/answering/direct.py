"""Situations that are asked directly. Each is an agent of a *scripted* run, who is given its past and answers once."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from doxasim.llm.agents import Setting
from doxasim.llm.answering import choosing, runs, situations, tables
from doxasim.llm.answering.situations import Answer, Feed, Round, Situation, Terms
from doxasim.llm.answering.tables import Sheets
from doxasim.llm.calls import Conversation
from doxasim.records.debates import UNKNOWN
from doxasim.records.societies import SCRIPTED


class Asked(NamedTuple):
    name: str
    situation: Situation
    setting: Setting
    answer: Answer


def ask(repeat: int, situation: Situation, terms: Terms, setting: Setting) -> Conversation[Asked]:
    name = f"{tuple(situation)}/{repeat}"
    return Asked(
        setting.own(name), situation, setting, (yield from situations.ask(name, name, situation, terms, setting))
    )


def sheets(done: Sequence[Asked], terms: Terms, settings: Sequence[Setting]) -> list[Sheets]:
    """One run for each wording."""
    by_wording = [[one for one in done if one.setting is setting] for setting in settings]
    return [(_game if isinstance(own[0].situation, Round) else _view)(own, terms) for own in by_wording if own]


def _begun(done: Sequence[Asked], terms: Terms, voices: Sequence[str] = ()) -> tuple[Sheets, list[tuple[str, Asked]]]:
    """The run without rows, and the agents who answered. Each of `voices` is an agent who always says one opinion."""
    answered = [
        (f"{number} {choosing.name_of(one.situation, terms.scale)}", one)
        for number, one in enumerate(done)
        if one.answer.opinion is not None
    ]
    persona = np.array([one.situation.persona for _, one in answered] + [0] * len(voices), dtype=int)
    committed = np.array([UNKNOWN] * len(answered) + list(range(len(voices))), dtype=int)
    agents = tables.agents([*(name for name, _ in answered), *voices], persona, terms, committed=committed)
    setting = done[0].setting
    return Sheets(setting.own("situations"), {SCRIPTED: True} | setting.conditions, agents), answered


def _game(done: Sequence[Asked], terms: Terms) -> Sheets:
    labels = terms.scale.labels
    voices = [f"says {label}" for label in labels]
    made, answered = _begun(done, terms, voices)
    for one in done:
        kept = (
            isinstance(one.situation, Round)
            and one.situation.met[-1:]
            and one.situation.met[-1][0] == one.answer.opinion
        )
        result = "repeated its last choice" if kept else "made a new choice"
        cell = situations.cell_of(one.situation, terms.scale)
        made.transcripts.append(situations.transcript(one.name, cell, result, [one.answer]))
    for name, (_, situation, _, answer) in answered:
        assert isinstance(situation, Round)
        assert answer.opinion is not None
        for said, heard in [*situation.met, (answer.opinion, answer.opinion)]:
            who = {"step": len(made.rows), "agent": name, "partner": voices[heard]}
            made.rows.append(who | {"opinion": labels[said], "partner_opinion": labels[heard]})
        made.rows[-1] |= tables.chances(terms.scale, answer)
    return made


def _view(done: Sequence[Asked], terms: Terms) -> Sheets:
    scale = terms.scale
    made, answered = _begun(done, terms)
    for one in done:
        assert isinstance(one.situation, Feed)
        made.transcripts.append(runs.transcript_of(one.name, one.situation, one.answer, terms))
    for name, (_, feed, _, answer) in answered:
        assert isinstance(feed, Feed)
        assert answer.opinion is not None
        for sweep, opinion in enumerate([*feed.own, answer.opinion]):
            made.rows.append({"sweep": sweep, "agent": name, "opinion": scale.labels[opinion]})
        made.rows[-1] |= tables.chances(scale, answer) | tables.by_opinion("heard", scale, feed.heard)
    return made
