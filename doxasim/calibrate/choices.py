"""A multinomial logit with pooled effects, for more rows and effects than NUTS can take.

Effects come in groups. Those of a group share a normal prior, whose spread is either given or learnt from them by
the evidence (MacKay 1992). The posterior is the normal approximation at its mode.
"""

from __future__ import annotations

from concurrent.futures import ThreadPoolExecutor
from functools import partial
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from doxasim import machine, progress
from doxasim.calibrate import roots
from doxasim.calibrate.roots import Root
from doxasim.libraries import optimize, sparse, special

METHOD = "a normal approximation at the posterior's mode"
_CLIMBS_BY_ROUND, _MOST_STEPS = (2, 10), 25
_CELLS_AT_A_TIME = 100_000
# A learnt spread starts at its guess, which then weighs as much as so many well-measured effects.
_WEIGHT_OF_GUESS = 2
_LARGEST_SCALE, _MOST_SCALED = 4, 1500
# The median, and the deviation of the logarithm, of a spread that is not 0.
_USUAL, _LOG_SD = 0.25, 0.6
# One answer's probabilities are worth at most so many drawn answers.
_MOST_WORTH, _REWEIGHINGS = 100, 2


class Choices(NamedTuple):
    """The data of a multinomial logit, whose flattened logits are `design @ loadings @ effects`, plus `offset`."""

    design: sparse.csr_array
    """(row and option, coefficient)"""
    loadings: sparse.csr_array
    """(coefficient, effect)"""
    counts: NDArray
    """(row, option): how often each option was chosen, perhaps in part."""
    offset: NDArray | float = 0

    def log_chances(self, effects: NDArray) -> NDArray:
        logits = (self.design @ (self.loadings @ effects)).reshape(self.counts.shape)
        # NumPy is slow to sum along a short last axis.
        return special.log_softmax(np.asfortranarray(logits + self.offset), axis=1)


class Groups(NamedTuple):
    """The groups of effects that share a prior."""

    of_effect: NDArray
    spread: NDArray
    """By group: the standard deviation of that prior."""
    learnt: NDArray
    """By group: whether its spread is only a guess."""
    block: NDArray | int = roots.SHARED
    """By effect. No row of the data may depend on the effects of two blocks."""


class Posterior(NamedTuple):
    """The Laplace approximation to the effects' posterior, with each group's prior standard deviation."""

    mode: NDArray
    root: Root
    spread: NDArray

    def draws(self, number: int, rng: np.random.Generator) -> NDArray:
        return self.mode + self.root.coloured(rng.standard_normal((number, len(self.mode))))


def fit(choices: Choices, groups: Groups, work: str) -> Posterior:
    """Return the Laplace approximation to the effects' posterior. `work` is the progress bar's label."""
    effects, spread = np.zeros(len(groups.of_effect)), groups.spread.astype(float)
    with progress.task(work, len(_CLIMBS_BY_ROUND) + 1) as advance:
        for climbs in _CLIMBS_BY_ROUND:
            effects, spread = _round(choices, groups, effects, spread, climbs)
            advance(1)
        precision = spread[groups.of_effect] ** -2
        root = _root(choices, groups, effects, precision)
        return Posterior(_climbed(choices, effects, root, precision), root, spread)


def fit_to_chances(choices: Choices, groups: Groups, work: str) -> Posterior:
    """Fit counts that are sums of an LLM's probabilities, which scatter far less than its drawn answers would.

    The less they scatter around the fitted law, the more they weigh, by quasi-likelihood (Wedderburn 1974).
    """
    posterior, totals = fit(choices, groups, work), choices.counts.sum(axis=1, keepdims=True)
    for _ in range(_REWEIGHINGS):
        expected = totals * np.exp(choices.log_chances(posterior.mode))
        unknown = posterior.root.variances / posterior.spread[groups.of_effect] ** 2
        spare = expected.size - len(expected) - (1 - unknown).sum()
        scatter = ((choices.counts - expected) ** 2 / (expected + 1e-3)).sum() / max(spare, 1)
        posterior = fit(choices._replace(counts=choices.counts / np.clip(scatter, 1 / _MOST_WORTH, 1)), groups, work)
    return posterior


def scales(posterior: Posterior, groups: Groups, chosen: NDArray, number: int, rng: np.random.Generator) -> NDArray:
    """Draw the factor by which the learnt spreads of the chosen effects are off. It is 0 at a prior chance of a half.

    A learnt spread never falls far below its guess, even where the effects are all 0. The prior takes a spread to be
    either none or large enough to matter (Johnson and Rossell 2010), so that data can tell which.
    """
    chosen, factors = chosen[:_MOST_SCALED], np.linspace(0, _LARGEST_SCALE, 401)[:, None]
    prior = posterior.spread[groups.of_effect[chosen]]
    # Along these axes, in units of the prior, the effects are independent both before and after the data.
    left, axes = np.linalg.eigh(posterior.root.covariance(chosen) / np.outer(prior, prior))
    pull, information = posterior.mode[chosen] / prior @ axes / left, (1 / left - 1).clip(0)
    logs = ((pull * factors) ** 2 / (1 + factors**2 * information) - np.log1p(factors**2 * information)).sum(axis=1) / 2
    below = special.ndtr(np.log((factors[:, 0] + factors[1, 0] / 2) * np.sqrt((prior**2).mean()) / _USUAL) / _LOG_SD)
    logs[1:] += np.log(np.diff(below) + 1e-300)
    return rng.choice(factors[:, 0], number, p=special.softmax(logs))


def _round(choices: Choices, groups: Groups, effects: NDArray, spread: NDArray, climbs: int) -> tuple[NDArray, NDArray]:
    """Compute the costly curvature once, and then update the effects and the spreads several times."""
    precision = spread[groups.of_effect] ** -2
    root = _root(choices, groups, effects, precision)
    # What the data say of each effect, as a precision. It hardly depends on the spreads.
    known = np.maximum(1 / root.variances - precision, 0)
    for _ in range(climbs):
        effects = _climbed(choices, effects, root, precision)
        spread = learnt(groups, effects, known / (known + precision))
        precision = spread[groups.of_effect] ** -2
    return effects, spread


def learnt(groups: Groups, effects: NDArray, measured: NDArray) -> NDArray:
    """Update each group's prior standard deviation. `measured` is how well the data fix each effect, 0 to 1."""
    squares, count = (np.bincount(groups.of_effect, each, len(groups.spread)) for each in (effects**2, measured))
    variance = (squares + _WEIGHT_OF_GUESS * groups.spread**2) / (count + _WEIGHT_OF_GUESS)
    return np.where(groups.learnt, np.sqrt(variance), groups.spread)


def _climbed(choices: Choices, effects: NDArray, root: Root, precision: NDArray) -> NDArray:
    """Climb toward the mode by L-BFGS, in coordinates in which the posterior is nearly a standard normal."""
    totals = choices.counts.sum(axis=1, keepdims=True)

    def loss(offset: NDArray) -> tuple[float, NDArray]:
        point = effects + root.coloured(offset)
        logs = choices.log_chances(point)
        slope = choices.loadings.T @ (choices.design.T @ (choices.counts - totals * np.exp(logs)).ravel())
        return precision @ point**2 / 2 - (choices.counts * logs).sum(), root.times(precision * point - slope)

    options = {"maxiter": _MOST_STEPS, "gtol": 0.02, "ftol": 0}
    found = optimize.minimize(loss, np.zeros_like(effects), jac=True, method="L-BFGS-B", options=options)
    return effects + root.coloured(found.x)


def _root(choices: Choices, groups: Groups, effects: NDArray, precision: NDArray) -> Root:
    """Return a square root of the inverse of the posterior's curvature at these effects."""
    chances, rows = np.exp(choices.log_chances(effects)), max(1, _CELLS_AT_A_TIME // choices.counts.shape[1])
    pieces = (slice(first, first + rows) for first in range(0, len(chances), rows))
    with ThreadPoolExecutor(machine.cores()) as pool:
        curvature = sum(pool.map(partial(_information, choices, chances), pieces), sparse.diags_array(precision))
    return roots.from_precision(curvature.tocsr(), np.broadcast_to(groups.block, effects.shape))


def _information(choices: Choices, chances: NDArray, rows: slice) -> sparse.csr_array:
    """Return the Fisher information that these rows have on the effects."""
    own, weight = chances[rows], np.sqrt(choices.counts[rows].sum(axis=1, keepdims=True))
    terms = choices.design[rows.start * own.shape[1] : rows.stop * own.shape[1]]
    means = design_of(np.arange(own.size).reshape(own.shape), weight * own, own.size) @ terms
    weighed = sparse.diags_array((weight * np.sqrt(own)).ravel()) @ terms
    return choices.loadings.T.tocsr() @ (weighed.T.tocsr() @ weighed - means.T.tocsr() @ means) @ choices.loadings


def design_of(numbers: NDArray, values: NDArray, coefficients: int) -> sparse.csr_array:
    """Build a sparse design matrix from each term's column number and value, both by (row, option, term)."""
    # SciPy's products are twice as fast with narrow indices.
    index = sparse.get_index_dtype(maxval=max(numbers.size, coefficients))
    starts, columns = np.arange(0, numbers.size + 1, numbers.shape[-1], dtype=index), numbers.astype(index).ravel()
    design = sparse.csr_array((values.flatten(), columns, starts), (len(starts) - 1, coefficients))
    design.eliminate_zeros()
    return design
