"""The default way to fit a law: from its behaviour's `predict` and one prior for each number in its formula."""

from abc import abstractmethod
from collections.abc import Callable

import jax
import jax.numpy as jnp
import numpy as np
import xarray as xr
from numpy.typing import NDArray

from doxasim.calibrate import fit_files, nuts, priors, sampled_runs, whole_runs
from doxasim.calibrate.fit import Fit
from doxasim.calibrate.law import Draws, Law
from doxasim.calibrate.personas import NOBODY, Cast
from doxasim.calibrate.recipe import Recipe
from doxasim.laws import situations, traits
from doxasim.laws.discussions import starts
from doxasim.libraries import numpyro
from doxasim.notices import Notice
from doxasim.protocols import Protocol
from doxasim.records.experiments import Experiment
from doxasim.scales.grid import Grid
from doxasim.surrogate.behaviour import Behaviour, Tree


class Parametric(Law):
    """A law whose behaviour takes a dict of named numbers. NUTS fits them to single answers, or else to whole runs."""

    fits_shares = True
    climbs = 0
    """The chains start at the highest mode that so many climbs find. Without any, they start near the priors' means."""

    @abstractmethod
    def form(self, protocol: Protocol, grid: Grid) -> Behaviour:
        """Return the law's behaviour under this protocol."""

    def parameters(self, protocol: Protocol) -> list[str]:
        """List the parameters that the law has under this protocol."""
        return list(self.default_priors)

    def behaviour(self, fit: Fit, draws: Draws, cast: Cast = NOBODY) -> tuple[Behaviour, Tree]:
        drawn = fit.draws(draws.number, draws.seed)
        params = {name: drawn[name].astype(np.float32) for name in self.parameters(fit.protocol)}
        return traits.shifted(self.form(fit.protocol, fit.grid), params, fit, draws, cast)

    def fit(self, data: Experiment, recipe: Recipe) -> xr.DataTree:
        data, notices = (data, []) if whole_runs.needed(data) else situations.with_listed_movers(data)
        fit = Fit(self.fit_form(data, recipe, notices), self)
        if recipe.variant == "traits":
            traits.add_to(fit, data, recipe.seed)
        if recipe.pointwise:
            situations.score_meetings(fit, data, fit.tree)
        return fit.tree

    def fit_form(self, data: Experiment, recipe: Recipe, notices: list[Notice]) -> xr.DataTree:
        """Fit the behaviour that `form` returns, without effects of traits or pointwise log-likelihoods."""
        return self.sample(self.form(data.protocol, data.protocol.grid(data.scale)), data, recipe, notices)

    def sample(
        self, form: Behaviour, data: Experiment, recipe: Recipe, notices: list[Notice], persona: NDArray | None = None
    ) -> xr.DataTree:
        """Sample the posterior of a behaviour's parameters, and return the finished fit."""
        texts = {name: recipe.prior_texts()[name] for name in self.parameters(data.protocol)}
        attrs: dict = {"variant": self.variant(recipe)}

        def prior() -> Tree:
            return {name: numpyro.sample(name, priors.parse(text)) for name, text in texts.items()}

        if whole_runs.needed(data):
            values, stats, notices = whole_runs.sample(prior, form, data, recipe)
            attrs["inference"] = whole_runs.METHOD
        else:
            log_likelihood = _likelihood(form, data, persona)

            def model() -> None:
                numpyro.factor("all answers", log_likelihood(prior()))

            values, stats = nuts.sample_model(model, recipe.effort, recipe.seed, self.climbs)
        posterior = xr.Dataset({name: (("chain", "draw"), values[name]) for name in texts})
        tree = fit_files.from_chains(posterior, stats, **attrs)
        if data.protocol.memory.lasts_rounds:
            tree["constant_data"] = starts.constants(data)
        return fit_files.finish(tree, recipe, data, texts, notices)


def _likelihood(form: Behaviour, data: Experiment, persona: NDArray | None) -> Callable[[Tree], jax.Array]:
    """Return the log-likelihood of the data's answers and sampled shares, as a function of one draw's parameters."""
    spans, distinct = sampled_runs.intervals(data.runs), None
    if spans is not None:
        sampled_runs.require_stateless(form, data.runs[spans.run[0]])
    if spans is None or not all(run.is_sampled for run in data.runs):
        with jax.enable_x64():
            distinct = situations.from_runs(form, data.runs, persona).distinct()[0]

    def log_likelihood(params: Tree) -> jax.Array:
        total = jnp.zeros(()) if spans is None else sampled_runs.log_likelihood(form, data.runs[0], params, spans)
        if distinct is None:
            return total
        return total + (distinct.weights * jnp.where(distinct.weights > 0, distinct.log_chances(form, params), 0)).sum()

    return log_likelihood
