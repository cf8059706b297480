"""A multinomial logit with pooled effects, for more rows and effects than NUTS can take.

Effects come in groups. Those of a group share a normal prior, whose spread is either given or learnt from them by
the evidence (MacKay 1992). The posterior is the normal approximation at its mode.
"""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy import linalg, sparse, special

from doxasim import progress

METHOD = "a normal approximation at the posterior's mode"
_MOST_ROUNDS = 25
_CELLS_AT_A_TIME = 100_000
# A learnt spread starts at its guess, which then weighs as much as so many well-measured effects.
_WEIGHT_OF_GUESS = 2
_SETTLED_SPREAD, _SETTLED_HEIGHT = 0.05, 0.5


class Choices(NamedTuple):
    """The logits of all rows, end to end, are `design @ loadings @ effects`."""

    design: sparse.csr_array
    """(row and option, coefficient)"""
    loadings: sparse.csr_array
    """(coefficient, effect)"""
    counts: NDArray
    """(row, option): how often each option was chosen, perhaps in part."""

    def log_chances(self, effects: NDArray) -> NDArray:
        return special.log_softmax((self.design @ (self.loadings @ effects)).reshape(self.counts.shape), axis=1)


class Groups(NamedTuple):
    of_effect: NDArray
    spread: NDArray
    """By group."""
    learnt: NDArray
    """By group: whether its spread is only a guess."""


class Posterior(NamedTuple):
    mode: NDArray
    root: NDArray
    """The inverse of the precision's lower Cholesky factor."""
    spread: NDArray

    def draws(self, number: int, rng: np.random.Generator) -> NDArray:
        return self.mode + rng.standard_normal((number, len(self.mode))) @ self.root


def fit(choices: Choices, groups: Groups, work: str) -> Posterior:
    """Each round takes one of Newton's steps, and then learns the spreads anew."""
    effects, spread = np.zeros(len(groups.of_effect)), groups.spread.astype(float)
    with progress.task(work, _MOST_ROUNDS) as advance:
        for _ in range(_MOST_ROUNDS):
            precision = spread[groups.of_effect] ** -2
            slope, curvature = _derivatives(choices, effects)
            curvature[np.diag_indices_from(curvature)] += precision
            root, _ = linalg.lapack.dtrtri(linalg.cholesky(curvature.T, lower=True, overwrite_a=True), 1, overwrite_c=1)
            effects, gain = _climbed(choices, effects, root.T @ (root @ (slope - precision * effects)), precision)

            measured = np.bincount(groups.of_effect, 1 - precision * np.einsum("ij,ij->j", root, root), len(spread))
            squares = np.bincount(groups.of_effect, effects**2, len(spread)) + _WEIGHT_OF_GUESS * groups.spread**2
            learnt = np.where(groups.learnt, np.sqrt(squares / (measured + _WEIGHT_OF_GUESS)), spread)
            if gain < _SETTLED_HEIGHT and np.abs(np.log(learnt / spread)).max() < _SETTLED_SPREAD:
                break
            spread = learnt
            advance(1)
    return Posterior(effects, root, spread)


def _climbed(choices: Choices, effects: NDArray, step: NDArray, precision: NDArray) -> tuple[NDArray, float]:
    """The step is halved until it leads uphill. The result has the height gained."""

    def height(point: NDArray) -> float:
        return float((choices.counts * choices.log_chances(point)).sum() - precision @ point**2 / 2)

    before = height(effects)
    for halvings in range(20):
        if (gain := height(point := effects + step / 2**halvings) - before) >= 0:
            return point, gain
    return effects, 0.0


def _derivatives(choices: Choices, effects: NDArray) -> tuple[NDArray, NDArray]:
    """The log likelihood's gradient, and its negative second derivatives."""
    chances, totals = np.exp(choices.log_chances(effects)), choices.counts.sum(axis=1)
    slope = choices.design.T @ (choices.counts - totals[:, None] * chances).ravel()
    curvature = sum(_curvatures(choices.design, chances, totals))
    return choices.loadings.T @ slope, (choices.loadings.T @ curvature @ choices.loadings).toarray()


def _curvatures(design: sparse.csr_array, chances: NDArray, totals: NDArray) -> Iterator[sparse.csr_array]:
    """For some rows at a time: the covariance of their terms over the options."""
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
    """From each term's coefficient and value, both by (row, option, term)."""
    starts = np.arange(0, numbers.size + 1, numbers.shape[-1])
    design = sparse.csr_array((values.flatten(), numbers.flatten(), starts), (len(starts) - 1, coefficients))
    design.eliminate_zeros()
    return design
