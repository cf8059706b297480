"""The kernel for agents who all at once read their neighbours, under any rule that has a `ReadingTable`."""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from doxasim.society.feeds import Offer
from doxasim.surrogate import luck
from doxasim.surrogate.kernels import inlined, kernel
from doxasim.surrogate.lanes import additive, societies
from doxasim.surrogate.lanes.additive import ABREAST, Reader
from doxasim.surrogate.lanes.societies import Society, cell_for, first_entry, outcome, wide
from doxasim.surrogate.lanes.vectors import add_at, filled, load, store, take, where
from doxasim.surrogate.readings import ADDITIVE, LEADERS, MEAN, ONE_VOICE, ReadingTable
from doxasim.surrogate.states import Lookup


class Terms(NamedTuple):
    """What the kernel needs to know of a rule and its society, beside its table."""

    frozen: bool
    reads: int
    """The most neighbours that an agent reads."""
    later: NDArray
    later_lookup: Lookup
    sides: NDArray
    """As `societies.count_alike` takes it."""
    additive: additive.Terms


class Sweep(NamedTuple):
    """What all agents answer to in one sweep."""

    number: int
    before: NDArray
    """The opinions at its start."""
    turns: NDArray
    """It may be empty if nobody hears a broadcaster."""
    offer: Offer
    """What a feed goes by, with the lanes last. It is empty if there is none."""


class Room(NamedTuple):
    """One thread's working arrays. The first three have a row for each agent whose answer the table does not list."""

    waiting: NDArray
    heard: NDArray
    words: NDArray
    unread: NDArray
    """By (opinion, lane). Like `logits`, it has room for the lanes of agents abreast."""
    logits: NDArray
    alike: NDArray
    lanes: NDArray
    """The number of each lane."""


@kernel
def run(
    batch: Society, table: ReadingTable, terms: Terms, room: Room, sweep: Sweep, first: int, last: int
) -> tuple[int, int]:
    """Update the agents from `first` to `last`, queueing those whom the table lacks.

    Return the next agent and the queue's length, once all are done or the queue is full.
    """
    society, waiting, before = societies.pick(batch, 0), 0, sweep.before
    lanes, agents = society.lanes, len(society.group)
    stream = societies.luck_stream(society, 0 if terms.frozen else sweep.number)
    firsts = load(table.thresholds.firsts, 0, lanes)
    for number in range(first, last):
        if waiting == len(room.waiting):
            return number, waiting
        own, heard = wide(before, number, lanes), room.heard[waiting]
        societies.listen(society, before, number, heard, True)
        societies.count_alike(own, heard, terms.sides, room.alike, lanes)
        voices = society.links.offsets[number + 1] - society.links.offsets[number]
        if len(sweep.turns) and sweep.turns[number, 1] == agents:
            add_at(heard, load(before, agents, lanes), 1)
            voices += 1
        index = filled(number, np.uint32, lanes)
        if terms.frozen:
            index = luck.fold(index, own) + societies.hash_heard(heard, lanes)
        word = luck.bits(stream, index)
        if len(sweep.offer.beyond):
            voices = _through_feed(society, sweep, room, own, heard, voices, terms.reads, number)
        elif voices > terms.reads:
            _subsample(society, heard, room.unread, voices, terms.reads, sweep.number, number)
            voices = terms.reads

        if table.form == ADDITIVE and len(lanes) > 1:
            reader = _reader(society, terms.additive, number, own, voices)
            said = additive.answer(terms.additive, room.logits, reader, heard, word, lanes)
        elif table.form in (ONE_VOICE, LEADERS, MEAN) or voices < table.binomials.shape[1]:
            if table.form == ONE_VOICE:
                # The high half of this product picks the voice, and its low half is the chance of the answer.
                product = filled(word, np.uint64, lanes) * np.uint32(max(voices, 1))
                rank = _rank_of_voice(heard, filled(product >> 32, np.uint32, lanes), lanes)
                word = filled(product, np.uint32, lanes)
            elif table.form == LEADERS:
                rank = _rank_of_leaders(heard, lanes)
            elif table.form == MEAN:
                rank = _rank_of_mean(heard, voices, lanes)
            else:
                rank = _rank(table.binomials, heard, voices, lanes)
            place = firsts + first_entry(society, number, table.lookup, cell_for(own, rank, 0, 0, 0, 0))
            said = outcome(table.thresholds.values, place, table.lookup, word, lanes)
        else:
            room.waiting[waiting] = number
            store(room.words, waiting, word)
            waiting += 1
            if table.form == ADDITIVE and len(lanes) == 1 and (waiting == len(ABREAST) or number == last - 1):
                _answer_abreast(society, terms, room, before, waiting)
                waiting = 0
            continue
        _settle(society, terms, before, number, said)
    return last, waiting


@kernel
def settle(batch: Society, terms: Terms, room: Room, before: NDArray, answers: NDArray) -> None:
    """Apply the answers, by (agent, lane), that were computed outside the kernel for the queued agents."""
    society = societies.pick(batch, 0)
    for place in range(len(answers)):
        _settle(society, terms, before, room.waiting[place], load(answers, place, society.lanes))


@inlined
def _reader(society: Society, terms: additive.Terms, agent: int, own: Any, voices: int) -> Reader:
    lanes = society.lanes
    state = wide(society.memory, agent, lanes) if terms.has_states else filled(0, np.uint32, lanes)
    persona = society.persona[agent] if terms.has_personas else 0
    return Reader(own, state, filled(persona, np.uint32, lanes), filled(voices, np.uint32, lanes))


@inlined
def _answer_abreast(society: Society, terms: Terms, room: Room, before: NDArray, waiting: int) -> None:
    """Let the queued agents of a single draw answer at once, each in a lane. The last of them fills any other lanes."""
    lanes, size, places = ABREAST, room.heard.shape[1], load(terms.additive.places, 0, ABREAST)
    places = where(places < waiting, places, waiting - 1)
    agents, heard = take(room.waiting, places), room.unread
    state = persona = voices = filled(0, np.uint32, lanes)
    for opinion in range(size):
        store(heard, opinion, take(room.heard, places * size + opinion))
        voices = voices + load(heard, opinion, lanes)
    if terms.additive.has_states:
        state = filled(take(society.memory, agents), np.uint32, lanes)
    if terms.additive.has_personas:
        persona = filled(take(society.persona, agents), np.uint32, lanes)
    reader = Reader(filled(take(before, agents), np.uint32, lanes), state, persona, voices)
    store(room.words, 0, additive.answer(terms.additive, room.logits, reader, heard, take(room.words, places), lanes))
    for place in range(waiting):
        _settle(society, terms, before, room.waiting[place], load(room.words, place, society.lanes))


@inlined
def _settle(society: Society, terms: Terms, before: NDArray, agent: Any, said: Any) -> None:
    """Give one agent its answer, unless it is committed, and the state that follows."""
    said = societies.unless_committed(society, before, agent, said)
    store(society.opinions, agent, said)
    if len(terms.later):
        cell = cell_for(wide(before, agent, society.lanes), 0, 0, 0, 0, said)
        societies.remember(society, agent, terms.later, terms.later_lookup, cell)


@inlined
def _rank_of_leaders(heard: NDArray, lanes: tuple) -> Any:
    """Return a bit for each opinion that is heard, and no less often than any other."""
    rank, most = filled(0, np.uint32, lanes), filled(1, np.uint32, lanes)
    for opinion in range(len(heard)):
        count = load(heard, opinion, lanes)
        rank = where(count > most, 0, rank) | filled(count >= most, np.uint32, lanes) << opinion
        most = where(count > most, count, most)
    return rank


@inlined
def _rank_of_mean(heard: NDArray, voices: int, lanes: tuple) -> Any:
    total = filled(0, np.uint32, lanes)
    for opinion in range(len(heard)):
        total += load(heard, opinion, lanes) * opinion
    mean = filled(total, np.float32, lanes) / np.float32(max(voices, 1))
    return filled(mean + np.float32(0.5), np.uint32, lanes) + min(voices, 1)


@inlined
def _rank_of_voice(heard: NDArray, picked: Any, lanes: tuple) -> Any:
    """Return the rank in a `ReadingTable` of hearing only the voice with this number, or 0 if there is none."""
    rank = so_far = filled(0, np.uint32, lanes)
    for opinion in range(len(heard)):
        so_far += load(heard, opinion, lanes)
        rank += picked < so_far
    return rank


@inlined
def _rank(binomials: NDArray, heard: NDArray, voices: int, lanes: tuple) -> Any:
    """Return the place of what is heard in a `ReadingTable`. The first and the last term need no look-up by lane."""
    so_far = load(heard, 0, lanes)
    rank = so_far + binomials[len(heard) - 1, voices]
    for opinion in range(1, len(heard) - 1):
        so_far += load(heard, opinion, lanes)
        rank += take(binomials[opinion], so_far)
    return rank


@inlined
def _subsample(
    society: Society, heard: NDArray, unread: NDArray, voices: int, most: int, sweep: int, agent: int
) -> None:
    """Keep `most` of the voices in `heard`, drawn without replacement and with the luck of `hearing.at_most`."""
    lanes = society.lanes
    stream = luck.sweep_stream((load(society.keys, 1, lanes), load(society.keys, 0, lanes)), sweep)
    for opinion in range(len(heard)):
        store(unread, opinion, load(heard, opinion, lanes))
    for drawn in range(most):
        word = luck.bits(stream, filled(luck.fold(agent, drawn), np.uint32, lanes))
        target = _uniform(word, lanes) * np.float32(voices - drawn)
        so_far = filled(0, np.float32, lanes)
        for opinion in range(len(heard)):
            left, is_beyond = load(unread, opinion, lanes), target >= so_far
            so_far += filled(left, np.float32, lanes)
            store(unread, opinion, left - (is_beyond & (target < so_far)))
    for opinion in range(len(heard)):
        store(heard, opinion, load(heard, opinion, lanes) - load(unread, opinion, lanes))


@inlined
def _through_feed(
    society: Society, sweep: Sweep, room: Room, own: Any, heard: NDArray, voices: int, most: int, agent: int
) -> int:
    """Put into `heard` the posts that a feed shows, with the luck of `hearing.through_feed`. Return their number."""
    lanes, size, left, masses = society.lanes, len(heard), room.unread, room.logits
    stream = luck.sweep_stream((load(society.keys, 1, lanes), load(society.keys, 0, lanes)), sweep.number)
    first, followed = own * (size * len(lanes)) + load(room.lanes, 0, lanes), filled(voices, np.uint32, lanes)
    for opinion in range(size):
        store(left, opinion, load(heard, opinion, lanes))
        store(heard, opinion, filled(0, np.uint32, lanes))
        store(masses, size + opinion, take(sweep.offer.weights, first + opinion * len(lanes)))
    posts = most if sweep.offer.beyond[0, 0] > 0 else min(most, voices)
    for drawn in range(posts):
        word = luck.bits(stream, filled(luck.fold(agent, drawn), np.uint32, lanes))
        is_far = (_uniform(luck.bits(stream, word), lanes) < load(sweep.offer.beyond, 0, lanes)) | (followed == 0)
        total, below = filled(0, np.float32, lanes), filled(0, np.float32, lanes)
        for opinion in range(size):
            near = filled(load(left, opinion, lanes), np.float32, lanes)
            total += load(masses, size + opinion, lanes) * where(is_far, load(sweep.offer.crowd, opinion, lanes), near)
            store(masses, opinion, total)
        target, taken = _uniform(word, lanes) * total, where(is_far, 0, filled(1, np.uint32, lanes))
        for opinion in range(size):
            is_post = (target >= below) & (target < load(masses, opinion, lanes))
            store(heard, opinion, load(heard, opinion, lanes) + is_post)
            store(left, opinion, load(left, opinion, lanes) - where(is_post, taken, 0))
            below = load(masses, opinion, lanes)
        followed = followed - taken
    return posts


@inlined
def _uniform(word: Any, lanes: tuple) -> Any:
    return filled(word >> 8, np.float32, lanes) * np.float32(2**-24)
