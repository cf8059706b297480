"""Draws who meets whom in a sweep, for every path of the engine. A *turn* is one meeting, as the agent in each seat.

The agent past the last one is the *broadcaster*. It is committed, and takes the second seat in its share of the turns,
so no path needs code of its own for it. A turn whose caller has too few neighbours has it in every seat.
"""

from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from doxasim.prefetching import prefetch
from doxasim.surrogate.kernels import AHEAD, FAR, inlined, kernel
from doxasim.surrogate.links import Links
from doxasim.surrogate.luck import below, fraction, wide_bits

# Changing ties can list a neighbour twice, so a caller may have fewer different ones than it seems to.
_MOST_TRIES = 200


class Calling(NamedTuple):
    """The settings, random keys and links from which a batch's meetings are drawn."""

    seats: tuple[int, ...]
    """An entry for each seat, and at least two. The length of a tuple is known when a kernel is compiled."""
    alone: bool
    """Whether the caller meets nobody. It then sits in the second seat too, unless the broadcaster does."""
    each_calls_once: bool
    in_turn: bool
    broadcast: float
    """The share of the turns in which the broadcaster is heard."""
    keys: NDArray
    """The random key of each society's turns."""
    links: Links


def by_sweep(calling: Calling, agents: int, sweeps: range, ahead: bool) -> Iterator[NDArray]:
    """Yield each sweep's turns by (society, turn, seat). With `ahead`, a thread draws the next ones meanwhile."""

    def drawn(sweep: int) -> NDArray:
        turns = np.empty((len(calling.keys), agents, len(calling.seats)), np.uint32)
        _draw_all(calling, sweep, turns)
        return turns

    if not ahead or len(sweeps) < 2:
        yield from map(drawn, sweeps)
        return
    with ThreadPoolExecutor(1) as spare:
        coming = spare.submit(drawn, sweeps[0])
        for sweep in sweeps[1:]:
            now, coming = coming.result(), spare.submit(drawn, sweep)
            yield now
        yield coming.result()


@kernel
def _draw_all(calling: Calling, sweep: int, turns: NDArray) -> None:
    for society in range(len(turns)):
        draw(calling, society, sweep, turns[society])


@inlined
def pick_links(links: Links, society: int) -> Links:
    """Return one society's links. If there are fewer networks than societies, they are reused cyclically."""
    own = society % len(links.offsets)
    return Links(links.offsets[own], links.neighbours[own], links.weights[own])


@kernel
def draw(calling: Calling, society: int, sweep: int, turns: NDArray) -> None:
    """Draw one society's meetings for a sweep, and write each one's caller and partners into a row of `turns`."""
    links, agents, seats = pick_links(calling.links, society), len(turns), len(calling.seats)
    stream, shuffled = wide_bits(calling.keys[society], sweep), calling.in_turn and calling.each_calls_once
    for turn in range(agents):
        word = wide_bits(stream, turn)
        caller = np.uint64(turn) if calling.each_calls_once else below(word, agents)
        place = below(word, turn + 1) if shuffled else np.uint64(turn)
        if turns.size > FAR and shuffled:
            prefetch(turns, below(wide_bits(stream, turn + AHEAD), turn + AHEAD + 1))
        elif len(links.neighbours) > FAR and not calling.each_calls_once:
            prefetch(links.offsets, below(wide_bits(stream, turn + 2 * AHEAD), agents))
            prefetch(links.neighbours, links.offsets[below(wide_bits(stream, turn + AHEAD), agents)])
        for seat in range(seats):
            turns[turn, seat] = turns[place, seat]
            turns[place, seat] = caller
        if not calling.alone and not _invite(links, agents, caller, word, turns[place], seats):
            for seat in range(seats):
                turns[place, seat] = agents
        elif calling.broadcast and fraction(wide_bits(~stream, turn)) < calling.broadcast:
            turns[place, 1] = agents


@inlined
def _invite(links: Links, agents: int, caller: np.uint64, word: np.uint64, seated: NDArray, seats: int) -> bool:
    """Seat different neighbours of the caller, drawn by their weights, or return False if it has too few."""
    first, degree = 0, agents - 1
    if len(links.offsets):
        first = links.offsets[caller]
        degree = links.offsets[caller + np.uint64(1)] - first
    if degree < seats - 1:
        return False
    seated[1] = _neighbour(links, caller, first, degree, word << np.uint64(32))
    for seat in range(2, seats):
        for _ in range(_MOST_TRIES):
            word = wide_bits(word, 1)
            seated[seat], taken = _neighbour(links, caller, first, degree, word), False
            for earlier in range(1, seat):
                taken |= seated[earlier] == seated[seat]
            if not taken:
                break
    return True


@inlined
def _neighbour(links: Links, caller: np.uint64, first: int, degree: int, word: np.uint64) -> Any:
    """Pick one of the caller's neighbours by its weight, or any other agent of a fully mixed population."""
    slot = below(word, degree)
    if not len(links.offsets):
        return slot + np.uint64(slot >= caller)
    if len(links.weights):
        left, passed = fraction(word) * degree - links.weights[first], 0
        while left >= 0 and passed < degree - 1:
            passed += 1
            left -= links.weights[first + passed]
        slot = np.uint64(passed)
    return np.uint64(links.neighbours[np.uint64(first) + slot])
