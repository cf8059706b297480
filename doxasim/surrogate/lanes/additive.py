"""Answers by the additive form of a `ReadingTable`, whose features are as in `readings`.

The lanes are one agent's draws or, in a batch of a single draw, `ABREAST` different agents.
"""

from typing import Any, NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from doxasim.surrogate.kernels import inlined
from doxasim.surrogate.lanes.vectors import any_lane, filled, first_lane, load, store, take, take_four, where
from doxasim.surrogate.readings import ReadingTable, past

ABREAST = (0,) * 32
_OWN_FEATURES = 4


class Terms(NamedTuple):
    """The arrays of a table. A single draw's `slopes` are repeated for each of the agents abreast."""

    silent: NDArray
    slopes: NDArray
    habits: NDArray
    has_states: bool
    has_personas: bool
    logarithms: NDArray
    """The logarithm of 1 + each number of voices."""
    beyond: NDArray
    """How far each of those lies past the table's `kink`."""
    kink: int
    places: NDArray
    """The number of each lane."""

    @classmethod
    def of(cls, table: ReadingTable, most_voices: int) -> Self:
        by, slopes = table.lookup.strides, table.slopes
        slopes = slopes.repeat(len(ABREAST), axis=1) if slopes.shape[1] == 1 else slopes
        logarithms = np.log1p(np.arange(most_voices + 1), dtype=np.float32)
        beyond = past(table.kink, np.arange(most_voices + 1)).astype(np.float32), table.kink
        places = np.arange(slopes.shape[1], dtype=np.uint32)
        return cls(table.silent, slopes, table.habits, bool(by.state), bool(by.persona), logarithms, *beyond, places)


class Reader(NamedTuple):
    """An agent in each lane."""

    opinion: Any
    state: Any
    persona: Any
    voices: Any


@inlined
def answer(terms: Terms, room: NDArray, reader: Reader, heard: NDArray, word: Any, lanes: tuple) -> Any:
    """Return the option on which 32 random bits fall. `room` has a row for each option, and then for each feature."""
    size, total = len(heard), filled(0, np.float32, lanes)
    _write_logits(terms, room[:size], room[size:], reader, heard, lanes)
    highest = load(room, 0, lanes)
    for option in range(1, size):
        highest = where(load(room, option, lanes) > highest, load(room, option, lanes), highest)
    for option in range(size):
        total += _exp(load(room, option, lanes) - highest)
        store(room, option, total)
    target, choice = filled(word >> 8, np.float32, lanes) * np.float32(2**-24) * total, filled(0, np.uint32, lanes)
    for option in range(size - 1):
        choice += target >= load(room, option, lanes)
    return choice


@inlined
def _write_logits(
    terms: Terms, logits: NDArray, features: NDArray, reader: Reader, heard: NDArray, lanes: tuple
) -> None:
    size, draws = len(heard), terms.silent.shape[1]
    each = 1 / filled(where(reader.voices > 0, reader.voices, 1), np.float32, lanes)
    is_beyond = any_lane(reader.voices > terms.kink)
    for voice in range(size):
        count = load(heard, voice, lanes)
        if is_beyond:
            store(features, size * size + 2 * size + voice, take(terms.beyond, count))
        share = filled(count, np.float32, lanes) * each
        for held in range(size):
            store(features, held * size + voice, where(reader.opinion == held, share, 0))
        store(features, size * size + voice, count > 0)
        store(features, size * size + size + voice, take(terms.logarithms, count))
    silent = (reader.state * size + reader.opinion) * (size * draws) + load(terms.places, 0, lanes) * (draws > 1)
    for option in range(size):
        logit = take(terms.silent, silent + option * draws)
        for feature in range(len(features) if is_beyond else len(features) - size):
            logit += load(features, feature, lanes) * load(terms.slopes, option * len(features) + feature, lanes)
        if terms.has_personas:
            count = load(heard, option, lanes)
            pull, stays, follows, heeds = _habits(terms, (reader.persona * size + option) * _OWN_FEATURES, lanes)
            logit += pull + stays * (reader.opinion == option)
            logit += follows * filled(count, np.float32, lanes) * each + heeds * (count > 0)
        store(logits, option, logit)


@inlined
def _habits(terms: Terms, first: Any, lanes: tuple) -> tuple:
    """Return the four habits from the row `first` on. Only agents abreast differ in that row."""
    if terms.habits.shape[1] == 1:
        return take_four(terms.habits, first)
    row, habits = first_lane(first), terms.habits
    return (
        load(habits, row, lanes),
        load(habits, row + 1, lanes),
        load(habits, row + 2, lanes),
        load(habits, row + 3, lanes),
    )


@inlined
def _exp(x: Any) -> Any:
    """Approximate exp(x) for x <= 0, by a Taylor series of exp(x / 64) that is squared six times."""
    x = where(x > -30, x, -30) * np.float32(1 / 64)
    power = 1 + x * (1 + x * (0.5 + x * (1 / 6 + x * (1 / 24 + x * (1 / 120 + x * (1 / 720))))))
    for _ in range(6):
        power *= power
    return power
