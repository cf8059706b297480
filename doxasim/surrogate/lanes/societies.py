"""A society as the kernels see it, and what both of them do with it: look at an agent, listen, count and look up."""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from doxasim.prefetching import prefetch
from doxasim.society.events import COMMITTED
from doxasim.surrogate import luck
from doxasim.surrogate.kernels import AHEAD, FAR, inlined, kernel
from doxasim.surrogate.lanes.vectors import add_at, any_lane, filled, load, store, take, take_four, where
from doxasim.surrogate.links import Links
from doxasim.surrogate.states import Cell, Lookup
from doxasim.surrogate.thresholds import levels_in
from doxasim.surrogate.turns import pick_links

_PACKED_OPINIONS, _PACKED_VOICES = 8, 15


class Society(NamedTuple):
    """The arrays of a `Batch`, with a last axis for the lanes. Before `pick`, their first axis is the society."""

    lanes: tuple[int, ...]
    """An entry for each lane. The length of a tuple is known when a kernel is compiled."""
    points: int
    """The size of the grid."""
    links: Links
    group: NDArray
    persona: NDArray
    keys: NDArray
    opinions: NDArray
    kind: NDArray
    memory: NDArray
    tally: NDArray


@inlined
def pick(batch: Society, number: int) -> Society:
    """Return one society of a batch. Links, groups and personas are reused cyclically if there are too few."""
    shared = pick_links(batch.links, number), batch.group[number % len(batch.group)]
    own = batch.keys[number], batch.opinions[number], batch.kind[number], batch.memory[number], batch.tally[number]
    persona = batch.persona[number % len(batch.persona)]
    return Society(batch.lanes, batch.points, *shared, persona, *own)


@inlined
def luck_stream(society: Society, sweep: int) -> tuple:
    """Return each lane's pair of random keys for this sweep."""
    return luck.sweep_stream((load(society.keys, 0, society.lanes), load(society.keys, 1, society.lanes)), sweep)


@inlined
def wide(array: NDArray, agent: Any, lanes: tuple) -> Any:
    """Load an agent's row, as 32-bit numbers."""
    return filled(load(array, agent, lanes), np.uint32, lanes)


@inlined
def first_entry(society: Society, agent: Any, lookup: Lookup, cell: Cell) -> Any:
    """Return the index in a flat table at which an agent's cell begins. `cell` has what depends on the meeting.

    The agent's state, law and persona are loaded only if the table needs them, which leaves more registers free.
    """
    by = lookup.strides
    place = cell.own * by.own + cell.other * by.other + lookup.start
    if by.announced:
        place += cell.announced * by.announced
    if by.state:
        place += wide(society.memory, agent, society.lanes) * by.state
    if by.other_now | by.answer:
        place += cell.other_now * by.other_now + cell.answer * by.answer
    if by.law and len(society.kind):
        place += (wide(society.kind, agent, society.lanes) & (COMMITTED - 1)) * by.law
    if by.persona:
        place += society.persona[agent] * by.persona
    if by.neighbourhood:
        place += cell.neighbourhood * by.neighbourhood
    return place


@inlined
def cell_for(own: Any, other: Any, neighbourhood: Any, other_now: Any, announced: Any, answer: Any) -> Cell:
    return Cell(0, 0, 0, own, other, neighbourhood, other_now, announced, answer)


@inlined
def unless_committed(society: Society, opinions: NDArray, agent: Any, answer: Any) -> Any:
    """Return the answer or, in the lanes where the agent is committed, its opinion."""
    if not len(society.kind):
        return answer
    return where(load(society.kind, agent, society.lanes) < COMMITTED, answer, wide(opinions, agent, society.lanes))


@inlined
def outcome(thresholds: NDArray, first: Any, lookup: Lookup, word: Any, lanes: tuple) -> Any:
    """Return the outcome on which 32 random bits fall, in the cell that begins at `first`."""
    chance, found = word >> (32 - luck.CHANCE_BITS), filled(lookup.width // 4 - 1, np.uint32, lanes)
    if lookup.width == 1:
        return filled(chance >= take(thresholds, first), np.uint32, lanes)
    for _ in range(levels_in(lookup.width)):
        low, middle, high, below = take_four(thresholds, first + (found << 2))
        slot = filled(chance >= low, np.uint32, lanes) + (chance >= middle) + (chance >= high)
        found = (below >> (slot << 3)) & 255
    return found


@inlined
def listen(society: Society, opinions: NDArray, agent: Any, heard: NDArray, in_order: bool) -> None:
    """Fill `heard`, by (opinion, lane), with the number of the agent's neighbours at each opinion.

    On a short scale, a few neighbours at a time are counted in one word for each lane, with four bits for an opinion.
    If agents listen `in_order`, the neighbours of later ones are fetched meanwhile.
    """
    lanes, neighbours, is_packed = society.lanes, society.links.neighbours, len(heard) <= _PACKED_OPINIONS
    first, last = society.links.offsets[np.uint64(agent)], society.links.offsets[np.uint64(agent + 1)]
    for slot in range(first, last if in_order and opinions.size > FAR else first):
        prefetch(opinions, neighbours[np.uint64(min(slot + 2 * AHEAD, len(neighbours) - 1))])
    packed = _packed(society, opinions, first, min(first + _PACKED_VOICES, last) if is_packed else first)
    for opinion in range(len(heard)):
        store(heard, opinion, packed & _PACKED_VOICES)
        packed = packed >> 4
    for later in range(first + _PACKED_VOICES, last if is_packed else first, _PACKED_VOICES):
        packed = _packed(society, opinions, later, min(later + _PACKED_VOICES, last))
        for opinion in range(len(heard)):
            store(heard, opinion, load(heard, opinion, lanes) + ((packed >> (4 * opinion)) & _PACKED_VOICES))
    for slot in range(first, first if is_packed else last):
        add_at(heard, wide(opinions, neighbours[np.uint64(slot)], lanes), 1)


@inlined
def _packed(society: Society, opinions: NDArray, first: int, last: int) -> Any:
    """Count the neighbours in these places of the links, with four bits for each opinion."""
    packed = filled(0, np.uint32, society.lanes)
    for slot in range(first, last):
        packed += 1 << (4 * wide(opinions, society.links.neighbours[np.uint64(slot)], society.lanes))
    return packed


@inlined
def hash_heard(heard: NDArray, lanes: tuple) -> Any:
    """Return a hash of the neighbours' counts by opinion, on which frozen chance depends."""
    mark = filled(0, np.uint32, lanes)
    for opinion in range(len(heard)):
        mark += load(heard, opinion, lanes) * luck.MARKS[opinion]
    return mark * luck.PARTS_OF_A_VOICE


@inlined
def count_one(society: Society, agent: Any, recent: NDArray) -> None:
    """Add an agent's opinion to `recent`, by (class and point, lane). A class is a group, with the committed last.

    Those counts are single bytes, and so are quick to add to. `carry` must empty them before they pass 255.
    """
    lanes, points = society.lanes, society.points
    first, opinion = society.group[agent] * points, load(society.opinions, agent, lanes)
    if len(society.kind) and any_lane(load(society.kind, agent, lanes) >= COMMITTED):
        later = wide(society.kind, agent, lanes) // COMMITTED * (len(recent) // 2)
        add_at(recent, filled(opinion, np.uint32, lanes) + first + later, 1)
    elif points > 2 * len(lanes) or len(lanes) == 1:
        add_at(recent, filled(opinion, np.uint32, lanes) + first, 1)
    else:
        for point in range(points):
            store(recent, first + point, load(recent, first + point, lanes) + (opinion == point))


@inlined
def carry(recent: NDArray, counts: NDArray, lanes: tuple) -> None:
    """Move the counts of the latest agents into those of all."""
    for row in range(len(recent)):
        store(counts, row, load(counts, row, lanes) + filled(load(recent, row, lanes), np.int32, lanes))
        store(recent, row, filled(0, np.uint8, lanes))


@kernel
def count_all(batch: Society, number: int, recent: NDArray, counts: NDArray) -> None:
    """Add the agents of one society to `counts`."""
    society = pick(batch, number)
    for first in range(0, len(society.group), 255):
        for agent in range(first, min(first + 255, len(society.group))):
            count_one(society, np.uint64(agent), recent)
        carry(recent, counts, society.lanes)


@kernel
def census(batch: Society, recent: NDArray, counts: NDArray) -> None:
    """Count each society's agents by class and opinion, and add the result to its entry of `counts`."""
    for number in range(len(counts)):
        count_all(batch, number, recent, counts[number])


@inlined
def count_alike(own: Any, heard: NDArray, sides: NDArray, alike: NDArray, lanes: tuple) -> None:
    """Add the neighbours that an agent heard on its own side of the scale to `alike`, by (1, lane).

    `sides` has for each point the first point of its side, and the number of points on that side.
    """
    found = filled(0, np.uint32, lanes)
    for point in range(len(heard)):
        found += where(own - sides[point, 0] < sides[point, 1], load(heard, point, lanes), 0)
    store(alike, 0, load(alike, 0, lanes) + filled(found, np.uint64, lanes))


@kernel
def survey(batch: Society, sides: NDArray, heard: NDArray, alike: NDArray) -> None:
    """Add each society's links within one side of the scale to its entry of `alike`. `heard` is working space."""
    for number in range(len(alike)):
        society = pick(batch, number)
        for agent in range(len(society.group)):
            listen(society, society.opinions, agent, heard, True)
            count_alike(wide(society.opinions, agent, society.lanes), heard, sides, alike[number], society.lanes)


@inlined
def remember(society: Society, agent: Any, later: NDArray, lookup: Lookup, cell: Cell) -> None:
    """Give the agent the state that follows from this cell."""
    store(society.memory, agent, take(later, first_entry(society, agent, lookup, cell)))
