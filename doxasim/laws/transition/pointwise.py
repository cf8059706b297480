"""The log-probability of each listed debate, under each posterior draw."""

import numpy as np
import xarray as xr
from numpy.typing import NDArray

from doxasim.laws import listed_moves
from doxasim.laws.transition.dynamics import Landings
from doxasim.protocols import steps
from doxasim.records.debates import Seen
from doxasim.scales.scale import Scale

_TINY = 1e-30


def of(chances: Landings, scale: Scale, data: xr.Dataset) -> tuple[NDArray, NDArray]:
    """By (draw, distinct debate), and which of those each debate is."""
    protocol, log, _ = listed_moves.of_runs(data)
    scored = listed_moves.left_out_singly(protocol, log, listed_moves.free(data, protocol, log))
    log = log.take(listed_moves.new(data) & scored)
    rows, which = np.unique(np.column_stack([log.neighbourhood, log.before, log.after]), axis=0, return_inverse=True)
    neighbourhood, own, other, after, answer = rows.T

    def read(table: NDArray, *cell: NDArray | int) -> NDArray:
        """An axis of length 1 is the same for every index."""
        clipped = tuple(np.clip(index, 0, size - 1) for index, size in zip(cell, table.shape[1:], strict=True))
        return np.moveaxis(table, 0, -1)[clipped].T

    discussant, opponent, hidden_reject = map(np.asarray, chances)
    chance = read(discussant, neighbourhood, own, other, after)
    if protocol.moves_others:
        step = steps.seen_step(scale, own, other, after)
        hidden = read(hidden_reject, neighbourhood, own, other) * (step == Seen.STAYED)
        as_seen, rejected = (read(opponent, neighbourhood, x, other, own, answer) for x in (step, int(Seen.AWAY)))
        chance = chance * ((1 - hidden) * as_seen + hidden * rejected)
    return np.log(chance + _TINY), which.ravel()
