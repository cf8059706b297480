"""A society as the kernels see it, and what both of them do with it: look at an agent, listen, count and look up."""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from doxasim.prefetching import prefetch
from doxasim.society.events import COMMITTED
from doxasim.surrogate import luck
from doxasim.surrogate.kernels import AHEAD, inlined, kernel
from doxasim.surrogate.lanes.vectors import add_at, any_lane, filled, load, store, take, take_four, where
from doxasim.surrogate.links import Links
from doxasim.surrogate.states import Cell, Lookup
from doxasim.surrogate.thresholds import quads_in
from doxasim.surrogate.turns import pick_links

_PACKED_OPINIONS, _PACKED_VOICES = 8, 15


class Society(NamedTuple):
    """The arrays of a `Batch`, with a last axis for the lanes. Before `pick`, their first axis is the society."""

    lanes: tuple[int, ...]
    """An entry for each lane. The length of a tuple is known when a kernel is compiled."""
    groups: int
    stances: NDArray
    """The nearest opinion of the scale to each point of the grid."""
    links: Links
    group: NDArray
    persona: NDArray
    keys: NDArray
    opinions: NDArray
    kind: NDArray
    memory: NDArray
    tally: NDArray


class Agent(NamedTuple):
    """One agent in all lanes."""

    opinion: Any
    free: Any
    state: Any
    law: Any
    persona: Any


@inlined
def pick(batch: Society, number: int) -> Society:
    """Return one society of a batch. Links, groups and personas are reused cyclically if there are too few."""
    shared = pick_links(batch.links, number), batch.group[number % len(batch.group)]
    own = batch.keys[number], batch.opinions[number], batch.kind[number], batch.memory[number], batch.tally[number]
    persona = batch.persona[number % len(batch.persona)]
    return Society(batch.lanes, batch.groups, batch.stances, *shared, persona, *own)


@inlined
def luck_stream(society: Society, sweep: int) -> tuple:
    """Return each lane's pair of random keys for this sweep."""
    return luck.sweep_stream((load(society.keys, 0, society.lanes), load(society.keys, 1, society.lanes)), sweep)


@inlined
def agent_at(society: Society, opinions: NDArray, agent: Any) -> Agent:
    """Load one agent in all lanes."""
    lanes = society.lanes
    kind = state = filled(0, np.uint32, lanes)
    if len(society.kind):
        kind = filled(load(society.kind, agent, lanes), np.uint32, lanes)
    if len(society.memory):
        state = filled(load(society.memory, agent, lanes), np.uint32, lanes)
    opinion, persona = load(opinions, agent, lanes), society.persona[agent] if len(society.persona) else 0
    return Agent(filled(opinion, np.uint32, lanes), kind < COMMITTED, state, kind & (COMMITTED - 1), persona)


@inlined
def cell_for(
    agent: Agent, own: Any, other: Any, neighbourhood: Any, other_now: Any, announced: Any, answer: Any
) -> Cell:
    return Cell(agent.state, agent.law, agent.persona, own, other, neighbourhood, other_now, announced, answer)


@inlined
def first_entry(lookup: Lookup, cell: Cell) -> Any:
    """Return the index in the flat table at which a cell's entries begin."""
    by = lookup.strides
    place = lookup.start + cell.own * by.own + cell.other * by.other
    # Most tables have few of the other axes.
    if by.announced:
        place += cell.announced * by.announced
    if by.state:
        place += cell.state * by.state
    if by.other_now | by.answer:
        place += cell.other_now * by.other_now + cell.answer * by.answer
    if by.law | by.persona | by.neighbourhood:
        place += cell.law * by.law + cell.persona * by.persona + cell.neighbourhood * by.neighbourhood
    return place


@inlined
def outcome(thresholds: NDArray, firsts: Any, lookup: Lookup, cell: Cell, word: Any, lanes: tuple) -> Any:
    """Return the outcome on which 32 random bits fall in this cell. `firsts` has where each lane's table begins."""
    first, chance = firsts + first_entry(lookup, cell), word >> (32 - luck.CHANCE_BITS)
    between = left = quads_in(lookup.width) - 1
    quad = filled(0, np.uint32, lanes)
    while left:
        # In a single lane, bisection would compile to branches, which the CPU cannot predict.
        if len(lanes) == 1:
            left -= 1
            quad += chance >= take(thresholds, first + left)
        else:
            half, left = (left + 1) // 2, left // 2
            quad = where(chance >= take(thresholds, first + quad + (half - 1)), quad + half, quad)
    low, middle, high, outcomes = take_four(thresholds, first + between + (quad << 2))
    slot = filled(chance >= low, np.uint32, lanes) + (chance >= middle) + (chance >= high)
    return (outcomes >> (slot << 3)) & 255


@inlined
def listen(society: Society, opinions: NDArray, agent: Any, heard: NDArray, in_order: bool) -> None:
    """Fill `heard`, by (opinion, lane), with the number of the agent's neighbours at each opinion.

    On a short scale, a few neighbours at a time are counted in one word for each lane, with four bits for an opinion.
    If agents listen `in_order`, the neighbours of later ones are fetched meanwhile.
    """
    lanes, neighbours, last = society.lanes, society.links.neighbours, society.links.offsets[agent + 1]
    is_packed = len(lanes) > 1 and len(heard) <= _PACKED_OPINIONS
    for opinion in range(len(heard)):
        store(heard, opinion, filled(0, np.uint32, lanes))
    first = society.links.offsets[agent]
    while first < last:
        packed, end = filled(0, np.uint32, lanes), min(first + _PACKED_VOICES, last) if is_packed else last
        for slot in range(first, end):
            if in_order:
                prefetch(opinions, neighbours[np.uint64(min(slot + 2 * AHEAD, len(neighbours) - 1))])
            held = filled(load(opinions, neighbours[np.uint64(slot)], lanes), np.uint32, lanes)
            if is_packed:
                packed += 1 << (4 * held)
            else:
                add_at(heard, held, 1)
        for opinion in range(len(heard) * is_packed):
            store(heard, opinion, load(heard, opinion, lanes) + ((packed >> (4 * opinion)) & _PACKED_VOICES))
        first = end


@inlined
def hash_heard(heard: NDArray, lanes: tuple) -> Any:
    """Return a hash of the neighbours' counts by opinion, on which frozen chance depends."""
    mark = filled(0, np.uint32, lanes)
    for opinion in range(len(heard)):
        mark += load(heard, opinion, lanes) * luck.MARKS[opinion]
    return mark * luck.PARTS_OF_A_VOICE


@inlined
def count_one(society: Society, agent: Any, free: Any, opinion: Any, counts: NDArray) -> None:
    """Add an opinion to `counts`, by (class and point, lane). A class is a group, with the committed after the free."""
    lanes, points = society.lanes, len(society.stances)
    first = society.group[agent] * points
    if 2 * points > len(lanes) or (len(society.kind) and any_lane(free ^ True)):
        add_at(counts, where(free, opinion, opinion + society.groups * points) + first, 1)
        return
    # With more lanes than points, it is quicker to add a mask to each row.
    for point in range(points):
        store(counts, first + point, load(counts, first + point, lanes) + (opinion == point))


@inlined
def count_all(society: Society, counts: NDArray) -> None:
    for number in range(len(society.group)):
        agent = agent_at(society, society.opinions, np.uint64(number))
        count_one(society, np.uint64(number), agent.free, agent.opinion, counts)


@kernel
def census(batch: Society, counts: NDArray) -> None:
    """Count each society's agents by class and opinion, and add the result to its entry of `counts`."""
    for number in range(len(counts)):
        count_all(pick(batch, number), counts[number])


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
            count_alike(agent_at(society, society.opinions, agent).opinion, heard, sides, alike[number], society.lanes)


@inlined
def remember(society: Society, agent: Any, later: NDArray, lookup: Lookup, cell: Cell) -> None:
    """Give the agent the state that follows from this cell."""
    store(society.memory, agent, take(later, first_entry(lookup, cell)))
