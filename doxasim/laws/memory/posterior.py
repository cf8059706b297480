"""The memory law's posterior: its mode, and the habits that a fit shows of it."""

from collections.abc import Mapping
from typing import NamedTuple, Self

import jax
import jax.numpy as jnp
import numpy as np
import pandas as pd
import xarray as xr
from jax import Array
from jax.scipy.special import gammaln
from numpy.typing import NDArray

from doxasim.calibrate import modes, priors
from doxasim.laws.memory import dynamics, features
from doxasim.records.answers import UNKNOWN
from doxasim.scales.scale import Scale

PRIORS = {"memory_main": "Normal(0, 2)", "memory_detail": "Normal(0, 0.7)", "likeness": "LogNormal(2, 1.5)"}
_TINY = 1e-12


class Design(NamedTuple):
    """The features of many memories. Most of their opinions have the same as some other, so each set is listed once."""

    sets: NDArray
    """(set, feature)"""
    set_of: NDArray
    """(memory, opinion)"""

    @classmethod
    def of(cls, remembered: NDArray, scale: Scale) -> Self:
        numbers = features.numbers(remembered, scale)
        rows = numbers.reshape(-1, numbers.shape[-1])
        set_of = pd.factorize(rows @ np.random.default_rng(0).integers(2**63, size=rows.shape[1]))[0]
        sets = np.empty((set_of.max() + 1, rows.shape[1]), np.int32)
        sets[set_of] = rows
        return cls(sets, set_of.astype(np.int32).reshape(numbers.shape[:-1]))

    def chances(self, effects: Array, memory: NDArray, opinion: NDArray) -> Array:
        """Return the chance that its features alone give to each of these opinions, from each of these memories."""
        logits = effects[self.sets].sum(axis=1)
        weights = jnp.exp(logits - jax.lax.stop_gradient(logits.max()))
        return weights[self.set_of[memory, opinion]] / weights[self.set_of].sum(axis=1)[memory]


def mode(counted: xr.Dataset, design: Design, scale: Scale, texts: Mapping[str, str]) -> modes.Mode:
    """Find the mode of the effects and the log of `likeness`. Each memory's own chances are integrated out."""
    said, main = counted["said"].values, features.are_main(scale, counted.sizes["lag"])
    of_main, of_detail, of_likeness = (priors.parse(texts[name]) for name in PRIORS)
    (memory, opinion), (totals, alike) = np.nonzero(said), np.unique(said.sum(axis=1), return_counts=True)
    # Most words are said once from their memory, and their terms need no gamma function.
    once, repeated = np.flatnonzero(said[memory, opinion] == 1), np.flatnonzero(said[memory, opinion] != 1)

    def log_density(point: Array) -> Array:
        effects, likeness = point[:-1], jnp.exp(point[-1])
        weight = likeness * design.chances(effects, memory, opinion) + _TINY
        of_data = (gammaln(weight[repeated] + said[memory, opinion][repeated]) - gammaln(weight[repeated])).sum()
        of_data += jnp.log(weight[once]).sum() + alike @ (gammaln(likeness) - gammaln(likeness + totals))
        of_effects = jnp.where(main, of_main.log_prob(effects), of_detail.log_prob(effects)).sum()
        return of_data + of_effects + of_likeness.log_prob(likeness) + point[-1]

    return modes.highest(log_density, [np.append(np.zeros(len(main)), 2.0)])


def habits(
    counted: xr.Dataset, design: Design, scale: Scale, drawn: Mapping[str, NDArray], rng: np.random.Generator
) -> xr.Dataset:
    """Return by (draw, opinion) the probabilities of a first word, and of keeping or adopting one after a meeting.

    The last three are means over memories, whose chances each have a Beta posterior. So each mean is drawn from the
    Beta distribution that has its expectation and its variance.
    """
    remembered, said = counted["memories"].values, counted["said"].values
    own, heard = remembered[:, 0].T[..., None] == np.arange(scale.size)
    cases = {
        "keeps_after_success": own & heard,
        "keeps_after_failure": own & ~heard,
        "adopts_after_failure": heard & ~own,
    }
    case, memory, opinion = np.nonzero(list(cases.values()))
    habit, times, chances = case * scale.size + opinion, said.sum(axis=1)[memory], jax.jit(Design.chances)
    share, on_device = times / np.maximum(np.bincount(habit, times), 1)[habit], jax.device_put(design)

    def draw(effects: NDArray, likeness: float) -> NDArray:
        common = np.asarray(chances(on_device, effects, memory, opinion))
        each = (likeness * common + said[memory, opinion]) / (likeness + times)
        moments = share * each, share**2 * each * (1 - each) / (likeness + times + 1)
        mean, variance = (np.bincount(habit, moment, len(cases) * scale.size) for moment in moments)
        worth = mean * (1 - mean) / np.maximum(variance, _TINY) - 1
        return np.where(variance > _TINY, rng.beta(*np.maximum([mean * worth, (1 - mean) * worth], _TINY)), mean)

    later = np.reshape(list(map(draw, drawn["effects"], drawn["likeness"])), (-1, len(cases), scale.size))
    first = np.vstack(list(dynamics.draw_chances(counted, scale, np.full_like(remembered[:1], UNKNOWN), drawn, rng)))
    shown = {"first_word": first, **dict(zip(cases, later.swapaxes(0, 1), strict=True))}
    return xr.Dataset({name: (("draw", "opinion"), values) for name, values in shown.items()})
