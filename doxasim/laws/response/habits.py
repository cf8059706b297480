"""A fit's habits as chances that a reader can picture: what its agents would answer in a few plain situations."""

from functools import partial

import jax
import numpy as np
import pandas as pd
import xarray as xr
from numpy.typing import NDArray

from doxasim.calibrate import personas
from doxasim.laws.response import terms
from doxasim.laws.response.factors import RUN, TOPIC
from doxasim.laws.situations import Situations
from doxasim.libraries import special
from doxasim.records.answers import UNKNOWN

EVERYONE = "everyone"
# The situations are between this many of the commonest opinions.
_MOST_OPINIONS = 4


def summarise(responds: terms.Responds, found: Situations, cells: pd.DataFrame, coefficients: NDArray) -> xr.Dataset:
    """Return by draw how much each group of agents conforms and keeps its opinion, and where each topic pulls.

    `coefficients` has the shared ones and then each cell's habits, by draw. The `persona` of an answer is its cell.
    The agent has held its opinion from the start, and hears as many others as the fitted ones typically did.
    """
    grid, habits = responds.grid, len(responds.habit_of)
    held = np.bincount(found.answer, minlength=grid.size) + 1
    common = np.argsort(-held, kind="stable")[:_MOST_OPINIONS]
    own, other = np.array([(one, another) for one in common for another in common if one != another]).T
    weight, pair = held[own] * held[other] / (held[own] @ held[other]), np.arange(len(own))

    # The agent is opposed by all, then backed by all, and then hears every opinion equally.
    settled = partial(responds.settled, voices=max(1, np.median(found.seen.heard.sum(axis=1))))
    voices = np.hstack([other, own, np.full(grid.size, UNKNOWN)])
    seen = jax.device_get(jax.jit(jax.vmap(settled))(np.hstack([own, own, np.arange(grid.size)]), voices))
    # It takes the first turn in which anyone is heard.
    protocol = responds.protocol
    turn = protocol.exposure.audible(protocol.seats)[list(protocol.mover_seats)].any(axis=1).argmax()
    design = terms.design(responds, seen, np.full_like(voices, turn)).astype(np.float32).toarray()
    of_shared, of_habits = np.split(design.reshape(len(voices), grid.size, -1), [-habits], axis=-1)

    who = {EVERYONE: np.ones(len(cells), dtype=bool)}
    for trait in cells.columns.drop([TOPIC, RUN]):
        who |= {f"{trait}={x}": cells[trait] == x for x in sorted(set(cells[trait]) - {""}, key=personas.order)}
    topics, answered = sorted(set(cells[TOPIC])), np.bincount(found.seen.persona)
    # In the mean of a set of cells, each weighs as much as it answered.
    weighed = (np.array(sets) * answered for sets in (list(who.values()), [cells[TOPIC] == x for x in topics]))
    by_who, by_topic = (sets / sets.sum(axis=1, keepdims=True) for sets in weighed)

    conforms, holds_out, pull = [], [], []
    for shared, of_cells in zip(*np.split(coefficients, [of_shared.shape[-1]], axis=1), strict=True):
        # By (situation, option, cell), since NumPy is slow to sum along a short last axis.
        logits = np.tensordot(of_habits, of_cells.reshape(-1, habits), (2, 1)) + (of_shared @ shared)[..., None]
        opposed, backed, split = np.split(special.softmax(logits, axis=1), [len(own), 2 * len(own)])
        conforms.append(by_who @ (weight @ (opposed[pair, other] - backed[pair, other])))
        holds_out.append(by_who @ (weight @ opposed[pair, own]))
        pull.append(grid.coarse(by_topic @ split.mean(axis=0).T))
    variables = {
        "conforms": (("draw", "who"), conforms),
        "holds_out": (("draw", "who"), holds_out),
        "pull": (("draw", "topic", "opinion"), pull),
    }
    coords = {"who": list(who), "topic": topics, "opinion": grid.scale.coordinate}
    return xr.Dataset(variables, coords).astype(np.float32)
