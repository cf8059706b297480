"""Runs a society whose answers come from a table that is filled in when a situation first comes up.

An LLM whose prompts take finitely many forms is such a table, and the society is then distributed exactly as its real
one. Each agent answers by itself here: from its persona, its past and any neighbours that it reads.
"""

import math
from collections.abc import Generator, Iterator
from typing import NamedTuple, TypeVar

import numpy as np
from numpy.typing import NDArray

from doxasim.libraries import sparse
from doxasim.protocols import Protocol
from doxasim.records.answers import UNKNOWN
from doxasim.scales.grid import Grid
from doxasim.society import feeds
from doxasim.society.scenario import Scenario
from doxasim.surrogate import turns
from doxasim.surrogate.batches import Batch
from doxasim.surrogate.general import waves
from doxasim.surrogate.links import Links

T = TypeVar("T")
_NO_LINKS = Links(np.empty(0, np.int32), np.empty(0, np.int32), np.empty(0, np.float32))


class Shown(NamedTuple):
    """All that some agents are shown when they answer. The first axis of each array is the agent."""

    persona: NDArray
    past: NDArray
    """(agent, meeting, speaker): the oldest meeting first, and the agent's own answer first in each. A meeting that has
    not taken place is `UNKNOWN`."""
    heard: NDArray
    """(agent, opinion): the neighbours that it reads. Agents who meet have no columns."""


Asking = Generator[Shown, NDArray[np.float64], T]
"""Yields new situations, and is sent their chances by (situation, opinion), with NaN where they failed."""


class Table:
    """The chances of the answers in each situation that has come up so far."""

    def __init__(self, opinions: int) -> None:
        self._keys, self._below = np.empty(0, np.uint64), np.empty((0, opinions - 1))
        self._marks = np.random.default_rng(0).integers(2**64, size=1024 + opinions, dtype=np.uint64)

    def answers(self, shown: Shown, rng: np.random.Generator) -> Asking[NDArray]:
        """Draw each agent's answer, or `UNKNOWN` if its situation has failed. Ask for those that are new."""
        rows = np.column_stack([shown.persona, shown.past.reshape(len(shown.past), -1), shown.heard])
        keys = rows.astype(np.uint64) @ self._marks[: rows.shape[1]]
        places = np.searchsorted(self._keys, keys)
        if len(unknown := np.flatnonzero(np.append(self._keys, np.uint64(1))[places] != keys)):
            new, first = np.unique(keys[unknown], return_index=True)
            chances = yield Shown(*(column[unknown[first]] for column in shown))
            before = np.searchsorted(self._keys, new)
            self._keys = np.insert(self._keys, before, new)
            self._below = np.insert(self._below, before, chances.cumsum(axis=1)[:, :-1], axis=0)
            places = np.searchsorted(self._keys, keys)
        below = self._below[places]
        return np.where(np.isnan(below[:, 0]), UNKNOWN, (below <= rng.random(len(keys))[:, None]).sum(axis=1))


class Society:
    """One run of a scenario, with its counts so far."""

    def __init__(self, protocol: Protocol, scenario: Scenario, memory: int, seed: int, repeat: int) -> None:
        """An agent is shown its last `memory` meetings. The network, the start and the turns go by seed and repeat."""
        self._protocol, self._reads, self._size = protocol, scenario.reads, scenario.scale.size
        self._feed = scenario.feed_at(0)
        self.batch = batch = Batch.start(lambda _: scenario, Grid(scenario.scale), seed, np.array([repeat]))
        self._free, self._group = batch.free[0], batch.group[0].astype(np.int32)
        self.persona = batch.persona[0, :-1] if batch.persona.size else np.zeros(batch.agents, np.int32)
        self._opinions = batch.opinions[0, :-1].astype(np.int8)
        self.start = np.where(scenario.blank & self._free, UNKNOWN, self._opinions)
        """Each agent's first opinion, or `UNKNOWN` if it has no past."""
        self._past = np.full((batch.agents, max(memory, 1), protocol.seats), UNKNOWN, np.int8)
        # Where agents hold no opinion, a start is a memory full of agreement on it.
        self._past[:, -1 if protocol.memory.holds_opinion else 0 :] = self.start[:, None, None]

        known = np.flatnonzero(self.start != UNKNOWN)
        blank = np.bincount(self._group[self.start == UNKNOWN], minlength=batch.groups)
        self.counts = [self._count(known, self.start[known]) + blank[:, None] / self._size]
        """By (sweep, group, opinion). An agent without a past counts for every opinion."""
        self.meetings = self.failed = self.answers = 0

    def sweep(self, table: Table, rng: np.random.Generator) -> Asking[None]:
        """Run the next sweep. A meeting in which any answer fails changes nothing."""
        counts, meetings, failed, answers = np.zeros(self.counts[0].shape), 0, 0, 0
        for seated, heard in self._waves(rng):
            said, asked = self._opinions[seated], self._free[seated]
            if len(agents := seated[asked]):
                shown = Shown(self.persona[agents], self._past[agents], heard[agents])
                said[asked] = yield from table.answers(shown, rng)
            held = (said != UNKNOWN).all(axis=1)
            meetings, failed, answers = meetings + len(held), failed + int((~held).sum()), answers + len(agents)
            seated, said = seated[held], said[held]
            for seat, agents in enumerate(seated.T):
                latest = np.roll(said, -seat, axis=1)[:, None]
                self._past[agents] = np.concatenate([self._past[agents, 1:], latest], axis=1)
                self._opinions[agents] = said[:, seat]
            counts += self._count(seated.ravel(), said.ravel())
        if self._protocol.memory.holds_opinion:
            counts = self._count(np.arange(len(self._free)), self._opinions)
        self.counts.append(counts if counts.any() else self.counts[-1])
        self.meetings, self.failed, self.answers = (
            self.meetings + meetings,
            self.failed + failed,
            self.answers + answers,
        )

    def _waves(self, rng: np.random.Generator) -> Iterator[tuple[NDArray, NDArray]]:
        """Yield the meetings that can be held at once, by (meeting, seat), with what every agent would hear."""
        batch, protocol = self.batch, self._protocol
        if protocol.seats == 1:
            links = Links(*(array[0] for array in batch.links))
            followed = heard(links, self._opinions, self._size)
            shown = feeds.shown(self._feed, self._reads, batch.grid.scale, self._opinions, followed, rng)
            yield np.flatnonzero(self._free)[:, None], shown
            return
        sweep, calling = len(self.counts) - 1, batch.calling(protocol, protocol.orders[0])
        drawn = next(turns.by_sweep(calling, batch.agents, range(sweep, sweep + 1), ahead=False))[0]
        _, order, starts = waves.packed(drawn, protocol.mover_seats, _NO_LINKS, batch.agents)
        for wave in np.split(drawn[order].astype(np.int32), np.unique(starts)[1:-1]):
            yield wave[wave[:, 0] < batch.agents], np.empty((batch.agents, 0), np.int32)

    def _count(self, agents: NDArray, opinions: NDArray) -> NDArray:
        cells = self._group[agents] * self._size + opinions
        return np.bincount(cells, minlength=self.batch.groups * self._size).reshape(-1, self._size)

    def most_situations(self, sweeps: int, personas: int) -> dict[int, tuple[int, int]]:
        """Count, for each number of neighbours read, the most answers in so many sweeps and the possible situations."""
        size, seats, (agents, length, _) = self._size, self._protocol.seats, self._past.shape
        pasts = sum(size ** (seats * met) for met in range(self._protocol.memory.holds_opinion, length + 1))
        if seats > 1:
            return {0: (seats * agents * sweeps, personas * pasts)}
        offsets = self.batch.links.offsets[0]
        degree = np.diff(offsets) if len(offsets) else np.full(agents, agents - 1)
        least = self._reads if self._feed and self._feed.beyond else 0
        read, readers = np.unique(degree[self._free].clip(least, self._reads or agents), return_counts=True)
        if not len(offsets) and read[0] == agents - 1:
            # All hear the same, but for their own opinion.
            readers = readers.clip(max=personas * pasts)
        # Weighted voices are rounded, so that their sum may differ from the number of neighbours.
        slack = size if self.batch.links.weights.size else 1
        return {
            voices: (number * sweeps, personas * pasts * slack * math.comb(voices + slack + size - 2, size - 1))
            for voices, number in zip(read.tolist(), readers.tolist(), strict=True)
        }


def heard(links: Links, opinions: NDArray, size: int) -> NDArray:
    """Count each agent's neighbours by (agent, opinion)."""
    holds, agents = np.eye(size, dtype=np.float32)[opinions], len(opinions)
    if len(links.offsets):
        ends = links.offsets[-1]
        weights = links.weights[:ends] if len(links.weights) else np.ones(ends, np.float32)
        voices = sparse.csr_array((weights, links.neighbours[:ends], links.offsets), (agents, agents)) @ holds
    else:
        voices = np.bincount(opinions, minlength=size) - holds
    return voices.round().astype(np.int32)
