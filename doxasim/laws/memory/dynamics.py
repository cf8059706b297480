"""The chances of the memory law. A memory is an array by (lag, speaker), as in `laws.exchanges`."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from itertools import product
from typing import Any, NamedTuple

import jax.numpy as jnp
import numpy as np
import xarray as xr
from jax import Array
from numpy.typing import NDArray

from doxasim.calibrate import choices
from doxasim.calibrate.fit import Fit
from doxasim.calibrate.law import Draws
from doxasim.errors import require_memory
from doxasim.laws import exchanges
from doxasim.laws.memory import features
from doxasim.records.answers import UNKNOWN
from doxasim.scales.scale import Scale
from doxasim.surrogate.behaviour import Behaviour, Situation

# Where there are more memories than this, only the commonest are listed, up to so many chances.
_MOST_MEMORIES, _MOST_CHANCES = 20_000, 16_000
_TINY, _CERTAIN = 1e-30, 1e8


class Params(NamedTuple):
    effects: Array | NDArray
    numbers: Array | NDArray
    """The `number` of each memory that has chances of its own, in rising order."""
    logits: Array | NDArray
    """(memory, opinion)"""


@dataclass(frozen=True)
class Remembers(Behaviour):
    """The memory law's behaviour. It looks up a memory's logits, or else sums the effects of its features."""

    scale: Scale
    length: int

    def predict(self, params: Params, view: Situation) -> Array:
        own = number(view.state, self.scale.size)
        place = jnp.minimum(jnp.searchsorted(params.numbers, own), len(params.numbers) - 1)
        common = params.effects[features.numbers(view.state, self.scale)].sum(axis=-1)
        return jnp.where(params.numbers[place] == own, params.logits[place], common)

    def start(self, opinion: Array, options: Array) -> Array:
        return exchanges.start(opinion, options, self.length, 2)

    def remember(self, view: Situation, after: Array) -> Array:
        return exchanges.remember(view.state, view, after)


def length_of(fit: Fit) -> int:
    """Return the number of meetings that the fitted agents remember."""
    return fit.constants.sizes["lag"]


def number(memory: Any, opinions: int) -> Any:
    """Encode each memory as a 32-bit integer, in NumPy or JAX. If there are too many memories, this is a hash."""
    said, heard = memory[..., 0].astype("int32"), memory[..., 1].astype("int32")
    digits, digit_values = ((said * opinions + heard + 1) * (said != UNKNOWN)).astype("uint32"), opinions**2 + 1
    # An odd factor loses no bits when the number wraps.
    radix = digit_values if digit_values ** memory.shape[-2] <= 2**32 else 0x9E3779B1
    places = np.array([pow(radix, lag, 2**32) for lag in range(memory.shape[-2])], dtype=np.uint32)
    return (digits * places).sum(axis=-1, dtype="uint32")


def draw_chances(
    counted: xr.Dataset, scale: Scale, remembered: NDArray, drawn: Mapping[str, NDArray], rng: np.random.Generator
) -> Iterator[NDArray]:
    """Yield for each posterior draw the chances by (memory, opinion), from their Dirichlet posterior.

    `counted` has the `memories` in the data, and how often each opinion was `said` from them. Those whose
    probabilities were `read` keep them in every draw.
    """
    numbers = features.numbers(remembered, scale)
    design = choices.design_of(numbers, np.ones(numbers.shape), drawn["effects"].shape[1])
    words = counted["said"] * (1 + _CERTAIN * counted.get("read", 0))
    said = dict(zip(number(counted["memories"].values, scale.size).tolist(), words.values, strict=True))
    counts = np.array([said.get(own, np.zeros(scale.size)) for own in number(remembered, scale.size).tolist()])
    for effects, likeness in zip(drawn["effects"], drawn["likeness"], strict=True):
        common = np.exp(design @ effects).reshape(counts.shape)
        gammas = rng.gamma(likeness * common / common.sum(axis=1, keepdims=True) + counts) + _TINY
        yield gammas / gammas.sum(axis=1, keepdims=True)


def listed(fit: Fit) -> NDArray:
    """Return the memories that get chances of their own in a forecast, in the order of their numbers."""
    size, length = fit.scale.size, length_of(fit)
    if (size**2 + 1) ** length <= _MOST_MEMORIES:
        pasts = (past for met in range(length + 1) for past in product(np.ndindex(size, size), repeat=met))
        chosen = np.array([past + ((UNKNOWN, UNKNOWN),) * (length - len(past)) for past in pasts], np.int8)
    else:
        commonest = np.argsort(-fit.constants["said"].values.sum(axis=1), kind="stable")[: _MOST_CHANCES // size]
        chosen = fit.constants["memories"].values[commonest]
    return chosen[np.argsort(number(chosen, size))]


def draw(fit: Fit, draws: Draws) -> Params:
    """Draw the behaviour's parameters from a fit. Runs with one seed get the same ones, whatever `draws.run` is."""
    remembered, drawn = listed(fit), fit.draws(draws.number, draws.seed)
    require_memory(f"Making {draws.number:,} draws", 30 * draws.number * len(remembered) * fit.scale.size)
    chances = draw_chances(fit.constants, fit.scale, remembered, drawn, np.random.default_rng([draws.seed, 1]))
    numbers = np.tile(number(remembered, fit.scale.size), (draws.number, 1))
    return Params(drawn["effects"].astype(np.float32), numbers, np.log(list(chances)).astype(np.float32))
