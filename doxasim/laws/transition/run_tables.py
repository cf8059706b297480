"""Turns posterior draws of the transition law into the tables of outcomes that single runs follow.

A table's axes are (draw, class, discussant, opponent, outcome). An unaware law has one class of neighbourhood.
"""

from collections.abc import Mapping

import numpy as np
from numpy.typing import NDArray

from doxasim.calibrate.fit import Fit
from doxasim.calibrate.law import Draws
from doxasim.errors import require_memory
from doxasim.laws.transition import dynamics, pairs
from doxasim.scales.scale import Scale

_EDGE = 1e-7
_BYTES_PER_CELL = 1200


def from_fit(fit: Fit, draws: Draws) -> NDArray:
    """Draw tables from a fit. Runs with one seed take the same posterior draws, but each has its own accept rates."""
    require_memory(f"Making {draws.number:,} draws", draws.number * fit.scale.size**2 * _BYTES_PER_CELL)
    return draw(fit.draws(draws.number, draws.seed), fit.scale, np.random.default_rng([draws.seed, 1, draws.run]))


def draw(posterior: Mapping[str, NDArray], scale: Scale, rng: np.random.Generator) -> NDArray:
    """Draw one run's table for each draw, with that run's accept rates. A stubborn fit has no rates for opponents."""
    draws, unequal = len(posterior["accept"]), pairs.on_scale(scale)
    rates = (posterior.get(name, np.zeros((draws, unequal.size))) for name in dynamics.Params._fields)
    tables = dynamics.table(dynamics.Params(*(rate.reshape(draws, -1, unequal.size).astype(float) for rate in rates)))
    if "spread" in posterior:
        accept, others = np.clip(tables[..., 0], _EDGE, 1 - _EDGE), tables[..., 1:] + _EDGE**2
        concentration = dynamics.run_concentration(posterior["spread"].astype(float))[:, None]
        own = rng.beta(concentration * accept, concentration * (1 - accept))[..., None]
        tables = np.concatenate([own, (1 - own) * others / others.sum(axis=-1, keepdims=True)], axis=-1)
    # Equals never move, so whichever row they get is as good as any.
    return tables[:, :, unequal.number]
