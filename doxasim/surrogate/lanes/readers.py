"""One sweep of the view protocol, for the rules in `surrogate.readings`. `views.sweep` is the general path."""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from doxasim.prefetching import prefetch
from doxasim.society.events import COMMITTED
from doxasim.surrogate.lanes.common import AHEAD, Luck, Society, add_to, fresh, frozen, hears, inlined, kernel, kind_of
from doxasim.surrogate.lanes.vectors import any_lane, filled, load, store, take, where
from doxasim.surrogate.readings import COPIES, FOLLOWS_MOST
from doxasim.surrogate.stepwise import HALF, LOW_HALF

_ONE = np.float32(1)


class Room(NamedTuple):
    """The first two are for one agent, by (opinion, lane)."""

    heard: NDArray
    weights: NDArray
    sides: NDArray
    """The lowest and the highest opinion on each opinion's side."""
    same_side: NDArray
    """(1, lane): the ties so far along which an agent heard its own side."""


@inlined
def _listen(society: Society, luck: Luck, before: NDArray, agent: int, room: Room, lanes: tuple) -> Any:
    """Fill `room.heard`, and return its sum."""
    first, last, heard = society.offsets[agent], society.offsets[agent + 1], room.heard
    for opinion in range(len(heard)):
        store(heard, opinion, filled(0, np.uint32, lanes))
    for slot in range(first, last):
        prefetch(before, society.neighbours[min(slot + 2 * AHEAD, len(society.neighbours) - 1)])
        held = load(before, society.neighbours[slot], lanes)
        for opinion in range(len(heard)):
            add_to(heard, opinion, held == opinion, lanes)
    own, alike = load(before, agent, lanes), filled(0, np.uint32, lanes)
    for opinion in range(len(heard)):
        on_its_side = (own >= room.sides[opinion, 0]) & (own < room.sides[opinion, 1] + 1)
        alike += where(on_its_side, load(heard, opinion, lanes), 0)
    add_to(room.same_side, 0, filled(alike, np.uint64, lanes), lanes)
    broadcast = hears(society, luck, agent, lanes)
    add_to(heard, society.broadcast, broadcast, lanes)
    return filled(last - first, np.float32, lanes) + broadcast


@inlined
def _answer(society: Society, luck: Luck, agent: int, own: Any, heard: NDArray, weights: NDArray, lanes: tuple) -> Any:
    """As `behaviour.choose`."""
    total, mark = filled(0, np.float32, lanes), filled(0, np.uint64, lanes)
    for opinion in range(len(weights)):
        total += load(weights, opinion, lanes)
        store(weights, opinion, total)
    if len(luck.whole_run):
        for opinion in range(len(heard)):
            mark = (mark + filled(load(heard, opinion, lanes), np.uint64, lanes)) * np.uint64(0xD1342543DE82EF95)
        word = frozen(luck, mark, agent, own, lanes)
    else:
        word = fresh(luck, agent, lanes)
    target = filled(filled(word >> 40, np.uint32, lanes), np.float32, lanes) * np.float32(2**-24) * total
    choice = filled(0, np.uint8, lanes)
    for opinion in range(len(weights) - 1):
        choice += target >= load(weights, opinion, lanes)
    return where(kind_of(society, agent, lanes) < COMMITTED, choice, own)


@inlined
def _larger(one: Any, other: Any) -> Any:
    return where(one > other, one, other)


@inlined
def _nearness(position: Any, opinion: int) -> Any:
    """1 at the opinion, falling to 0 one step away."""
    return _larger(_ONE - _larger(position - opinion, opinion - position), 0)


@inlined
def _exp(x: Any) -> Any:
    """For x up to 0, within a relative 1e-4: a series for a 64th of it, squared six times."""
    x = _larger(x, -30) * np.float32(1 / 64)
    power = _ONE + x * (_ONE + x * (0.5 + x * (1 / 6 + x * (1 / 24 + x * (1 / 120 + x * (1 / 720))))))
    for _ in range(6):
        power *= power
    return power


@kernel
def copying(society: Society, luck: Luck, before: NDArray, now: NDArray, room: Room, shares: NDArray) -> None:
    """`averaging` for voters under fresh chance. They need not count what they hear."""
    lanes, size = society.lanes, len(room.heard)
    noise = load(shares, 1, lanes)
    copies = noise + (_ONE - noise) * load(shares, 0, lanes)
    for agent in range(len(now)):
        first, last, own = society.offsets[agent], society.offsets[agent + 1], load(before, agent, lanes)
        lowest, highest = filled(0, np.uint8, lanes), filled(0, np.uint8, lanes)
        for opinion in range(size):
            lowest = where(own == opinion, room.sides[opinion, 0], lowest)
            highest = where(own == opinion, room.sides[opinion, 1], highest)
        word = fresh(luck, agent, lanes)
        # A broadcaster is the voice after the last neighbour.
        heard = hears(society, luck, agent, lanes)
        voices = filled(heard, np.uint64, lanes) + (last - first)
        chosen = filled(((word & LOW_HALF) * voices) >> HALF, np.uint32, lanes)
        copied, alike = where(heard, society.broadcast, own), filled(0, np.uint32, lanes)
        for slot in range(first, last):
            prefetch(before, society.neighbours[min(slot + 2 * AHEAD, len(society.neighbours) - 1)])
            held = load(before, society.neighbours[slot], lanes)
            copied = where(chosen == slot - first, held, copied)
            alike += (held >= lowest) & (highest >= held)
        add_to(room.same_side, 0, filled(alike, np.uint64, lanes), lanes)
        chance = filled(filled(word >> 40, np.uint32, lanes), np.float32, lanes) * np.float32(2**-24)
        at_random = filled(((word & LOW_HALF) * size) >> HALF, np.uint8, lanes)
        after = where(chance < noise, at_random, where(chance < copies, copied, own))
        store(now, agent, where(kind_of(society, agent, lanes) < COMMITTED, after, own))


@kernel
def averaging(
    society: Society,
    luck: Luck,
    before: NDArray,
    now: NDArray,
    room: Room,
    anchors: NDArray,
    form: int,
    shares: NDArray,
) -> None:
    lanes, heard, weights, size = society.lanes, room.heard, room.weights, len(room.heard)
    rate, noise, weight = load(shares, 0, lanes), load(shares, 1, lanes), load(shares, 2, lanes)
    reach, anchor = load(shares, 3, lanes) * (size - 1) + 1, load(shares, 4, lanes)
    averages = form != COPIES and form != FOLLOWS_MOST
    for agent in range(len(now)):
        voices, own = _listen(society, luck, before, agent, room, lanes), load(before, agent, lanes)
        updates, position = where(voices > 0, rate, 0), filled(own, np.float32, lanes)
        total, most, pull = filled(0, np.float32, lanes), filled(0, np.float32, lanes), filled(0, np.float32, lanes)
        for opinion in range(size):
            count = filled(load(heard, opinion, lanes), np.float32, lanes)
            if not averages:
                most = _larger(most, count)
            else:
                within = _larger(reach - _larger(position - opinion, opinion - position), 0)
                within = where(within > 1, 1, within)
                count, most = count * within, _larger(most, where(count > 0, within, 0))
                pull += count * (opinion - position)
            total += count
            store(weights, opinion, count)
        if form == FOLLOWS_MOST:
            total = filled(0, np.float32, lanes)
            for opinion in range(size):
                leads = load(weights, opinion, lanes) == most
                total += leads
                store(weights, opinion, leads)
        each = _ONE / _larger(total, 1e-12)
        if averages:
            updates, position = updates * most, position + weight * pull * each
            if len(anchors):
                position += anchor * (filled(load(anchors, agent, lanes), np.float32, lanes) - position)
        for opinion in range(size):
            new = _nearness(position, opinion) if averages else load(weights, opinion, lanes) * each
            meant = updates * new + where(own == opinion, _ONE - updates, 0)
            store(weights, opinion, (_ONE - noise) * meant + noise * (1 / size))
        store(now, agent, _answer(society, luck, agent, own, heard, weights, lanes))


@kernel
def responding(
    society: Society,
    luck: Luck,
    before: NDArray,
    now: NDArray,
    room: Room,
    past: NDArray,
    persona: NDArray,
    logarithms: NDArray,
    firsts: NDArray,
    of_past: NDArray,
    of_share: NDArray,
    of_voice: NDArray,
    of_counts: NDArray,
    habits: NDArray,
    later: NDArray,
) -> None:
    """`of_past` is that of all lanes, each from its entry in `firsts`, and `logarithms` is that of 1 + a count."""
    lanes, heard, weights, size = society.lanes, room.heard, room.weights, len(room.heard)
    for agent in range(len(now)):
        voices, own = _listen(society, luck, before, agent, room, lanes), load(before, agent, lanes)
        state = filled(load(past, agent, lanes), np.uint32, lanes) * size + filled(own, np.uint32, lanes)
        mine, each = persona[agent] * (size + 3), _ONE / _larger(voices, 1)
        holds = load(habits, mine + size, lanes) + where(voices == 0, load(of_counts, 1, lanes), 0)
        for option in range(size):
            count = load(heard, option, lanes)
            logit = take(of_past, load(firsts, 0, lanes) + state * size + option) + load(habits, mine + option, lanes)
            logit += where(own == option, holds, 0) + where(count > 0, load(habits, mine + size + 2, lanes), 0)
            logit += load(habits, mine + size + 1, lanes) * filled(count, np.float32, lanes) * each
            store(weights, option, logit + load(of_counts, 0, lanes) * take(logarithms, count))
        for voice in range(size):
            count = load(heard, voice, lanes)
            if not any_lane(count > 0):
                continue
            share = filled(count, np.float32, lanes) * each
            for option in range(size):
                slope = filled(0, np.float32, lanes)
                for held in range(size):
                    slope = where(own == held, load(of_share, (held * size + option) * size + voice, lanes), slope)
                voiced = where(count > 0, load(of_voice, option * size + voice, lanes), 0)
                add_to(weights, option, slope * share + voiced, lanes)
        highest = load(weights, 0, lanes)
        for option in range(1, size):
            highest = _larger(highest, load(weights, option, lanes))
        for option in range(size):
            store(weights, option, _exp(load(weights, option, lanes) - highest))
        after = _answer(society, luck, agent, own, heard, weights, lanes)
        store(now, agent, after)
        store(past, agent, take(later, state * size + filled(after, np.uint32, lanes)))


@kernel
def survey(society: Society, luck: Luck, before: NDArray, room: Room) -> None:
    """A sweep's listening, without its answers."""
    for agent in range(len(before)):
        _listen(society, luck, before, agent, room, society.lanes)
