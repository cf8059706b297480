"""A square root of a large covariance, from a precision in which most effects touch only those of their own block."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from doxasim.libraries import linalg, sparse

SHARED = -1
"""The block of the effects that may touch all others."""


class Root(NamedTuple):
    """The rows of a matrix `R` whose `R.T @ R` is the covariance: first those of the blocks, and then the shared."""

    of_blocks: sparse.csr_array
    shared: NDArray

    def coloured(self, noise: NDArray) -> NDArray:
        """Return `noise @ R`, which has the covariance if the noise is standard normal."""
        first = self.of_blocks.shape[0]
        return noise[..., :first] @ self.of_blocks + noise[..., first:] @ self.shared

    def times(self, vector: NDArray) -> NDArray:
        return np.append(self.of_blocks @ vector, self.shared @ vector)

    def covariance(self, effects: NDArray) -> NDArray:
        columns = np.vstack([self.of_blocks[:, effects].toarray(), self.shared[:, effects]])
        return columns.T @ columns

    @property
    def variances(self) -> NDArray:
        return self.of_blocks.power(2).sum(axis=0) + np.einsum("ij,ij->j", self.shared, self.shared)


def from_precision(precision: sparse.csr_array, block: NDArray) -> Root:
    """Invert the Cholesky factor of a precision block by block, with the shared effects last."""
    shared = np.flatnonzero(block == SHARED)
    left, rows = precision[shared][:, shared].toarray(), [sparse.csr_array((0, len(block)))]
    if len(shared) == len(block):
        return Root(rows[0], _inverse_factor(left))
    pulled = sparse.eye_array(len(block), format="csr")[shared].toarray()
    for label in np.unique(block[block != SHARED]):
        own = np.flatnonzero(block == label)
        inverse = _inverse_factor(precision[own][:, own].toarray())
        across = inverse @ precision[own][:, shared].toarray()
        left -= across.T @ across
        pulled[:, own] = -across.T @ inverse
        rows.append(sparse.csr_array(inverse) @ sparse.eye_array(len(block), format="csr")[own])
    return Root(sparse.vstack(rows, format="csr"), _inverse_factor(left) @ pulled)


def _inverse_factor(matrix: NDArray) -> NDArray:
    """Return the inverse of the lower Cholesky factor of a symmetric matrix, in its place."""
    return linalg.lapack.dtrtri(linalg.cholesky(matrix.T, lower=True, overwrite_a=True), lower=1, overwrite_c=1)[0]
