"""The chances of the memory law, as a table of memories and as a behaviour."""

from __future__ import annotations

from dataclasses import dataclass
from typing import NamedTuple

import jax.numpy as jnp
import numpy as np
from jax import Array
from numpy.typing import NDArray

from doxasim.calibrate.fit import Fit
from doxasim.calibrate.law import Draws
from doxasim.errors import require_memory
from doxasim.laws.memory import features
from doxasim.libraries import sparse, special
from doxasim.scales.scale import Scale
from doxasim.surrogate import memories
from doxasim.surrogate.behaviour import Behaviour, Situation

# Where memories cannot all be listed, the commonest are, up to this many chances.
_MOST_CHANCES = 16_000
_TINY = 1e-30


class Params(NamedTuple):
    effects: Array | NDArray
    numbers: Array | NDArray
    """Of the memories that have chances of their own, in rising order."""
    logits: Array | NDArray
    """(memory, opinion)"""


def length_of(fit: Fit) -> int:
    return fit.constants.sizes["lag"]


def design(remembered: NDArray, scale: Scale) -> sparse.csr_array:
    """The map from effects to the logits of these memories, by (memory and opinion, feature)."""
    numbers = features.of(remembered, scale)
    columns, each = len(features.are_main(scale, remembered.shape[1])), numbers.shape[-1]
    starts = np.arange(0, numbers.size + 1, each)
    return sparse.csr_array((np.ones(numbers.size), numbers.ravel(), starts), (len(starts) - 1, columns))


def weights(fit: Fit, remembered: NDArray, drawn: dict[str, NDArray]) -> NDArray:
    """The Dirichlet posterior of these memories' chances, by (draw, memory, opinion)."""
    size, seen = fit.scale.size, fit.constants
    logits = (design(remembered, fit.scale) @ drawn["effects"].T).T.reshape(-1, len(remembered), size)
    numbers = memories.number(seen["memories"].values, size).tolist()
    said = dict(zip(numbers, seen["said"].values, strict=True))
    counts = np.array([said.get(number, np.zeros(size)) for number in memories.number(remembered, size).tolist()])
    return drawn["likeness"][:, None, None] * special.softmax(logits, axis=-1) + counts


def listed(fit: Fit) -> NDArray:
    """The memories that get chances of their own in a forecast."""
    size, length = fit.scale.size, length_of(fit)
    if memories.can_be_listed(size, length):
        every = memories.every(size, length)
        has_gap = (np.diff((every[..., 0] == memories.EMPTY) * 1, axis=1) < 0).any(axis=1)
        return every[~has_gap]
    commonest = np.argsort(-fit.constants["said"].values.sum(axis=1), kind="stable")[: _MOST_CHANCES // size]
    chosen = fit.constants["memories"].values[commonest]
    return chosen[np.argsort(memories.number(chosen, size))]


def draw(fit: Fit, draws: Draws) -> Params:
    """A memory's chances are the law's, so all runs with one seed take the same."""
    remembered, drawn = listed(fit), fit.draws(draws.number, draws.seed)
    require_memory(f"Making {draws.number:,} draws", 60 * draws.number * len(remembered) * fit.scale.size)
    gammas = np.random.default_rng([draws.seed, 1]).gamma(weights(fit, remembered, drawn)) + _TINY
    numbers = np.tile(memories.number(remembered, fit.scale.size), (draws.number, 1))
    return Params(drawn["effects"].astype(np.float32), numbers, np.log(gammas, dtype=np.float32))


def table(fit: Fit, draws: Draws) -> NDArray:
    """Chances by (draw, the number of any memory, opinion)."""
    params, size = draw(fit, draws), fit.scale.size
    chances = np.full((draws.number, memories.base(size) ** length_of(fit), size), 1 / size, np.float32)
    chances[:, params.numbers[0]] = special.softmax(params.logits, axis=-1)
    return chances


@dataclass(frozen=True)
class Remembers(Behaviour):
    scale: Scale
    length: int

    def predict(self, params: Params, view: Situation) -> Array:
        number = memories.number(view.state, self.scale.size)
        place = jnp.minimum(jnp.searchsorted(params.numbers, number), len(params.numbers) - 1)
        common = params.effects[features.of(view.state, self.scale)].sum(axis=-1)
        return jnp.where(params.numbers[place] == number, params.logits[place], common)

    def start(self, opinion: Array, options: Array) -> Array:
        on_scale = (options[0] <= opinion) & (opinion <= options[-1])
        return jnp.full((self.length, 2), jnp.where(on_scale, opinion - options[0], memories.EMPTY), jnp.int8)

    def remember(self, view: Situation, after: Array) -> Array:
        latest = jnp.stack([after, view.others[0]]) - view.options[0]
        return jnp.concatenate([latest[None].astype(jnp.int8), view.state[:-1]])
