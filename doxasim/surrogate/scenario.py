"""Who meets whom, and what they believe at the start."""

from dataclasses import asdict, dataclass
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from doxasim.errors import InputError, require_count, require_memory
from doxasim.netgen import Homophily, Network
from doxasim.records.debates import DebateRun
from doxasim.records.scale import LEVELS, TOP

_BYTES_PER_MIXED_AGENT = 24


@dataclass(frozen=True)
class Mixed:
    """A population in which anyone may meet anyone, and which needs no edges."""

    agents: int
    minority: float = 0.0

    def __post_init__(self) -> None:
        agents = require_count("agents", self.agents, least=2, most=10**18)
        require_memory(f"A population of {agents:,} agents", agents * _BYTES_PER_MIXED_AGENT)
        object.__setattr__(self, "agents", require_count("agents", agents, least=2, most=2**30))
        if not 0 <= self.minority <= 1:
            raise InputError(f"minority must be a number from 0 to 1, not {self.minority}.")


class Society(NamedTuple):
    network: Network | None
    group: NDArray[np.uint8]
    opinions: NDArray[np.uint8]


@dataclass(frozen=True)
class Scenario:
    """Without `shares`, the majority starts at 6 and the minority at 0, or the reverse."""

    population: Mixed | Homophily | Network
    reverse: bool = False
    shares: tuple[float, ...] | None = None
    """The share of each start opinion, dealt out at random."""

    def __post_init__(self) -> None:
        if self.shares is None:
            return
        if len(self.shares) != LEVELS or not (min(self.shares) >= 0 and 0 < sum(self.shares) < np.inf):
            raise InputError(f"The start needs {LEVELS} shares or counts, none negative, for opinions 0 to {TOP}.")
        if self.reverse:
            raise InputError("--reverse swaps the two camps, so it cannot go with start shares.")

    @classmethod
    def of(cls, run: DebateRun) -> "Scenario":
        """The scenario of a real run."""
        stated, start = run.conditions, run.shares[0]
        network: Network | Homophily
        if run.graph is not None and "homophily" not in stated:
            network = Network.from_edges(run.graph.edges[0], run.graph.edges[1], run.graph.group)
        elif "homophily" in stated:
            network = Homophily(stated["agents"], stated["links"], stated["minority"], stated["homophily"])
        else:
            return cls(Mixed(stated["agents"]), shares=tuple(start))
        # Discussants' opinions show the start only roughly, so a stated `reverse` is trusted over them.
        if "reverse" in stated:
            return cls(network, stated["reverse"])
        if start[0] + start[TOP] > 0.9 and abs(min(start[0], start[TOP]) - stated["minority"]) < 0.1:
            return cls(network, reverse=bool(start[0] > start[TOP]))
        return cls(network, shares=tuple(start))

    @property
    def agents(self) -> int:
        return self.population.agents

    def realise(self, rng: np.random.Generator) -> Society:
        """One draw's society. A recipe gives each draw a network of its own."""
        population = self.population
        if isinstance(population, Mixed):
            network = None
            group = (np.arange(self.agents) < round(population.minority * self.agents)).astype(np.uint8)
        else:
            network = population.generate(rng) if isinstance(population, Homophily) else population
            group = network.group
        if self.shares is None:
            return Society(network, group, (group if self.reverse else 1 - group) * np.uint8(TOP))
        bounds = np.round(np.cumsum(self.shares) / sum(self.shares) * self.agents).astype(int)
        opinions = np.repeat(np.arange(LEVELS, dtype=np.uint8), np.diff(bounds, prepend=0))
        return Society(network, group, rng.permutation(opinions))

    def describe(self) -> dict[str, Any]:
        population = self.population
        if isinstance(population, Network):
            stated = {"network": "given", "agents": self.agents, "minority": float(population.group.mean())}
        else:
            stated = {"network": "mixed" if isinstance(population, Mixed) else "BA-homophily", **asdict(population)}
        if self.shares is None:
            return stated | {"reverse": self.reverse}
        return stated | {"start_shares": [round(share / sum(self.shares), 4) for share in self.shares]}
