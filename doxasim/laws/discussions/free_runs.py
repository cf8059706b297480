"""Free runs of discussions under a fit, and the table of their ends that the engine reads."""

from collections.abc import Iterator, Sequence
from operator import itemgetter

import jax
import numpy as np
from numpy.typing import NDArray

from doxasim import progress
from doxasim.calibrate.fit import Fit
from doxasim.calibrate.law import Draws, Opening
from doxasim.errors import require_memory
from doxasim.laws.discussions import starts
from doxasim.laws.discussions.starts import Subject

# Of each stance pair, for each posterior draw. Their noise is small beside that of the few dozen that were fitted.
_DISCUSSIONS = 256
# On a long scale there are many pairs, and like pairs make up for each one's fewer discussions.
_MOST_IN_ALL = 32_768


def of(fit: Fit, opening: Opening, rounds: int, draws: Draws, without: Sequence[str] = ()) -> Iterator[NDArray]:
    """For each draw, opinions on the axis by (discussion, round, role). `without` switches off terms of the law."""
    distinct = min(draws.number, fit.size)
    discuss, params = fit.law.discussion(fit, draws._replace(number=distinct), rounds, without)
    with progress.task("Simulating discussions", draws.number) as advance:
        for draw in range(draws.number):
            key = jax.random.fold_in(jax.random.key(draws.seed), draw)
            yield np.asarray(discuss(jax.tree.map(itemgetter(draw % distinct), params), key, opening))
            advance(1)


def ends(fit: Fit, subject: Subject, draws: Draws, without: Sequence[str] = (), rounds: int | None = None) -> NDArray:
    """Points of the grid by (draw, own stance, partner's stance, discussion), half of them in each role."""
    stances, grid = fit.scale.size, fit.grid
    repeats = min(_DISCUSSIONS, _MOST_IN_ALL // stances**2)
    require_memory(f"Making {draws.number:,} draws", draws.number * 8 * stances**2 * repeats)
    opening = starts.of_every_pair(fit.constants, grid, subject, repeats, draws.seed)
    distinct = draws._replace(number=min(draws.number, fit.size))
    runs = of(fit, opening, rounds or int(fit.constants["rounds"]), distinct, without)
    last = np.array([grid.point_of(run[:, -1]).astype(np.uint8).reshape(stances, stances, -1, 2) for run in runs])
    as_initiator, as_responder = last[..., 0], last[..., 1].swapaxes(1, 2)
    # In order, one random number picks like ends under two laws, which what-ifs gain from.
    in_order = np.sort(np.concatenate([as_initiator, as_responder], axis=-1))
    return in_order[np.arange(draws.number) % len(in_order)]
