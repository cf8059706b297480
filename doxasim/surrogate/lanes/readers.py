"""The kernel for agents who all at once read their neighbours, under any rule that has a `ReadingTable`."""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from doxasim.surrogate import luck
from doxasim.surrogate.kernels import inlined, kernel
from doxasim.surrogate.lanes import societies
from doxasim.surrogate.lanes.societies import Agent, Society, cell_for, outcome
from doxasim.surrogate.lanes.vectors import add_at, filled, load, store, take, where
from doxasim.surrogate.readings import ADDITIVE, ONE_VOICE, ReadingTable
from doxasim.surrogate.states import Lookup

_OWN_FEATURES = 4


class Terms(NamedTuple):
    """What the kernel needs to know of a rule and its society, beside its table."""

    frozen: bool
    later: NDArray
    later_lookup: Lookup
    sides: NDArray
    """As `societies.count_alike` takes it."""
    logarithms: NDArray
    """The logarithm of 1 + each number of voices."""
    places: NDArray
    """The number of each lane."""


class Room(NamedTuple):
    """The kernel's working arrays. The first three have a row for each agent whose answer the table does not list."""

    waiting: NDArray
    heard: NDArray
    words: NDArray
    features: NDArray
    weights: NDArray
    alike: NDArray


@kernel
def run(
    batch: Society,
    table: ReadingTable,
    terms: Terms,
    room: Room,
    turns: NDArray,
    before: NDArray,
    sweep: int,
    first: int,
) -> tuple[int, int]:
    """Update agents from `first` on, queueing those whom the table lacks. Return the next agent and queue length.

    `turns` may be empty if nobody hears a broadcaster.
    """
    society, waiting = societies.pick(batch, 0), 0
    lanes, agents = society.lanes, len(society.group)
    stream, firsts = (
        societies.luck_stream(society, 0 if terms.frozen else sweep),
        load(table.thresholds.firsts, 0, lanes),
    )
    for number in range(first, agents):
        if waiting == len(room.waiting):
            return number, waiting
        agent, heard = societies.agent_at(society, before, number), room.heard[waiting]
        societies.listen(society, before, number, heard, True)
        societies.count_alike(agent.opinion, heard, terms.sides, room.alike, lanes)
        voices = society.links.offsets[number + 1] - society.links.offsets[number]
        if len(turns) and turns[number, 1] == agents:
            add_at(heard, load(before, agents, lanes), 1)
            voices += 1
        index = filled(number, np.uint32, lanes)
        if terms.frozen:
            index = luck.fold(index, agent.opinion) + societies.hash_heard(heard, lanes)
        word = luck.bits(stream, index)

        if table.form == ADDITIVE:
            _add_terms(table, terms, room, agent, heard, voices, lanes)
            said = _choose(room.weights, word, lanes)
        elif table.form == ONE_VOICE or voices < table.binomials.shape[1]:
            if table.form == ONE_VOICE:
                # The high half of this product picks the voice, and its low half is the chance of the answer.
                product = filled(word, np.uint64, lanes) * np.uint32(max(voices, 1))
                rank = _rank_of_voice(heard, filled(product >> 32, np.uint32, lanes), lanes)
                word = filled(product, np.uint32, lanes)
            else:
                rank = _rank(table.binomials, heard, voices, lanes)
            cell = cell_for(agent, agent.opinion, rank, 0, 0, 0, 0)
            said = outcome(table.thresholds.values, firsts, table.lookup, cell, word, lanes)
        else:
            room.waiting[waiting] = number
            store(room.words, waiting, word)
            waiting += 1
            continue
        _settle(society, terms, number, agent, said)
    return agents, waiting


@kernel
def settle(batch: Society, terms: Terms, waiting: NDArray, before: NDArray, answers: NDArray) -> None:
    """Apply the answers, by (agent, lane), that were computed outside the kernel for the queued agents."""
    society = societies.pick(batch, 0)
    for place in range(len(waiting)):
        agent = societies.agent_at(society, before, waiting[place])
        _settle(society, terms, waiting[place], agent, load(answers, place, society.lanes))


@inlined
def _settle(society: Society, terms: Terms, number: Any, agent: Agent, said: Any) -> None:
    """Give one agent its answer, unless it is committed, and the state that follows."""
    said = where(agent.free, said, agent.opinion)
    store(society.opinions, number, said)
    if len(terms.later):
        cell = cell_for(agent, agent.opinion, 0, 0, 0, 0, said)
        societies.remember(society, number, terms.later, terms.later_lookup, cell)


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
def _add_terms(
    table: ReadingTable, terms: Terms, room: Room, agent: Agent, heard: NDArray, voices: int, lanes: tuple
) -> None:
    """Fill `room.weights` with the logits of the additive form, whose features are as in `readings`."""
    size, features, each = len(heard), room.features, np.float32(1 / max(voices, 1))
    for voice in range(size):
        count = load(heard, voice, lanes)
        for held in range(size):
            store(
                features, held * size + voice, where(agent.opinion == held, filled(count, np.float32, lanes) * each, 0)
            )
        store(features, size * size + voice, count > 0)
        store(features, size * size + size + voice, take(terms.logarithms, count))
    by = table.lookup.strides
    silent = (agent.state * (by.state > 0) * size + agent.opinion) * size
    for option in range(size):
        logit = take(table.silent, (silent + option) * len(lanes) + load(terms.places, 0, lanes))
        for feature in range(len(features)):
            logit += load(features, feature, lanes) * load(table.slopes, option * len(features) + feature, lanes)
        if by.persona:
            habit, count = (agent.persona * size + option) * _OWN_FEATURES, load(heard, option, lanes)
            logit += load(table.habits, habit, lanes) + load(table.habits, habit + 1, lanes) * (agent.opinion == option)
            logit += load(table.habits, habit + 2, lanes) * filled(count, np.float32, lanes) * each
            logit += load(table.habits, habit + 3, lanes) * (count > 0)
        store(room.weights, option, logit)


@inlined
def _choose(logits: NDArray, word: Any, lanes: tuple) -> Any:
    """Sample an option in each lane from logits by inverse CDF, given 32 random bits. The logits are overwritten."""
    highest, total = load(logits, 0, lanes), filled(0, np.float32, lanes)
    for option in range(1, len(logits)):
        highest = where(load(logits, option, lanes) > highest, load(logits, option, lanes), highest)
    for option in range(len(logits)):
        total += _exp(load(logits, option, lanes) - highest)
        store(logits, option, total)
    target, choice = filled(word >> 8, np.float32, lanes) * np.float32(2**-24) * total, filled(0, np.uint32, lanes)
    for option in range(len(logits) - 1):
        choice += target >= load(logits, option, lanes)
    return choice


@inlined
def _exp(x: Any) -> Any:
    """Approximate exp(x) for x <= 0, by a Taylor series of exp(x / 64) that is squared six times."""
    x = where(x > -30, x, -30) * np.float32(1 / 64)
    power = 1 + x * (1 + x * (0.5 + x * (1 / 6 + x * (1 / 24 + x * (1 / 120 + x * (1 / 720))))))
    for _ in range(6):
        power *= power
    return power
