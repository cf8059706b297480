"""The influence law, as the rest of the package uses it."""

from collections.abc import Sequence
from functools import partial

import jax
import numpy as np
import xarray as xr

from doxasim.calibrate.fit import Fit
from doxasim.calibrate.law import Discuss, Draws, Law
from doxasim.calibrate.personas import NOBODY, Cast
from doxasim.calibrate.recipe import Recipe
from doxasim.laws.influence import dynamics, fitting, model
from doxasim.protocols import Protocol
from doxasim.records.experiments import Experiment
from doxasim.surrogate.behaviour import Tree

_discuss = jax.jit(dynamics.discuss, static_argnames=("rounds", "grid", "by_level"))


class Influence(Law):
    name = "influence"
    kinds = ("dyads",)  # GOES
    modelled = ("topic", "framing")
    default_priors = model.DEFAULT_PRIORS
    positive = model.POSITIVE
    # Its draws cost little beside compiling it.
    default_draws = 1000
    variants = tuple(model.VARIANTS)
    has_levels = True
    terms = tuple(dynamics.TERMS)
    remedy = (
        "If opinions mostly stay exactly where they are, as whole numbers do, this law's normal shifts cannot describe "
        "them at any effort: calibrate with --law kernel. Otherwise try a larger --warmup and --target-accept 0.99."
    )

    def unmet_need(self, protocol: Protocol) -> str | None:
        return None if protocol.memory.lasts_rounds and protocol.seats == 2 else "two agents who discuss for rounds"

    def fit(self, data: Experiment, recipe: Recipe) -> xr.DataTree:
        return fitting.fit(data, recipe)

    def discussion(
        self, fit: Fit, draws: Draws, rounds: int, without: Sequence[str], cast: Cast = NOBODY
    ) -> tuple[Discuss, Tree]:
        picked = fit.draws(draws.number, draws.seed)
        switched_off = [dynamics.TERMS[term] for term in without]
        names = [name for name in dynamics.Params._fields if name in picked and name not in switched_off]
        params = dynamics.Params(**{name: picked[name].astype(np.float32) for name in names})
        entropies = fit.constants["entropy"].values.astype(np.float32)
        by_level = fit.settings["by_level"]
        return partial(_discuss, rounds=rounds, grid=fit.grid, entropies=entropies, by_level=by_level), params
