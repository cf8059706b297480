"""What the loops over lanes share: their society, their random numbers, and drawing from a table without gathers."""

from typing import Any, NamedTuple

import numba
import numpy as np
from numpy.typing import NDArray

from doxasim import compiling
from doxasim.surrogate.lanes.vectors import any_lane, filled, first_of, load, store, where
from doxasim.surrogate.stepwise import GOLDEN, HALF

# These loops allocate nothing, so they need not count references to their arrays in every meeting.
kernel = compiling.jit(nogil=True, _nrt=False)
inlined = numba.njit(inline="always")
# In meetings: how far ahead an agent's row is fetched.
AHEAD = 24


class Society(NamedTuple):
    """Arrays of lanes are by (agent, lane). An array that the society lacks is empty."""

    lanes: tuple[int, ...]
    offsets: NDArray
    neighbours: NDArray
    group: NDArray
    kinds: NDArray
    """Of lanes."""
    broadcast: int
    """The broadcaster's opinion."""
    heard_below: np.uint64
    """Its share of the meetings, in units of 2^-32."""


class Luck(NamedTuple):
    streams: NDArray
    """(1, lane): each draw's stream for this sweep."""
    whole_run: NDArray
    """(1, lane): the same for the whole run, under frozen chance, and otherwise empty."""


@inlined
def mixed(word: Any) -> Any:
    """`mixed(stream + index * GOLDEN)` is `stepwise.bits(stream, index)`, for each lane."""
    word = (word ^ (word >> 30)) * np.uint64(0xBF58476D1CE4E5B9)
    word = (word ^ (word >> 27)) * np.uint64(0x94D049BB133111EB)
    return word ^ (word >> 31)


@inlined
def fresh(luck: Luck, index: Any, lanes: tuple) -> Any:
    return mixed(load(luck.streams, 0, lanes) + np.uint64(index) * GOLDEN)


@inlined
def frozen(luck: Luck, mark: Any, agents: Any, opinions: Any, lanes: tuple) -> Any:
    of_agents = mixed(load(luck.whole_run, 0, lanes) + mark + filled(agents, np.uint64, lanes) * GOLDEN)
    return mixed(of_agents + filled(opinions, np.uint64, lanes) * GOLDEN)


@inlined
def hears(society: Society, luck: Luck, meeting: Any, lanes: tuple) -> Any:
    """As `stepwise.hears`."""
    if not society.heard_below:
        return filled(False, np.bool_, lanes)
    stream = load(luck.streams, 0, lanes) ^ np.uint64(2**64 - 1)
    return mixed(stream + np.uint64(meeting) * GOLDEN) >> HALF < society.heard_below


@inlined
def kind_of(society: Society, agent: Any, lanes: tuple) -> Any:
    return load(society.kinds, agent, lanes) if len(society.kinds) else filled(0, np.uint8, lanes)


@inlined
def drawn(thresholds: NDArray, results: NDArray, cell: Any, chance: Any, wanted: Any, lanes: tuple) -> Any:
    """The result that each wanted lane's chance falls on, and 0 in the others.

    `results` is by (cell, outcome), and `thresholds` by (cell and outcome - 1, lane). Lanes are mostly in a few
    different cells, so each of those is settled for all of its lanes at once.
    """
    bounds, result = results.shape[1] - 1, filled(0, np.uint32, lanes)
    while any_lane(wanted):
        one = first_of(cell, wanted)
        alike = wanted & (cell == one)
        result = where(alike, results[one, 0], result)
        for bound in range(bounds):
            passed = alike & (chance >= load(thresholds, one * bounds + bound, lanes))
            result = where(passed, results[one, bound + 1], result)
        wanted = wanted ^ alike
    return result


@inlined
def add_to(counts: NDArray, row: Any, more: Any, lanes: tuple) -> None:
    store(counts, row, load(counts, row, lanes) + more)


@kernel
def count(society: Society, now: NDArray, points: int, counts: NDArray) -> None:
    """Add the agents to `counts`, by (group and point of the grid, lane)."""
    lanes = society.lanes
    for agent in range(len(now)):
        held, first = load(now, agent, lanes), society.group[agent] * points
        if len(lanes) > points // 4:
            for point in range(points):
                add_to(counts, first + point, held == point, lanes)
        else:
            for lane in range(len(lanes)):
                counts[first + now[agent, lane], lane] += 1
