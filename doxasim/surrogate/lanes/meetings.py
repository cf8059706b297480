"""The kernel for meetings in pairs, under any rule that has a `MeetingTable`."""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from doxasim.prefetching import prefetch
from doxasim.protocols.steps import STEPS, Neighbourhood
from doxasim.society.events import COMMITTED
from doxasim.surrogate import luck, turns
from doxasim.surrogate.kernels import AHEAD, FAR, inlined, kernel
from doxasim.surrogate.lanes import societies
from doxasim.surrogate.lanes.societies import Society, cell_for, first_entry, outcome, remember, unless_committed, wide
from doxasim.surrogate.lanes.vectors import add_at, any_lane, filled, load, store, take, where
from doxasim.surrogate.links import Links
from doxasim.surrogate.states import Lookup
from doxasim.surrogate.tables import MeetingTable
from doxasim.surrogate.turns import Calling

IN_A_WORD = 16
_TURNS_TO_A_CARRY = 64
_STEPS = len(STEPS)
_MISALIGNED, _MIXED = Neighbourhood.MISALIGNED.value, Neighbourhood.MIXED.value


class Terms(NamedTuple):
    """What the kernel needs to know of a rule, beside its table."""

    size: int
    """The number of opinions on the scale."""
    mutual: bool
    announces: bool
    frozen: bool
    counts_answers: bool
    """Whether a sweep's counts are of all that was said in it, and not of the opinions at its end."""
    later: NDArray
    later_lookups: tuple[Lookup, Lookup]
    aware: NDArray
    """1 for each law that sees the caller's neighbours, and else 0. It is empty if none does."""
    leanings: NDArray
    """By two opinions: `steps.leanings` of each third one, plus 1, in two bits of a word."""
    seen_steps: NDArray
    """By three opinions: `steps.seen_step`."""


class Room(NamedTuple):
    """The kernel's working arrays."""

    turns: NDArray
    before: NDArray
    """The opinions at the start of a sweep. It is empty if meetings are held in turn."""
    recent: NDArray
    """As `societies.count_one` takes it."""
    heard: NDArray
    census: NDArray
    """By (opinion, lane), as `heard` is. It is kept up only where it is every caller's neighbourhood."""


@kernel
def run(
    batch: Society, table: MeetingTable, terms: Terms, calling: Calling, room: Room, first: int, counts: NDArray
) -> None:
    """Run each society in place from the sweep `first`, and add to `counts`, by (society, sweep, class, lane).

    If `calling` has no keys, `room` already holds the turns of the one sweep that is asked for.
    """
    lanes = batch.lanes
    for number in range(len(counts)):
        society, settled = societies.pick(batch, number), False
        firsts = load(table.thresholds.firsts, number, lanes)
        for sweep in range(counts.shape[1]):
            if settled:
                for row in range(counts.shape[2]):
                    store(counts[number, sweep], row, load(counts[number, sweep - 1], row, lanes))
                continue
            if len(calling.keys):
                turns.draw(calling, number, first + sweep, room.turns)
            stream = societies.luck_stream(society, 0 if terms.frozen else first + sweep)
            _sweep(society, table, terms, room, firsts, stream, counts[number, sweep])
            if not terms.counts_answers:
                societies.count_all(batch, number, room.recent, counts[number, sweep])
            settled = table.equals_stay and not calling.broadcast and _all_agree(society)


@inlined
def _all_agree(society: Society) -> bool:
    """Say whether all agents hold one opinion, in each of the lanes."""
    first = load(society.opinions, 0, society.lanes)
    agent = 1
    while agent < len(society.group) and not any_lane(load(society.opinions, agent, society.lanes) != first):
        agent += 1
    return agent == len(society.group)


@inlined
def _sweep(
    society: Society, table: MeetingTable, terms: Terms, room: Room, firsts: Any, stream: tuple, counts: NDArray
) -> None:
    """Hold the meetings in `room.turns` one after another, each in all lanes at once."""
    lanes, agents, now, size = society.lanes, len(society.group), society.opinions, terms.size
    before, thresholds = room.before if len(room.before) else now, table.thresholds.values
    for agent in range(len(room.before)):
        store(before, agent, load(now, agent, lanes))
    for opinion in range(len(room.census)):
        store(room.census, opinion, filled(0, np.uint32, lanes))
    for agent in range(agents if len(room.census) else 0):
        add_at(room.census, load(now, agent, lanes), 1)

    for turn in range(agents):
        if now.size > FAR and turn + AHEAD < agents:
            for seat in range(2):
                _fetch(society, before, room.turns[turn + AHEAD, seat], terms.counts_answers)
        if now.size > FAR and turn + 2 * AHEAD < agents and len(terms.aware) and not len(room.census):
            _fetch_neighbours(society.links, before, room.turns, turn)
        if terms.counts_answers and turn % _TURNS_TO_A_CARRY == 0:
            societies.carry(room.recent, counts, lanes)
        caller, guest = room.turns[turn, 0], room.turns[turn, 1]
        if table.equals_stay and not any_lane(load(before, caller, lanes) != load(before, guest, lanes)):
            continue
        if caller == agents:
            continue
        mine, theirs = wide(before, caller, lanes), wide(before, guest, lanes)
        if society.points > size:
            mine, theirs = _stance(mine, society.points, size), _stance(theirs, society.points, size)
        index, around = filled(turn, np.uint32, lanes), filled(0, np.uint32, lanes)
        if terms.frozen:
            index = luck.fold(luck.fold(filled(luck.fold(caller, guest), np.uint32, lanes), mine), theirs)
        if len(terms.aware):
            around = _neighbourhood(society, terms, room, before, caller, mine, theirs)
            if terms.frozen:
                index += societies.hash_heard(room.heard, lanes) * _either_sees(society, terms.aware, caller, guest)
        if len(room.census) and not len(room.before):
            _count_in(room.census, now, caller, guest, -1, lanes)

        word, (first, last) = luck.bits(stream, index), table.lookups
        place = firsts + first_entry(society, caller, first, cell_for(mine, theirs, around, 0, 0, 0))
        said = meant = outcome(thresholds, place, first, word, lanes)
        if terms.announces:
            said = meant // _STEPS
            meant = meant - said * _STEPS
        elif last.strides.announced:
            meant = take(terms.seen_steps, (mine * size + theirs) * size + said)
        said = unless_committed(society, before, caller, said)
        store(now, caller, said)
        if terms.mutual:
            place = firsts + first_entry(society, guest, last, cell_for(theirs, mine, around, said, meant, 0))
            replied = outcome(thresholds, place, last, luck.bits(stream, word), lanes)
            store(now, guest, unless_committed(society, before, guest, replied))

        if len(terms.later):
            replied = wide(now if terms.mutual else before, guest, lanes)
            answered = cell_for(mine, theirs, around, replied, 0, said)
            remember(society, caller, terms.later, terms.later_lookups[0], answered)
            if terms.mutual:
                answered = cell_for(theirs, mine, around, said, 0, replied)
                remember(society, guest, terms.later, terms.later_lookups[1], answered)
        if terms.counts_answers:
            societies.count_one(society, caller, room.recent)
            if terms.mutual and guest != agents:
                societies.count_one(society, guest, room.recent)
        if len(society.tally):
            pair = mine * size + theirs
            step = take(terms.seen_steps, pair * size + said)
            add_at(society.tally, (around * (size * size) + pair) * _STEPS + step, mine != theirs)
        if len(room.census) and not len(room.before):
            _count_in(room.census, now, caller, guest, 1, lanes)
    societies.carry(room.recent, counts, lanes)


@inlined
def _stance(point: Any, points: int, size: int) -> Any:
    """Do what `Grid.stance_of` does, with a product in place of its division."""
    per_step = (points - 1) // (size - 1)
    rounded = where(point > points // 2, point + (per_step - 1) // 2, point + per_step // 2)
    return rounded * (2**16 // per_step + 1) >> 16


@inlined
def _count_in(census: NDArray, opinions: NDArray, caller: Any, guest: Any, amount: int, lanes: tuple) -> None:
    for agent in caller, guest:
        add_at(census, load(opinions, agent, lanes), amount)


@inlined
def _either_sees(society: Society, aware: NDArray, caller: Any, guest: Any) -> Any:
    """Return 1 in the lanes where the law of either agent sees the caller's neighbours."""
    lanes = society.lanes
    if len(aware) == 1 or not len(society.kind):
        return filled(aware[0], np.uint32, lanes)
    one, other = wide(society.kind, caller, lanes), wide(society.kind, guest, lanes)
    return take(aware, one & (COMMITTED - 1)) | take(aware, other & (COMMITTED - 1))


@inlined
def _fetch(society: Society, opinions: NDArray, agent: Any, with_group: bool) -> None:
    """Start to fetch an agent's rows from memory, some meetings before they are needed."""
    prefetch(opinions, agent)
    if len(society.kind):
        prefetch(society.kind, agent)
    if len(society.memory):
        prefetch(society.memory, agent)
    if with_group:
        prefetch(society.group, agent)


@inlined
def _fetch_neighbours(links: Links, opinions: NDArray, coming: NDArray, turn: int) -> None:
    """Start to fetch what later callers will hear. Each of the three stages needs the one before it."""
    prefetch(links.offsets, coming[turn + 2 * AHEAD, 0])
    prefetch(links.neighbours, links.offsets[coming[turn + AHEAD, 0]])
    caller = min(coming[turn + AHEAD // 3, 0], len(coming) - 1)
    for slot in range(links.offsets[caller], links.offsets[caller + 1]):
        prefetch(opinions, links.neighbours[np.uint64(slot)])


@inlined
def _neighbourhood(
    society: Society, terms: Terms, room: Room, opinions: NDArray, caller: Any, mine: Any, theirs: Any
) -> Any:
    """Fill `room.heard` with the caller's neighbours, and return the `steps.Neighbourhood` that they make."""
    lanes, lean = society.lanes, filled(0, np.uint32, society.lanes)
    for opinion in range(len(room.census)):
        store(room.heard, opinion, load(room.census, opinion, lanes) - (mine == opinion))
    if not len(room.census):
        societies.listen(society, opinions, caller, room.heard, False)
    row, leanings = (mine * terms.size + theirs) * terms.leanings.shape[-1], lean
    for opinion in range(terms.size):
        leanings = leanings >> 2 if opinion % IN_A_WORD else take(terms.leanings, row + opinion // IN_A_WORD)
        lean += ((leanings & 3) - 1) * load(room.heard, opinion, lanes)
    # The sum has no sign, so its top bit says that it is negative.
    return where(lean == 0, _MIXED, (lean >> 31) * _MISALIGNED)
