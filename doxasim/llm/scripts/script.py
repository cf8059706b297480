"""A *script* says how LLM agents hold one meeting of a protocol, and how such meetings are named and recorded."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, ClassVar

import numpy as np
from numpy.typing import NDArray

from doxasim.errors import InputError, require_count
from doxasim.llm import assembly
from doxasim.llm.agents import Setting
from doxasim.llm.calls import Conversation
from doxasim.llm.meetings import Meeting, Party, Played, Situation
from doxasim.llm.personas import Personas
from doxasim.llm.prompts import TOPICS, Topic
from doxasim.llm.trials import Findings
from doxasim.protocols import Protocol
from doxasim.records.answers import UNKNOWN
from doxasim.records.dyads import TopicPrior
from doxasim.records.ties import Ties
from doxasim.scales.scale import Scale

Rewiring = Conversation[tuple[Ties, list[Meeting]]]
"""A conversation that gives the new ties, and the questions that were asked about the old ones."""


@dataclass(frozen=True)
class Script(ABC):
    """How LLM agents hold a meeting. Its call names and random draws must never change, or resuming breaks."""

    protocol: Protocol
    scale: Scale
    topics: tuple[Topic, ...]
    personas: Personas
    memory: int
    """How many of its last meetings an agent is shown."""
    rounds: int
    aware: bool
    unfollow: bool

    options: ClassVar[tuple[str, ...]] = ()
    """Which of `memory`, `rounds`, `aware` and `unfollow` have a meaning for it."""
    usual_topic: ClassVar[Topic] = TOPICS["theseus"]
    usual_scale: ClassVar[Scale | None] = None
    """Its default scale, if that is not the protocol's."""
    usual_sweeps: ClassVar[int] = 30
    first_sweep: ClassVar[int] = 0
    """The number of a run's first sweep in the names of its calls."""
    writes_messages: ClassVar[bool] = True
    writes_tables: ClassVar[bool] = False
    batch: ClassVar[str] = "situations"
    """The name of a run of meetings that belong to no society."""

    @property
    def topic(self) -> Topic:
        return self.topics[0]

    @property
    def shows_neighbours(self) -> bool:
        """Whether a caller is told how many of its neighbours hold each opinion."""
        return self.aware or self.protocol.seats == 1

    @property
    def has_table(self) -> bool:
        """Whether each answer depends only on the agent's persona, its past and the neighbours that it reads."""
        return False

    @abstractmethod
    def hold(self, meeting: Meeting, setting: Setting) -> Conversation[Meeting]:
        """Have the agents hold the meeting, and fill in what came of it."""

    @abstractmethod
    def check(self, setting: Setting) -> Conversation[Findings]:
        """Try on a few calls whether the model can take part in such meetings."""

    @abstractmethod
    def example(self) -> Situation:
        """Return a situation whose meeting can cost as much as any."""

    @abstractmethod
    def conditions(self) -> dict[str, Any]:
        """Return the conditions that every run of such meetings states."""

    def design(self, collection: dict[str, Any]) -> dict[str, Any]:
        """Return what may not change within a folder, given the keys that say which meetings are collected."""
        scale = {} if self.scale == self.protocol.usual.scale else {"scale": self.scale.to_json()}
        return collection | {"topics": self.topics, "rounds": self.rounds} | scale | self.personas.design

    def record(self, played: Sequence[Played], priors: Sequence[TopicPrior] = ()) -> assembly.Recorded:
        """Make the data of these runs."""
        return assembly.recorded(self.protocol, self.scale, played)

    def deal_personas(self, agents: int, rng: np.random.Generator, seed_of_run: int) -> NDArray:
        """Assign each agent a persona. A script draws either from `rng` or from the seed `seed_of_run`."""
        return self.personas.deal(agents, rng)

    def seated(self, groups: list[tuple[int, ...]], rng: np.random.Generator) -> list[tuple[int, ...]]:
        """Put the agents of a sweep's meetings into their seats. Each group begins with its caller."""
        return groups

    def rewire(self, name: str, ties: Ties, parties: Sequence[Party], setting: Setting) -> Rewiring:
        """Ask the agents which ties they keep. Only a script that has the option `unfollow` can."""
        raise NotImplementedError

    def name(self, situation: Situation) -> str:
        """Return the prefix of the call ids of a standalone meeting in this situation."""
        has_personas = self.personas and UNKNOWN not in situation.personas
        return f"{situation.opinions}{situation.personas if has_personas else ''}"

    def spread(self, number: int, seed: int) -> list[Situation]:
        """Draw up to `number` distinct situations, from unanimous to mixed. A larger number extends the list."""
        drawn = []
        for index in range(number):
            rng = np.random.default_rng([seed, index])
            shares = rng.dirichlet(np.full(self.scale.size, rng.choice([0.2, 0.6, 2.0])))
            drawn.append(self._drawn(index, shares, rng))
        return list(dict.fromkeys(drawn))

    def _drawn(self, index: int, shares: NDArray, rng: np.random.Generator) -> Situation:
        """Draw situation number `index` of `spread`, from a population with these shares of each opinion."""
        opinions = rng.choice(self.scale.size, self.protocol.seats, p=shares).tolist()
        heard = tuple(rng.multinomial(4, shares).tolist()) if self.aware else None
        personas = rng.integers(self.personas.size, size=len(opinions))
        return Situation(tuple(map(Party, opinions)), heard).with_personas(personas)

    def for_each_persona(self, situation: Situation) -> list[Situation]:
        """Return the situation once for each persona, which takes all of its seats."""
        return [situation.with_personas([persona] * len(situation.parties)) for persona in range(self.personas.size)]

    def label(self, situation: Situation) -> str:
        """Encode a situation as its persona numbers, a `|`, and the text that `read` takes, with numeric values."""
        heard = "" if situation.heard is None else f":{','.join(map(str, situation.heard))}"
        return f"{','.join(map(str, situation.personas))}|{self._written(situation)}{heard}"

    def from_label(self, label: str) -> Situation:
        """Return the situation that `label` wrote."""
        personas, text = label.split("|")
        by_value = replace(self, scale=replace(self.scale, words=()))
        return by_value.read(text).with_personas(map(int, personas.split(",")))

    def _written(self, situation: Situation) -> str:
        """Write the parties of a situation as `_parties` reads them."""
        return ",".join(str(self.scale.values[opinion]) for opinion in situation.opinions)

    def read(self, text: str) -> Situation:
        """Read a user's situation, such as "2,5" or, with the number of neighbours at each opinion, "2,5:1,0,3"."""
        listed, _, counted = text.rpartition(":") if self.shows_neighbours else (text, "", "")
        counts = [count.strip() for count in counted.split(",")] if self.shows_neighbours else None
        is_counted = counts is None or (len(counts) == self.scale.size and all(map(str.isdecimal, counts)))
        opinion = partial(self.scale.index_of, what=f"An opinion of the situation {text[:60]!r}")
        if not (is_counted and (parties := self._parties(listed, opinion))):
            heard = f", then a colon, and then how many neighbours hold each of {self.scale}" * self.shows_neighbours
            raise InputError(f"A situation is {self._form()}{heard}. It cannot be {text[:60]!r}.")
        if counts is None:
            return Situation(parties)
        return Situation(parties, tuple(require_count("A count of neighbours", int(x), 0, 10**6) for x in counts))

    def _form(self) -> str:
        """Say in words how a user writes the parties of a situation."""
        return f"the opinions of {', '.join(self.protocol.roles)}"

    def _parties(self, listed: str, opinion: Callable[[str], int]) -> tuple[Party, ...]:
        """Read the parties of a user's situation, or return none if the text does not have their form."""
        words = listed.split(",")
        return tuple(Party(opinion(word)) for word in words) if len(words) == self.protocol.seats else ()
