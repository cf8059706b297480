"""From posterior draws of the transition law to the outcome tables that single runs follow.

A table's axes are (draw, class, discussant, opponent, outcome). An unaware law has one class of neighbourhood.
"""

from collections.abc import Mapping, Sequence

import numpy as np
import xarray as xr
from numpy.typing import NDArray

from doxasim.calibrate import fits
from doxasim.calibrate.debate_evidence import PAIR, PAIRS
from doxasim.calibrate.transition_model import run_concentration
from doxasim.errors import require_memory
from doxasim.records.scale import Outcome
from doxasim.surrogate import transition

_EDGE = 1e-7
_BYTES_PER_TABLE = 60_000


def of_fit(fit: xr.DataTree, draws: int, seed: int, run: int = 0) -> NDArray:
    """Runs with one seed take the same posterior draws, and differ from the law each in its own way."""
    require_memory(f"Making {draws:,} draws", draws * _BYTES_PER_TABLE)
    return draw(fits.draws(fit, draws, seed), np.random.default_rng([seed, 1, run]))


def draw(posterior: Mapping[str, NDArray], rng: np.random.Generator) -> NDArray:
    """One run's table for each draw, with that run's accept rates. A stubborn fit has no rates for opponents."""
    draws = len(posterior["accept"])
    rates = (posterior.get(name, np.zeros((draws, PAIRS))) for name in transition.Params._fields)
    tables = transition.table(transition.Params(*(rate.reshape(draws, -1, PAIRS).astype(float) for rate in rates)))
    if "spread" in posterior:
        accept, others = np.clip(tables[..., 0], _EDGE, 1 - _EDGE), tables[..., 1:] + _EDGE**2
        spread = posterior["spread"] * np.asarray(posterior.get("lasting", 1.0), float)[..., None]
        concentration = run_concentration(spread)[:, None]
        own = rng.beta(concentration * accept, concentration * (1 - accept))[..., None]
        tables = np.concatenate([own, (1 - own) * others / others.sum(axis=-1, keepdims=True)], axis=-1)
    # Equals never move, so whichever row they get is as good as any.
    return tables[:, :, PAIR]


def symmetric(tables: NDArray) -> NDArray:
    """The mean of each pair and its mirror image, which leaves no drift toward either end."""
    return (tables + tables[..., ::-1, ::-1, :]) / 2


def mixed(tables: Sequence[NDArray]) -> NDArray:
    """With the axes (law, opponent's law) after the draw: each agent decides by its own fit, in either role."""
    laws = np.stack(np.broadcast_arrays(*tables), axis=1)
    rejects = laws[..., Outcome.REJECT :] + [_EDGE**2, 0, 0]
    chance = rejects.sum(axis=-1, keepdims=True)
    answered = chance[:, :, None] * (rejects / chance)[:, None]
    others = np.broadcast_to(laws[:, :, None, ..., : Outcome.REJECT], (*answered.shape[:-1], Outcome.REJECT))
    return np.concatenate([others, answered], axis=-1)
