"""The table [question] of a study: how its agents meet, their society, and the outcome that is asked for."""

from collections.abc import Mapping
from dataclasses import dataclass, fields, replace
from typing import Any, NamedTuple

from doxasim import protocols
from doxasim.errors import InputError
from doxasim.forecast.options import WhatIf
from doxasim.llm import prompts, scales
from doxasim.llm.answering.situations import Terms
from doxasim.llm.personas import Personas
from doxasim.loop.cells import Meeting
from doxasim.loop.question import FINAL_SHARE, TIPPING, Question
from doxasim.notices import Notice
from doxasim.society.options import SocietyOptions
from doxasim.society.scenario import Scenario
from doxasim.society.traits import Traits

_OF_ANSWERS = ("choices", "memory", "personas", "committed", "committed_opinion", "committed_on")


class Society(NamedTuple):
    meeting: Meeting
    real: Scenario
    """As the LLM agents are run."""
    simulated: Scenario
    notices: list[Notice]


@dataclass(frozen=True)
class Asked:
    society: SocietyOptions
    outcome: str = "final_mean"
    opinion: int | str | None = None
    sweeps: int = 30
    protocol: str = protocols.MUTUAL.name
    aware: bool = False
    rounds: int = 5
    topic: str = "theseus"
    statement: str | None = None
    negation: str | None = None
    framing: str = "plain"
    choices: scales.Words = None
    memory: int | None = None
    personas: Any = None
    committed: float | None = None
    committed_opinion: int | str | None = None
    committed_on: str = "random"

    @classmethod
    def of(cls, given: Mapping[str, Any]) -> "Asked":
        own = {field.name: given[field.name] for field in fields(cls) if field.name in given}
        asked = cls(SocietyOptions(**{key: value for key, value in given.items() if key not in own}), **own)
        if not asked.answers and (misplaced := [key for key in _OF_ANSWERS if key in given]):
            raise InputError(f"{misplaced[0]} is for the game and view protocols.")
        if asked.answers and (misplaced := [key for key in ("aware", "rounds") if key in given]):
            raise InputError(f"{misplaced[0]} is not for the {asked.protocol} protocol.")
        if asked.outcome == TIPPING and (asked.committed_opinion is None or asked.committed is not None):
            raise InputError(f"{TIPPING} needs a game or view with committed_opinion, and finds the share itself.")
        return asked

    @property
    def answers(self) -> bool:
        """Whether its agents only answer questions."""
        return self.protocol in (protocols.GAME.name, protocols.VIEW.name)

    def made(self, agents: int | None = None) -> Society:
        """With another number of `agents`, if that is given."""
        protocol, society = protocols.named(self.protocol), replace(self.society, agents=agents or self.society.agents)
        topic = prompts.framed(prompts.topic(self.topic, self.statement, self.negation), self.framing)
        if not self.answers:
            scenario, notices = scales.of_debaters(protocol, society, None)
            meeting = Meeting(protocol, topic, self.aware, self.rounds, own_scale=scenario.scale)
            return Society(meeting, scenario, scenario, notices)

        scale = scales.chosen(protocol, society.scale, self.choices)
        scenario, notices = scales.of_answerers(protocol, society, scale)
        share = 0 if self.outcome == TIPPING else self.committed
        scenario = WhatIf(False, (), share, self.committed_opinion, self.committed_on).applied_to(scenario)
        personas = Personas.read(self.personas, scenario.agents, scenario.agent_names)
        topic = prompts.of_game(self.statement) if protocol.is_game else topic
        usual_memory = 5 if protocol.is_game else 1
        terms = Terms.of(protocol, topic, scale, usual_memory if self.memory is None else self.memory, personas)
        traits = Traits(personas.traits, personas.table.rows, personas.table.resampled) if protocol.reads else None
        simulated = replace(scenario, traits=traits)
        return Society(Meeting(protocol, topic, False, 1, terms), scenario, simulated, notices)

    def question(self, society: Society, seed: int) -> Question:
        opinion = self.committed_opinion if self.opinion is None else self.opinion
        if self.outcome == FINAL_SHARE and opinion is None:
            raise InputError(f"{FINAL_SHARE} needs the key opinion, which says whose share it is.")
        index = -1 if opinion is None else society.real.scale.index_of(opinion, "The opinion")
        return Question(society.simulated, self.sweeps, self.outcome, society.meeting.protocol, seed, index)
