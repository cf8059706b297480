"""One sweep of meetings in pairs, for each rule that is a table. `before` is `now` in the sequential order."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from doxasim.protocols.steps import STEPS, Neighbourhood
from doxasim.society.events import COMMITTED
from doxasim.surrogate.lanes.common import Luck, Society, add_to, drawn, fresh, frozen, hears, inlined, kernel, kind_of
from doxasim.surrogate.lanes.turns import fetch_ahead
from doxasim.surrogate.lanes.vectors import any_lane, filled, first_of, load, store, take, where
from doxasim.surrogate.stepwise import HALF, LOW_HALF

_CLASSES, _STEPS = len(Neighbourhood), len(STEPS)
_LAW = COMMITTED - 1


@inlined
def _seats(turn: np.uint64) -> tuple[np.uint32, np.uint32]:
    return np.uint32(turn >> HALF), np.uint32(turn & LOW_HALF)


@inlined
def _word(luck: Luck, turn: np.uint64, heard: object, mark: object, pair: object, lanes: tuple) -> Any:
    if len(luck.whole_run):
        return frozen(luck, mark, where(heard, filled(turn | LOW_HALF, np.uint64, lanes), turn), pair, lanes)
    return fresh(luck, turn >> HALF, lanes)


@inlined
def _tally(tally: NDArray, row: object, wanted: object, lanes: tuple) -> None:
    while any_lane(wanted):
        alike = wanted & (row == first_of(row, wanted))
        add_to(tally, first_of(row, wanted), alike, lanes)
        wanted = wanted ^ alike


@kernel
def debates(
    society: Society,
    luck: Luck,
    turns: NDArray,
    before: NDArray,
    now: NDArray,
    tally: NDArray,
    thresholds: NDArray,
    results: NDArray,
    size: int,
    laws: int,
    aware_pairs: NDArray,
    leaning: NDArray,
    marks: NDArray,
    seen: NDArray,
    mutual: bool,
) -> None:
    """As `stepwise.advance`. A result has the discussant's opinion in its first byte, and the opponent's in the next.

    `leaning` is 1 more than `steps.leaning`, and is empty unless the law is aware.
    """
    lanes = society.lanes
    for number in range(len(turns)):
        fetch_ahead(before, turns, number)
        fetch_ahead(society.kinds, turns, number)
        discussant, opponent = _seats(turns[number])
        own, held = load(before, discussant, lanes), load(before, opponent, lanes)
        heard = hears(society, luck, discussant, lanes) & (opponent != discussant)
        other = where(heard, society.broadcast, held)
        unequal = own != other
        if not any_lane(unequal):
            continue
        pair = filled(own, np.uint32, lanes) * size + filled(other, np.uint32, lanes)
        own_kind, other_kind = kind_of(society, discussant, lanes), kind_of(society, opponent, lanes)
        context = filled(own_kind & _LAW, np.uint32, lanes) * laws + filled(other_kind & _LAW, np.uint32, lanes)
        neighbourhood, mark = filled(0, np.uint32, lanes), filled(0, np.uint64, lanes)
        if len(leaning):
            lean, first, last = neighbourhood, society.offsets[discussant], society.offsets[discussant + 1]
            for slot in range(first, last):
                around = load(before, society.neighbours[slot], lanes)
                lean += take(leaning, pair * size + filled(around, np.uint32, lanes))
                mark += take(marks, around)
            neighbourhood = where(lean == last - first, 2, filled(lean < last - first, np.uint32, lanes))
            mark = mark * take(aware_pairs, context)
            context = context * _CLASSES + neighbourhood
        chance = filled(_word(luck, turns[number], heard, mark, pair, lanes) >> 33, np.uint32, lanes)
        result = drawn(thresholds, results, context * (size * size) + pair, chance, unequal, lanes)
        mine = where(unequal & (own_kind < COMMITTED), filled(result, np.uint8, lanes), own)
        store(now, discussant, mine)
        if mutual:
            moves = unequal & (other_kind < COMMITTED) & (heard ^ True)
            store(now, opponent, where(moves, filled(result >> 8, np.uint8, lanes), held))
        if len(tally):
            step = take(seen, pair * size + filled(mine, np.uint32, lanes))
            _tally(tally, (neighbourhood * (size * size) + pair) * _STEPS + step, unequal, lanes)


@kernel
def landings(
    society: Society,
    luck: Luck,
    turns: NDArray,
    before: NDArray,
    now: NDArray,
    tally: NDArray,
    thresholds: NDArray,
    results: NDArray,
    anchors: NDArray,
    seen: NDArray,
    mutual: bool,
) -> None:
    """As `landing_loop.advance`. A cell is (mover, anchor, own opinion, other's opinion)."""
    lanes, size = society.lanes, results.shape[1]
    for number in range(len(turns)):
        fetch_ahead(before, turns, number)
        fetch_ahead(anchors, turns, number)
        fetch_ahead(society.kinds, turns, number)
        discussant, opponent = _seats(turns[number])
        if discussant == opponent:
            continue
        heard, held = hears(society, luck, discussant, lanes), load(before, opponent, lanes)
        own = filled(load(before, discussant, lanes), np.uint32, lanes)
        other = filled(where(heard, society.broadcast, held), np.uint32, lanes)
        pair = own * size + other
        word = _word(luck, turns[number], heard, 0, pair, lanes)

        cell, free = pair, kind_of(society, discussant, lanes) < COMMITTED
        if len(anchors):
            cell += filled(load(anchors, discussant, lanes), np.uint32, lanes) * (size * size)
        mine = where(free, drawn(thresholds, results, cell, filled(word >> 33, np.uint32, lanes), free, lanes), own)
        store(now, discussant, mine)
        if mutual:
            cell, free = other * size + own + len(results) // 2, (kind_of(society, opponent, lanes) < COMMITTED)
            if len(anchors):
                cell += filled(load(anchors, opponent, lanes), np.uint32, lanes) * (size * size)
            free &= heard ^ True
            theirs = drawn(thresholds, results, cell, filled(word, np.uint32, lanes) >> 1, free, lanes)
            store(now, opponent, where(free, filled(theirs, np.uint8, lanes), held))
        if len(tally):
            _tally(tally, pair * _STEPS + take(seen, pair * size + mine), own != other, lanes)


@kernel
def discussions(
    society: Society,
    luck: Luck,
    turns: NDArray,
    before: NDArray,
    now: NDArray,
    ends: NDArray,
    firsts: NDArray,
    stance_of: NDArray,
    stances: int,
    each: int,
) -> None:
    """As `rules.Discussed`. `ends` are those of all lanes, each from its entry in `firsts`, with `each` in a cell."""
    lanes = society.lanes
    for number in range(len(turns)):
        fetch_ahead(before, turns, number)
        caller, partner = _seats(turns[number])
        if caller == partner:
            continue
        own, heard, kind = (
            load(before, caller, lanes),
            hears(society, luck, caller, lanes),
            kind_of(society, caller, lanes),
        )
        other = where(heard, society.broadcast, load(before, partner, lanes))
        pair = take(stance_of, own) * stances + take(stance_of, other)
        chosen = ((_word(luck, turns[number], heard, 0, pair, lanes) >> HALF) * each) >> HALF
        cell = filled(kind & _LAW, np.uint64, lanes) * (stances * stances) + filled(pair, np.uint64, lanes)
        store(now, caller, where(kind < COMMITTED, take(ends, load(firsts, 0, lanes) + cell * each + chosen), own))


@inlined
def _said(
    society: Society, now: NDArray, memory: NDArray, table: tuple, agent: np.uint32, chance: object, lanes: tuple
) -> tuple:
    thresholds, places, bounds, listed = table
    kind, past = kind_of(society, agent, lanes), filled(load(memory, agent, lanes), np.uint32, lanes)
    cell, free = filled(kind & _LAW, np.uint32, lanes) * listed + past, kind < COMMITTED
    luck, one, choice = filled(chance, np.uint32, lanes) >> 1, first_of(cell, cell == cell), filled(0, np.uint32, lanes)
    # Once a convention stands, all lanes have one memory. Until then they have too many to settle one by one.
    differ = any_lane(cell != one)
    for bound in range(bounds):
        if differ:
            choice += luck >= take(thresholds, (cell * bounds + bound) * len(lanes) + load(places, 0, lanes))
        else:
            choice += luck >= load(thresholds, one * bounds + bound, lanes)
    return where(free, choice, filled(load(now, agent, lanes), np.uint32, lanes)), past, free


@inlined
def _aged(memory: Any, ageing: tuple) -> Any:
    """As `memories.aged`, without a gather. The oldest meeting is the first digit, and a product and a shift divide."""
    base, place, reciprocal, shift = ageing
    return (memory - ((memory * reciprocal) >> shift) * place) * base


@inlined
def _count_word(
    words: NDArray, first: int, said: Any, free: Any, bound: Any, groups: int, size: int, lanes: tuple
) -> None:
    for opinion in range(size):
        add_to(words, first + opinion, free & (said == opinion), lanes)
    if len(words) > groups * size:
        for opinion in range(size):
            add_to(words, first + groups * size + opinion, bound & (said == opinion), lanes)


@kernel
def game(
    society: Society,
    luck: Luck,
    turns: NDArray,
    now: NDArray,
    memory: NDArray,
    words: NDArray,
    thresholds: NDArray,
    places: NDArray,
    size: int,
    listed: int,
    groups: int,
) -> None:
    """As `game_loop.advance`. `words` counts what is said by (group and opinion, lane), the committed last.

    `places` has each lane's number, and `listed` is the number of memories.
    """
    lanes, table, base = society.lanes, (thresholds, places, size - 1, listed), size * size + 1
    place, shift = listed // base, 31 - int(np.log2(base))
    ageing = base, place, -(-(1 << shift) // place), shift
    for number in range(len(turns)):
        fetch_ahead(now, turns, number)
        fetch_ahead(society.kinds, turns, number)
        fetch_ahead(memory, turns, number)
        fetch_ahead(society.group, turns, number)
        caller, partner = _seats(turns[number])
        if caller == partner:
            continue
        word, heard = fresh(luck, number, lanes), hears(society, luck, number, lanes)
        mine, own_past, own_free = _said(society, now, memory, table, caller, word, lanes)
        theirs, past, free = _said(society, now, memory, table, partner, word >> HALF, lanes)
        theirs = where(heard, society.broadcast, theirs)
        own_next = _aged(own_past, ageing) + mine * size + theirs + 1
        store(now, caller, mine)
        store(memory, caller, own_next)
        _count_word(words, society.group[caller] * size, mine, own_free, own_free ^ True, groups, size, lanes)
        store(now, partner, where(heard, load(now, partner, lanes), filled(theirs, np.uint8, lanes)))
        store(memory, partner, where(heard, past, _aged(past, ageing) + theirs * size + mine + 1))
        present = heard ^ True
        _count_word(
            words, society.group[partner] * size, theirs, free & present, (free ^ True) & present, groups, size, lanes
        )
