"""The transition law, which has two forms.

In the *step form* an agent moves by the step rule, and the law is a table of outcomes. The *jump form* is for data
that the rule cannot explain: it gives a chance to every opinion that an agent could take.
"""

from collections.abc import Mapping

import numpy as np
import xarray as xr
from numpy.typing import NDArray

from doxasim.calibrate import fit_files, whole_runs
from doxasim.calibrate.fit import Fit
from doxasim.calibrate.law import Draws, Law
from doxasim.calibrate.personas import NOBODY, Cast
from doxasim.calibrate.recipe import Recipe
from doxasim.errors import InputError
from doxasim.laws.transition import dynamics, fitting, jumps, model, own_rates, pointwise, run_tables
from doxasim.records import run_datasets
from doxasim.records.experiments import Experiment
from doxasim.surrogate.behaviour import Behaviour, Tree


class Transition(Law):
    name = "transition"
    kinds = ("debates",)
    default_priors: Mapping[str, str] = model.DEFAULT_PRIORS | jumps.DEFAULT_PRIORS
    positive = model.POSITIVE | jumps.POSITIVE
    variants: tuple[str, ...] = ("full", "jumps")

    def fit(self, data: Experiment, recipe: Recipe) -> xr.DataTree:
        reason = (
            "--variant jumps asks for it"
            if recipe.variant == "jumps"
            else jumps.reason(run_datasets.debates_in(data.stored))
        )
        tree = jumps.fit(data.stored, recipe, reason) if reason else fitting.fit(data.stored, recipe)
        return self._with_pointwise(tree, data.stored, recipe)

    def _with_pointwise(self, tree: xr.DataTree, data: xr.Dataset, recipe: Recipe) -> xr.DataTree:
        if recipe.pointwise:
            # The fit has integrated out how each run differs, so the debates are scored at the law's own rates.
            pooled = tree.copy()
            pooled["posterior"] = tree["posterior"].to_dataset().drop_vars("spread", errors="ignore")
            fit = Fit(pooled, self)
            log_chances, observed = pointwise.of(self._landings(fit, Draws(fit.size, 0)), fit.scale, data)
            fit_files.add_pointwise(tree, log_chances[np.argsort(fit.order(0))], observed)
        return tree

    def inferred(self, fit: Fit) -> list[str]:
        discussant_steps, opponent_steps = (
            fit.training["discussant_steps"].values,
            fit.training["opponent_steps"].values,
        )
        replayed = fit.tree.attrs.get("inference") == whole_runs.METHOD
        opponents_unlisted = replayed or (opponent_steps != "observed").all()
        unlisted = {
            "accept": (discussant_steps == "labels").all(),
            "reject": (discussant_steps != "observed").all(),
            "opponent_accept": opponents_unlisted,
            "opponent_reject": opponents_unlisted,
        }
        unlisted |= dict.fromkeys(("accept_aligned", "accept_misaligned"), replayed)
        return [name for name, is_unlisted in unlisted.items() if is_unlisted and name in fit.posterior]

    def offers_tables(self, fit: Fit) -> bool:
        return fit.tree.attrs.get("form") != "jumps"

    def outcome_tables(self, fit: Fit, draws: Draws) -> NDArray:
        return run_tables.of_fit(fit, draws)

    def _landings(self, fit: Fit, draws: Draws) -> dynamics.Landings:
        if self.offers_tables(fit):
            return dynamics.landings(fit.scale, self.outcome_tables(fit, draws))
        return jumps.landings(fit, draws)

    def behaviour(self, fit: Fit, draws: Draws, cast: Cast = NOBODY) -> tuple[Behaviour, Tree]:
        chances = self._landings(fit, draws)
        with np.errstate(divide="ignore"):
            logits = dynamics.Landings(*(np.log(table, dtype=np.float32) for table in chances))
        return dynamics.Landing(fit.scale, aware=logits.discussant.shape[1] > 1), logits


class OwnRates(Transition):
    """The step form, with rates that follow a user's `api.Law`. Its fit is stored as any other, and runs without it."""

    variants = ("full",)

    def __init__(self, rates: own_rates.Law) -> None:
        self._rates = rates
        self.default_priors = {**model.DEFAULT_PRIORS, **rates.priors}

    def variant(self, recipe: Recipe) -> str:
        return self._rates.name

    def fit(self, data: Experiment, recipe: Recipe) -> xr.DataTree:
        debates = run_datasets.debates_in(data.stored)
        if jumps.has_jumps(debates):
            raise InputError(
                f"The law {self._rates.name} moves an agent by one step, but agents in these data jump. "
                "Write it as an `api.AgentLaw`, or use the transition law."
            )
        return self._with_pointwise(fitting.fit(data.stored, recipe, self._rates), data.stored, recipe)
