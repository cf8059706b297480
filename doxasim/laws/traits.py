"""Lets the agents' traits shift any fitted law, under any protocol.

The law of all agents is fitted first. Each value of a trait then adds to the log-odds of a move toward those who are
heard, of a move away, and of a move up the scale, for each role. `docs/laws.md` gives the mathematics.
"""

from dataclasses import dataclass
from functools import partial
from operator import attrgetter

import jax
import jax.numpy as jnp
import numpy as np
import pandas as pd
import xarray as xr
from jax import Array
from numpy.typing import NDArray

from doxasim.calibrate import choices, fit_files
from doxasim.calibrate.fit import Fit
from doxasim.calibrate.law import Draws
from doxasim.calibrate.personas import Cast, Vocabulary
from doxasim.laws import exchanges, situations
from doxasim.libraries import sparse, special
from doxasim.protocols import Protocol, steps
from doxasim.records import files
from doxasim.records.answers import UNKNOWN
from doxasim.records.experiments import Experiment
from doxasim.scales.grid import Grid
from doxasim.scales.scale import Scale
from doxasim.surrogate.behaviour import Behaviour, Situation, Tree

_MOVES = ["toward", "away", "up"]
_EVERYONE = "everyone"
_MAIN_SPREAD, _GUESS, _SIGNIFICANCE, _DRAWS = 4.0, 0.7, 0.01, 50


@dataclass(frozen=True)
class ByTraits(Behaviour):
    """Adds the effects of traits to the logits of `plain`. Its parameters are (plain's, shifts by persona)."""

    plain: Behaviour
    protocol: Protocol
    grid: Grid

    def predict(self, params: tuple[Tree, Array], view: Situation) -> Array:
        shifts = jnp.asarray(params[1])[view.persona, self.protocol.movers.index(view.role)]
        return self.plain.predict(params[0], view) + _moves(self.protocol, self.grid, view) @ shifts

    def intent(self, params: tuple[Tree, Array], view: Situation, choice: Array) -> Array | None:
        return self.plain.intent(params[0], view, choice)

    # All else is as under the plain behaviour.
    aware, announces, start, remember = (  # type: ignore[assignment]
        property(attrgetter(f"plain.{name}")) for name in ("aware", "announces", "start", "remember")
    )


def shifted(plain: Behaviour, params: Tree, fit: Fit, draws: Draws, cast: Cast) -> tuple[Behaviour, Tree]:
    """Add the fit's effects of traits, if any, to a behaviour and its parameters. An unseen value has no effect."""
    if "trait_shift" not in fit.posterior:
        return plain, params
    has = _levels(cast.personas).reindex(columns=fit.posterior["level"].values, fill_value=0).to_numpy()
    shifts = np.einsum("pl,dltm->dptm", has, fit.draws(draws.number, draws.seed)["trait_shift"])
    return ByTraits(plain, fit.protocol, fit.grid), (params, shifts.astype(np.float32))


def add_to(fit: Fit, data: Experiment, seed: int) -> None:
    """Add the traits' effects to a fit, if a likelihood-ratio test finds that they matter."""
    if not all(map(situations.names_agents, data.runs)):
        return
    vocabulary, notices = Vocabulary.learn(situations.agents_in(data.runs))
    if len(vocabulary.fitted.personas) < 2:
        return
    behaviour, params = fit.law.behaviour(fit, Draws(_DRAWS, seed))
    found = situations.from_runs(behaviour, data.runs, vocabulary.fitted.rows).distinct()[0]
    usual = np.log(np.exp(jax.jit(jax.vmap(partial(found.log_chances, behaviour)))(params), dtype=float).mean(axis=0))
    has, movers = _levels(vocabulary.fitted.personas), list(fit.protocol.movers)
    each, seen = len(movers) * len(_MOVES), found.seen
    values = np.asarray(jax.vmap(partial(_moves, fit.protocol, fit.grid))(seen), float)
    numbers = (seen.persona * each + found.turn * len(_MOVES))[:, None, None] + np.indices(values.shape)[2]
    loadings = sparse.kron(sparse.csr_array(has), sparse.eye_array(each), format="csr")
    made = choices.Choices(choices.design_of(numbers, values, len(has) * each), loadings, found.weights, usual)
    # The effects of one trait on one kind of move share a spread, which is learnt.
    trait = pd.factorize(has.columns.str.partition("=").get_level_values(0))[0]
    learnt = np.repeat(np.unique(trait) > 0, each)
    groups = (trait[:, None] * each + np.arange(each)).ravel(), np.where(learnt, _GUESS, _MAIN_SPREAD), learnt
    posterior = choices.fit(made, choices.Groups(*groups), "Fitting the effects of traits")
    gain = (found.weights * (made.log_chances(posterior.mode) - usual)).sum()
    if special.chdtrc(each * (len(trait) - trait.max()), 2 * gain) < _SIGNIFICANCE:
        drawn = posterior.draws(fit.size, np.random.default_rng([seed, 4])).reshape(fit.size, len(trait), each)
        # The law of all agents already holds the uncertainty of their mean, which must not count twice.
        drawn[:, 0] -= has.to_numpy()[vocabulary.fitted.rows].mean(axis=0) @ (drawn - posterior.mode.reshape(-1, each))
        _centre(drawn, trait, has.to_numpy()[vocabulary.fitted.rows].mean(axis=0))
        effects = drawn.reshape(fit.posterior.sizes["chain"], -1, len(trait), len(movers), len(_MOVES))
        coords = {"level": has.columns.to_numpy(str), "role": movers, "move": _MOVES}
        fit_files.add_draws(fit.tree, xr.Dataset({"trait_shift": (("chain", "draw", *coords), effects)}, coords))
        vocabulary.store(fit.tree)
        files.put_notices(fit.tree, fit.notices + notices)


def _centre(drawn: NDArray, trait: NDArray, shares: NDArray) -> None:
    """Move each trait's mean effect into the intercept, so that its values' effects are measured from the mean agent.

    That changes no agent's chances. A trait that some agents lack is left as it is.
    """
    for number in range(1, trait.max() + 1):
        if np.isclose(shares[own := trait == number].sum(), 1):
            mean = shares[own] @ drawn[:, own]
            drawn[:, own] -= mean[:, None]
            drawn[:, 0] += mean


def _levels(personas: pd.DataFrame) -> pd.DataFrame:
    """One-hot encode the personas' traits, in columns such as `temper=mild`, with the intercept `everyone`."""
    return pd.get_dummies(personas.mask(personas == "").assign(**{_EVERYONE: 1}), prefix_sep="=", dtype=int)


def _moves(protocol: Protocol, grid: Grid, view: Situation) -> Array:
    """Return for each possible answer the shares of those heard that it moves toward and away from, and its sign."""
    scale, points = Scale(grid.size, ordered=grid.scale.ordered), jnp.arange(grid.size)
    own, heard = exchanges.own_and_heard(protocol, view._replace(options=jnp.asarray(grid.values)))
    step, shares = steps.seen_step(scale, own, points, points[:, None]), heard / jnp.maximum(heard.sum(), 1e-6)
    moves = (step == 0) @ shares, (step == 1) @ shares, steps.sign(points - own) * scale.ordered
    return jnp.stack(moves, axis=-1) * (own != UNKNOWN)
