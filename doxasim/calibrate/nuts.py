"""Samples a posterior with BlackJAX's No-U-Turn sampler (NUTS).

The *metric* is the sampler's estimate of the posterior's variances or covariance. Here the chains learn it together.
BlackJAX's own warm-up learns it from each chain alone, and makes a fit a third slower: `benchmarks/libraries.py`.
"""

import math
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from functools import partial
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from numpy.typing import NDArray

from doxasim import machine, progress
from doxasim.calibrate import density, modes
from doxasim.errors import InputError, require_count
from doxasim.libraries import blackjax

Values = dict[str, NDArray]
"""Arrays by name, each by (chain, draw, ...)."""

# Chains move this many steps at a time, so that one compiled function serves every window and progress can show.
_CHUNK = 25
_FIRST_STEP_SIZE, _START_SPREAD = 0.1, 0.3
# A warm-up has too few draws to learn the covariance of more parameters than this, and learns their variances.
_MOST_CORRELATED = 30


class NotFinite(InputError):
    """The log density or its gradient is NaN or infinite where the chains start."""


@dataclass(frozen=True)
class Effort:
    """How hard to sample. `warmup` and `draws` count the steps of each chain."""

    chains: int = 4
    warmup: int = 300
    draws: int = 500
    target_accept: float = 0.85

    def __post_init__(self) -> None:
        require_count("chains", self.chains, least=2, most=64)
        require_count("warmup", self.warmup, least=4 * _CHUNK, most=100_000)
        require_count("draws", self.draws, least=_CHUNK, most=100_000)
        if not 0 < self.target_accept < 1:
            raise InputError(f"target_accept must lie between 0 and 1, not {self.target_accept}.")


def sample_model(model: Callable[[], Any], effort: Effort, seed: int, climbs: int = 0) -> tuple[Values, Values]:
    """Sample a NumPyro model by NUTS, and return the draws of its sites and the sampler's statistics.

    The chains start near the priors' means or, with `climbs`, at the highest mode that so many climbs reach.
    """
    with jax.enable_x64():
        posterior = density.Density(model)
        centre, root = posterior.centre, np.ones(())
        if climbs:
            starts = [centre, *posterior.prior_draws(climbs - 1, np.random.default_rng([seed, 1]))]
            mode = modes.highest(posterior, starts)
            centre, root = mode.point, np.linalg.cholesky(mode.covariance)
        positions, stats = sample(posterior, centre, root, effort, seed)
        return posterior.values(positions), stats


def sample(
    log_density: Callable[[Array], Array], centre: NDArray, root: NDArray, effort: Effort, seed: int
) -> tuple[NDArray, Values]:
    """Return positions by (chain, draw, dimension), and the sampler's statistics under ArviZ's names.

    `centre` and `root` are first guesses at the posterior's mean and at a square root of its covariance, which may be
    one number. Call this inside `jax.enable_x64()`.
    """
    standardised = jax.jit(lambda offset: log_density(centre + jnp.dot(root, offset)))
    offsets = np.random.default_rng(seed).normal(0, _START_SPREAD, (effort.chains, len(centre)))
    metric = np.eye(len(centre)) if len(centre) <= _MOST_CORRELATED else np.ones(len(centre))
    search_from, _, best_step_size = blackjax.adaptation.step_size.dual_averaging_adaptation(effort.target_accept)
    # The compiled function requires fixed types, which NumPy arrays have.
    searches = [jax.tree.map(np.asarray, search_from(_FIRST_STEP_SIZE))] * effort.chains
    windows = _windows(effort)

    def move(chain: int, window: int, chunk: int) -> tuple[NDArray, Values]:
        # A thread does not inherit its caller's precision.
        with jax.enable_x64():
            key = np.random.SeedSequence([seed, window, chunk, chain]).generate_state(2)
            tunes = np.bool_(window < len(windows) - 1)
            searches[chain], drawn = jax.device_get(run(key, offsets[chain], searches[chain], metric, tunes))
        offsets[chain] = drawn[0][-1]
        return drawn

    with progress.task("Sampling the posterior", sum(windows)) as advance, ThreadPoolExecutor(machine.cores()) as pool:
        # Compiling here keeps the threads from each compiling a copy.
        example = np.zeros(2, np.uint32), offsets[0], searches[0], metric, np.True_
        run = jax.jit(partial(_run_chunk, standardised, effort.target_accept)).lower(*example).compile()
        for window, length in enumerate(windows):
            chunks = []
            for chunk in range(length):
                by_chain = pool.map(partial(move, window=window, chunk=chunk), range(effort.chains))
                chunks.append(jax.tree.map(lambda *parts: np.stack(parts), *by_chain))
                advance(1)
            visited, stats = jax.tree.map(lambda *parts: np.concatenate(parts, axis=1), *chunks)
            if not np.isfinite(stats["lp"]).all():
                raise NotFinite("Near its priors' means, the law gives NaN, or rules out a move that the data hold.")
            if window in (1, 2):
                metric = _learn_metric(visited, metric)
                # A new metric calls for a new step size, so its search starts again from the best so far.
                searches = [jax.tree.map(np.asarray, search_from(float(best_step_size(one)))) for one in searches]
    return jax.tree.map(lambda values: values[:, : effort.draws], (centre + np.dot(visited, root.T), stats))


def _windows(effort: Effort) -> list[int]:
    """Return the chunks in each phase: burn-in, two of metric adaptation, step-size adaptation, and sampling."""
    edge = max(1, effort.warmup // _CHUNK // 6)
    middle = effort.warmup // _CHUNK - 2 * edge
    early = max(1, middle // 3)
    return [edge, early, middle - early, edge, math.ceil(effort.draws / _CHUNK)]


def _run_chunk(
    log_density: Callable, target_accept: float, key: Array, position: Array, search: Any, metric: Array, tunes: Array
) -> tuple[Any, tuple[Array, dict[str, Array]]]:
    """Move one chain by one chunk. Return the state of its search for a step size, and its draws with statistics."""
    _, update_search, best_step_size = blackjax.adaptation.step_size.dual_averaging_adaptation(target_accept)

    def step(carry: tuple, key: Array) -> tuple[tuple, tuple]:
        state, search = carry
        step_size = jnp.where(tunes, jnp.exp(search.log_step_size), best_step_size(search))
        state, info = blackjax.nuts.build_kernel()(key, state, log_density, step_size, metric)
        search = jax.tree.map(partial(jnp.where, tunes), update_search(search, info.acceptance_rate), search)
        stats = {"energy": info.energy, "diverging": info.is_divergent, "n_steps": info.num_integration_steps}
        return (state, search), (state.position, stats | {"lp": state.logdensity})

    start = blackjax.nuts.init(position, log_density)
    # A chain cannot leave a start whose gradient is NaN, so that is reported as a density of NaN.
    start = start._replace(logdensity=jnp.where(jnp.isfinite(start.logdensity_grad).all(), start.logdensity, jnp.nan))
    keys = jax.random.split(jax.random.wrap_key_data(key, impl="threefry2x32"), _CHUNK)
    (_, search), drawn = jax.lax.scan(step, (start, search), keys)
    return search, drawn


def _learn_metric(positions: NDArray, previous: NDArray) -> NDArray:
    """Estimate the inverse mass matrix from the within-chain covariance, shrunk a little toward the previous one."""
    pooled = np.concatenate(positions - positions.mean(axis=1, keepdims=True))
    if previous.ndim == 1:
        return ((pooled**2).sum(axis=0) + 0.1 * previous) / len(pooled)
    return (pooled.T @ pooled + 5 * previous) / (len(pooled) + 5)
