"""Fits any law under any protocol to the tallies of runs, by replaying those runs in the engine."""

from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from numpy.typing import NDArray

from doxasim import machine
from doxasim.calibrate import density, emulation, nuts, run_summaries
from doxasim.calibrate.emulation import Likelihood
from doxasim.calibrate.recipe import Recipe
from doxasim.errors import InputError
from doxasim.libraries import numpyro
from doxasim.notices import Notice
from doxasim.protocols import steps
from doxasim.records.experiments import Experiment, Run
from doxasim.society import real_runs
from doxasim.surrogate.behaviour import Behaviour, Tree, play
from doxasim.surrogate.replays import Replays
from doxasim.surrogate.rules import from_behaviour

METHOD = "whole runs"
MEMBERS = 1000
# A chance far below this hardly acts, and one above it acts about in proportion to its logit.
_SOFTENING = 0.02


def needed(data: Experiment, reads_labels: bool = False) -> bool:
    """Say whether the runs must be fitted by simulation, because they list too little for an exact likelihood."""
    if not reads_labels and any(run.answers is None for run in data.runs):
        return True
    return all(run.tallies.states == "average" or _hides_repeats(run) for run in data.runs)


def _hides_repeats(run: Run) -> bool:
    """Say whether a run on a network had frozen chance, and its repeated meetings cannot be told from new ones."""
    marked = run.tallies.marks_repeats or (run.answers is not None and run.answers.names_agents)
    return run.frozen and "homophily" in run.conditions and run.tallies.states != "none" and not marked


def sample(
    prior: Callable[[], Tree], behaviour: Behaviour, data: Experiment, recipe: Recipe, has_features: bool = False
) -> tuple[nuts.Values, nuts.Values, list[Notice]]:
    """Return posterior draws of a NumPyro model's sites, the sampler's statistics, and notices.

    `prior` returns one draw of the behaviour's parameters. With `has_features` it also returns a vector in which a
    run's summary is as nearly linear as may be. NUTS samples under the likelihood that `emulation` has learnt.
    """
    if recipe.pointwise:
        raise InputError("These runs are fitted whole, so no single answer has a likelihood. Drop --pointwise.")
    if batch := next((run for run in data.runs if run.tallies.states == "none" or run.scripted), None):
        raise InputError(
            f"Some of these runs list only labels or counts, so all are replayed whole. But {batch.name} is a "
            "batch of single meetings. Leave it out."
        )
    runs = sorted(data.runs, key=lambda run: repr(real_runs.scenario(run).describe()))
    model = prior if has_features else lambda: _with_features(prior, behaviour, runs[0])
    inference, rng = Inference(model, behaviour, runs, recipe.seed), np.random.default_rng([recipe.seed, 2])
    population, likelihood = inference.condition(*run_summaries.summarise_real(runs), rng)
    centre, root = population.mean(axis=0), emulation.shape_of(population)
    with jax.enable_x64():
        drawn, stats = nuts.sample(
            lambda at: inference.density(at, likelihood), centre, root, recipe.effort, recipe.seed
        )
        return inference.density.values(drawn), stats, _notices(runs)


def softened_logits(chances: Array) -> Array:
    """Return the logits of probabilities, smoothed so that they stay bounded near 0 and 1."""
    return jnp.log((chances + _SOFTENING) / (1 - chances + _SOFTENING))


def _with_features(prior: Callable[[], Tree], behaviour: Behaviour, run: Run) -> tuple[Tree, Array]:
    """Draw the parameters, and return them with their features: each mover's chances of a step toward and away.

    Those are by pair of opinions, for new agents. The parameters are features too, since some act only on a memory.
    """
    protocol, options = run.protocol, jnp.asarray(run.grid.values)
    with numpyro.handlers.trace() as sites:
        params = prior()

    def of_pair(own: Array, other: Array) -> Array:
        before = jnp.array([own] + [other] * (protocol.seats - 1))
        states = [behaviour.start(options[before[seat]], options) for seat in protocol.mover_seats]
        heard = jax.nn.one_hot(other, len(options)) if protocol.seats == 1 else None
        views, _ = play(
            protocol, options, before, states, lambda turn, _: before[protocol.mover_seats[turn]], heard=heard
        )
        chances = []
        for seat, view in zip(protocol.mover_seats, views, strict=True):
            seen = steps.seen_step(run.scale, before[seat], own if seat else other, jnp.arange(len(options)))
            chances.append(jax.nn.softmax(behaviour.predict(params, view)) @ jax.nn.one_hot(seen, 2))
        return jnp.concatenate(chances)

    chances = jax.vmap(of_pair)(*jnp.indices((len(options), len(options))).reshape(2, -1))
    return params, jnp.hstack([softened_logits(chances.ravel()), *map(jnp.ravel, density.latent(sites).values())])


def _notices(runs: Sequence[Run]) -> list[Notice]:
    """Say what a fit to whole runs assumes of these runs, or leaves unused."""
    found = []
    if any(run.tallies.discussant_steps == "labels" for run in runs):
        text = "The label “accept” is read as a step toward, though the two differ in some debates."
        found.append(Notice("labels-as-steps", text))
    if any(run.answers is not None and _hides_repeats(run) for run in runs):
        text = (
            "Chance was frozen, and repeated meetings cannot be told from new ones, so whole runs are replayed, and "
            f"much that they list goes unused. With the columns {' and '.join(runs[0].protocol.roles)}, the fit would "
            "be exact."
        )
        found.append(Notice("unnamed-repeats", text))
    return found


class Inference:
    """Synthetic-likelihood inference for one model and set of runs, compiled once for any observed summaries.

    `model` is a NumPyro model that returns the behaviour's parameters and their features.
    """

    def __init__(self, model: Callable[[], Any], behaviour: Behaviour, runs: Sequence[Run], seed: int) -> None:
        self._model, self._behaviour, self._runs = model, behaviour, runs
        self._replays = [Replays(real_runs.scenario(run), run.sweeps, [seed, index]) for index, run in enumerate(runs)]
        self.density = density.Density(self._posterior)
        self._emulation = emulation.Emulation(self.density)

    def _posterior(self, likelihood: Likelihood | None = None) -> None:
        """Run the NumPyro model of the prior, and add the synthetic likelihood if one is given."""
        params, features = self._model()
        numpyro.deterministic("drawn_raw", (params, features))
        if likelihood is not None:
            numpyro.factor("whole runs", likelihood.log_prob(features))

    def simulate(self, positions: NDArray, rng: np.random.Generator) -> tuple[NDArray, NDArray]:
        """Replay every run under each position, and return the positions' features and the replays' summaries."""
        params, features = jax.tree.map(lambda leaf: leaf[0], self.density.values(positions[None])["drawn_raw"])
        protocol, grid = self._runs[0].protocol, self._runs[0].grid
        chances = {run.frozen for run in self._runs}
        rules = {frozen: from_behaviour(self._behaviour, params, protocol, grid, frozen) for frozen in chances}

        def replay(run: Run, replays: Replays, rng: np.random.Generator) -> tuple[NDArray, NDArray | None]:
            if run_summaries.have_moves(self._runs):
                return replays.averaged(rules[run.frozen], rng)
            return replays.run(rules[run.frozen], rng).sum(axis=2)[:, :-1], None

        with ThreadPoolExecutor(machine.cores()) as pool:
            by_run = list(pool.map(replay, self._runs, self._replays, rng.spawn(len(self._runs))))
        return features, run_summaries.summarise(self._runs, *zip(*by_run, strict=True))[0]

    def condition(self, real: NDArray, mismatch: NDArray, rng: np.random.Generator) -> tuple[NDArray, Likelihood]:
        """Return unconstrained posterior draws given the real summaries, and the synthetic likelihood."""
        features = jax.eval_shape(numpyro.handlers.seed(self._model, 0))[1].size
        members = max(MEMBERS, emulation.least_members(features, len(real)))
        return self._emulation.condition(self.density.prior_draws(members, rng), self.simulate, real, mismatch, rng)
