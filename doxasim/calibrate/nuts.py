"""BlackJAX's No-U-Turn sampler (NUTS), with a warm-up in which the chains learn one metric together.

The metric is the sampler's estimate of the posterior's variances or covariance. BlackJAX's `window_adaptation` learns
it from each chain alone, and no one setting of it kept up with this warm-up on both small and large sets of dyads;
`benchmarks/libraries.py` compares them.
"""

from __future__ import annotations

import math
import os
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from functools import partial
from typing import TYPE_CHECKING, Any, NamedTuple, Protocol

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from numpy.typing import NDArray

from doxasim import progress
from doxasim.errors import InputError, require_count
from doxasim.libraries import blackjax

if TYPE_CHECKING:
    from blackjax.adaptation.step_size import DualAveragingAdaptationState
    from blackjax.mcmc.hmc import HMCState

# Chains move this many steps at a time, so that one compiled function serves every window and progress can show.
CHUNK = 25
_FIRST_STEP_SIZE = 0.1


@dataclass(frozen=True)
class Effort:
    """How hard to sample. `warmup` and `draws` count the steps of each chain."""

    chains: int = 4
    warmup: int = 300
    draws: int = 500
    target_accept: float = 0.85

    def __post_init__(self) -> None:
        require_count("chains", self.chains, least=2, most=64)
        require_count("warmup", self.warmup, least=4 * CHUNK, most=100_000)
        require_count("draws", self.draws, least=CHUNK, most=100_000)
        if not 0 < self.target_accept < 1:
            raise InputError(f"target_accept must lie between 0 and 1, not {self.target_accept}.")


class Chains(NamedTuple):
    """The positions (chain, draw, dimension), and the sampler's statistics (chain, draw) under ArviZ's names."""

    positions: NDArray
    stats: dict[str, NDArray]


class _Window(NamedTuple):
    """A stretch of sampling during which the metric stays the same."""

    chunks: int
    tunes_step_size: bool
    learns_metric: bool


class _ChainState(NamedTuple):
    """What a chain carries from one chunk to the next. `tuning` is the state of the search for its step size."""

    position: NDArray
    tuning: DualAveragingAdaptationState


class Sampler(Protocol):
    """What moves one chain. A chain's state has its `position`."""

    def restart(self, position: NDArray, step_size: float) -> Any:
        """The state from which the search for a step size begins."""

    def step_size(self, chain: Any) -> float:
        """The best so far."""

    def move(self, chain: Any, metric: NDArray, tunes: bool, seed: int) -> tuple[Any, Chains]:
        """One chunk further. Threads call this at once."""


class _InJax:
    def __init__(self, log_density: Callable[[Array], Array], start: NDArray, metric: NDArray, target: float) -> None:
        self._start, _, self._tuned = blackjax.adaptation.step_size.dual_averaging_adaptation(target)
        # Compiling here keeps the threads from each compiling a copy.
        jitted = jax.jit(partial(_run_chunk, log_density, target))
        self._run = jitted.lower(jax.random.key(0), self.restart(start, _FIRST_STEP_SIZE), metric, np.True_).compile()

    def restart(self, position: NDArray, step_size: float) -> _ChainState:
        # NumPy arrays have fixed types, which the compiled function requires.
        return _ChainState(position, jax.tree.map(np.asarray, self._start(step_size)))

    def step_size(self, chain: _ChainState) -> float:
        return float(self._tuned(chain.tuning))

    def move(self, chain: _ChainState, metric: NDArray, tunes: bool, seed: int) -> tuple[_ChainState, Chains]:
        # A thread does not inherit its caller's precision.
        with jax.enable_x64():
            return jax.device_get(self._run(jax.random.key(seed), chain, metric, np.bool_(tunes)))


def sample(
    log_density: Callable[[Array], Array], starts: NDArray, metric: NDArray, effort: Effort, seed: int
) -> Chains:
    """Warm up from `starts` (chain, dimension), and return the draws that follow.

    `metric` is a first guess at the posterior's variances (dimension) or covariance (dimension, dimension).
    Call this inside `jax.enable_x64()`.
    """
    with progress.task("Compiling the sampler", 1):
        sampler = _InJax(log_density, starts[0], metric, effort.target_accept)
    return run(sampler, starts, metric, effort, seed)


def run(sampler: Sampler, starts: NDArray, metric: NDArray, effort: Effort, seed: int) -> Chains:
    states = [sampler.restart(start, _FIRST_STEP_SIZE) for start in starts]
    windows = _windows(effort)
    total_chunks = effort.chains * sum(window.chunks for window in windows)
    threads = min(effort.chains, os.cpu_count() or 1)

    with progress.task("Sampling the posterior", total_chunks) as advance, ThreadPoolExecutor(threads) as pool:

        def move_chain(window_index: int, chunk_index: int, chain: int) -> Chains:
            own_seed = np.random.SeedSequence([seed, window_index, chunk_index, chain]).generate_state(1)[0]
            states[chain], chunk = sampler.move(states[chain], metric, windows[window_index].tunes_step_size, own_seed)
            advance(1)
            return chunk

        for window_index, window in enumerate(windows):
            # Chunk by chunk, so that Ctrl-C need not wait for a whole window.
            chunks = []
            for chunk_index in range(window.chunks):
                by_chain = pool.map(partial(move_chain, window_index, chunk_index), range(effort.chains))
                chunks.append(_concatenate(list(by_chain), axis=0))
            visited = _concatenate(chunks, axis=1)

            if window.learns_metric:
                metric = _learn_metric(visited.positions, metric)
                # A new metric calls for a new step size, so its search starts again from the best so far.
                states[:] = [sampler.restart(state.position, sampler.step_size(state)) for state in states]

    # The last window holds the draws, rounded up to whole chunks.
    return jax.tree.map(lambda values: values[:, : effort.draws], visited)


def _windows(effort: Effort) -> list[_Window]:
    """Plan the run: reach the posterior's bulk, learn the metric twice, settle the step size, and then draw."""
    warmup = effort.warmup // CHUNK
    edge = max(1, warmup // 6)
    middle = warmup - 2 * edge
    early = max(1, middle // 3)
    return [
        _Window(edge, tunes_step_size=True, learns_metric=False),
        _Window(early, tunes_step_size=True, learns_metric=True),
        _Window(middle - early, tunes_step_size=True, learns_metric=True),
        _Window(edge, tunes_step_size=True, learns_metric=False),
        _Window(math.ceil(effort.draws / CHUNK), tunes_step_size=False, learns_metric=False),
    ]


def _run_chunk(
    log_density: Callable[[Array], Array],
    target_accept: float,
    key: Array,
    start: _ChainState,
    metric: Array,
    tunes_step_size: Array,
) -> tuple[_ChainState, Chains]:
    """Move one chain by one chunk, and return its new state and its draws, with a chain axis of length 1."""
    _, update_tuning, tuned_step_size = blackjax.adaptation.step_size.dual_averaging_adaptation(target_accept)
    kernel = blackjax.nuts.build_kernel()

    def step(
        carry: tuple[HMCState, DualAveragingAdaptationState], step_key: Array
    ) -> tuple[tuple[HMCState, DualAveragingAdaptationState], Chains]:
        state, tuning = carry
        step_size = jnp.where(tunes_step_size, jnp.exp(tuning.log_step_size), tuned_step_size(tuning))
        state, info = kernel(step_key, state, log_density, step_size, metric)
        updated = update_tuning(tuning, info.acceptance_rate)
        tuning = jax.tree.map(lambda new, old: jnp.where(tunes_step_size, new, old), updated, tuning)
        stats = {
            "lp": state.logdensity,
            "energy": info.energy,
            "diverging": info.is_divergent,
            "n_steps": info.num_integration_steps,
        }
        return (state, tuning), Chains(state.position, stats)

    state = blackjax.nuts.init(start.position, log_density)
    (state, tuning), draws = jax.lax.scan(step, (state, start.tuning), jax.random.split(key, CHUNK))
    one_chain = jax.tree.map(lambda values: values[None], draws)
    return _ChainState(state.position, tuning), one_chain


def _concatenate(parts: Sequence[Chains], axis: int) -> Chains:
    """Join `parts` along the axis of chains (0) or of draws (1)."""
    return jax.tree.map(lambda *arrays: np.concatenate(arrays, axis=axis), *parts)


def _learn_metric(positions: NDArray, previous: NDArray) -> NDArray:
    """Estimate the spread within the chains, pooled over them and shrunk a little toward the previous metric."""
    centred = positions - positions.mean(axis=1, keepdims=True)
    pooled = centred.reshape(-1, positions.shape[-1])
    draws = len(pooled)
    if previous.ndim == 1:
        squares = (pooled**2).sum(axis=0)
        return (squares + 0.1 * previous) / draws
    products = pooled.T @ pooled
    return (products + 5 * previous) / (draws + 5)
