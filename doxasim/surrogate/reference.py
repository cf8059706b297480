"""The engine's meaning in plain, slow Python. Tests compare each order with it."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from doxasim.records.scale import DISCUSSANT_AFTER, OPPONENT_AFTER
from doxasim.surrogate.scenario import Society


class Debate(NamedTuple):
    sweep: int
    discussant_opinion: int
    opponent_opinion: int
    discussant_step: int
    opponent_step: int


def debates(
    table: NDArray, society: Society, sweeps: int, rng: np.random.Generator, *, mutual: bool, synchronous: bool
) -> Iterator[Debate]:
    """Yield each debate, changing `society.opinions` as they happen."""
    network, _, opinions = society
    cumulative = np.cumsum(table, axis=-1)[..., :-1]
    for sweep in range(sweeps):
        visible = opinions.copy() if synchronous else opinions
        for agent in rng.permutation(len(opinions)):
            if network is None:
                other = (agent + rng.integers(1, len(opinions))) % len(opinions)
            elif network.offsets[agent] < network.offsets[agent + 1]:
                other = network.neighbours[rng.integers(network.offsets[agent], network.offsets[agent + 1])]
            else:
                continue
            mine, theirs = int(visible[agent]), int(visible[other])
            outcome = np.searchsorted(cumulative[mine, theirs], rng.random(), side="right")
            step = DISCUSSANT_AFTER[mine, theirs, outcome] - mine
            answer = OPPONENT_AFTER[mine, theirs, outcome] - theirs if mutual else 0
            opinions[agent] = mine + step
            if mutual:
                opinions[other] = theirs + answer
            yield Debate(sweep, mine, theirs, step, answer)
