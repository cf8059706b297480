"""An ensemble Kalman smoother, for many parameters whose likelihood is a noisy simulation.

It takes the data in over several steps, each with a share of their weight (Emerick and Reynolds 2013), by the
deterministic update of Sakov and Oke (2008). It is exact where the simulation is linear and its noise normal.
"""

from collections.abc import Callable

import numpy as np
from numpy.typing import NDArray
from scipy import linalg

from doxasim.progress import Advance

STEPS = 14
# Early steps are small, since the simulation is far from linear over the whole prior.
_GROWTH = 1.3
_REPEATED = 250
# The standard deviation by which a real summary may differ from any that the simulation can give.
MISMATCH = 0.04


def condition(
    members: NDArray, simulate: Callable[[NDArray], NDArray], real: NDArray, advance: Advance = lambda _: None
) -> NDArray:
    """From prior draws (member, parameter) to posterior ones.

    `simulate` gives (member, unit, summary) for the first so many members, and `real` is (unit, summary).
    """
    weights = _GROWTH ** np.arange(STEPS)
    for weight in weights / weights.sum():
        simulated = simulate(members)
        apart = (simulate(members[:_REPEATED]) - simulated[:_REPEATED]).swapaxes(0, 1)
        chance = linalg.block_diag(*(apart.swapaxes(1, 2) @ apart / (2 * apart.shape[1])))
        # The members' spread holds the simulation's own noise once already.
        noise = (MISMATCH**2 * np.eye(real.size) + (1 - weight) * chance) / weight
        centre = simulated.mean(axis=0).ravel()
        spread = simulated.reshape(len(members), -1) - centre
        covariance = spread.T @ spread / len(members) + noise
        gain = linalg.solve(covariance, spread.T @ (members - members.mean(axis=0)) / len(members), assume_a="pos")
        members = members + (real.ravel() - centre - spread / 2) @ gain
        advance(1)
    return members
