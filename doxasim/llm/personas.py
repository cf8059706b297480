"""Who the LLM agents are told that they are. Each row of a table is a persona."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Self

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from doxasim.errors import InputError
from doxasim.llm.agents import Agent
from doxasim.society import traits
from doxasim.society.scenario import Scenario
from doxasim.society.traits import Traits

_DESCRIPTION = "description"
# The table of a run's agents has these columns beside the traits.
_RESERVED = ("run", "agent", "start", "committed")


@dataclass(frozen=True)
class Personas:
    """A table of the personas that LLM agents are given. It is false if the user gave none."""

    table: Traits

    @classmethod
    def read(cls, source: Any, agents: int = 0, names: NDArray | None = None) -> Self:
        """Read a table of personas. Without one, agents are told nothing, and without `agents`, rows are drawn."""
        if source is None:
            return cls(Traits.from_table(pd.DataFrame(index=[0]), resampled=True))
        table = traits.read(source, agents, names)
        if table.personas.columns.empty:
            raise InputError(f"The personas need a column {_DESCRIPTION}, or traits, beside their names.")
        if taken := [name for name in _RESERVED if name in table.personas]:
            raise InputError(f"A trait of the personas cannot be called {taken[0]}. Rename that column.")
        return cls(table)

    def __bool__(self) -> bool:
        return not self.table.personas.columns.empty

    @property
    def size(self) -> int:
        return len(self.table.personas)

    @property
    def design(self) -> dict[str, str]:
        """The table's fingerprint as an entry of the collection's stored design, or nothing without personas."""
        return {"personas": self.table.fingerprint} if self else {}

    @property
    def traits(self) -> pd.DataFrame:
        """The columns by which a fit tells personas apart. The description is one only if there is no other."""
        known = self.table.personas
        return known.drop(columns=_DESCRIPTION, errors="ignore") if len(known.columns) > 1 else known

    def traits_of(self, personas: Sequence[int] | NDArray) -> pd.DataFrame:
        """Return the traits of agents who have these personas, one row for each."""
        return self.traits.iloc[personas].reset_index(drop=True)

    def dealt_in(self, scenario: Scenario) -> Scenario:
        """Return the scenario with these personas as its agents' traits."""
        return replace(scenario, traits=replace(self.table, personas=self.traits))

    def deal(self, agents: int, rng: np.random.Generator) -> NDArray:
        """Assign a persona to each of `agents` agents, and return their row numbers."""
        return self.table.deal(agents, rng)

    def introduce(self, agent: Agent, persona: int) -> Agent:
        """Put the persona's description, or else its traits, at the start of the agent's system message."""
        row = {trait: value for trait, value in self._rows[persona].items() if value}
        listed = "; ".join(f"{trait.replace('_', ' ')}: {value}" for trait, value in row.items())
        text = row.get(_DESCRIPTION) or (listed and agent.prompt("traits", traits=listed))
        agent.system = "\n".join(filter(None, [text, agent.system]))
        return agent

    @cached_property
    def _rows(self) -> list[dict[str, str]]:
        return self.table.personas.to_dict("records") or [{}]
