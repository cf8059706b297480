"""Runs a batch in lanes. Its arrays are turned, so that an agent's draws lie side by side."""

from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from doxasim import compiling
from doxasim.society.events import COMMITTED
from doxasim.surrogate import stepwise
from doxasim.surrogate.batches import Batch, Progress
from doxasim.surrogate.lanes import common, pairs, readers, turns
from doxasim.surrogate.lanes.common import Luck, Society
from doxasim.surrogate.readings import COPIES, Averaging, Listed
from doxasim.surrogate.rules import Discussed, Landed, Remembering, Tabulated
from doxasim.surrogate.views import Survey

_CACHE_LINE = 64
InLanes = Tabulated | Landed | Remembering | Discussed | Listed


class _Run(NamedTuple):
    """Arrays of lanes. One that a batch lacks has no rows."""

    society: Society
    now: NDArray
    memory: NDArray
    tally: NDArray
    words: NDArray
    groups: int


Sweep = Callable[[Luck, NDArray, NDArray], None]
"""From a sweep's luck, its turns and the opinions that it reads."""


def of_batch(
    rules: InLanes, batch: Batch, groups: int, classes: int, sweeps: range, order: str, alone: bool
) -> Progress:
    """`classes` is twice `groups` where the committed agents are counted apart. A batch `alone` has a spare core."""
    assert batch.order is not None
    state, width, points = batch.state, len(batch.keys), rules.grid.size
    memory = rules.anchors(state.memory, np.asarray(state.opinions)) if isinstance(rules, Landed) else state.memory
    if isinstance(rules, Landed) and rules.thresholds.shape[2] == 1:
        memory = None
    tally = None if state.tally is None else np.reshape(state.tally, (width, -1))
    counts = np.zeros((classes * points, width), np.int32)
    by_lane = _turned(state.opinions, width), _turned(memory, width), _turned(tally, width, np.int32)
    run = _Run(_society(batch), *by_lane, counts, groups)
    state = state._replace(opinions=run.now.T, tally=None if tally is None else run.tally.T.reshape(state.tally.shape))  # type: ignore[union-attr]
    if not isinstance(rules, Landed) and memory is not None:
        state = state._replace(memory=run.memory.T)
    fixed = _committed(batch, groups, points) if classes > groups else 0
    keys, pairing, persona = batch.keys.view(np.uint64).ravel(), batch.order.view(np.uint64)[0], state.persona
    del batch, memory

    room = _room(rules, width)
    sweep = _reading(rules, run, room, persona) if isinstance(rules, Listed) else _meeting(rules, run)
    before = run.now if order == "sequential" else np.empty_like(run.now)
    whole_run = _streams(keys, stepwise.WHOLE_RUN)[: rules.frozen]
    for number, order_of in zip(sweeps, _turns(rules, run.society, pairing, sweeps, order, alone), strict=True):
        luck = Luck(_streams(keys, 2 * number + 1), whole_run)
        if before is not run.now:
            before[:] = run.now
        counts[:], room.same_side[:] = 0, 0
        sweep(luck, order_of, before)
        if isinstance(rules, Listed):
            if number == 0:
                state.survey[:] = _survey(rules, run.society)
            # An event may have changed the opinions since the sweep before was surveyed.
            if number == 0 or number > sweeps.start:
                state.survey[:, number, 0] = room.same_side[0] / max(run.society.offsets[-1], 1)
            if number == sweeps[-1]:
                room.same_side[:] = 0
                readers.survey(run.society, luck, run.now, room)
                state.survey[:, number + 1, 0] = room.same_side[0] / max(run.society.offsets[-1], 1)
        if not isinstance(rules, Remembering):
            common.count(run.society, run.now, points, counts)
            counts += fixed
        yield state, counts.T.reshape(width, 1, classes, points)


def _turns(rules: InLanes, society: Society, pairing: Any, sweeps: range, order: str, ahead: bool) -> Iterator[NDArray]:
    """Each sweep's meetings. With `ahead`, another thread draws the next sweep's while these are held."""
    size = 0 if isinstance(rules, Listed) else len(society.group)
    rooms = [np.empty(size, np.uint64) for _ in range(1 + ahead)]

    def drawn(number: int) -> NDArray:
        stream, room = np.uint64(stepwise.bits(pairing, 2 * number)), rooms[number % len(rooms)]
        if isinstance(rules, Remembering):
            turns.of_game(society, stream, room)
        elif size:
            turns.of_each(society, stream, order == "sequential", room)
        return room

    if not (ahead and sweeps):
        yield from map(drawn, sweeps)
        return
    with ThreadPoolExecutor(1) as spare:
        now = drawn(sweeps[0])
        for number in sweeps[1:]:
            coming = spare.submit(drawn, number)
            yield now
            now = coming.result()
        yield now


def _society(batch: Batch) -> Society:
    width, nothing = len(batch.keys), np.empty((1, 0), np.int32)
    offsets, neighbours = batch.links or (nothing, nothing)
    opinion, share = (0, 0.0) if batch.broadcast is None else (field[0] for field in batch.broadcast)
    shared = np.asarray(offsets)[0], np.asarray(neighbours)[0], np.asarray(batch.group)[0]
    return Society((0,) * width, *shared, _turned(batch.kind, width), int(opinion), np.uint64(np.ceil(share * 2**32)))


def _turned(by_draw: Any, width: int, dtype: type = np.uint8) -> NDArray:
    """From (draw, ...) to (row, lane). NumPy makes the array, since it asks the system for large pages."""
    if by_draw is None:
        return np.empty((0, width), dtype)
    rows = np.ascontiguousarray(by_draw).reshape(width, -1)
    # A row that lay across two cache lines would be only half fetched ahead.
    room = np.empty(rows.nbytes + _CACHE_LINE, np.uint8)
    turned = room[-room.ctypes.data % _CACHE_LINE :][: rows.nbytes].view(rows.dtype).reshape(rows.shape[::-1])
    _transpose(rows, turned)
    return turned


@compiling.jit(nogil=True)
def _transpose(rows: NDArray, turned: NDArray) -> None:
    for row in range(len(turned)):
        for lane in range(len(rows)):
            turned[row, lane] = rows[lane, row]


def _streams(keys: NDArray, index: Any) -> NDArray:
    return np.array([[stepwise.bits(key, index) for key in keys]], np.uint64)


def _committed(batch: Batch, groups: int, points: int) -> NDArray:
    """What moves the committed agents from their groups' counts to classes of their own."""
    assert batch.kind is not None
    each = []
    for kind, opinions in zip(batch.kind, batch.state.opinions, strict=True):
        chosen = np.flatnonzero(kind >= COMMITTED)
        each.append(np.bincount(batch.group[0, chosen].astype(int) * points + opinions[chosen], None, groups * points))
    return np.concatenate([-np.transpose(each), np.transpose(each)]).astype(np.int32)


def _table(thresholds: Any, results: NDArray | None = None) -> tuple[NDArray, NDArray]:
    """As `common.drawn` takes them, from (draw, ..., outcome - 1). By default an outcome is its own result."""
    bounds, turned = thresholds.shape[-1], _turned(thresholds, len(thresholds))
    results = np.arange(bounds + 1)[None] if results is None else results[:, : bounds + 1]
    return turned, np.resize(results, (len(turned) // bounds, bounds + 1)).astype(np.uint32)


def _meeting(rules: Tabulated | Landed | Remembering | Discussed, run: _Run) -> Sweep:
    society, now, memory, tally, words, groups = run
    grid, mutual = rules.grid, rules.protocol.moves_others
    if isinstance(rules, Remembering):
        places = np.arange(len(society.lanes), dtype=np.uint32)[None]
        law: Any = _table(rules.thresholds)[0], places, grid.size, len(rules.aged), groups
        return lambda luck, order, _: pairs.game(society, luck, order, now, memory, words, *law)
    if isinstance(rules, Discussed):
        ends = np.ascontiguousarray(rules.ends, np.uint8)
        firsts = (np.arange(len(ends), dtype=np.uint64) * np.uint64(ends[0].size))[None]
        law = ends.ravel(), firsts, grid.stance_of(np.arange(grid.size)).astype(np.uint32), *ends.shape[-2:]
        return lambda luck, order, before: pairs.discussions(society, luck, order, before, now, *law)

    own_after, other_after, leaning, seen = stepwise.step_tables(grid.scale)
    seen = seen.ravel().astype(np.uint32)
    if isinstance(rules, Landed):
        law = *_table(rules.thresholds), memory, seen, mutual
        return lambda luck, order, before: pairs.landings(society, luck, order, before, now, tally, *law)
    marks = np.array([stepwise.bits(stepwise.GOLDEN, opinion) for opinion in range(grid.size)], np.uint64)
    table = _table(np.swapaxes(rules.thresholds, 1, 2), own_after + 256 * other_after.astype(int))
    leaning = (leaning.ravel()[: None if rules.aware else 0] + 1).astype(np.uint32)
    law = *table, grid.size, rules.laws, rules.aware_pairs, leaning, marks, seen, mutual
    return lambda luck, order, before: pairs.debates(society, luck, order, before, now, tally, *law)


def _room(rules: InLanes, width: int) -> readers.Room:
    sides = rules.grid.scale.sides
    bounds = np.column_stack([np.searchsorted(sides, sides), np.searchsorted(sides, sides, "right") - 1])
    heard, weights = (np.zeros((len(sides), width), dtype) for dtype in (np.uint32, np.float32))
    return readers.Room(heard, weights, bounds, np.zeros((1, width), np.uint64))


def _reading(rules: Listed, run: _Run, room: readers.Room, persona: Any) -> Sweep:
    society, now, table, width = run.society, run.now, rules.table, len(run.society.lanes)
    if isinstance(table, Averaging):
        if table.form[0] == COPIES and not rules.frozen:
            shares = _turned(table.shares, width)
            return lambda luck, _, before: readers.copying(society, luck, before, now, room, shares)
        law: Any = run.memory, int(table.form[0]), _turned(table.shares, width)
        return lambda luck, _, before: readers.averaging(society, luck, before, now, room, *law)
    persona = np.zeros(len(now), np.int32) if persona is None else persona[0]
    logarithms = np.log1p(np.arange(np.diff(society.offsets).max() + 2), dtype=np.float32)
    firsts = (np.arange(width, dtype=np.uint32) * np.uint32(table.of_past[0].size))[None]
    terms = (_turned(one, width) for one in (table.of_share, table.of_voice, table.of_counts, table.habits))
    law = run.memory, persona, logarithms, firsts, table.of_past.ravel(), *terms, table.later[0].ravel()
    return lambda luck, _, before: readers.responding(society, luck, before, now, room, *law)


def _survey(rules: Listed, society: Society) -> NDArray:
    degree = np.diff(society.offsets)
    beyond = (degree > rules.most_fitted).mean()
    return np.array(Survey(np.nan, degree.mean(), degree.std(), degree.max(), (degree == 0).mean(), beyond))  # type: ignore[arg-type]
