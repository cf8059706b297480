"""From posterior draws of the transition law to the outcome tables that single runs follow."""

from collections.abc import Mapping

import numpy as np
from numpy.typing import NDArray

from doxasim.calibrate.debate_evidence import PAIR
from doxasim.calibrate.transition_model import run_concentration
from doxasim.surrogate import transition

_EDGE = 1e-7


def of_law(posterior: Mapping[str, NDArray]) -> NDArray:
    """The law's own tables, (draw, pair, outcome). A stubborn fit has no rates for opponents."""
    none = np.zeros_like(posterior["accept"])
    params = transition.Params(*(posterior.get(name, none) for name in transition.Params._fields))
    return np.asarray(transition.table(params), dtype=float)


def draw(posterior: Mapping[str, NDArray], rng: np.random.Generator) -> NDArray:
    """One run's table for each draw, (draw, discussant, opponent, outcome), with that run's accept rates."""
    tables = of_law(posterior)
    if "spread" in posterior:
        accept, others = np.clip(tables[..., 0], _EDGE, 1 - _EDGE), tables[..., 1:] + _EDGE**2
        concentration = run_concentration(
            posterior["spread"] * np.asarray(posterior.get("lasting", 1.0), float)[..., None]
        )
        own = rng.beta(concentration * accept, concentration * (1 - accept))[..., None]
        tables = np.concatenate([own, (1 - own) * others / others.sum(axis=-1, keepdims=True)], axis=-1)
    # Equals never move, so whichever row they get is as good as any.
    return tables[:, PAIR]
