"""The response law, as the rest of the package uses it."""

import xarray as xr

from doxasim.calibrate.fit import Fit
from doxasim.calibrate.law import Draws, Law
from doxasim.calibrate.personas import NOBODY, Cast
from doxasim.calibrate.recipe import Recipe
from doxasim.laws.response import dynamics, fitting, tables, terms
from doxasim.protocols import VIEW
from doxasim.records.experiments import Experiment
from doxasim.surrogate.behaviour import Behaviour, Tree
from doxasim.surrogate.readings import Responding


class Response(Law):
    name = "response"
    kinds = (VIEW.kind,)
    modelled = ("topic",)

    def fit(self, data: Experiment, recipe: Recipe) -> xr.DataTree:
        return fitting.fit(data.stored, recipe)

    def behaviour(self, fit: Fit, draws: Draws, cast: Cast = NOBODY) -> tuple[Behaviour, Tree]:
        return dynamics.responds(fit), dynamics.params(fit, draws, cast)

    def offers_reading(self, fit: Fit) -> bool:
        return fit.scale.size <= terms.MOST_DETAILED

    def reading_table(self, fit: Fit, draws: Draws, cast: Cast) -> Responding:
        return tables.of(dynamics.responds(fit), dynamics.params(fit, draws, cast))

    def topics(self, fit: Fit) -> list[str]:
        return fit.constants["topic"].values.tolist()
