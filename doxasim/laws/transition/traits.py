"""Lets the agents' traits shift the transition law, in either of its forms.

The law of all agents is fitted first. Each value of a trait then adds to the log-odds of a move toward the other agent,
of a move away, and of a move up the scale, for each role. `docs/laws.md` gives the mathematics.
"""

from dataclasses import dataclass
from functools import partial
from typing import Any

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
from doxasim.calibrate.personas import CONDITION, Vocabulary
from doxasim.laws import situations
from doxasim.laws.transition.dynamics import Jumping, Stepping
from doxasim.libraries import sparse, special
from doxasim.protocols import steps
from doxasim.records import files
from doxasim.records.experiments import Experiment
from doxasim.scales.scale import Scale
from doxasim.surrogate.behaviour import Behaviour, Situation, Tree

_MOVES = ["toward", "away", "up"]
_EVERYONE = "everyone"
_MAIN_SPREAD, _GUESS, _SIGNIFICANCE, _DRAWS = 4.0, 0.7, 0.01, 50


@dataclass(frozen=True)
class ByTraits(Behaviour):
    """A behaviour whose parameters are those of `plain`, and shifts of its log-odds by (persona, turn, move)."""

    plain: Stepping | Jumping
    aware = property(lambda self: self.plain.aware)  # type: ignore[assignment]
    announces = property(lambda self: self.plain.announces)

    def predict(self, params: tuple[Tree, Array], view: Situation) -> Array:
        shifts = jnp.asarray(params[1])[view.persona, int(view.role != self.plain.caller)]
        return self.plain.predict(params[0], view) + _moves(self.plain.scale, view.own, view.others[0]) @ shifts

    def intent(self, params: tuple[Tree, Array], view: Situation, choice: Array) -> Array | None:
        return self.plain.intent(params[0], view, choice)


def shifts(fit: Fit, draws: Draws, personas: pd.DataFrame) -> NDArray:
    """Sum the effects of each persona's traits, by (draw, persona, turn, move). A new value of a trait has none."""
    has = _levels(personas).reindex(columns=fit.posterior["level"].values, fill_value=0).to_numpy()
    return np.einsum("pl,dltm->dptm", has, fit.draws(draws.number, draws.seed)["trait_shift"]).astype(np.float32)


def add_to(fit: Fit, data: Experiment, seed: int) -> None:
    """Add the traits' effects to a fit, if a likelihood-ratio test finds that they matter."""
    if not all(map(situations.names_agents, data.runs)):
        return
    agents = situations.agents_in(data.runs)
    vocabulary, notices = Vocabulary.learn(agents[[name for name in agents if not name.startswith(CONDITION)]])
    if len(vocabulary.fitted.personas) < 2:
        return
    behaviour, params = fit.law.behaviour(fit, Draws(_DRAWS, seed))
    found = situations.from_runs(behaviour, data.runs, vocabulary.fitted.rows).distinct()[0]
    usual = np.log(np.exp(jax.jit(jax.vmap(partial(found.log_chances, behaviour)))(params), dtype=float).mean(axis=0))
    has, movers = _levels(vocabulary.fitted.personas), list(fit.protocol.movers)
    each, seen = len(movers) * len(_MOVES), found.seen
    values = np.asarray(_moves(fit.scale, seen.own[:, None], seen.others), float)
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
        effects = drawn.reshape(fit.posterior.sizes["chain"], -1, len(trait), len(movers), len(_MOVES))
        coords = {"level": has.columns.to_numpy(str), "role": movers, "move": _MOVES}
        fit_files.add_draws(fit.tree, xr.Dataset({"trait_shift": (("chain", "draw", *coords), effects)}, coords))
        vocabulary.store(fit.tree)
        files.put_notices(fit.tree, fit.notices + notices)


def _levels(personas: pd.DataFrame) -> pd.DataFrame:
    """Mark the levels of each persona, in the column `everyone` and in columns such as `temper=mild`."""
    return pd.get_dummies(personas.mask(personas == "").assign(**{_EVERYONE: 1}), prefix_sep="=", dtype=int)


def _moves(scale: Scale, own: Any, other: Any) -> Array:
    """Say for each answer whether it is a move toward the other or away, and its direction, by (..., answer, move)."""
    step = steps.seen_step(scale, own, other, scale.values)
    return jnp.stack([step == 0, step == 1, steps.sign(scale.values - own) * scale.ordered], axis=-1)
