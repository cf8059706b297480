"""Who meets whom, and what they believe at the start."""

from dataclasses import asdict, dataclass
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from doxasim.errors import InputError, require_choice, require_count, require_memory, require_share
from doxasim.netgen import Homophily, Network, RandomGraph
from doxasim.records import files
from doxasim.records.debates import DebateRun
from doxasim.records.scale import LEVELS, TOP

COMMITTED = 128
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
        require_share("minority", self.minority)


@dataclass(frozen=True)
class Committed:
    """Agents that hold one opinion throughout. They still argue, and others answer them."""

    share: float
    opinion: int
    """Counted from the low end of the scale."""
    placement: str = "random"

    def __post_init__(self) -> None:
        require_choice("placement", self.placement, ("random", "hubs"))
        require_share("The committed share", self.share)


class Society(NamedTuple):
    network: Network | None
    group: NDArray[np.uint8]
    opinions: NDArray[np.uint8]
    kind: NDArray[np.uint8] | None = None
    """Which of several fits each agent follows, plus `COMMITTED` if it never moves."""


@dataclass(frozen=True)
class Scenario:
    """Without `shares` or `opinions`, the majority starts at the top and the minority at 0, or the reverse."""

    population: Mixed | Homophily | RandomGraph | Network
    reverse: bool = False
    shares: tuple[float, ...] | None = None
    """The share of each start opinion, dealt out at random."""
    opinions: NDArray | None = None
    """Each agent's start opinion."""
    levels: int = LEVELS
    committed: Committed | None = None
    mix: tuple[float, ...] = ()
    """The share of agents that follow each of several fits, dealt out at random."""
    names: NDArray | None = None
    """The agents' names, where the population has none of its own."""

    def __post_init__(self) -> None:
        if self.shares is not None and not (len(self.shares) == self.levels and _are_shares(self.shares)):
            raise InputError(f"The start needs {self.levels} shares or counts, none negative, one for each opinion.")
        if self.reverse and (self.shares is not None or self.opinions is not None):
            raise InputError("--reverse swaps the two camps, so it cannot go with another start.")
        if self.mix and not (len(self.mix) < COMMITTED and _are_shares(self.mix)):
            raise InputError(f"A mix needs shares that are not negative, for fewer than {COMMITTED} fits.")
        if self.committed and self.committed.placement == "hubs" and isinstance(self.population, Mixed):
            raise InputError("A fully mixed population has no hubs. Give --homophily or --network.")

    @classmethod
    def of(cls, run: DebateRun) -> "Scenario":
        """The scenario of a real run."""
        stated, start = run.conditions, run.shares[0]
        if run.graph is not None:
            (sources, targets), group, opinions = run.graph
            return cls(Network.from_edges(sources, targets, group), opinions=opinions)
        if "homophily" not in stated:
            return cls(Mixed(stated["agents"]), shares=tuple(start))
        network = Homophily(stated["agents"], stated["links"], stated["minority"], stated["homophily"])
        # Discussants' opinions show the start only roughly, so a stated `reverse` is trusted over them.
        if "reverse" in stated:
            return cls(network, stated["reverse"])
        if start[0] + start[TOP] > 0.9 and abs(min(start[0], start[TOP]) - stated["minority"]) < 0.1:
            return cls(network, reverse=bool(start[0] > start[TOP]))
        return cls(network, shares=tuple(start))

    @property
    def agents(self) -> int:
        return self.population.agents

    @property
    def agent_names(self) -> NDArray | None:
        return self.population.names if isinstance(self.population, Network) else self.names

    def realise(self, rng: np.random.Generator) -> Society:
        """One draw's society. A recipe gives each draw a network of its own."""
        population, network = self.population, None
        if isinstance(population, Mixed):
            group = (np.arange(self.agents) < round(population.minority * self.agents)).astype(np.uint8)
        else:
            network = population if isinstance(population, Network) else population.generate(rng)
            group = network.group
        if self.opinions is not None:
            opinions = self.opinions.astype(np.uint8)
        elif self.shares is not None:
            opinions = _deal(self.shares, self.agents, rng)
        else:
            opinions = (group if self.reverse else 1 - group) * np.uint8(self.levels - 1)
        if not (self.mix or self.committed):
            return Society(network, group, opinions)

        # Each what-if has a stream of its own, so it leaves the others' chance as it was.
        mixing, placing = rng.spawn(2)
        kind = _deal(self.mix or (1,), self.agents, mixing)
        if self.committed:
            ranked = placing.permutation(self.agents)
            if network is not None and self.committed.placement == "hubs":
                ranked = ranked[np.argsort(-network.degree[ranked], kind="stable")]
            chosen = ranked[: round(self.committed.share * self.agents)]
            kind[chosen] += COMMITTED
            opinions[chosen] = self.committed.opinion
        return Society(network, group, opinions, kind)

    def describe(self) -> dict[str, Any]:
        population = self.population
        if isinstance(population, Network):
            stated = {"network": "given", "agents": self.agents, "minority": float(population.group.mean())}
        else:
            names: dict[type, str] = {Mixed: "mixed", Homophily: "BA-homophily"}
            stated = asdict(population)
            stated["network"] = names.get(type(population)) or stated.pop("family")
        stated["levels"] = self.levels
        shares = self.shares if self.opinions is None else np.bincount(self.opinions, minlength=self.levels).tolist()
        if shares is None:
            return stated | {"reverse": self.reverse}
        return stated | {"start_shares": [round(share / sum(shares), 4) for share in shares]}

    @property
    def fingerprint(self) -> str:
        arrays = [] if self.opinions is None else [self.opinions]
        if isinstance(given := self.population, Network):
            arrays += [given.offsets, given.neighbours, given.group]
        return files.fingerprint(repr((self.describe(), self.levels, self.committed, self.mix)), *arrays)


def _are_shares(values: tuple[float, ...]) -> bool:
    return min(values) >= 0 and 0 < sum(values) < np.inf


def _deal(shares: tuple[float, ...], agents: int, rng: np.random.Generator) -> NDArray[np.uint8]:
    bounds = np.round(np.cumsum(shares) / sum(shares) * agents).astype(int)
    return rng.permutation(np.repeat(np.arange(len(shares), dtype=np.uint8), np.diff(bounds, prepend=0)))
