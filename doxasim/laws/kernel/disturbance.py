"""Disturbs the openings that the kernel law is trained on, and leaves the later rounds as they were.

The opinion at round 0 is one probe, and can lie elsewhere in another batch of the same model. A law that has seen only
tidy openings follows a stray one for the whole discussion. One that has seen stray openings learns how far to trust
the opinion, and how far the assigned stance.
"""

import numpy as np
from numpy.typing import NDArray

from doxasim.calibrate.law import Opening
from doxasim.scales.grid import AXIS_END, Grid

# The shares of openings that are disturbed in each way, independently.
_SWAPPED = 0.08
_JITTERED = 0.15
_UNSTATED = 0.2
_JITTER = 0.4
"""The mean size of a jitter, on the axis."""


def disturbed(opening: Opening, chosen: NDArray, grid: Grid, rng: np.random.Generator) -> Opening:
    """Return the openings of the `chosen` discussions, some of them disturbed. The axes of `chosen` come first."""
    opinion, stance, topic, framing = (np.asarray(field)[chosen] for field in opening[:4])
    swapped, jittered, unstated = (rng.random((*chosen.shape, 1)) < share for share in (_SWAPPED, _JITTERED, _UNSTATED))

    opinion = np.where(swapped, _of_like_agents(opening, chosen, rng), opinion)
    opinion = np.where(jittered, opinion + rng.laplace(0, _JITTER, opinion.shape), opinion)
    opinion = np.clip(opinion, -AXIS_END, AXIS_END).astype(np.float32)

    # Where data state no stances, each agent is given the one that is nearest to its first opinion.
    nearest = np.rint(grid.from_axis(opinion)).astype(int) - grid.scale.low
    return Opening(opinion, np.where(unstated, nearest, stance), topic, framing)


def _of_like_agents(opening: Opening, chosen: NDArray, rng: np.random.Generator) -> NDArray:
    """Draw for each chosen agent the first opinion of a random agent of the same topic, framing and stance."""
    subject = 2 * np.asarray(opening.topic) + (np.asarray(opening.framing) < 0)
    group = subject[:, None] * (opening.stance.max() + 1) + np.asarray(opening.stance)
    by_group = np.ravel(opening.opinion)[np.argsort(group, axis=None, kind="stable")]
    sizes = np.bincount(group.ravel())
    firsts = np.cumsum(sizes) - sizes
    return by_group[firsts[group[chosen]] + rng.integers(sizes[group[chosen]])]
