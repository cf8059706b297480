"""How a debate ends under the transition law, given both opinions and perhaps the neighbourhood.

In the step form the discussant accepts, rejects or ignores. After a reject the opponent does the same. That
makes the five members of `Outcome`.
"""

from dataclasses import dataclass
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from numpy.typing import NDArray

from doxasim.protocols import steps
from doxasim.records.debates import ListedStep
from doxasim.scales.scale import Scale
from doxasim.surrogate.behaviour import SILENT, Behaviour, Situation

_TINY, _LEAST_SPREAD = 1e-20, 1e-3
# By outcome, the discussant's decision as the step that it asks for.
_DECISION = np.array([ListedStep.TOWARD, ListedStep.STAYED, ListedStep.AWAY, ListedStep.AWAY, ListedStep.AWAY])


class Params(NamedTuple):
    """The chances of decisions by pair of opinions, and perhaps by neighbourhood. What is left is "ignore"."""

    accept: Array | NDArray
    reject: Array | NDArray
    opponent_accept: Array | NDArray
    opponent_reject: Array | NDArray


def table(params: Params) -> Any:
    """Return the chance of each outcome along a new last axis, in the kind of array that `params` holds."""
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


def run_concentration(spread: Any) -> Any:
    """Return the concentration of the beta distribution from which each run draws its own accept rates."""
    return 1 / (spread**2 + _LEAST_SPREAD**2)


@dataclass(frozen=True)
class Stepping(Behaviour):
    """The step form's behaviour. Its parameters are a table by (neighbourhood, discussant, opponent, outcome).

    A law that is not `aware` has one class of neighbourhood. `caller` is the protocol's name for the discussant.
    """

    scale: Scale
    aware: bool = False
    caller: str = "discussant"

    def predict(self, params: Array, view: Situation) -> Array:
        chances, first_after, second_after = self._outcomes(params, view)
        if view.role == self.caller:
            return jnp.log(chances @ jax.nn.one_hot(first_after, self.scale.size) + _TINY)
        if view.announced is SILENT:
            possible = first_after == self.scale.point(view.others_now[0])
        else:
            possible = jnp.equal(view.announced, _DECISION)
        # After a decision that this law never takes, but another in the population may, the opponent stays.
        landed = (chances * possible) @ jax.nn.one_hot(second_after, self.scale.size)
        return jnp.log(landed + _TINY * jnp.where(view.options == view.own, 1, 1e-9))

    def intent(self, params: Array, view: Situation, choice: Array) -> Array:
        """Return the chances of the discussant's decisions. A reject at the scale's end shows in no step."""
        chances, first_after, _ = self._outcomes(params, view)
        meant = (chances * (first_after == choice)) @ jax.nn.one_hot(_DECISION, len(steps.STEPS))
        meant = meant.at[ListedStep.STAYED].add(_TINY)
        return meant / meant.sum()

    def _outcomes(self, table: Array, view: Situation) -> tuple[Array, Array, Array]:
        """Return each outcome's chance in this debate, and the discussant's and the opponent's opinion after it."""
        own, other = self.scale.point(view.own), self.scale.point(view.others[0])
        pair = (own, other) if view.role == self.caller else (other, own)
        chances = jnp.asarray(table)[view.neighbourhood if self.aware else 0, *pair]
        return chances, *steps.settle(self.scale, *pair, jnp.arange(len(steps.Outcome)))


@dataclass(frozen=True)
class Jumping(Behaviour):
    """The jump form's behaviour. It looks up each mover's log-probabilities, by (context, own, other, next opinion).

    The discussant's context is its class of neighbourhood, and the opponent's is the discussant's step.
    """

    scale: Scale
    aware: bool = False
    caller: str = "discussant"

    def predict(self, params: tuple[Array, Array], view: Situation) -> Array:
        own, other, other_now = map(self.scale.point, (view.own, view.others[0], view.others_now[0]))
        if view.role == self.caller:
            return jnp.asarray(params[0])[view.neighbourhood if self.aware else 0, own, other]
        step = steps.seen_step(self.scale, other, own, other_now) if view.announced is SILENT else view.announced
        return jnp.asarray(params[1]).at[step, own, other].get(mode="clip")
