"""The sequential order for an outcome table on the CPU.

One debate after another is work that no array operation can share out, so this path is a compiled loop. It
is several times faster than the same order in XLA, which is what calibration's many small runs need.
"""

from functools import cache

import numba
import numpy as np
from numpy.typing import NDArray

from doxasim import compiling
from doxasim.protocols import steps
from doxasim.protocols.steps import Neighbourhood, neighbourhood_of
from doxasim.scales.scale import Scale
from doxasim.society.events import COMMITTED

_CLASSES = len(Neighbourhood)
GOLDEN = np.uint64(0x9E3779B97F4A7C15)
HALF = np.uint64(32)
LOW_HALF = np.uint64(2**32 - 1)
# No sweep's stream has this index.
WHOLE_RUN = np.uint64(2**63)
_neighbourhood_of = numba.njit(inline="always")(neighbourhood_of)


@cache
def step_tables(scale: Scale) -> tuple[NDArray, NDArray, NDArray, NDArray]:
    """The step rule as the tables that `advance` takes. The first axis of each is the pair of opinions."""
    own_after, other_after = steps.settled(scale)
    seen = steps.seen_step(scale, *np.indices((scale.size,) * 3))
    pairs = scale.size**2
    return (
        own_after.reshape(pairs, -1).astype(np.uint8),
        other_after.reshape(pairs, -1).astype(np.uint8),
        steps.leanings(scale).reshape(pairs, -1).astype(np.int8),
        seen.reshape(pairs, -1).astype(np.uint8),
    )


@compiling.jit(inline="always")
def bits(stream: np.uint64, index: int | np.integer) -> np.uint64:
    """64 bits for each index, by SplitMix64 (Steele, Lea and Flood 2014).

    A debate's chance depends on who holds it and not on what happened before, so what-ifs share it.
    """
    word = stream + np.uint64(index) * GOLDEN
    word = (word ^ (word >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    word = (word ^ (word >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
    return word ^ (word >> np.uint64(31))


@compiling.jit(inline="always")
def hears(stream: np.uint64, meeting: int | np.integer, share: float) -> bool:
    """Whether a broadcaster takes the partner's place."""
    return share > 0 and bool(bits(~stream, meeting) >> HALF < share * 2**32)


@compiling.jit(inline="always")
def pair_up(stream: np.uint64, starts: NDArray, ends: NDArray, turns: NDArray) -> None:
    """A shuffle of the agents. Each shares a word with its opponent, so a sweep reads both front to back."""
    agents = len(turns)
    for agent in range(agents):
        word = bits(stream, agent)
        if len(starts):
            degree = np.uint64(starts[agent + 1] - starts[agent])
            slot = np.uint64(starts[agent]) + (((word & LOW_HALF) * degree) >> HALF)
            other = np.uint64(ends[slot] if degree else agent)
        else:
            other = ((word & LOW_HALF) * np.uint64(agents - 1)) >> HALF
            other += np.uint64(other >= agent)
        turns[agent] = np.uint64(agent) << HALF | other
    for agent in range(agents):
        place = ((bits(stream, agent) >> HALF) * np.uint64(agent + 1)) >> HALF
        turns[agent], turns[place] = turns[place], turns[agent]


@compiling.jit(nogil=True)
def advance(
    own_after: NDArray,
    other_after: NDArray,
    leaning: NDArray,
    seen: NDArray,
    thresholds: NDArray,
    aware_pairs: NDArray,
    laws: int,
    frozen: bool,
    offsets: NDArray,
    neighbours: NDArray,
    group: NDArray,
    kinds: NDArray,
    keys: NDArray,
    broadcast: tuple[int, float],
    first: int,
    opinions: NDArray,
    counts: NDArray,
    tally: NDArray,
) -> None:
    """Run a batch in place, from sweep `first`, for as many as `counts` (draw, sweep, group, opinion) has room for.

    The first four arrays are `step_tables`, and `aware_pairs` is the rule's. The first axis of every other one is the
    draw; societies repeat if there are fewer of them than draws.
    Empty `offsets` mean a fully mixed population, and empty `kinds` or `tally` that there are none.
    `broadcast` is an opinion, and the share of debates in which it is the opponent's.
    """
    agents, size = opinions.shape[1], counts.shape[3]
    aware, turns = aware_pairs.any(), np.empty(agents, dtype=np.uint64)
    census = np.zeros(size, dtype=np.int64)
    # Their sum over a neighbourhood changes with the count of any opinion in it.
    marks = np.array([bits(GOLDEN, opinion) for opinion in range(size)])
    for draw in range(len(opinions)):
        whole_run = bits(keys[draw], WHOLE_RUN)
        society = draw % len(group)
        now, table = opinions[draw], thresholds[draw]
        starts, ends, kind = offsets[society], neighbours[society], kinds[society]
        counted = aware and not len(starts)
        if counted:
            census[:] = np.bincount(now, minlength=size)
        for sweep in range(counts.shape[1]):
            if sweep and not broadcast[1] and counts[draw, sweep - 1, :, now[0]].sum() == agents:
                # All hold one opinion, and equals never move.
                counts[draw, sweep] = counts[draw, sweep - 1]
                continue
            pair_up(bits(keys[draw], 2 * (first + sweep)), starts, ends, turns)
            stream = bits(keys[draw], 2 * (first + sweep) + 1)
            for turn in turns:
                discussant, opponent = np.uint32(turn >> HALF), np.uint32(turn & LOW_HALF)
                own, other = now[discussant], now[opponent]
                heard = hears(stream, discussant, broadcast[1]) and opponent != discussant
                if heard:
                    other, turn = np.uint8(broadcast[0]), turn | LOW_HALF
                if own == other:
                    continue
                pair = np.uint32(own * size + other)
                context, neighbourhood, mark = 0, 0, np.uint64(0)
                if len(kind):
                    context = kind[discussant] % COMMITTED * laws + kind[opponent] % COMMITTED
                if aware:
                    # This stands here because a function would count references to its arrays in every debate.
                    lean = 0
                    if counted:
                        for opinion in range(size):
                            others = census[opinion] - (opinion == own)
                            lean += leaning[pair, opinion] * others
                            mark += marks[opinion] * np.uint64(others)
                    else:
                        for slot in range(np.uint64(starts[discussant]), np.uint64(starts[discussant + 1])):
                            held = now[np.uint32(ends[slot])]
                            lean += leaning[pair, held]
                            mark += marks[held]
                    neighbourhood = _neighbourhood_of(lean)
                    mark *= aware_pairs[context]
                    context = context * _CLASSES + neighbourhood
                cell = np.uint32(context * size * size + pair)
                word = bits(bits(whole_run + mark, turn), pair) if frozen else bits(stream, discussant)
                chance = word >> np.uint64(33)
                outcome = np.uint32(0)
                for bound in range(len(table)):
                    outcome += np.uint32(chance >= table[bound, cell])
                mine, theirs = own_after[pair, outcome], other_after[pair, outcome]
                if len(kind):
                    mine = own if kind[discussant] >= COMMITTED else mine
                    theirs = other if kind[opponent] >= COMMITTED else theirs
                if len(tally):
                    tally[draw, neighbourhood, own, other, seen[pair, mine]] += 1
                if heard:
                    other = theirs = now[opponent]
                now[discussant], now[opponent] = mine, theirs
                if counted:
                    for before, after in (own, mine), (other, theirs):
                        census[before] -= 1
                        census[after] += 1
            counts[draw, sweep] = 0
            for agent in range(agents):
                counts[draw, sweep, group[society, agent], now[agent]] += 1
