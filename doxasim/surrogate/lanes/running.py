"""Hands a batch to the kernels. Its arrays are turned in place, so that an agent's lanes lie side by side."""

import math
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from itertools import repeat

import numpy as np
from numpy.typing import NDArray

from doxasim.protocols import steps
from doxasim.scales.grid import Grid
from doxasim.society.events import COMMITTED
from doxasim.society.feeds import Offer
from doxasim.surrogate import luck, readings, turns
from doxasim.surrogate.batches import Batch, Step
from doxasim.surrogate.lanes import additive, meetings, readers, societies
from doxasim.surrogate.readings import ReadingTable
from doxasim.surrogate.rules import Rule
from doxasim.surrogate.states import Cell, States
from doxasim.surrogate.tables import MeetingTable

_CACHE_LINE = 64
_MEETINGS_PER_CALL = 10**7
_PIECES_FOR_A_THREAD = 4


def meet(
    rule: Rule, states: States, table: MeetingTable, batch: Batch, order: str, sweeps: range, singly: bool, ahead: bool
) -> Iterator[Step]:
    """Run the pairwise kernel and yield counts, for each sweep if `singly`. With `ahead`, a thread draws turns."""
    society, calling, scale, lanes = _society(batch), batch.calling(rule.protocol, order), rule.grid.scale, batch.lanes
    aware = np.array([one.aware for one in rule.behaviours] * rule.aware, np.uint32)
    by_three = _in_words(steps.leanings(scale) + 1), steps.seen_step(scale, *np.indices((scale.size,) * 3))
    flags = len(rule.movers) > 1, rule.announces, bool(rule.frozen), not rule.protocol.memory.holds_opinion
    terms = meetings.Terms(
        scale.size, *flags, states.later, states.lookups, aware, *(one.astype(np.uint32) for one in by_three)
    )
    heard, recent = _aligned((scale.size, lanes), np.uint32), _no_recent(batch)
    before = _aligned((0 if calling.in_turn else batch.agents + 1, lanes), np.uint8)
    census = heard[: scale.size * (rule.aware and not batch.networks)].copy()

    stride = 1 if singly else max(1, _MEETINGS_PER_CALL // batch.opinions.size)
    drawn: Iterator[NDArray] = repeat(np.empty((1, batch.agents, 2), np.uint32))
    if ahead and len(calling.keys) == 1:
        stride, drawn = 1, turns.by_sweep(calling, batch.agents, sweeps, ahead)
        calling = calling._replace(keys=calling.keys[:0])
    for first, own_turns in zip(sweeps[::stride], drawn, strict=False):
        counts = _no_counts(batch, min(stride, sweeps.stop - first))
        meetings.run(
            society, table, terms, calling, meetings.Room(own_turns[0], before, recent, heard, census), first, counts
        )
        yield Step.from_lanes(batch, counts)


def read(
    rule: Rule, states: States, table: ReadingTable, batch: Batch, reads: int | None, sweeps: range, threads: int
) -> Iterator[Step]:
    """Run the kernel for agents who read their neighbours. JAX computes the answers that the table lacks."""
    society = _society(batch)
    most = max(int(np.diff(batch.links.offsets).max()) + 1, reads or 0)
    of_states, of_sums = (states.later, states.lookups[0]), additive.Terms.of(table, most)
    terms = readers.Terms(bool(rule.frozen), reads or most, *of_states, _sides(rule.grid), of_sums)
    before = _aligned(society.opinions.shape[1:], np.uint8)
    drawn: Iterator[NDArray] = repeat(np.empty((1, 0, 2), np.uint32))
    if batch.broadcast:
        drawn = turns.by_sweep(batch.calling(rule.protocol, "synchronous"), batch.agents, sweeps, ahead=False)

    def answer(sweep: readers.Sweep, agent: int, last: int) -> NDArray:
        """Let these agents answer, and return the number of links along which they heard their own side."""
        room = _room_to_read(batch)
        while agent < last:
            agent, count = readers.run(society, table, terms, room, sweep, agent, last)
            if count:
                who = room.waiting[:count]
                state, kind = (x[0, who].T if x.size else 0 for x in (society.memory, society.kind))
                persona = batch.persona[0, who] if batch.persona.size else 0
                cells, heard = Cell(state, kind % COMMITTED, persona, before[who].T), room.heard[:count]
                chance = luck.uniform(room.words[:count].T)
                answers = readings.ask(rule, states.trees, cells, heard.transpose(2, 0, 1), chance)[1]
                readers.settle(society, terms, room, before, np.array(answers.T, np.uint32, order="C"))
        return room.alike[0]

    # The first agents of a grown network have the most neighbours, so the threads share out several pieces each.
    bounds = np.linspace(0, batch.agents, _PIECES_FOR_A_THREAD * (threads - 1) + 2).astype(int).tolist()
    with ThreadPoolExecutor(threads) as pool:
        for number, own_turns in zip(sweeps, drawn, strict=False):
            before[:], each = society.opinions[0], pool.map if threads > 1 else map
            sweep = readers.Sweep(number, before, own_turns[0], _offer(batch))
            pieces = each(partial(answer, sweep), bounds[:-1], bounds[1:])
            alike = np.sum(list(pieces), axis=0)
            yield Step(census(batch), alike / _links_in_all(batch))


def _offer(batch: Batch) -> Offer:
    """Return what the feed goes by in the next sweep, as arrays by (entry, lane)."""
    if not (batch.feed and (offer := batch.offer(census(batch)))):
        return Offer._make(np.empty((0, batch.lanes), np.float32) for _ in Offer._fields)
    return Offer._make(np.array(part.reshape(batch.lanes, -1).T, order="C") for part in offer)


def _room_to_read(batch: Batch) -> readers.Room:
    size, lanes = batch.grid.size, batch.lanes
    most, widest = readings.at_a_time(lanes), max(lanes, len(additive.ABREAST))
    shapes = (most,), (most, size, lanes), (most, lanes), (size, widest)
    waiting, heard, words, unread = (_aligned(shape, np.uint32) for shape in shapes)
    logits, alike = _aligned((size * (size + 4), widest), np.float32), np.zeros((1, lanes), np.uint64)
    return readers.Room(waiting, heard, words, unread, logits, alike, np.arange(lanes, dtype=np.uint32)[None])


def census(batch: Batch) -> NDArray:
    """Count the agents, in the shape of `Step.counts`."""
    counts = _no_counts(batch, 1)
    societies.census(
        _society(batch, with_memory=False), _no_recent(batch), counts.reshape(len(counts), -1, batch.lanes)
    )
    return Step.from_lanes(batch, counts).counts


def same_side(batch: Batch) -> NDArray:
    """Return each draw's share of links whose ends are on one side of the scale."""
    alike = np.zeros((len(batch.turn_keys), 1, batch.lanes), np.uint64)
    heard = np.empty((batch.grid.size, batch.lanes), np.uint32)
    societies.survey(_society(batch, with_memory=False), _sides(batch.grid), heard, alike)
    return (alike[:, 0] / _links_in_all(batch)[:, None]).ravel()


def _in_words(values: NDArray) -> NDArray:
    """Pack values from 0 to 3 along the last axis into words, at two bits each."""
    places = np.arange(values.shape[-1])
    shifted = values.astype(np.int64) << 2 * (places % meetings.IN_A_WORD)
    return np.add.reduceat(shifted, places[:: meetings.IN_A_WORD], axis=-1)


def _links_in_all(batch: Batch) -> NDArray:
    """Return each society's number of directed links, or NaN if it has none."""
    ends = batch.links.offsets[:, -1]
    return np.where(ends > 0, ends, np.nan)


def _sides(grid: Grid) -> NDArray:
    """Return for each grid point the first point on its side of the scale, and the number of points on that side."""
    sides = grid.scale.sides[grid.stance_of(np.arange(grid.size))]
    alike = sides[:, None] == sides
    return np.column_stack([alike.argmax(axis=1), alike.sum(axis=1)]).astype(np.uint32)


def _no_counts(batch: Batch, sweeps: int) -> NDArray:
    """Return zeroed counts for a kernel to add to, by (society, sweep, class and point, lane)."""
    return np.zeros((len(batch.turn_keys), sweeps, 2 * batch.groups * batch.grid.size, batch.lanes), np.int32)


def _no_recent(batch: Batch) -> NDArray:
    recent = _aligned((2 * batch.groups * batch.grid.size, batch.lanes), np.uint8)
    recent[:] = 0
    return recent


def _society(batch: Batch, with_memory: bool = True) -> societies.Society:
    """Transpose the batch's arrays so that lanes come last. The batch keeps views, and sees what kernels write."""

    def turned(name: str) -> NDArray:
        by_lane = batch.by_lane(getattr(batch, name))
        if not (by_lane.flags.c_contiguous and by_lane.flags.writeable):
            by_lane, given = _aligned(by_lane.shape, by_lane.dtype.type), by_lane
            by_lane[:] = given
            setattr(batch, name, batch.by_draw(by_lane))
        return by_lane

    memory = np.empty((len(batch.turn_keys), 0, batch.lanes), np.uint16)
    if with_memory and batch.memory is not None:
        memory = turned("memory")
    shared = (0,) * batch.lanes, batch.grid.size, batch.links, batch.group, batch.persona
    return societies.Society(*shared, turned("keys"), turned("opinions"), turned("kind"), memory, turned("tally"))


def _aligned(shape: tuple[int, ...], dtype: type) -> NDArray:
    """Make an array that starts a cache line. A row that lay across two would be only half fetched ahead."""
    size = math.prod(shape) * np.dtype(dtype).itemsize
    room = np.empty(size + _CACHE_LINE, np.uint8)
    return room[-room.ctypes.data % _CACHE_LINE :][:size].view(dtype).reshape(shape)
