"""Whether a cell's steps toward are more or fewer than shuffling the steps among all debates would give.

A cell is a set of debates. `sizes` counts its debates by the step that would be toward in them: (cell, kind).
Signed steps have two kinds, up and down, and steps that are listed only as toward or not have one. `steps` counts
each kind among all `total` debates.
"""

import numpy as np
from numpy.typing import NDArray

from doxasim.libraries import stats

PERMUTATIONS = 1000
LEVEL = 0.01


def permutation_p(toward: NDArray, sizes: NDArray, steps: NDArray, total: int, rng: np.random.Generator) -> NDArray:
    """Return each cell's two-tailed p-value from shuffled steps, as in Appendix B of Cau et al.

    Only how many steps of each kind land in a cell matters, so those counts are drawn and no debates are shuffled.
    """
    shape = PERMUTATIONS, len(toward)
    null, left, debates = np.zeros(shape, dtype=np.int64), np.broadcast_to(steps, (*shape, len(steps))), total
    for kind, size in enumerate(sizes.T):
        own = rng.hypergeometric(left[..., kind], debates - left[..., kind], size)
        null += own
        if kind + 1 < len(steps):
            other = rng.hypergeometric(left[..., 1], debates - left[..., 0] - left[..., 1], size - own)
            left, debates = left - np.stack([own, other], axis=-1), debates - size
    centre = sizes @ steps / max(total, 1)
    extreme = (np.abs(null - centre) >= np.abs(toward - centre) - 1e-9).sum(axis=0)
    return np.where(sizes.any(axis=1), (extreme + 1) / (PERMUTATIONS + 1), np.nan)


def exact_p(toward: NDArray, sizes: NDArray, steps: NDArray, total: int) -> NDArray:
    """Return twice each cell's smaller hypergeometric tail, or NaN if it is empty or holds both directions."""
    null = stats.hypergeom(total, steps[sizes.argmax(axis=1)], sizes.sum(axis=1))
    p = np.minimum(2 * np.minimum(null.cdf(toward), null.sf(toward - 1)), 1)
    return np.where(np.count_nonzero(sizes, axis=1) == 1, p, np.nan)


def holm(p: NDArray) -> NDArray:
    """Adjust p-values by Holm's method, so that the chance of any false finding among them is at most the level."""
    order = np.argsort(p)[: np.isfinite(p).sum()]
    adjusted = np.full(len(p), np.nan)
    adjusted[order] = np.minimum(np.maximum.accumulate(p[order] * np.arange(len(order), 0, -1)), 1)
    return adjusted
