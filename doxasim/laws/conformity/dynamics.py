"""How an agent answers a crowd. The logit of an opinion is its pull, plus a smooth curve of its share of the crowd.

The crowd's size stretches that curve and shifts the pulls. `docs/laws.md` gives the formula and the priors.
"""

from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import jax.numpy as jnp
import numpy as np
from jax import Array
from numpy.typing import NDArray

from doxasim.scales.scale import Scale
from doxasim.surrogate.behaviour import Behaviour, Situation

# Curves are kept at so many shares, and at so many doublings of the crowd, of which some lie below the largest fitted.
_SHARES, _DOUBLINGS, _SMALLER = 33, 31, 12
_BUMPS = 9
# On a longer scale, opinions have no curves of their own, and nor do pairs of them have logits.
_MOST_DETAILED = 7
# A steady trend with the crowd's size fades over so many factors of e from the fitted size.
_REACH = 2.0
# Beside that, the law may change around each of these sizes, in doublings from the fitted one, and over so many.
_SIZES, _SMOOTHING = np.array([-9.75, -8.25, -6.75, -5.25, -3.75, -2.25, -0.75, 0.75]), 1.0
_USUAL_UNHEARD = 4.0


class Block(NamedTuple):
    """Coefficients of one kind, with the prior standard deviations of the usual ones, a topic's and a run's."""

    size: int
    usual: float
    topic: float = 0.0
    run: float = 0.0
    is_detail: bool = False
    """Whether the deviation of the usual ones is learnt, as those of topics and runs always are."""


class Params(NamedTuple):
    """One draw's law, as tables."""

    moves: Any
    """(own opinion, option)"""
    pull: Any
    """(option): the pull of each opinion, whatever the agent holds."""
    curve: Any
    """(option, share)"""
    own_curve: Any
    """(share): what the agent's own opinion has beside that."""
    unheard: Any
    """How much an opinion loses if nobody holds it. With n voices, it loses that over n + 1."""
    nearness: Any
    strength: Any
    """(doubling): the logarithm of the factor on the pulls and the curves."""
    shift: Any
    """(doubling, option)"""
    reshaping: Any
    """(doubling, share): how the curve of every option departs from its usual shape."""
    largest: Any
    """The largest crowd in the data, from which the doublings count."""


@dataclass(frozen=True)
class Conforms(Behaviour):
    """The conformity law's behaviour, which has no state."""

    scale: Scale
    knows_own: bool

    def predict(self, params: Params, view: Situation) -> Array:
        option, voices = np.arange(self.scale.size), view.heard.sum()
        shares, own = view.heard / jnp.maximum(voices, 1e-6), (view.own - view.options[0]).astype(jnp.int32)
        place, size = _warped(shares) * (_SHARES - 1), jnp.log2(jnp.maximum(voices, 1) / params.largest)
        size = jnp.clip(size + _SMALLER, 0, _DOUBLINGS - 1)
        social = _between(params.curve.ravel(), place, _SHARES, option * _SHARES)
        if self.knows_own:
            social += (option == own) * _between(params.own_curve, place, _SHARES)
        if self.scale.ordered and self.scale.size > 2:
            social -= params.nearness * (self.scale.gap(option[:, None], option) @ shares) / self.scale.top
        logits = (params.moves[own] if self.knows_own else 0) - params.unheard / (1 + view.heard)
        logits += jnp.exp(_between(params.strength, size, _DOUBLINGS)) * (social + params.pull)
        logits += _between(params.shift.T.ravel(), size, _DOUBLINGS, option * _DOUBLINGS)
        row = jnp.minimum(size.astype(jnp.int32), _DOUBLINGS - 2)
        smaller, larger = (_between(params.reshaping.ravel(), place, _SHARES, (row + x) * _SHARES) for x in (0, 1))
        return logits + smaller + (size - row) * (larger - smaller)

    @cached_property
    def blocks(self) -> dict[str, Block]:
        """The coefficients by their kinds, in their order."""
        size, is_short = self.scale.size, self.scale.size <= _MOST_DETAILED
        has_distances = self.scale.ordered and size > 2
        blocks = {
            "pull": Block(size, 2.0, 1.0, 0.1),
            "conforms": Block(1, 4.0, 1.0, 0.1),
            "heeds_few": Block(1, 1.0, 0.3),
            "unheard": Block(1, 2.0, 0.5),
            "bends": Block(_BUMPS, 0.4, 0.2, is_detail=True),
            "bends_by_opinion": Block(_BUMPS * size * is_short, 0.2, 0.2, is_detail=True),
            "nearness": Block(has_distances, 4.0, 1.0),
            "holds_out": Block(self.knows_own, 4.0, 0.7, 0.1),
            "own_bends": Block(_BUMPS * self.knows_own, 0.3, is_detail=True),
            "steps": Block(has_distances and self.knows_own, 4.0, 0.7),
            "moves": Block(size**2 * (self.knows_own and is_short), 0.3, is_detail=True),
            "trend": Block(1, 0.3, 0.1),
            "wanders": Block(len(_SIZES), 0.25, is_detail=True),
            "reshapes": Block(len(_SIZES) * _BUMPS, 0.15, is_detail=True),
            "shift": Block(size, 0.2, 0.2),
        }
        return {name: block._replace(size=int(block.size)) for name, block in blocks.items()}

    def params(self, coefficients: Any, crowd: Any, fading: Any = 0.0) -> Params:
        """Turn one vector of coefficients into tables.

        `crowd` is the largest in the data. Past it, the log strength falls by `fading` for the first doubling.
        """
        size, ends = self.scale.size, np.cumsum([block.size for block in self.blocks.values()])
        given = {name: coefficients[end - block.size : end] for (name, block), end in zip(self.blocks.items(), ends)}  # noqa: B905
        shares, bumps = _bases()
        curve = (
            given["conforms"] * (2 * shares - 1) + given["heeds_few"] * np.log(shares + 0.02) + given["bends"] @ bumps
        )
        curve = curve + (
            given["bends_by_opinion"].reshape(size, -1) @ bumps if size <= _MOST_DETAILED else np.zeros((size, 1))
        )
        moves, own_curve = np.zeros((size, size)), np.zeros(_SHARES)
        if self.knows_own:
            gaps = self.scale.gap(*np.indices((size, size))) / self.scale.gap(0, self.scale.top)
            moves = given["holds_out"] * np.eye(size) - given["steps"].sum() * gaps
            moves += given["moves"].reshape(size, size) if size <= _MOST_DETAILED else 0
            own_curve = given["own_bends"] @ bumps
        doublings = np.arange(_DOUBLINGS) - _SMALLER
        trend = _REACH * jnp.tanh(doublings * np.log(2) / _REACH)
        # Each is a smooth step at some size, which is 0 at the fitted one.
        steps = (jnp.tanh((doublings[:, None] - _SIZES) / _SMOOTHING) + np.tanh(_SIZES / _SMOOTHING)) / 2
        strength, shift = given["trend"] * trend + steps @ given["wanders"], trend[:, None] * given["shift"]
        strength -= fading * np.sqrt(doublings.clip(0))
        reshaping = steps @ given["reshapes"].reshape(len(_SIZES), -1) @ bumps
        unheard = _USUAL_UNHEARD + given["unheard"][0]
        return Params(
            moves,
            given["pull"],
            curve,
            own_curve,
            unheard,
            given["nearness"].sum(),
            strength,
            shift,
            reshaping,
            jnp.float32(crowd),
        )


def _warped(shares: Any) -> Any:
    """Map shares onto 0 to 1 with more room at both ends, where a few voices can matter much."""
    return (1 + (shares + 1e-9) ** 0.5 - (abs(1 - shares) + 1e-9) ** 0.5) / 2


def _bases() -> tuple[NDArray, NDArray]:
    """Return the share at each point of a curve, and smooth bumps by (bump, point)."""
    points, fine = np.linspace(0, 1, _SHARES), np.linspace(0, 1, 100_001)
    bumps = np.exp(-(((points - np.linspace(0, 1, _BUMPS)[:, None]) * (_BUMPS - 1)) ** 2) / 2)
    return np.interp(points, _warped(fine), fine), bumps


def _between(values: Array, place: Array, length: int, first: Any = 0) -> Array:
    """Interpolate in the table of this length that begins at `first`."""
    below = jnp.clip(place.astype(jnp.int32), 0, length - 2)
    low, high = (jnp.asarray(values).at[first + below + step].get(mode="promise_in_bounds") for step in (0, 1))
    return low + (place - below) * (high - low)
