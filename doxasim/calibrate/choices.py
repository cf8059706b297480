"""A multinomial logit with pooled effects, for more rows and effects than NUTS can take.

Effects come in groups. Those of a group share a normal prior, whose spread is either given or learnt from them by
the evidence (MacKay 1992). The posterior is the normal approximation at its mode.
"""

from __future__ import annotations

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from doxasim import progress
from doxasim.libraries import linalg, optimize, sparse, special

METHOD = "a normal approximation at the posterior's mode"
_CLIMBS_BY_ROUND, _MOST_STEPS = (2, 10), 25
_CELLS_AT_A_TIME = 100_000
# A learnt spread starts at its guess, which then weighs as much as so many well-measured effects.
_WEIGHT_OF_GUESS = 2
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
        return special.log_softmax(logits + self.offset, axis=1)


class Groups(NamedTuple):
    """The groups of effects that share a prior."""

    of_effect: NDArray
    spread: NDArray
    """By group: the standard deviation of that prior."""
    learnt: NDArray
    """By group: whether its spread is only a guess."""


class Posterior(NamedTuple):
    """The Laplace approximation to the effects' posterior, with each group's prior standard deviation."""

    mode: NDArray
    root: NDArray
    """The inverse of the precision's lower Cholesky factor."""
    spread: NDArray

    def draws(self, number: int, rng: np.random.Generator) -> NDArray:
        return self.mode + rng.standard_normal((number, len(self.mode))) @ self.root


def fit(choices: Choices, groups: Groups, work: str) -> Posterior:
    """Return the Laplace approximation to the effects' posterior. `work` is the progress bar's label."""
    effects, spread = np.zeros(len(groups.of_effect)), groups.spread.astype(float)
    with progress.task(work, len(_CLIMBS_BY_ROUND) + 1) as advance:
        for climbs in _CLIMBS_BY_ROUND:
            effects, spread = _round(choices, groups, effects, spread, climbs)
            advance(1)
        precision = spread[groups.of_effect] ** -2
        root = _root(choices, effects, precision)
        return Posterior(_climbed(choices, effects, root, precision), root, spread)


def fit_to_chances(choices: Choices, groups: Groups, work: str) -> Posterior:
    """Fit counts that are sums of an LLM's probabilities, which scatter far less than its drawn answers would.

    The less they scatter around the fitted law, the more they weigh, by quasi-likelihood (Wedderburn 1974).
    """
    posterior, totals = fit(choices, groups, work), choices.counts.sum(axis=1, keepdims=True)
    for _ in range(_REWEIGHINGS):
        expected = totals * np.exp(choices.log_chances(posterior.mode))
        unknown = np.einsum("ij,ij->j", posterior.root, posterior.root) / posterior.spread[groups.of_effect] ** 2
        spare = expected.size - len(expected) - (1 - unknown).sum()
        scatter = ((choices.counts - expected) ** 2 / (expected + 1e-3)).sum() / max(spare, 1)
        posterior = fit(choices._replace(counts=choices.counts / np.clip(scatter, 1 / _MOST_WORTH, 1)), groups, work)
    return posterior


def _round(choices: Choices, groups: Groups, effects: NDArray, spread: NDArray, climbs: int) -> tuple[NDArray, NDArray]:
    """Compute the costly curvature once, and then update the effects and the spreads several times."""
    precision = spread[groups.of_effect] ** -2
    root = _root(choices, effects, precision)
    # What the data say of each effect, as a precision. It hardly depends on the spreads.
    known = np.maximum(1 / np.einsum("ij,ij->j", root, root) - precision, 0)
    for _ in range(climbs):
        effects = _climbed(choices, effects, root, precision)
        spread = _learnt(groups, effects, known / (known + precision))
        precision = spread[groups.of_effect] ** -2
    return effects, spread


def _learnt(groups: Groups, effects: NDArray, measured: NDArray) -> NDArray:
    """Update each group's prior standard deviation. `measured` is how well the data fix each effect, 0 to 1."""
    squares, count = (np.bincount(groups.of_effect, each, len(groups.spread)) for each in (effects**2, measured))
    variance = (squares + _WEIGHT_OF_GUESS * groups.spread**2) / (count + _WEIGHT_OF_GUESS)
    return np.where(groups.learnt, np.sqrt(variance), groups.spread)


def _climbed(choices: Choices, effects: NDArray, root: NDArray, precision: NDArray) -> NDArray:
    """Climb toward the mode by L-BFGS, in coordinates in which the posterior is nearly a standard normal."""
    totals = choices.counts.sum(axis=1, keepdims=True)

    def loss(offset: NDArray) -> tuple[float, NDArray]:
        point = effects + offset @ root
        logs = choices.log_chances(point)
        slope = choices.loadings.T @ (choices.design.T @ (choices.counts - totals * np.exp(logs)).ravel())
        return precision @ point**2 / 2 - (choices.counts * logs).sum(), root @ (precision * point - slope)

    options = {"maxiter": _MOST_STEPS, "gtol": 0.02, "ftol": 0}
    found = optimize.minimize(loss, np.zeros_like(effects), jac=True, method="L-BFGS-B", options=options)
    return effects + found.x @ root


def _root(choices: Choices, effects: NDArray, precision: NDArray) -> NDArray:
    """Return the inverse of the lower Cholesky factor of the posterior's curvature at these effects."""
    of_coefficients = sum(_curvatures(choices.design, np.exp(choices.log_chances(effects)), choices.counts.sum(axis=1)))
    curvature = (choices.loadings.T @ of_coefficients @ choices.loadings).toarray(order="F")
    curvature[np.diag_indices_from(curvature)] += precision
    return linalg.lapack.dtrtri(linalg.cholesky(curvature, lower=True, overwrite_a=True), lower=1, overwrite_c=1)[0]


def _curvatures(design: sparse.csr_array, chances: NDArray, totals: NDArray) -> Iterator[sparse.csr_array]:
    """Yield the Fisher information of the coefficients, for one batch of rows at a time."""
    options = chances.shape[1]
    rows = max(1, _CELLS_AT_A_TIME // options)
    for first in range(0, len(chances), rows):
        terms = design[first * options : (first + rows) * options]
        own, weight = chances[first : first + rows], np.sqrt(totals[first : first + rows, None])
        starts = np.arange(0, own.size + 1, options)
        means = sparse.csr_array(((weight * own).ravel(), np.arange(own.size), starts)) @ terms
        weighed = sparse.diags_array((weight * np.sqrt(own)).ravel()) @ terms
        yield weighed.T @ weighed - means.T @ means


def design_of(numbers: NDArray, values: NDArray, coefficients: int) -> sparse.csr_array:
    """Build a sparse design matrix from each term's column number and value, both by (row, option, term)."""
    starts = np.arange(0, numbers.size + 1, numbers.shape[-1])
    design = sparse.csr_array((values.flatten(), numbers.flatten(), starts), (len(starts) - 1, coefficients))
    design.eliminate_zeros()
    return design
