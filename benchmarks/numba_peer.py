"""The practical limit: a threaded loop that does one thing, a synchronous sweep against stubborn opponents.

It does not count opinions by sweep, draw a law or check anything, as the product must.
"""

import numba
import numpy as np


@numba.njit(parallel=True)
def sweep(offsets, neighbours, accept, moved, before, after, key):
    """`accept` and `moved` are thresholds on 32 bits for each pair of opinions."""
    for agent in numba.prange(len(before)):
        word = key + np.uint64(agent) * np.uint64(0x9E3779B97F4A7C15)
        word = (word ^ (word >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
        word = (word ^ (word >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
        word ^= word >> np.uint64(31)
        first = np.uint64(offsets[agent])
        slot = first + (((word >> np.uint64(32)) * (np.uint64(offsets[agent + 1]) - first)) >> np.uint64(32))
        own, other = np.int32(before[agent]), np.int32(before[np.uint32(neighbours[slot])])
        pair, chance = np.uint32(own * 7 + other), np.uint32(word)
        step = 2 * np.int32(chance < accept[pair]) - np.int32(chance < moved[pair])
        after[agent] = min(max(own + step * (np.int32(other > own) - np.int32(other < own)), 0), 6)


def run(network, fit, sweeps):
    law, (accept, moved) = fit["posterior"].to_dataset().mean(["chain", "draw"]), np.zeros((2, 49), np.uint32)
    pairs = law["discussant"].values * 7 + law["opponent"].values
    accept[pairs], moved[pairs] = (p.values.clip(0, 0.9999) * 2**32 for p in (law.accept, law.accept + law.reject))
    before = (1 - network["group"].values) * np.uint8(6)
    after = np.empty_like(before)
    for key in np.random.default_rng(0).integers(2**64, size=sweeps, dtype=np.uint64):
        sweep(network["offsets"].values, network["neighbours"].values, accept, moved, before, after, key)
        before, after = after, before
    return before
