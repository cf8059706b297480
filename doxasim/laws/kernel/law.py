"""The kernel law, as the rest of the package uses it."""

from collections.abc import Sequence
from functools import partial
from typing import Any

import jax
import numpy as np
import xarray as xr

from doxasim.calibrate.fit import Fit
from doxasim.calibrate.law import Discuss, Draws, Law
from doxasim.calibrate.recipe import Recipe
from doxasim.laws.kernel import dynamics, fitting
from doxasim.records.experiments import Experiment
from doxasim.surrogate.behaviour import Tree

_discuss = jax.jit(dynamics.discuss, static_argnames=("rounds", "grid"))


class Kernel(Law):
    name = "kernel"
    has_pointwise = False
    kinds = ("dyads",)
    modelled = ("topic", "framing")

    def fit(self, data: Experiment, recipe: Recipe) -> xr.DataTree:
        return fitting.fit(data.stored, recipe)

    def settings(self, recipe: Recipe) -> dict[str, Any]:
        return {"members": recipe.members}

    def discussion(self, fit: Fit, draws: Draws, rounds: int, without: Sequence[str]) -> tuple[Discuss, Tree]:
        picked = fit.draws(draws.number, draws.seed)
        names = [name for name in dynamics.Params._fields if name in picked]
        params = dynamics.Params(**{name: picked[name].astype(np.float32) for name in names})
        return partial(_discuss, rounds=rounds, grid=fit.grid), params
