"""The memory law in a few chances that a reader can take in."""

import numpy as np
import xarray as xr
from numpy.typing import NDArray

from doxasim.calibrate.fit import Fit
from doxasim.laws.memory import dynamics
from doxasim.surrogate import memories

_TINY = 1e-30
_DRAWS_AT_A_TIME = 20


def of(fit: Fit, drawn: dict[str, NDArray], rng: np.random.Generator) -> xr.Dataset:
    """By (draw, opinion). Those after a success or a failure are means over the memories that the data hold."""
    size, length = fit.scale.size, dynamics.length_of(fit)
    known, times = fit.constants["memories"].values, fit.constants["said"].values.sum(axis=1)
    said, heard = known[:, 0].T
    opinion, success = np.arange(size), said == heard

    # The shares, by (memory, opinion), with which each habit averages over memories.
    cases = {
        "keeps_after_success": (said[:, None] == opinion) & success[:, None],
        "keeps_after_failure": (said[:, None] == opinion) & ~success[:, None],
        "adopts_after_failure": (heard[:, None] == opinion) & ~success[:, None],
    }
    shares = {name: case * times[:, None] / np.maximum(times @ case, 1) for name, case in cases.items()}
    habits: dict[str, list[NDArray]] = {name: [] for name in cases}
    for first in range(0, len(drawn["likeness"]), _DRAWS_AT_A_TIME):
        some = {name: values[first : first + _DRAWS_AT_A_TIME] for name, values in drawn.items()}
        chances = _dirichlet(dynamics.weights(fit, known, some), rng)
        for name, share in shares.items():
            habits[name].append(np.einsum("dmo,mo->do", chances, share))

    blank = memories.filled(np.array([memories.EMPTY]), length)
    found = {"first_word": _dirichlet(dynamics.weights(fit, blank, drawn), rng)[:, 0]}
    found |= {name: np.concatenate(parts) for name, parts in habits.items()}
    return xr.Dataset({name: (("draw", "opinion"), x) for name, x in found.items()}, {"opinion": fit.scale.coordinate})


def _dirichlet(weights: NDArray, rng: np.random.Generator) -> NDArray:
    gammas = rng.gamma(weights) + _TINY
    return gammas / gammas.sum(axis=-1, keepdims=True)
