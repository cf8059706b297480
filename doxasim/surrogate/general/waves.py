"""Sorts a sweep's meetings into *waves*, whose meetings can be held at once and still give the exact result.

Each meeting goes into the first wave that has room, and comes after every earlier meeting that it depends on.
"""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from doxasim import compiling
from doxasim.surrogate.links import Links, grouped

# JAX compiles anew for each width.
_WIDTHS = 1, 4, 16, 64, 256, 1024, 4096
_MOST_ROOM_FOR_A_MEETING = 1.5


class Waves(NamedTuple):
    """One society's sweep. The turns of wave `i` are `order[starts[i]:starts[i + 1]]`."""

    turns: Any
    order: Any
    starts: Any
    """An entry for each turn and one more, however few waves there are."""


def in_order(turns: NDArray, width: int) -> Waves:
    """Cut the turns into waves of this width as they come. That is exact if the width is 1, or all meet at once."""
    numbers = np.arange(len(turns) + 1)
    return Waves(turns, numbers[:-1].astype(np.int32), np.minimum(width * numbers, len(turns)).astype(np.int32))


def packed(turns: NDArray, movers: tuple[int, ...], heard: Links, width: int) -> Waves:
    """Pack the turns into waves of at most `width`. `heard` has the neighbours that callers see, or is empty."""
    starts, order = grouped(_wave_of_each(turns, movers, heard, width), len(turns))
    return Waves(turns, order, starts)


def width_for(turns: NDArray, movers: tuple[int, ...], heard: Links) -> int:
    """Choose the widest waves that stay mostly full. The largest hub sets how many waves there must be."""
    fewest = _wave_of_each(turns, movers, heard, len(turns)).max() + 1
    return max(width for width in _WIDTHS if width * fewest <= _MOST_ROOM_FOR_A_MEETING * len(turns))


@compiling.jit(nogil=True)
def _wave_of_each(turns: NDArray, movers: tuple[int, ...], heard: Links, width: int) -> NDArray:
    """Number each turn's wave: after the last change of any agent that it reads, and not before its movers' readers."""
    agents, first_with_room = len(turns), 0
    readable, writable = np.zeros(agents + 1, np.int32), np.zeros(agents + 1, np.int32)
    waves, filled = np.empty(agents, np.int32), np.zeros(agents + 1, np.int32)
    for turn in range(agents):
        caller, wave, first, last = turns[turn, 0], first_with_room, 0, 0
        if len(heard.offsets) and caller < agents:
            first, last = heard.offsets[caller], heard.offsets[caller + 1]
        for seat in range(turns.shape[1]):
            wave = max(wave, readable[turns[turn, seat]])
        for slot in range(first, last):
            wave = max(wave, readable[heard.neighbours[slot]])
        for seat in movers:
            wave = max(wave, writable[turns[turn, seat]])
        while filled[wave] == width:
            wave += 1
        waves[turn] = wave
        filled[wave] += 1
        while filled[first_with_room] == width:
            first_with_room += 1

        for seat in range(turns.shape[1]):
            writable[turns[turn, seat]] = max(writable[turns[turn, seat]], wave)
        for slot in range(first, last):
            writable[heard.neighbours[slot]] = max(writable[heard.neighbours[slot]], wave)
        for seat in movers:
            readable[turns[turn, seat]] = wave + 1
        # The broadcaster never changes, so nobody waits for it.
        readable[agents] = writable[agents] = 0
    return waves
