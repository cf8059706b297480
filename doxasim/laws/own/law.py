"""A user's `AgentLaw`, as the rest of the package uses it."""

from collections.abc import Sequence
from functools import partial

import numpy as np
import xarray as xr

from doxasim.calibrate.fit import Fit
from doxasim.calibrate.law import Discuss, Draws, Law
from doxasim.calibrate.personas import NOBODY, Cast
from doxasim.calibrate.recipe import Recipe
from doxasim.errors import InputError
from doxasim.laws.own import dynamics, fitting
from doxasim.laws.own.definition import DEFINED, AgentLaw
from doxasim.laws.own.dynamics import OwnBehaviour
from doxasim.protocols import Protocol
from doxasim.records import files, units
from doxasim.records.experiments import Experiment
from doxasim.surrogate.behaviour import Tree


class Own(Law):
    """All of users' laws are stored under one name, with their own as the variant, so none can clash with ours."""

    name = "own"
    kinds = tuple(units.KINDS)

    def __init__(self, definition: AgentLaw | None) -> None:
        """Without its `definition`, a fit can be reported but not run."""
        self._definition = definition
        self.default_priors = definition.priors if definition else {}

    def variant(self, recipe: Recipe) -> str:
        assert self._definition is not None
        return self._definition.name

    def fit(self, data: Experiment, recipe: Recipe) -> xr.DataTree:
        assert self._definition is not None
        return fitting.fit(self._definition, data.stored, recipe)

    def of_fit(self, tree: xr.DataTree) -> Law:
        """With the definition of that name, if it gives the chances that the fitted one gave."""
        fit, signature = Fit(tree, self), files.get(tree, "signature")
        candidate = DEFINED.get(tree.attrs["variant"])
        if candidate is None or set(candidate.priors) != set(signature["params"]):
            return self
        if candidate.protocol not in (None, fit.protocol):
            return self
        chances = OwnBehaviour(candidate, fit.protocol, fit.grid).signature(signature["params"])
        same = np.allclose(chances, signature["chances"], rtol=1e-3, atol=1e-20, equal_nan=True)
        return Own(candidate) if same else self

    def require_suits(self, protocol: Protocol) -> None:
        if self._definition is not None:
            self._definition.require_suits(protocol)

    def behaviour(self, fit: Fit, draws: Draws, cast: Cast = NOBODY) -> tuple[OwnBehaviour, Tree]:
        if self._definition is None:
            name = fit.tree.attrs["variant"]
            cause = (
                "The law of that name here behaves differently" if name in DEFINED else "A file cannot hold its code"
            )
            raise InputError(
                f"This fit is of your own law {name}. {cause}: define the `api.AgentLaw` that was fitted, in the "
                "program that uses the fit, and give other versions of it other names."
            )
        drawn = fit.draws(draws.number, draws.seed)
        params = {name: drawn[name].astype(np.float32) for name in self._definition.priors}
        return OwnBehaviour(self._definition, fit.protocol, fit.grid), params

    def discussion(self, fit: Fit, draws: Draws, rounds: int, without: Sequence[str]) -> tuple[Discuss, Tree]:
        behaviour, params = self.behaviour(fit, draws)
        return partial(dynamics.discuss, behaviour=behaviour, rounds=rounds), params
