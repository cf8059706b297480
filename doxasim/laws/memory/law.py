"""The memory law, as the rest of the package uses it."""

import xarray as xr
from numpy.typing import NDArray

from doxasim.calibrate.fit import Fit
from doxasim.calibrate.law import Draws, Law
from doxasim.calibrate.personas import NOBODY, Cast
from doxasim.calibrate.recipe import Recipe
from doxasim.laws.memory import dynamics, fitting
from doxasim.protocols import GAME
from doxasim.records.experiments import Experiment
from doxasim.surrogate import memories
from doxasim.surrogate.behaviour import Behaviour, Tree


class Memory(Law):
    name = "memory"
    kinds = (GAME.kind,)
    default_priors = fitting.DEFAULT_PRIORS
    positive = ("likeness",)

    def fit(self, data: Experiment, recipe: Recipe) -> xr.DataTree:
        return fitting.fit(data.stored, recipe)

    def behaviour(self, fit: Fit, draws: Draws, cast: Cast = NOBODY) -> tuple[Behaviour, Tree]:
        return dynamics.Remembers(fit.scale, dynamics.length_of(fit)), dynamics.draw(fit, draws)

    def listed_memory(self, fit: Fit) -> int:
        length = dynamics.length_of(fit)
        return length if memories.can_be_listed(fit.scale.size, length) else 0

    def memory_tables(self, fit: Fit, draws: Draws) -> NDArray:
        return dynamics.table(fit, draws)
