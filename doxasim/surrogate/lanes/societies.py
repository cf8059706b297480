"""A society as the kernels see it, and what both of them do with it: look at an agent, listen, count and look up."""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from doxasim.prefetching import prefetch
from doxasim.society.events import COMMITTED
from doxasim.surrogate import luck
from doxasim.surrogate.kernels import AHEAD, inlined, kernel
from doxasim.surrogate.lanes.vectors import add_at, any_lane, filled, load, passed, store, take, where
from doxasim.surrogate.links import Links
from doxasim.surrogate.states import Cell, Lookup
from doxasim.surrogate.thresholds import AT_ONCE
from doxasim.surrogate.turns import pick_links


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
    """Return one society of a batch. Links, groups and personas repeat if there are fewer of them."""
    shared = pick_links(batch.links, number), batch.group[number % len(batch.group)]
    own = batch.keys[number], batch.opinions[number], batch.kind[number], batch.memory[number], batch.tally[number]
    persona = batch.persona[number % len(batch.persona)]
    return Society(batch.lanes, batch.groups, batch.stances, *shared, persona, *own)


@inlined
def luck_stream(society: Society, sweep: int) -> tuple:
    return luck.sweep_stream((load(society.keys, 0, society.lanes), load(society.keys, 1, society.lanes)), sweep)


@inlined
def agent_at(society: Society, opinions: NDArray, agent: Any) -> Agent:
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
    """Return where a cell's entries begin."""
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
def outcome(thresholds: NDArray, firsts: Any, lookup: Lookup, cell: Cell, word: Any) -> Any:
    """Return the outcome on which 32 random bits fall in this cell. `firsts` has where each lane's table begins."""
    first, chance = firsts + first_entry(lookup, cell), word >> (32 - luck.CHANCE_BITS)
    place, left = first, lookup.width
    # A long row is bisected until one instruction can compare what is left of it.
    while left > AT_ONCE or left == 1:
        half, left = (left + 1) // 2, left // 2
        place = where(chance >= take(thresholds, place + (half - 1)), place + half, place)
    return place - first + passed(thresholds, place, chance, left) if left else place - first


@inlined
def add_one(counts: NDArray, first: Any, rows: int, row: Any, lanes: tuple) -> None:
    """Add 1 to the row `first + row` of each lane. Where `rows` are few, it is quicker to add a mask to each."""
    if 2 * rows > len(lanes):
        add_at(counts, filled(row, np.uint32, lanes) + first, 1)
        return
    for one in range(rows):
        store(counts, first + one, load(counts, first + one, lanes) + (row == one))


@inlined
def listen(society: Society, opinions: NDArray, agent: Any, heard: NDArray) -> None:
    """Fill `heard`, by (opinion, lane), with the number of the agent's neighbours at each opinion."""
    lanes, links = society.lanes, society.links
    for opinion in range(len(heard)):
        store(heard, opinion, filled(0, np.uint32, lanes))
    for slot in range(links.offsets[agent], links.offsets[agent + 1]):
        add_one(heard, 0, len(heard), load(opinions, links.neighbours[np.uint64(slot)], lanes), lanes)


@inlined
def hash_heard(heard: NDArray, lanes: tuple) -> Any:
    """Return the sum of `luck.MARKS` over the voices that were heard."""
    mark = filled(0, np.uint32, lanes)
    for opinion in range(len(heard)):
        mark += load(heard, opinion, lanes) * luck.MARKS[opinion]
    return mark * luck.PARTS_OF_A_VOICE


@inlined
def count_one(society: Society, agent: Any, free: Any, opinion: Any, counts: NDArray) -> None:
    """Add an opinion to `counts`, by (class and point, lane). A class is a group, with the committed after the free."""
    points = len(society.stances)
    first = society.group[agent] * points
    if len(society.kind) and any_lane(free ^ True):
        add_at(counts, where(free, opinion, opinion + society.groups * points) + first, 1)
    else:
        add_one(counts, first, points, opinion, society.lanes)


@inlined
def count_all(society: Society, counts: NDArray) -> None:
    for number in range(len(society.group)):
        agent = agent_at(society, society.opinions, np.uint64(number))
        count_one(society, np.uint64(number), agent.free, agent.opinion, counts)


@kernel
def census(batch: Society, counts: NDArray) -> None:
    """Add the agents of each society to its entry of `counts`."""
    for number in range(len(counts)):
        count_all(pick(batch, number), counts[number])


@inlined
def _side(opinion: Any, middle: tuple[int, int], lanes: tuple) -> Any:
    return filled(opinion >= middle[0], np.uint8, lanes) + (opinion >= middle[1]) if middle[1] else opinion


@inlined
def count_alike(society: Society, opinions: NDArray, agent: int, middle: tuple[int, int], alike: NDArray) -> None:
    """Add the agent's neighbours on its own side to `alike`, by (1, lane), and fetch later agents' neighbours.

    `middle` has the first point that is not below the scale's middle and the first above it, or zeros for choices.
    """
    lanes, links = society.lanes, society.links
    side, found = _side(load(opinions, agent, lanes), middle, lanes), filled(0, np.uint32, lanes)
    for slot in range(links.offsets[agent], links.offsets[agent + 1]):
        prefetch(opinions, links.neighbours[np.uint64(min(slot + 2 * AHEAD, len(links.neighbours) - 1))])
        found += _side(load(opinions, links.neighbours[np.uint64(slot)], lanes), middle, lanes) == side
    store(alike, 0, load(alike, 0, lanes) + filled(found, np.uint64, lanes))


@kernel
def survey(batch: Society, middle: tuple[int, int], alike: NDArray) -> None:
    """Add each society's links within one side of the scale to its entry of `alike`."""
    for number in range(len(alike)):
        society = pick(batch, number)
        for agent in range(len(society.group)):
            count_alike(society, society.opinions, agent, middle, alike[number])


@inlined
def remember(society: Society, agent: Any, later: NDArray, lookup: Lookup, cell: Cell) -> None:
    """Give the agent the state that follows from this cell."""
    store(society.memory, agent, take(later, first_entry(lookup, cell)))
