"""BlackJAX NUTS for several chains that adapt together.

Pooling the chains' warm-up draws gives a good metric after a few hundred steps. Warm-up and sampling run
in short chunks of one compiled function, which is what lets progress show.
"""

import os
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from functools import partial
from typing import Any, NamedTuple

import blackjax
import jax
import jax.numpy as jnp
import numpy as np
from blackjax.adaptation.step_size import dual_averaging_adaptation
from jax import Array
from numpy.typing import NDArray

from doxasim import progress
from doxasim.errors import InputError, require_count

_CHUNK = 25


@dataclass(frozen=True)
class Effort:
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


class Chains(NamedTuple):
    """Arrays with the leading axes (chain, draw)."""

    positions: NDArray
    stats: dict[str, NDArray]


def sample(
    log_density: Callable[[Array], Array], starts: NDArray, metric: NDArray, effort: Effort, seed: int
) -> Chains:
    """Sample from `starts` (chain, dimension). `metric` is a first guess at the variances or the covariance.

    Call this inside `jax.enable_x64()`.
    """
    restart, adapt, settled = dual_averaging_adaptation(effort.target_accept)
    kernel = blackjax.nuts.build_kernel()

    @jax.jit
    def chunk(key: Array, position: Array, tuning: Any, metric: Array, warming: Array) -> tuple:
        def step(carry: tuple, key: Array) -> tuple[tuple, tuple]:
            state, tuning = carry
            size = jnp.where(warming, jnp.exp(tuning.log_step_size), settled(tuning))
            state, info = kernel(key, state, log_density, size, metric)
            tuning = jax.tree.map(partial(jnp.where, warming), adapt(tuning, info.acceptance_rate), tuning)
            stats = {
                "lp": state.logdensity,
                "energy": info.energy,
                "diverging": info.is_divergent,
                "n_steps": info.num_integration_steps,
            }
            return (state, tuning), (state.position, stats)

        start = blackjax.nuts.init(position, log_density)
        (_, tuning), kept = jax.lax.scan(step, (start, tuning), jax.random.split(key, _CHUNK))
        return tuning, *kept

    def fresh(step_size: Any) -> Any:
        return jax.tree.map(np.asarray, restart(float(step_size)))

    windows = _windows(effort.warmup // _CHUNK)
    lengths = [*windows, -(-effort.draws // _CHUNK)]
    positions, tunings = list(starts), [fresh(0.1)] * effort.chains
    with (
        progress.task("Sampling the posterior", sum(lengths) * effort.chains) as advance,
        ThreadPoolExecutor(min(effort.chains, os.cpu_count() or 1)) as pool,
    ):
        compiled = chunk.lower(jax.random.key(0), positions[0], tunings[0], metric, np.True_).compile()

        def run(window: int, part: int, chain: int) -> tuple:
            with jax.enable_x64():
                key = jax.random.key(np.random.SeedSequence([seed, window, part, chain]).generate_state(1)[0])
                warming = np.bool_(window < len(windows))
                result = compiled(key, positions[chain], tunings[chain], metric, warming)
                tunings[chain], visited, stats = jax.device_get(result)
            positions[chain] = visited[-1]
            advance(1)
            return visited, stats

        for window, length in enumerate(lengths):
            parts = [_join(np.stack, pool.map(partial(run, window, p), range(effort.chains))) for p in range(length)]
            visited, stats = _join(partial(np.concatenate, axis=1), parts)
            # The first window only finds the bulk, and the last only tunes the step size.
            if 0 < window < len(windows) - 1:
                metric = _metric(visited, metric)
                tunings[:] = [fresh(settled(tuning)) for tuning in tunings]
    return Chains(*jax.tree.map(lambda leaf: leaf[:, : effort.draws], (visited, stats)))


def _join(join: Callable, trees: Any) -> Any:
    return jax.tree.map(lambda *leaves: join(leaves), *trees)


def _windows(chunks: int) -> list[int]:
    edge = max(1, chunks // 6)
    early = max(1, (chunks - 2 * edge) // 3)
    return [edge, early, chunks - 2 * edge - early, edge]


def _metric(visited: NDArray, previous: NDArray) -> NDArray:
    """The spread within chains, shrunk a little toward the previous guess."""
    centred = (visited - visited.mean(axis=1, keepdims=True)).reshape(-1, visited.shape[-1])
    if previous.ndim == 1:
        return ((centred**2).sum(axis=0) + 0.1 * previous) / len(centred)
    return (centred.T @ centred + 5 * previous) / (len(centred) + 5)
