"""Fits any law of debates to runs whose likelihood cannot be written down, by replaying them in the engine."""

import os
from collections.abc import Callable, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from numpy.typing import NDArray

from doxasim.calibrate import density, emulation, nuts, run_summaries
from doxasim.calibrate.emulation import Likelihood
from doxasim.calibrate.recipe import Recipe
from doxasim.calibrate.run_summaries import Counts
from doxasim.errors import InputError
from doxasim.libraries import numpyro
from doxasim.notices import Notice
from doxasim.records import chance
from doxasim.records.runs import DebateRun
from doxasim.society.scenario import Scenario
from doxasim.surrogate.replays import Replays
from doxasim.surrogate.rules import Rule

METHOD = "whole runs"
MEMBERS = 1000
# A chance far below this hardly acts, and one above it acts about in proportion to its logit.
_SOFTENING = 0.02

Values = Mapping[str, NDArray]


class Model(NamedTuple):
    """A law, as whole-run inference asks for it."""

    features: Callable[[], Array]
    """A NumPyro model of the priors. It gives a vector in which a run's summary is as nearly linear as may be."""
    rule: Callable[[Values, bool, np.random.Generator], Rule]
    """From draws of that model's sites, and whether chance is frozen, to the rules of one run."""


def features_of(chances: Array) -> Array:
    return jnp.log((chances + _SOFTENING) / (1 - chances + _SOFTENING))


def needed(runs: Sequence[DebateRun]) -> bool:
    """Whether no run lists enough for a likelihood of single debates."""
    return all(run.states == "average" or _hides_repeats(run) for run in runs)


def lists_steps(runs: Sequence[DebateRun]) -> bool:
    """Users' own laws have no terms for labels or counts, so without this they too are fitted to whole runs."""
    return all(run.discussant_steps == "observed" for run in runs)


def _hides_repeats(run: DebateRun) -> bool:
    """On a network repeats are the rule, and frozen ones over-count whatever leaves an agent stuck."""
    on_network = "homophily" in run.conditions and run.states != "none"
    return on_network and chance.of(run.conditions) == chance.FROZEN and not run.marks_repeats


def require_societies(runs: Sequence[DebateRun]) -> None:
    for run in runs:
        if run.states == "none":
            raise InputError(
                f"Some of these runs list only labels or counts, so all are replayed whole. But {run.name} is a "
                "batch of single debates. Leave it out."
            )


def notices(runs: Sequence[DebateRun]) -> list[Notice]:
    found = []
    if any(run.discussant_steps == "labels" for run in runs):
        text = "The label “accept” is read as a step toward, though the two differ in some debates."
        found.append(Notice("labels-as-steps", text))
    if any(run.discussant_steps == "observed" and _hides_repeats(run) for run in runs):
        text = (
            "Chance was frozen, and repeated debates cannot be told from new ones, so whole runs are replayed, and "
            "the opponents' steps go unused. With the columns discussant and opponent, the fit would be exact."
        )
        found.append(Notice("unnamed-repeats", text))
    return found


class Inference:
    """For one model and one design of runs. The compiled code serves any data of that design."""

    def __init__(self, model: Model, runs: Sequence[DebateRun], seed: int) -> None:
        self._model = model
        self._frozen = [chance.of(run.conditions) == chance.FROZEN for run in runs]
        self._replays = [Replays(Scenario.of(run), run.sweeps, [seed, index]) for index, run in enumerate(runs)]
        self._with_away = lists_steps(runs)
        self.density = density.Density(self._posterior, None)
        self._emulation = emulation.Emulation(self.density.given)

    def _posterior(self, likelihood: Likelihood | None) -> None:
        features = numpyro.deterministic("features_raw", self._model.features())
        if likelihood is not None:
            numpyro.factor("whole runs", likelihood.log_prob(features))

    def values(self, positions: NDArray) -> Values:
        return {name: draws[0] for name, draws in self.density.values(positions[None]).items()}

    def replay(self, values: Values, rng: np.random.Generator) -> Counts:
        """Every run under each draw."""

        def one(replays: Replays, frozen: bool, rng: np.random.Generator) -> tuple[NDArray, NDArray]:
            return replays.averaged(self._model.rule(values, frozen, rng), rng)

        with ThreadPoolExecutor(os.cpu_count()) as pool:
            by_run = pool.map(one, self._replays, self._frozen, rng.spawn(len(self._replays)))
            return Counts.of_tallies(*(np.stack(parts, axis=1) for parts in zip(*by_run, strict=True)))

    def summarise(self, counts: Counts) -> tuple[NDArray, NDArray]:
        return run_summaries.summarise(counts, self._with_away)

    def condition(self, real: NDArray, mismatch: NDArray, rng: np.random.Generator) -> tuple[NDArray, Likelihood]:
        """A population of posterior positions, given the real summary."""

        def simulate(positions: NDArray) -> tuple[NDArray, NDArray]:
            values = self.values(positions)
            return values["features_raw"], self.summarise(self.replay(values, rng))[0]

        features = jax.eval_shape(numpyro.handlers.seed(self._model.features, 0)).size
        members = max(MEMBERS, emulation.least_members(features, len(real)))
        return self._emulation.condition(self.density.prior_draws(members, rng), simulate, real, mismatch, rng)


def sample(model: Model, runs: Sequence[DebateRun], recipe: Recipe) -> tuple[dict[str, NDArray], nuts.Chains]:
    """The model's sites by (chain, draw, ...). NUTS samples them under the likelihood that the last round learnt."""
    require_societies(runs)
    if recipe.pointwise:
        raise InputError("These runs are fitted whole, so no single debate has a likelihood. Drop --pointwise.")
    runs = sorted(runs, key=lambda run: repr(Scenario.of(run).describe()))
    inference, rng = Inference(model, runs, recipe.seed), np.random.default_rng([recipe.seed, 2])
    population, likelihood = inference.condition(*inference.summarise(Counts.of_runs(runs)), rng)

    centre, shape = population.mean(axis=0), emulation.shape_of(population)
    starts = np.linalg.solve(shape, (population[: recipe.effort.chains] - centre).T).T.astype(float)
    with jax.enable_x64():
        chains = nuts.sample(
            lambda offset: inference.density.given(centre + shape @ offset, likelihood),
            starts,
            np.ones(len(centre)),
            recipe.effort,
            recipe.seed,
        )
        return inference.density.values(centre + chains.positions @ shape.T), chains
