"""The transition law, which has two forms.

In the *step form* an agent moves by the step rule, and the law is a table of outcomes. The *jump form* is for data
that the rule cannot explain: it gives a chance to every opinion that an agent could take.
"""

from collections.abc import Mapping
from functools import partial
from operator import itemgetter

import jax
import numpy as np
import xarray as xr

from doxasim.calibrate import whole_runs
from doxasim.calibrate.fit import Fit
from doxasim.calibrate.law import Draws, Law
from doxasim.calibrate.personas import NOBODY, Cast
from doxasim.calibrate.recipe import Recipe
from doxasim.errors import InputError
from doxasim.laws import situations
from doxasim.laws.transition import dynamics, fitting, jumps, model, own_rates, run_tables
from doxasim.protocols import Protocol
from doxasim.records.experiments import Experiment
from doxasim.surrogate.behaviour import Behaviour, Tree


class Transition(Law):
    name = "transition"
    kinds = ("debates",)  # GOES
    default_priors: Mapping[str, str] = model.DEFAULT_PRIORS | jumps.DEFAULT_PRIORS
    positive = model.POSITIVE | jumps.POSITIVE
    variants: tuple[str, ...] = ("full", "jumps")

    def unmet_need(self, protocol: Protocol) -> str | None:
        suits = protocol.has_steps and protocol.memory.holds_opinion and 0 in protocol.mover_seats
        return None if suits else "meetings in which an agent answers once to one partner's opinion"

    def fit(self, data: Experiment, recipe: Recipe) -> xr.DataTree:
        tree = self._fit_form(data, recipe)
        fitting.add_pair_debates(tree, data)
        if recipe.pointwise:
            self._add_pointwise(tree, situations.with_listed_movers(data)[0])
        return tree

    def _fit_form(self, data: Experiment, recipe: Recipe) -> xr.DataTree:
        """Fit the jump form if the recipe or the data call for it, and otherwise the step form."""
        reason = "--variant jumps asks for it" if recipe.variant == "jumps" else jumps.reason(data)
        return jumps.fit(data, recipe, reason) if reason else fitting.fit(data, recipe)

    def _add_pointwise(self, tree: xr.DataTree, data: Experiment) -> None:
        """Score each debate at the law's own rates, since the fit has integrated out how each run differs."""
        pooled = Fit(tree.copy(), self)
        pooled.tree["posterior"] = pooled.posterior.drop_vars("spread", errors="ignore")
        behaviour, params = self.behaviour(pooled, Draws(pooled.size, 0))
        found = situations.from_runs(behaviour, data.runs)
        distinct, row = found.distinct()
        draws = (jax.tree.map(itemgetter(place), params) for place in np.argsort(pooled.order(0)))
        situations.add_pointwise(
            tree, data.runs, found, row, map(jax.jit(partial(distinct.log_chances, behaviour)), draws)
        )

    def inferred(self, fit: Fit) -> list[str]:
        tallies, replayed = [run.tallies for run in fit.data.runs], fit.tree.attrs.get("inference") == whole_runs.METHOD
        opponents_unlisted = replayed or all(one.opponent_steps != "observed" for one in tallies)
        unlisted = {
            "accept": all(one.discussant_steps == "labels" for one in tallies),
            "reject": all(one.discussant_steps != "observed" for one in tallies),
            **dict.fromkeys(("opponent_accept", "opponent_reject"), opponents_unlisted),
            **dict.fromkeys(("accept_aligned", "accept_misaligned"), replayed),
        }
        return [name for name, is_unlisted in unlisted.items() if is_unlisted and name in fit.posterior]

    def offers_tables(self, fit: Fit) -> bool:  # GOES
        return fit.tree.attrs.get("form") != "jumps"  # GOES

    def outcome_tables(self, fit: Fit, draws: Draws) -> np.ndarray:  # GOES
        return run_tables.of_fit(fit, draws)  # GOES

    def behaviour(self, fit: Fit, draws: Draws, cast: Cast = NOBODY) -> tuple[Behaviour, Tree]:
        aware, caller = "neighbourhood" in fit.posterior.dims, fit.protocol.roles[0]
        if fit.tree.attrs.get("form") == "jumps":
            return dynamics.Jumping(fit.scale, aware, caller), jumps.landings(fit, draws)
        return dynamics.Stepping(fit.scale, aware, caller), run_tables.of_fit(fit, draws).astype(np.float32)


class OwnRates(Transition):
    """The step form, with rates that follow a user's `api.Law`. Its fit is stored as any other, and runs without it."""

    variants = ("full",)

    def __init__(self, rates: own_rates.Law) -> None:
        self._rates = rates
        self.default_priors = {**model.DEFAULT_PRIORS, **rates.priors}

    def variant(self, recipe: Recipe) -> str:
        return self._rates.name

    def _fit_form(self, data: Experiment, recipe: Recipe) -> xr.DataTree:
        if jumps.has_jumps(data):
            raise InputError(
                f"The law {self._rates.name} moves an agent by one step, but agents in these data jump. "
                "Write it as an `api.AgentLaw`, or use the transition law."
            )
        return fitting.fit(data, recipe, self._rates)
