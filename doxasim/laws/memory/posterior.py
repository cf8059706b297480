"""The memory law's posterior: its mode, and the habits that a fit shows of it."""

from collections.abc import Mapping
from functools import partial
from typing import NamedTuple, Self

import jax
import jax.numpy as jnp
import numpy as np
import pandas as pd
import xarray as xr
from jax import Array
from numpy.typing import NDArray

from doxasim import progress
from doxasim.calibrate import choices, modes, priors
from doxasim.laws.memory import dynamics, features
from doxasim.libraries import optimize, sparse, special
from doxasim.records.answers import UNKNOWN
from doxasim.scales.scale import Scale

PRIORS = {"memory_main": "Normal(0, 2)", "memory_detail": "Normal(0, 0.7)", "likeness": "LogNormal(2, 1.5)"}
_TINY, _STEP = 1e-12, 1e-4


class Design(NamedTuple):
    """The features of many memories. Most of their opinions have the same as some other, so each set is listed once."""

    sets: "sparse.csr_array"
    """(set, feature): how often the set has the feature."""
    set_of: NDArray
    """(memory, opinion)"""

    @classmethod
    def of(cls, remembered: NDArray, scale: Scale) -> Self:
        numbers = features.numbers(remembered, scale)
        rows = numbers.reshape(-1, numbers.shape[-1])
        set_of = pd.factorize(rows @ np.random.default_rng(0).integers(2**63, size=rows.shape[1]))[0]
        sets = np.empty((set_of.max() + 1, rows.shape[1]), np.int32)
        sets[set_of] = rows
        count = len(features.are_main(scale, remembered.shape[1]))
        return cls(
            choices.design_of(sets, np.ones(sets.shape), count), set_of.astype(np.int32).reshape(numbers.shape[:-1])
        )

    def chances(self, effects: NDArray) -> NDArray:
        """Return the chances that their features alone give, by (memory, opinion)."""
        logits = self.sets @ effects
        weights = np.exp(logits - logits.max())[self.set_of]
        return weights / weights.sum(axis=1, keepdims=True)

    def summed(self, values: NDArray) -> NDArray:
        """Add up values by (memory, opinion) for each set."""
        return np.bincount(self.set_of.ravel(), values.ravel(), self.sets.shape[0])

    def by_memory(self, values: NDArray) -> "sparse.csr_array":
        """Return each memory's sum of its opinions' features, weighted by these values."""
        return choices.design_of(self.set_of, values, self.sets.shape[0]) @ self.sets


class _Likelihood:
    """The Dirichlet-multinomial of the words that were said. A *point* is the effects, and the log of `likeness`."""

    def __init__(self, said: NDArray, design: Design) -> None:
        self._design, self._cells, self._said = design, np.nonzero(said), said[said > 0]
        self._totals, self._alike = np.unique(said.sum(axis=1), return_counts=True)

    def with_gradient(self, point: NDArray) -> tuple[float, NDArray]:
        likeness, (chances, weight, pull) = np.exp(point[-1]), self._parts(point)
        value = (special.gammaln(weight + self._said) - special.gammaln(weight)).sum()
        value += self._alike @ (special.gammaln(likeness) - special.gammaln(likeness + self._totals))
        of_effects = self._design.summed(pull - chances * pull.sum(axis=1, keepdims=True)) @ self._design.sets
        of_totals = likeness * self._alike @ (special.digamma(likeness) - special.digamma(likeness + self._totals))
        return value, np.append(of_effects, pull.sum() + of_totals)

    def second_derivatives(self, point: NDArray) -> NDArray:
        design, (chances, weight, pull) = self._design, self._parts(point)
        bend, pulled = pull.copy(), pull.sum(axis=1, keepdims=True)
        bend[self._cells] += weight**2 * (special.polygamma(1, weight + self._said) - special.polygamma(1, weight))
        mean, both = design.by_memory(chances), (bend.sum(axis=1, keepdims=True) + pulled) / 2
        across = mean.T.tocsr() @ design.by_memory(both * chances - bend)
        own = design.sets.T @ sparse.diags_array(design.summed(bend - chances * pulled)) @ design.sets
        matrix, step = np.pad((own + across + across.T).toarray(), (0, 1)), _STEP * np.eye(len(point))[-1]
        above, below = (self.with_gradient(point + sign * step)[1] for sign in (1, -1))
        matrix[-1] = matrix[:, -1] = (above - below) / (2 * _STEP)
        return matrix

    def _parts(self, point: NDArray) -> tuple[NDArray, NDArray, NDArray]:
        """Return the features' chances, each said word's Dirichlet weight, and the slopes in the weights' logs."""
        chances = self._design.chances(point[:-1])
        weight, pull = np.exp(point[-1]) * chances[self._cells] + _TINY, np.zeros_like(chances)
        pull[self._cells] = weight * (special.digamma(weight + self._said) - special.digamma(weight))
        return chances, weight, pull


@partial(jax.jit, static_argnums=0)
def _log_prior(texts: tuple[str, ...], main: Array, point: Array) -> tuple[Array, ...]:
    """Return the log of the prior density, its gradient and its second derivatives, which are 0 off the diagonal."""
    of_main, of_detail, of_likeness = map(priors.parse, texts)

    def log_density(point: Array) -> Array:
        of_effects = jnp.where(main, of_main.log_prob(point[:-1]), of_detail.log_prob(point[:-1])).sum()
        return of_effects + of_likeness.log_prob(jnp.exp(point[-1])) + point[-1]

    return log_density(point), *jax.jvp(jax.grad(log_density), [point], [jnp.ones_like(point)])


def mode(counted: xr.Dataset, design: Design, scale: Scale, texts: Mapping[str, str]) -> modes.Mode:
    """Find the mode of the effects and the log of `likeness`. Each memory's own chances are integrated out.

    The derivatives are written out, since compiling them anew for each set of data would take longer than the fit.
    """
    likelihood, main = _Likelihood(counted["said"].values, design), features.are_main(scale, counted.sizes["lag"])
    prior = partial(_log_prior, tuple(texts[name] for name in PRIORS), main)

    def loss(point: NDArray) -> tuple[float, NDArray]:
        (value, gradient), (of_prior, slope, _) = likelihood.with_gradient(point), jax.device_get(prior(point))
        advance(0)
        return (-value - of_prior, -gradient - slope) if np.isfinite(value + of_prior) else (np.inf, 0 * point)

    with progress.task("Finding the highest mode", 1) as advance, np.errstate(all="ignore"):
        best = optimize.minimize(loss, np.append(np.zeros(len(main)), 2.0), jac=True, method="L-BFGS-B")
        curvature = -likelihood.second_derivatives(best.x) - np.diag(prior(best.x)[2])
    return modes.Mode.from_curvature(best.x, -best.fun, curvature)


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
    habit, times = case * scale.size + opinion, said.sum(axis=1)[memory]
    share = times / np.maximum(np.bincount(habit, times), 1)[habit]

    def draw(effects: NDArray, likeness: float) -> NDArray:
        common = design.chances(effects)[memory, opinion]
        each = (likeness * common + said[memory, opinion]) / (likeness + times)
        moments = share * each, share**2 * each * (1 - each) / (likeness + times + 1)
        mean, variance = (np.bincount(habit, moment, len(cases) * scale.size) for moment in moments)
        worth = mean * (1 - mean) / np.maximum(variance, _TINY) - 1
        return np.where(variance > _TINY, rng.beta(*np.maximum([mean * worth, (1 - mean) * worth], _TINY)), mean)

    later = np.reshape(list(map(draw, drawn["effects"], drawn["likeness"])), (-1, len(cases), scale.size))
    first = np.vstack(list(dynamics.draw_chances(counted, scale, np.full_like(remembered[:1], UNKNOWN), drawn, rng)))
    shown = {"first_word": first, **dict(zip(cases, later.swapaxes(0, 1), strict=True))}
    return xr.Dataset({name: (("draw", "opinion"), values) for name, values in shown.items()})
