"""The transition law, which has two forms.

In the *step form* an agent moves by the step rule, and the law is a table of outcomes. The *jump form* is for data
that the rule cannot explain: it gives a chance to every opinion that an agent could take.
"""

from collections.abc import Mapping

import numpy as np
import xarray as xr
from numpy.typing import NDArray

from doxasim.calibrate import whole_runs
from doxasim.calibrate.fit import Fit
from doxasim.calibrate.law import Draws, Law
from doxasim.calibrate.personas import NOBODY, Cast
from doxasim.calibrate.recipe import Recipe
from doxasim.errors import InputError
from doxasim.laws import situations, traits
from doxasim.laws.transition import dynamics, fitting, jumps, own_rates, pairs, prior, run_tables
from doxasim.protocols import Protocol
from doxasim.records.experiments import Experiment
from doxasim.surrogate.behaviour import Behaviour, Tree


class Transition(Law):
    """A law of debates that gives the probability of each move, for each pair of opinions."""

    name = "transition"
    default_priors: Mapping[str, str] = prior.DEFAULT_PRIORS | jumps.DEFAULT_PRIORS
    positive = prior.POSITIVE | jumps.POSITIVE
    variants: tuple[str, ...] = ("full", "jumps")
    has_traits = True

    def unmet_need(self, protocol: Protocol) -> str | None:
        suits = protocol.has_steps and protocol.memory.holds_opinion and 0 in protocol.mover_seats
        return None if suits else "meetings in which an agent answers once to one partner's opinion"

    def fit(self, data: Experiment, recipe: Recipe) -> xr.DataTree:
        tree = self._fit_form(data, recipe)
        fitting.add_pair_debates(tree, data)
        if self.has_traits:
            traits.add_to(Fit(tree, self), data, recipe.seed)
        if recipe.pointwise:
            # Each debate is scored at the law's own rates, since the fit has integrated out how each run differs.
            pooled = Fit(tree.copy(), self)
            pooled.tree["posterior"] = pooled.posterior.drop_vars("spread", errors="ignore")
            situations.score_meetings(pooled, situations.with_listed_movers(data)[0], tree)
        return tree

    def _fit_form(self, data: Experiment, recipe: Recipe) -> xr.DataTree:
        """Fit the jump form if the recipe or the data call for it, and otherwise the step form."""
        reason = "--variant jumps asks for it" if recipe.variant == "jumps" else jumps.reason(data)
        return jumps.fit(data, recipe, reason) if reason else fitting.fit(data, recipe)

    def covered(self, fit: Fit) -> NDArray | None:
        """Return the pairs that debated, and those of equals, whose meetings need no data."""
        if "pair_debates" not in fit.training:
            return None
        unequal, seen = pairs.on_scale(fit.scale), np.eye(fit.scale.size, dtype=bool)
        seen[unequal.discussant, unequal.opponent] = fit.training["pair_debates"].values > 0
        return np.argwhere(seen)

    def inferred(self, fit: Fit) -> list[str]:
        tallies, replayed = [run.tallies for run in fit.data.runs], fit.tree.attrs.get("inference") == whole_runs.METHOD
        opponents_unlisted = replayed or all(one.opponent_steps != "observed" for one in tallies)
        unlisted = {
            "accept": all(one.discussant_steps in ("labels", "") for one in tallies),
            "reject": all(one.discussant_steps != "observed" for one in tallies),
            **dict.fromkeys(("opponent_accept", "opponent_reject"), opponents_unlisted),
            **dict.fromkeys(("accept_aligned", "accept_misaligned"), replayed),
        }
        return [name for name, is_unlisted in unlisted.items() if is_unlisted and name in fit.posterior]

    def behaviour(self, fit: Fit, draws: Draws, cast: Cast = NOBODY) -> tuple[Behaviour, Tree]:
        jumping = fit.tree.attrs.get("form") == "jumps"
        form = dynamics.Jumping if jumping else dynamics.Stepping
        plain = form(fit.scale, "neighbourhood" in fit.posterior.dims, fit.protocol.roles[0])
        params = jumps.landings(fit, draws) if jumping else run_tables.from_fit(fit, draws).astype(np.float32)
        return traits.shifted(plain, params, fit, draws, cast)


class OwnRates(Transition):
    """The step form, with rates that follow a user's `api.Law`. Its fit is stored as any other, and runs without it."""

    variants = ("full",)
    has_traits = False

    def __init__(self, rates: own_rates.Law) -> None:
        self._rates = rates
        self.default_priors = {**prior.DEFAULT_PRIORS, **rates.priors}

    def variant(self, recipe: Recipe) -> str:
        return self._rates.name

    def _fit_form(self, data: Experiment, recipe: Recipe) -> xr.DataTree:
        if jumps.has_jumps(data):
            raise InputError(
                f"The law {self._rates.name} moves an agent by one step, but agents in these data jump. "
                "Write it as an `api.AgentLaw`, or use the transition law."
            )
        return fitting.fit(data, recipe, self._rates)
