"""Answers by the additive form of a `ReadingTable`, whose features are as in `readings`.

Many lanes work out one option at a time. A single lane works out all options at once instead. It adds the same terms
in the same order, so a draw does not depend on the number of lanes.
"""

from typing import Any, NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from doxasim.surrogate.kernels import inlined
from doxasim.surrogate.lanes.societies import Society, wide
from doxasim.surrogate.lanes.vectors import filled, load, only_lane, store, take, where
from doxasim.surrogate.readings import ReadingTable

_OWN_FEATURES = 4
_OPTIONS = (0,) * 16


class Terms(NamedTuple):
    """A table's terms, by (row, lane) as it has them or, for a single lane, by (row, option)."""

    silent: NDArray
    slopes: NDArray
    habits: NDArray
    has_states: bool
    has_personas: bool
    logarithms: NDArray
    """The logarithm of 1 + each number of voices."""
    places: NDArray
    """The number of each lane or option."""

    @classmethod
    def of(cls, table: ReadingTable, size: int, lanes: int, most_voices: int) -> Self:
        arrays = [table.silent, table.slopes, table.habits]
        if lanes == 1 and table.slopes.size:
            rows = 1, len(table.slopes) // size, _OWN_FEATURES
            turned = (one.reshape(-1, size, each).swapaxes(1, 2) for one, each in zip(arrays, rows, strict=True))
            arrays = [np.zeros((one.size // size, len(_OPTIONS)), np.float32) for one in arrays]
            for room, one in zip(arrays, turned, strict=True):
                room[:, :size] = one.reshape(-1, size)
        by, places = table.lookup.strides, np.arange(max(lanes, len(_OPTIONS)), dtype=np.uint32)
        logarithms = np.log1p(np.arange(most_voices + 1), dtype=np.float32)
        return cls(arrays[0], arrays[1], arrays[2], bool(by.state), bool(by.persona), logarithms, places)


class Agent(NamedTuple):
    """What the terms take of one agent."""

    opinion: Any
    state: Any
    persona: Any


def room_for(size: int, lanes: int) -> tuple[int, int]:
    """Return the shape of the working array that `answer` needs."""
    return max(size * (size + 3), len(_OPTIONS)), lanes


@inlined
def answer(
    terms: Terms, room: NDArray, society: Society, number: int, own: Any, heard: NDArray, voices: int, word: Any
) -> Any:
    """Return the option on which 32 random bits fall, in each lane."""
    lanes = society.lanes
    state = wide(society.memory, number, lanes) if terms.has_states else filled(0, np.uint32, lanes)
    agent = Agent(own, state, society.persona[number] if terms.has_personas else 0)
    size, each, total = len(heard), np.float32(1 / max(voices, 1)), filled(0, np.float32, lanes)
    if len(lanes) == 1:
        logits = _logits_of_one_lane(terms, agent, heard, each)
        store(room, 0, logits)
        store(room, 0, _exp(logits - only_lane(_highest(room, size, lanes))))
    else:
        _write_logits(terms, room, agent, heard, each, lanes)
        highest = _highest(room, size, lanes)
        for option in range(size):
            store(room, option, _exp(load(room, option, lanes) - highest))
    for option in range(size):
        total += load(room, option, lanes)
        store(room, option, total)
    target, choice = filled(word >> 8, np.float32, lanes) * np.float32(2**-24) * total, filled(0, np.uint32, lanes)
    for option in range(size - 1):
        choice += target >= load(room, option, lanes)
    return choice


@inlined
def _write_logits(terms: Terms, room: NDArray, agent: Agent, heard: NDArray, each: Any, lanes: tuple) -> None:
    """Fill the first rows of `room` with the logits, and the others with the features."""
    size, features = len(heard), room[len(heard) : len(heard) * (len(heard) + 3)]
    for voice in range(size):
        count = load(heard, voice, lanes)
        share = filled(count, np.float32, lanes) * each
        for held in range(size):
            store(features, held * size + voice, where(agent.opinion == held, share, 0))
        store(features, size * size + voice, count > 0)
        store(features, size * size + size + voice, take(terms.logarithms, count))
    silent = (agent.state * size + agent.opinion) * size
    for option in range(size):
        logit = take(terms.silent, (silent + option) * len(lanes) + load(terms.places, 0, lanes))
        for feature in range(len(features)):
            logit += load(features, feature, lanes) * load(terms.slopes, option * len(features) + feature, lanes)
        if terms.has_personas:
            first, count = (agent.persona * size + option) * _OWN_FEATURES, load(heard, option, lanes)
            logit = _with_habits(logit, terms.habits, first, agent.opinion == option, count, each, lanes)
        store(room, option, logit)


@inlined
def _logits_of_one_lane(terms: Terms, agent: Agent, heard: NDArray, each: Any) -> Any:
    """Return the logits as one vector over the options."""
    size, own, options = len(heard), only_lane(agent.opinion), load(terms.places, 0, _OPTIONS)
    logits = load(terms.silent, only_lane(agent.state) * size + own, _OPTIONS)
    counts = filled(0, np.uint32, _OPTIONS)
    for voice in range(size):
        logits += np.float32(heard[voice, 0]) * each * load(terms.slopes, own * size + voice, _OPTIONS)
        counts += (options == voice) * filled(heard[voice, 0], np.uint32, _OPTIONS)
    for voice in range(size):
        logits += np.float32(min(heard[voice, 0], 1)) * load(terms.slopes, size * size + voice, _OPTIONS)
    for voice in range(size):
        logits += terms.logarithms[heard[voice, 0]] * load(terms.slopes, size * size + size + voice, _OPTIONS)
    if terms.has_personas:
        return _with_habits(logits, terms.habits, agent.persona * _OWN_FEATURES, options == own, counts, each, _OPTIONS)
    return logits


@inlined
def _with_habits(logit: Any, habits: NDArray, first: Any, stays: Any, count: Any, each: Any, width: tuple) -> Any:
    """Add a persona's terms, whose coefficients are in the rows from `first` on."""
    logit += load(habits, first, width) + load(habits, first + 1, width) * stays
    logit += load(habits, first + 2, width) * filled(count, np.float32, width) * each
    return logit + load(habits, first + 3, width) * (count > 0)


@inlined
def _highest(logits: NDArray, size: int, lanes: tuple) -> Any:
    highest = load(logits, 0, lanes)
    for option in range(1, size):
        highest = where(load(logits, option, lanes) > highest, load(logits, option, lanes), highest)
    return highest


@inlined
def _exp(x: Any) -> Any:
    """Approximate exp(x) for x <= 0, by a Taylor series of exp(x / 64) that is squared six times."""
    x = where(x > -30, x, -30) * np.float32(1 / 64)
    power = 1 + x * (1 + x * (0.5 + x * (1 / 6 + x * (1 / 24 + x * (1 / 120 + x * (1 / 720))))))
    for _ in range(6):
        power *= power
    return power
