"""A fit's habits as chances that a reader can picture: what its agents would answer in a few plain situations."""

import numpy as np
import pandas as pd
import xarray as xr
from numpy.typing import NDArray

from doxasim.calibrate import personas
from doxasim.laws.listed_answers import Answers
from doxasim.laws.response import terms
from doxasim.laws.response.factors import RUN, TOPIC
from doxasim.libraries import special

EVERYONE = "everyone"
# The situations are between this many of the commonest opinions.
_MOST_OPINIONS = 4
_TENURE = 2


def of(
    responds: terms.Responds, answers: Answers, cells: pd.DataFrame, cell: NDArray, coefficients: NDArray
) -> xr.Dataset:
    """`coefficients` has the shared ones and then each cell's habits, by draw. `cell` has each answer's.

    The agent has held its opinion from the start, and reads as many neighbours as the fitted ones typically did.
    """
    scale = responds.scale
    held = np.bincount(answers.own, minlength=scale.size) + 1
    common = np.argsort(-held, kind="stable")[:_MOST_OPINIONS]
    own, other = np.array([(one, another) for one in common for another in common if one != another]).T
    neighbours, unanimous = max(1, np.median(answers.heard.sum(axis=1))), np.eye(scale.size)
    opposed, backed = (_Situations(responds, own, neighbours * unanimous[voice]) for voice in (other, own))
    split = _Situations(responds, np.arange(scale.size), np.full_like(unanimous, neighbours / scale.size))
    weight, pair = held[own] * held[other] / (held[own] @ held[other]), np.arange(len(own))

    who = {EVERYONE: np.ones(len(cells), dtype=bool)}
    for trait in cells.columns.drop([TOPIC, RUN]):
        who |= {
            f"{trait}={value}": cells[trait] == value for value in sorted(set(cells[trait]) - {""}, key=personas.order)
        }
    topics = sorted(set(cells[TOPIC]))
    by_who, by_topic = (
        _means(np.array(sets), cell) for sets in (list(who.values()), [cells[TOPIC] == x for x in topics])
    )

    conforms, holds_out, pull = [], [], []
    for drawn in coefficients:
        against, among_equals = opposed.chances(drawn), backed.chances(drawn)
        conforms.append(by_who @ ((against - among_equals)[:, pair, other] @ weight))
        holds_out.append(by_who @ (against[:, pair, own] @ weight))
        pull.append(by_topic @ split.chances(drawn).mean(axis=1))
    variables = {
        "conforms": (("draw", "who"), conforms),
        "holds_out": (("draw", "who"), holds_out),
        "pull": (("draw", "topic", "opinion"), pull),
    }
    return xr.Dataset(variables, {"who": list(who), "topic": topics, "opinion": scale.coordinate}).astype(np.float32)


def _means(members: NDArray, cell: NDArray) -> NDArray:
    """The map from cells to the mean of each set of them, in which a cell weighs as much as it answered."""
    weights = members * np.bincount(cell)
    return weights / weights.sum(axis=1, keepdims=True)


class _Situations:
    def __init__(self, responds: terms.Responds, own: NDArray, heard: NDArray) -> None:
        scale = responds.scale
        numbers, values = terms.of_many(responds, own, heard, terms.Past(own, own, np.full_like(own, _TENURE)))
        design = np.zeros((*numbers.shape[:2], terms.coefficients(scale)), np.float32)
        np.add.at(design, (*np.indices(numbers.shape)[:2], numbers), values)
        self._habits, self._shared = np.split(design, [len(terms.habit_of(scale))], axis=-1)

    def chances(self, drawn: NDArray) -> NDArray:
        """By (cell, situation, opinion)."""
        shared, habits = np.split(drawn, [self._shared.shape[-1]])
        logits = np.tensordot(habits.reshape(-1, self._habits.shape[-1]), self._habits, (1, 2)) + self._shared @ shared
        return special.softmax(logits, axis=-1)
