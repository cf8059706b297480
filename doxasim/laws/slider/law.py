"""Fits the slider law, by a normal approximation at the posterior's mode."""

import zlib
from dataclasses import replace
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
from doxasim.calibrate.personas import NOBODY, Cast, Vocabulary
from doxasim.calibrate.recipe import Recipe
from doxasim.errors import InputError
from doxasim.laws import situations
from doxasim.laws.discussions import starts
from doxasim.laws.situations import Situations
from doxasim.laws.slider.dynamics import HABITS, PRIORS, Params, Slides
from doxasim.libraries import special
from doxasim.records.experiments import Experiment
from doxasim.society.traits import Traits
from doxasim.surrogate.behaviour import Behaviour, Tree

_TOPIC = "/topic"
_SPREAD_OF_HABITS = np.array([1.5, 0.5, 0.15])
_MOST_LEVELS = 300


class Slider(Law):
    """Agents stay exactly, drift toward the mean that they hear, and land on round numbers."""

    name = "slider"
    modelled = ("topic",)
    has_pointwise = False

    def topics(self, fit: Fit) -> list[str]:
        return fit.posterior["topic"].values.tolist()

    def covered(self, fit: Fit) -> None:
        """Return nothing, since on a slider hardly any situation comes up twice."""

    def fit(self, data: Experiment, recipe: Recipe) -> xr.DataTree:
        if not data.scale.ordered:
            raise InputError(f"The slider law needs opinions in order, and the choices {data.scale} have none.")
        data, notices = situations.with_listed_movers(data)
        agents, protocol = situations.agents_in(data.runs), data.protocol
        slides = Slides(protocol, protocol.grid(data.scale), all(map(situations.names_agents, data.runs)))
        vocabulary, of_traits = Vocabulary.learn(agents)
        known = vocabulary.in_ranges(agents).assign(**{_TOPIC: agents.get(_TOPIC, "")})
        cells, topics = Traits.from_table(known), sorted(set(known[_TOPIC]))
        levels = [f"{key}={x}" for key, own in known.items() if own.nunique() > 1 for x in sorted(set(own) - {""})]
        if len(levels) > _MOST_LEVELS:
            raise InputError(f"The slider law has room for {_MOST_LEVELS} topics and values of traits in all.")
        has, found = _marked(cells.personas, levels), situations.from_runs(slides, data.runs, cells.rows)
        distinct = found.distinct()[0]

        def log_density(position: jax.Array) -> jax.Array:
            params = _params(*_parts(position, len(levels)), has)
            return (distinct.weights * distinct.log_chances(slides, params)).sum() - position @ position / 2

        with jax.enable_x64():
            size = len(PRIORS) + (len(levels) + len(protocol.movers) - 1) * len(HABITS)
            mode = modes.highest(log_density, [np.zeros(size)])
        rng = np.random.default_rng(recipe.seed)
        drawn = rng.multivariate_normal(mode.point, mode.covariance, recipe.effort.draws)
        usual, effects, of_roles = _parts(drawn, len(levels))
        variables: dict[str, Any] = {name: ("draw", values) for name, values in usual.items()}
        variables["effect"] = ("draw", "level", "habit"), effects
        variables["role_effect"] = ("draw", "later_role", "habit"), of_roles
        at_mode, runs = _params(*_parts(mode.point, len(levels)), has), agents.index[found.agent]
        spreads = _run_spreads(slides, at_mode, found, runs, len(topics), rng, len(drawn))
        variables["run_spread"] = ("draw", "habit"), spreads
        coords = {"level": np.array(levels, str), "habit": list(HABITS), "topic": topics}
        draws = xr.Dataset(variables, coords | {"later_role": np.array(protocol.movers[1:], str)})
        tree = fit_files.from_draws(draws, [*PRIORS, "run_spread", *["effect"] * bool(levels)], choices.METHOD)
        if protocol.memory.lasts_rounds:
            tree["constant_data"] = starts.constants(data)
        tree.attrs["settles"] = int(slides.settles)
        vocabulary.store(tree)
        return fit_files.finish(tree, recipe, data, {}, notices + of_traits)

    def behaviour(self, fit: Fit, draws: Draws, cast: Cast = NOBODY) -> tuple[Behaviour, Tree]:
        """Sum each persona's habits. The run, and a topic that the fit never saw, draw theirs at random."""
        drawn, levels = fit.draws(draws.number, draws.seed), fit.posterior["level"].values.tolist()
        has, shape = _marked(cast.personas.assign(**{_TOPIC: cast.topic}), levels), (draws.number, 1, 1, len(HABITS))
        usual, habits = _params({name: drawn[name] for name in PRIORS}, drawn["effect"], drawn["role_effect"], has)
        rng = np.random.default_rng([draws.seed, draws.run, zlib.crc32(cast.topic.encode())])
        habits = habits + drawn["run_spread"][:, None, None] * rng.standard_normal(shape)
        if cast.topic not in self.topics(fit):
            habits = habits + _SPREAD_OF_HABITS * rng.standard_normal(shape)
        params = jax.tree.map(lambda leaf: np.asarray(leaf, np.float32), Params(usual, habits))
        return Slides(fit.protocol, fit.grid, bool(fit.tree.attrs["settles"])), params


def _marked(personas: pd.DataFrame, levels: list[str]) -> NDArray:
    """Mark by (persona, level) who has each value of a trait, or each topic."""
    return pd.get_dummies(personas, prefix_sep="=").reindex(columns=levels, fill_value=False).to_numpy(float)


def _parts(position: Any, levels: int) -> tuple[dict[str, Any], Any, Any]:
    """Turn positions, in which the prior is standard normal, into parameters and the effects of levels and roles."""
    usual = {name: mean + spread * position[..., place] for place, (name, (mean, spread)) in enumerate(PRIORS.items())}
    rest = position[..., len(PRIORS) :]
    effects = rest.reshape(*rest.shape[:-1], rest.shape[-1] // len(HABITS), len(HABITS)) * _SPREAD_OF_HABITS
    return usual, effects[..., :levels, :], effects[..., levels:, :]


def _params(usual: dict[str, Any], effects: Any, of_roles: Any, has: NDArray) -> Params:
    by_role = jnp.pad(of_roles, [(0, 0)] * (of_roles.ndim - 2) + [(1, 0), (0, 0)])
    return Params(usual, (has @ effects)[..., None, :] + by_role[..., None, :, :])


def _run_spreads(
    slides: Slides, params: Params, found: Situations, run: pd.Index, topics: int, rng: np.random.Generator, draws: int
) -> NDArray:
    """Draw by (draw, habit) how much runs differ, from how far each one's answers pull together beyond chance."""
    # With a persona for each answer, one gradient gives each answer's pull on the habits.
    apart = replace(found, seen=found.seen._replace(persona=np.arange(len(run))))

    def log_likelihood(habits: jax.Array) -> jax.Array:
        return (apart.weights * apart.log_chances(slides, params._replace(habits=habits))).sum()

    pulls = pd.DataFrame(jax.jit(jax.grad(log_likelihood))(params.habits[found.seen.persona]).sum(axis=1), run)
    together, information = pulls.groupby(level=0).sum().to_numpy(), (pulls**2).groupby(level=0).sum().to_numpy() + 1e-9
    # Each topic's own habits have taken up one run's worth of the differences.
    left, sizes = max(len(together) - topics, 0), np.linspace(0, 2, 400)[:, None] ** 2
    variance = information + ((sizes * _SPREAD_OF_HABITS)[:, None] * information) ** 2
    logs = -(np.log(variance).mean(axis=1) * left + (together**2 / variance).sum(axis=1) * bool(left)) / 2
    # The prior is exponential, with a mean of a third of the spread among topics.
    chances = special.softmax(logs - 3 * sizes + np.log(sizes + 1e-9) / 2, axis=0)
    return np.column_stack([rng.choice(sizes[:, 0], draws, p=own) for own in chances.T]) * _SPREAD_OF_HABITS
