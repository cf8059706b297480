"""Who meets whom in a sweep, as `stepwise` and `game_loop` draw it, for societies that no cache holds."""

import numpy as np
from numpy.typing import NDArray

from doxasim.prefetching import prefetch
from doxasim.surrogate.lanes.common import AHEAD, Society, inlined, kernel
from doxasim.surrogate.stepwise import HALF, LOW_HALF, bits


@inlined
def _below(word: np.uint64, bound: int) -> np.uint64:
    return (word * np.uint64(bound)) >> HALF


@inlined
def _partner(society: Society, agent: np.uint64, word: np.uint64) -> np.uint64:
    """One without neighbours gets itself."""
    starts = society.offsets
    if not len(starts):
        other = _below(word & LOW_HALF, len(society.group) - 1)
        return other + np.uint64(other >= agent)
    degree = starts[agent + np.uint64(1)] - starts[agent]
    return (
        np.uint64(society.neighbours[np.uint64(starts[agent]) + _below(word & LOW_HALF, degree)]) if degree else agent
    )


@kernel
def of_each(society: Society, stream: np.uint64, shuffled: bool, turns: NDArray) -> None:
    """Each agent shares a word with its partner."""
    for agent in range(len(turns)):
        word = bits(stream, agent)
        turns[agent] = np.uint64(agent) << HALF | _partner(society, np.uint64(agent), word)
        if shuffled:
            prefetch(turns, _below(bits(stream, agent + AHEAD) >> HALF, agent + AHEAD + 1))
            place = _below(word >> HALF, agent + 1)
            turns[agent], turns[place] = turns[place], turns[agent]


@kernel
def of_game(society: Society, stream: np.uint64, turns: NDArray) -> None:
    """The callers are drawn first, so that each one's neighbours can be fetched ahead."""
    agents, starts = len(turns), society.offsets
    for turn in range(agents):
        word = bits(stream, turn)
        turns[turn] = _below(word >> HALF, agents) << HALF | word & LOW_HALF
    for turn in range(agents):
        if len(starts) and turn + 2 * AHEAD < agents:
            prefetch(starts, turns[turn + 2 * AHEAD] >> HALF)
            prefetch(society.neighbours, starts[turns[turn + AHEAD] >> HALF])
        caller = turns[turn] >> HALF
        turns[turn] = caller << HALF | _partner(society, caller, turns[turn])


@inlined
def fetch_ahead(by_agent: NDArray, turns: NDArray, turn: int) -> None:
    if len(by_agent) and turn + AHEAD < len(turns):
        prefetch(by_agent, turns[turn + AHEAD] >> HALF)
        prefetch(by_agent, turns[turn + AHEAD] & LOW_HALF)
