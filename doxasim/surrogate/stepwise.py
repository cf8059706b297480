"""The sequential order for an outcome table on the CPU.

One debate after another is work that no array operation can share out, so this path is a compiled loop. It
is several times faster than the same order in XLA, which is what calibration's many small runs need.
"""

import numba
import numpy as np
from numpy.typing import NDArray

from doxasim.records.scale import DISCUSSANT_AFTER, LEVELS, OPPONENT_AFTER

_OWN = DISCUSSANT_AFTER.reshape(LEVELS**2, -1).astype(np.uint8)
_OTHER = OPPONENT_AFTER.reshape(LEVELS**2, -1).astype(np.uint8)
_HALF = np.uint64(32)
_LOW_HALF = np.uint64(2**32 - 1)


@numba.njit(cache=True, inline="always")
def _split_mix(state: np.uint64) -> tuple[np.uint64, np.uint64]:
    """The next state and 64 random bits, by SplitMix64 (Steele, Lea and Flood 2014)."""
    state += np.uint64(0x9E3779B97F4A7C15)
    word = (state ^ (state >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    word = (word ^ (word >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
    return state, word ^ (word >> np.uint64(31))


@numba.njit(cache=True, nogil=True)
def advance(
    thresholds: NDArray,
    offsets: NDArray,
    neighbours: NDArray,
    group: NDArray,
    opinions: NDArray,
    states: NDArray,
    counts: NDArray,
) -> None:
    """Run a batch for as many sweeps as `counts` (draw, sweep, group, opinion) has room for, in place.

    The first axis of every array is the draw; societies repeat if there are fewer of them than draws.
    Empty `offsets` mean a fully mixed population.
    """
    agents = opinions.shape[1]
    turns = np.empty(agents, dtype=np.uint32)
    chosen = np.empty(agents, dtype=np.uint32)
    for draw in range(len(opinions)):
        society = draw % len(group)
        now, table, state = opinions[draw], thresholds[draw], states[draw]
        starts, ends = offsets[society], neighbours[society]
        for sweep in range(counts.shape[1]):
            if sweep and counts[draw, sweep - 1, :, now[0]].sum() == agents:
                counts[draw, sweep] = counts[draw, sweep - 1]
                continue
            for agent in range(agents):
                state, word = _split_mix(state)
                place = ((word >> _HALF) * np.uint64(agent + 1)) >> _HALF
                turns[agent], turns[place] = turns[place], agent
                if len(starts):
                    degree = np.uint64(starts[agent + 1] - starts[agent])
                    slot = np.uint64(starts[agent]) + (((word & _LOW_HALF) * degree) >> _HALF)
                    chosen[agent] = ends[slot] if degree else agent
                else:
                    other = ((word & _LOW_HALF) * np.uint64(agents - 1)) >> _HALF
                    chosen[agent] = other + np.uint64(other >= agent)
            for discussant in turns:
                opponent = chosen[discussant]
                if now[discussant] == now[opponent]:
                    continue
                cell = np.uint32(now[discussant] * LEVELS + now[opponent])
                state, word = _split_mix(state)
                outcome = np.uint32(0)
                for bound in range(len(table)):
                    outcome += np.uint32(word >> np.uint64(33) >= table[bound, cell])
                now[discussant], now[opponent] = _OWN[cell, outcome], _OTHER[cell, outcome]
            counts[draw, sweep] = 0
            for agent in range(agents):
                counts[draw, sweep, group[society, agent], now[agent]] += 1
        states[draw] = state
