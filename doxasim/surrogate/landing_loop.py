"""The sequential order on the CPU for debates in which each agent may land on any opinion, whatever the other does."""

import numpy as np
from numpy.typing import NDArray

from doxasim import compiling
from doxasim.society.events import COMMITTED
from doxasim.surrogate.stepwise import HALF, LOW_HALF, WHOLE_RUN, bits, hears, pair_up


@compiling.jit(nogil=True)
def advance(
    thresholds: NDArray,
    seen: NDArray,
    frozen: bool,
    offsets: NDArray,
    neighbours: NDArray,
    group: NDArray,
    kinds: NDArray,
    keys: NDArray,
    broadcast: tuple[int, float],
    first: int,
    opinions: NDArray,
    anchors: NDArray,
    counts: NDArray,
    tally: NDArray,
) -> None:
    """As `stepwise.advance`. `thresholds` is as in `rules.Landed`, and `anchors` is by (draw, agent)."""
    agents, size, movers = opinions.shape[1], counts.shape[3], thresholds.shape[1]
    turns = np.empty(agents, dtype=np.uint64)
    for draw in range(len(opinions)):
        whole_run, society = bits(keys[draw], WHOLE_RUN), draw % len(group)
        now, anchor, table, kind = opinions[draw], anchors[draw], thresholds[draw], kinds[society]
        for sweep in range(counts.shape[1]):
            pair_up(bits(keys[draw], 2 * (first + sweep)), offsets[society], neighbours[society], turns)
            stream = bits(keys[draw], 2 * (first + sweep) + 1)
            for turn in turns:
                discussant, opponent = np.uint32(turn >> HALF), np.uint32(turn & LOW_HALF)
                if opponent == discussant:
                    continue
                own, other = now[discussant], now[opponent]
                heard = hears(stream, discussant, broadcast[1])
                if heard:
                    other, turn = np.uint8(broadcast[0]), turn | LOW_HALF
                pair = np.uint32(own * size + other)
                word = bits(bits(whole_run, turn), pair) if frozen else bits(stream, discussant)
                if not (len(kind) and kind[discussant] >= COMMITTED):
                    landed = 0
                    for bound in range(size - 1):
                        landed += word >> np.uint64(33) >= table[0, anchor[discussant], own, other, bound]
                    now[discussant] = landed
                if movers > 1 and not heard and not (len(kind) and kind[opponent] >= COMMITTED):
                    landed = 0
                    for bound in range(size - 1):
                        landed += (word & LOW_HALF) >> np.uint64(1) >= table[1, anchor[opponent], other, own, bound]
                    now[opponent] = landed
                if len(tally) and own != other:
                    tally[draw, 0, own, other, seen[pair, now[discussant]]] += 1
            counts[draw, sweep] = 0
            for agent in range(agents):
                counts[draw, sweep, group[society, agent], now[agent]] += 1
