"""How a debate ends under the transition law, given both opinions and perhaps the neighbourhood.

In the step form the discussant accepts, rejects or ignores. After a reject the opponent does the same. That
makes the five members of `Outcome`.
"""

from dataclasses import dataclass
from typing import Any, NamedTuple

import jax.numpy as jnp
import numpy as np
from jax import Array
from jax.typing import ArrayLike
from numpy.typing import NDArray

from doxasim.records import steps
from doxasim.records.scale import Scale
from doxasim.surrogate.behaviour import Behaviour, View


class Params(NamedTuple):
    """Probabilities by (..., [neighbourhood,] discussant, opponent). What is left of each pair is "ignore"."""

    accept: Array | NDArray
    reject: Array | NDArray
    opponent_accept: Array | NDArray
    opponent_reject: Array | NDArray


def table(params: Params) -> Any:
    """Outcome probabilities, (..., discussant, opponent, outcome), in the kind of array that `params` holds."""
    accept, reject, opponent_accept, opponent_reject = params
    outcomes = [
        accept,
        1 - accept - reject,
        reject * (1 - opponent_accept - opponent_reject),
        reject * opponent_accept,
        reject * opponent_reject,
    ]
    arrays: Any = accept.__array_namespace__()
    return arrays.maximum(arrays.stack(arrays.broadcast_arrays(*outcomes), axis=-1), 0)


def log_prob(params: Params, cell: tuple[ArrayLike, ...], possible: ArrayLike) -> Array:
    """Log-probability that a debate in `cell` ended in one of the outcomes that `possible` (..., outcome) marks.

    An observation is a set of outcomes because sources leave steps out and the scale's ends censor them.
    """
    return jnp.log((table(params)[cell] * possible).sum(axis=-1))


class Landings(NamedTuple):
    """The chance of each next opinion, or its log. An axis along which the law does not vary may have length 1."""

    discussant: Array | NDArray
    """(draw, neighbourhood, own opinion, other's opinion, next opinion)"""
    opponent: Array | NDArray
    """(draw, neighbourhood, the discussant's step, own opinion, other's opinion, next opinion)"""


def landings(scale: Scale, tables: NDArray) -> Landings:
    """The step form in the terms of the jump form, from (draw, neighbourhood, discussant, opponent, outcome)."""
    discussant, opponent, _ = np.indices(tables.shape[-3:])
    discussant_after, opponent_after = steps.settled(scale)
    is_step = np.eye(len(steps.STEPS))[steps.seen_step(scale, discussant, opponent, discussant_after)]
    is_opinion = np.eye(scale.size)
    first = np.einsum("dnijo,ijoa->dnija", tables, is_opinion[discussant_after])
    together = np.einsum("dnijo,ijos,ijoa->dnsjia", tables, is_step, is_opinion[opponent_after], optimize=True)
    # After a step that this law never takes, but another in the population may, the opponent stays.
    together += 1e-20 * is_opinion[:, None]
    return Landings(first, together / together.sum(axis=-1, keepdims=True))


@dataclass(frozen=True)
class Landing(Behaviour):
    """Looks up one draw of log `Landings`."""

    scale: Scale
    aware: bool = False

    def logits(self, params: Landings, view: View) -> Array:
        own, other, other_now = (x - self.scale.low for x in (view.own, view.others[0], view.others_now[0]))
        if view.role == "discussant":
            table, cell = params.discussant, (view.neighbourhood, own, other)
        else:
            step = steps.seen_step(self.scale, other, own, other_now)
            table, cell = params.opponent, (view.neighbourhood, step, own, other)  # type: ignore[assignment]
        # Clipping reads an axis of length 1 as the same for every index.
        return jnp.asarray(table).at[cell].get(mode="clip")
