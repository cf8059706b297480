"""Fits the deliberation law. Each question's kind is summed out, so few answers to it leave it uncertain."""

from collections.abc import Sequence
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
import pandas as pd
import xarray as xr
from numpy.typing import NDArray

from doxasim.calibrate import choices, fit_files, modes
from doxasim.calibrate.fit import Fit
from doxasim.calibrate.law import Draws, Law
from doxasim.calibrate.recipe import Recipe
from doxasim.errors import InputError
from doxasim.laws.deliberation import dynamics, evidence
from doxasim.laws.deliberation.dynamics import ALLURE, HABITS, PRIORS, Params
from doxasim.protocols import VIEW, Protocol
from doxasim.records import files
from doxasim.records.experiments import Experiment, Run
from doxasim.scales.scale import ANSWERS

_BUMPS, _SPREAD_OF_BUMPS, _SPREAD_OF_ALLURE = 8, 0.8, 1.5
_SPREAD_OF_HABITS = np.array([1.5, 1.0, 1.0, 0.5])


class Deliberation(Law):
    """What agents know of each question, with how their own answer and the others' sway them."""

    name = "deliberation"
    has_pointwise = False
    models_all_conditions = True

    def unmet_need(self, protocol: Protocol) -> str | None:
        return None if protocol == VIEW else "groups that answer questions in rounds"

    def covered(self, fit: Fit) -> None:
        """Return nothing, since its forecasts do not go through the engine's situations."""

    def fit(self, data: Experiment, recipe: Recipe) -> xr.DataTree:
        if data.scale != ANSWERS:
            raise InputError("The deliberation law needs questions with a right answer, in a column `truth`.")
        runs, usual_wrong = data.runs, evidence.wrong_answers(data.runs)
        asked, agents = evidence.questions(runs, usual_wrong), evidence.traits(runs)
        levels = evidence.levels_in(pd.concat(agents))
        rows, wrong = evidence.rows(runs, asked, levels), np.array([question.wrong for question in asked])
        voices = np.concatenate([own.heard.sum(axis=0)[~own.is_first] for own in rows])
        if not voices.any():
            raise InputError("No agent has answered again after hearing others, so there is no deliberation to fit.")
        usual_voices, centring = float(np.median(voices[voices > 0])), _centring(pd.concat(agents), levels)

        def log_density(position: jax.Array) -> jax.Array:
            params = _params(position, centring)
            by_kind = evidence.log_likelihood(params, rows, len(asked), usual_voices)
            joint = by_kind + dynamics.log_prior_of_kinds(params, wrong)
            return jax.nn.logsumexp(joint, axis=1).sum() - position @ position / 2

        with jax.enable_x64():
            size = len(PRIORS) + _BUMPS + len(ALLURE) + len(levels) * len(HABITS)
            mode = modes.highest(log_density, [np.zeros(size)])
            at_mode = jax.jit(lambda x: evidence.log_likelihood(_params(x, centring), rows, len(asked), usual_voices))
            by_kind = np.asarray(at_mode(mode.point))
        rng = np.random.default_rng(recipe.seed)
        drawn = _params(rng.multivariate_normal(mode.point, mode.covariance, recipe.effort.draws), centring)
        variables: dict[str, Any] = {name: ("draw", values) for name, values in drawn.usual.items()}
        variables |= {"shape": (("draw", "bump"), drawn.shape), "allure": (("draw", "strength"), drawn.allure)}
        variables["effect"] = ("draw", "level", "habit"), drawn.effects
        draws = xr.Dataset(variables, {"level": np.array(levels, str), "habit": list(HABITS)})
        tree = fit_files.from_draws(draws, [*PRIORS, *["effect"] * bool(levels)], choices.METHOD)
        tree["constant_data"] = _constants(runs, asked, agents, levels, by_kind)
        tree.attrs.update(usual_voices=usual_voices, usual_wrong=usual_wrong)
        files.put(tree, "models", sorted({x for own in agents if "model" in own for x in own["model"]}))
        return fit_files.finish(tree, recipe, data, {}, [])


def _centring(agents: pd.DataFrame, levels: Sequence[str]) -> NDArray:
    """Return the matrix that makes each trait's effects average 0, so that they cannot mimic a question's ease."""
    keys, counts = np.array([level.partition("=")[0] for level in levels]), evidence.marked(agents, levels).sum(axis=1)
    of_trait = (keys[:, None] == keys) * counts.astype(float)
    return np.eye(len(levels)) - of_trait / of_trait.sum(axis=1, keepdims=True)


def _params(position: Any, centring: NDArray) -> Params:
    """Turn positions, in which the prior is standard normal, into parameters. Leading axes are kept."""
    ends = np.cumsum([len(PRIORS), _BUMPS, len(ALLURE)])
    usual = {name: mean + spread * position[..., place] for place, (name, (mean, spread)) in enumerate(PRIORS.items())}
    shape, allure = _SPREAD_OF_BUMPS * position[..., ends[0] : ends[1]], position[..., ends[1] : ends[2]]
    effects = position[..., ends[2] :].reshape(*position.shape[:-1], len(centring), len(HABITS)) * _SPREAD_OF_HABITS
    return Params(usual, shape, _SPREAD_OF_ALLURE * allure, centring @ effects)


def _constants(
    runs: Sequence[Run],
    asked: Sequence[evidence.Question],
    agents: Sequence[pd.DataFrame],
    levels: Sequence[str],
    by_kind: NDArray,
) -> xr.Dataset:
    """Keep what a forecast needs of each question: the likelihood of its kinds, and who first answered it."""
    teams = [evidence.marked(agents[question.runs[0]], levels).T for question in asked]
    first_runs = [question.runs[0] for question in asked]
    variables = {
        "likelihood": (
            ("question", "kind"),
            (by_kind - by_kind.max(axis=1, keepdims=True)).clip(-80).astype(np.float32),
        ),
        "wrong": ("question", [question.wrong for question in asked]),
        "first_run": ("question", first_runs),
        "team_size": ("question", list(map(len, teams))),
    }
    return xr.Dataset(variables | ({"team": (("member", "trait"), np.vstack(teams).astype(np.int8))} if levels else {}))


def drawn(fit: Fit, draws: Draws) -> Params:
    """Return posterior draws of a fit of this law."""
    values = {name: own.astype(np.float32) for name, own in fit.draws(draws.number, draws.seed).items()}
    return Params({name: values[name] for name in PRIORS}, values["shape"], values["allure"], values["effect"])


@jax.jit
def kinds(params: Params, wrong: NDArray, likelihood: NDArray, key: jax.Array) -> jax.Array:
    """Draw each question's kind by (draw, question), given the log-likelihood of its answers by (question, kind)."""

    def of_draw(drawn: tuple[Params, jax.Array]) -> jax.Array:
        below = jax.nn.softmax(dynamics.log_prior_of_kinds(drawn[0], wrong) + likelihood).cumsum(axis=1)
        return (below < jax.random.uniform(drawn[1], (len(wrong), 1)) * below[:, -1:]).sum(axis=1)

    return jax.lax.map(of_draw, (params, jax.random.split(key, len(params.shape)))).astype(jnp.int32)
