"""A game in the sequential order for a law that lists every memory, as a compiled loop on the CPU."""

import numpy as np
from numpy.typing import NDArray

from doxasim import compiling
from doxasim.society.events import COMMITTED
from doxasim.surrogate.stepwise import HALF, LOW_HALF, bits, hears


@compiling.jit(nogil=True)
def advance(
    thresholds: NDArray,
    aged: NDArray,
    offsets: NDArray,
    neighbours: NDArray,
    group: NDArray,
    kinds: NDArray,
    keys: NDArray,
    broadcast: tuple[int, float],
    first: int,
    opinions: NDArray,
    memories: NDArray,
    counts: NDArray,
) -> None:
    """Run a batch in place, as `stepwise.advance` does. `counts` gets the words that were said."""
    agents, size = opinions.shape[1], counts.shape[3]
    seats, speakers, said = np.empty((agents, 2), np.uint32), np.uint64(agents), np.zeros(2, np.uint8)
    counts[:] = 0
    for draw in range(len(opinions)):
        now, memory, table = opinions[draw], memories[draw], thresholds[draw]
        starts, ends, kind, groups = offsets[draw], neighbours[draw], kinds[draw], group[draw]
        for sweep in range(counts.shape[1]):
            pairing, luck = bits(keys[draw], 2 * (first + sweep)), bits(keys[draw], 2 * (first + sweep) + 1)
            # Pairs are drawn in a loop of their own, whose cache misses overlap.
            for turn in range(agents):
                word = bits(pairing, turn)
                caller = ((word >> HALF) * speakers) >> HALF
                if len(starts):
                    degree = np.uint64(starts[caller + np.uint64(1)] - starts[caller])
                    slot = np.uint64(starts[caller]) + (((word & LOW_HALF) * degree) >> HALF)
                    partner = np.uint64(ends[slot]) if degree else caller
                else:
                    partner = ((word & LOW_HALF) * (speakers - np.uint64(1))) >> HALF
                    partner += np.uint64(partner >= caller)
                seats[turn, 0], seats[turn, 1] = caller, partner
            for turn in range(agents):
                if seats[turn, 0] == seats[turn, 1]:
                    continue
                word, present = bits(luck, turn), 2
                if hears(luck, turn, broadcast[1]):
                    said[1], present = broadcast[0], 1
                for seat in range(present):
                    agent = seats[turn, seat]
                    own_kind = kind[agent] if len(kind) else 0
                    chance, choice = ((word >> np.uint64(32 * seat)) & LOW_HALF) >> np.uint64(1), 0
                    for bound in range(size - 1):
                        choice += chance >= table[own_kind % COMMITTED, memory[agent], bound]
                    said[seat] = now[agent] if own_kind >= COMMITTED else choice
                for seat in range(present):
                    agent = seats[turn, seat]
                    now[agent] = said[seat]
                    memory[agent] = aged[memory[agent]] + said[seat] * size + said[1 - seat] + 1
                    counts[draw, sweep, groups[agent], said[seat]] += 1
