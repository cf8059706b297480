"""Ties that change: before a sweep, each may be dropped, and its keeper may then draw a new one."""

from dataclasses import dataclass, field
from typing import Any

import jax
import numpy as np
from numpy.typing import NDArray

from doxasim import compiling
from doxasim.netgen import Network
from doxasim.records.ties import NEXT_AGE, Age, Ties
from doxasim.surrogate.links import grouped
from doxasim.surrogate.luck import below, fraction, wide_bits

_KEPT_BY_SPEAKER = {"speaker": 1.0, "listener": 0.0, "either": 0.5}
_END, _ALIKE, _WHOM, _REPLACE = range(4)


@jax.tree_util.register_dataclass
@dataclass(frozen=True)
class Rewiring:
    """How ties are dropped and replaced. The first axis of each array is the draw."""

    drop: Any
    """The chance that a tie is dropped, by (age, speaker's opinion, listener's opinion)."""
    replace: Any
    """The chance that a dropped tie is replaced."""
    likeness: Any
    """The share of new ties that go to an agent of the keeper's opinion. The others go to anyone."""
    keeper: str = field(metadata={"static": True})
    """The end that stays when a tie is replaced: "speaker", "listener" or, where ties go both ways, "either"."""

    def first_ties(self, network: Network) -> Ties:
        """Return a copy of a network's ties to rewire, with each direction apart unless `keeper` is 'either'."""
        ties = network.ties() if self.keeper == "either" else network.ties().one_way()
        return ties.take(np.arange(len(ties.weight)))

    def change(self, draw: int, ties: Ties, opinions: NDArray, key: np.uint64, sweep: int) -> None:
        """Change one draw's ties in place, given each agent's opinion as an index on the scale."""
        chances = np.array(self.drop[draw], float), float(self.replace[draw]), float(self.likeness[draw])
        _change(
            *ties[:-1], np.ascontiguousarray(opinions, np.uint8), *chances, _KEPT_BY_SPEAKER[self.keeper], key, sweep
        )


@compiling.jit(nogil=True)
def _change(
    speaker: NDArray,
    listener: NDArray,
    weight: NDArray,
    age: NDArray,
    opinions: NDArray,
    drop: NDArray,
    replace: float,
    likeness: float,
    kept_by_speaker: float,
    key: np.uint64,
    sweep: int,
) -> None:
    """Drop each tie with its chance, and give its keeper a new partner or leave its place empty."""
    stream, (firsts, by_opinion) = wide_bits(~key, sweep), grouped(opinions, drop.shape[-1])
    dropped, number = np.empty(len(weight) + 1, np.uint32), np.uint64(0)
    # Listing the dropped ties first spares the CPU a branch that it cannot predict.
    for tie in range(len(weight)):
        chance = drop[age[tie], opinions[np.uint32(speaker[tie])], opinions[np.uint32(listener[tie])]]
        dropped[number], age[tie] = tie, NEXT_AGE[age[tie]]
        number += np.uint64(fraction(wide_bits(stream, tie)) < chance)
    for tie in dropped[:number]:
        word = wide_bits(stream, tie)
        stays, changes = (
            (speaker, listener) if fraction(wide_bits(word, _END)) < kept_by_speaker else (listener, speaker)
        )
        keeper, first, last = stays[tie], 0, len(opinions)
        own = opinions[keeper]
        if fraction(wide_bits(word, _ALIKE)) < likeness and firsts[own + 1] - firsts[own] > 1:
            first, last = firsts[own], firsts[own + 1]
        # The last candidate is left out of the draw, and takes the place of the keeper itself.
        found = by_opinion[first + np.int64(below(wide_bits(word, _WHOM), last - first - 1))]
        changes[tie], age[tie] = by_opinion[last - 1] if found == keeper else found, Age.NEW.value
        if fraction(wide_bits(word, _REPLACE)) >= replace:
            weight[tie] = 0
